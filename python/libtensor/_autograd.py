# SPDX-License-Identifier: MIT
"""Gradients, from a tape that ops write as they run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._types import DType

__all__ = [
    "autocast",
    "backward",
    "enable_grad",
    "grad",
    "is_autocast_enabled",
    "no_grad",
    "requires_grad_",
    "set_grad",
    "set_grad_enabled",
]

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def requires_grad_(x: Tensor, /, requires_grad: bool = True) -> Tensor:
    """Makes a float tensor a leaf whose gradient is wanted, or stops that. Returns `x`."""
    if not isinstance(x, Tensor) or _core.requires_grad(x) != bool(requires_grad):
        _core.set_requires_grad(x, requires_grad)
    return x


def backward(x: Tensor, /, gradient: Tensor | None = None, retain_graph: bool = False) -> None:
    """Adds to the gradient of each leaf. Unless `x` is one element, give its `gradient`."""
    # lt.compile must see this call. It would not see one that map() or partial() made to C.
    try:
        _core.backward(x, gradient, retain_graph)
    except Exception as error:
        _core.after_backward(repr(error))
        raise
    _core.after_backward(None)  # Other ranks may await a pass that has reached no parameter here.


def grad(x: Tensor, /) -> Tensor | None:
    """A leaf's gradient, or None until a backward pass reaches the leaf."""
    with contextlib.suppress(RuntimeError):  # another thread has just removed it
        return _core.grad(x) if _core.has_grad(x) else None
    return None


def set_grad(x: Tensor, gradient: Tensor | None, /) -> None:
    """Replaces a leaf's gradient with a copy, or removes it."""
    if gradient is not None or _core.has_grad(x):
        _core.set_grad(x, gradient)


class set_grad_enabled:
    """Turns this thread's recording on or off at once. In a `with`, the block's end undoes that."""

    def __init__(self, mode: bool) -> None:
        self._previous = _core.set_grad_enabled(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _core.set_grad_enabled(self._previous)


class Mode(contextlib.ContextDecorator):
    """
    A `with` or a decorator that gives one of the thread's settings a value. It may be used again,
    within itself, and by several threads. `swap` sets the setting, and returns its old value.
    """

    def __init__(self, swap: Callable[[Any], Any], value: object) -> None:
        self._swap, self._value, self._thread = swap, value, threading.local()

    def __enter__(self) -> None:
        vars(self._thread).setdefault("previous", []).append(self._swap(self._value))

    def __exit__(self, *exception: object) -> None:
        self._swap(self._thread.previous.pop())

    def __call__(self, function: Decorated) -> Decorated:
        if not inspect.isgeneratorfunction(function):
            return super().__call__(function)

        # A generator's body runs after its call has returned, so each resumption needs the mode.
        @functools.wraps(function)
        def resuming(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume: Callable[[Any], Any] = generator.send
            given: object = None
            while True:
                try:
                    with self:
                        item = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = generator.send, (yield item)
                except BaseException as error:  # GeneratorExit is passed on in the same way.
                    resume, given = generator.throw, error

        return cast("Decorated", resuming)


def no_grad() -> Mode:
    """A `with` or a decorator, within which this thread's ops do not write the tape."""
    return Mode(_core.set_grad_enabled, False)


def enable_grad() -> Mode:
    """The reverse of no_grad()."""
    return Mode(_core.set_grad_enabled, True)


def swap_autocast(dtype: DType | None) -> DType | None:
    previous = _core.autocast_dtype()
    _core.set_autocast(dtype)
    return DType(previous) if previous else None


def autocast(device_type: str = "cpu", dtype: DType | None = None, enabled: bool = True) -> Mode:
    """
    A `with` or a decorator for mixed precision: this thread's products, convolutions and attention
    take their operands in `dtype`, on every device. That is bfloat16 by default, and float16 for
    the `device_type` "cuda". Weights, their gradients, sums and losses stay in float32.
    """
    if device_type not in ("cpu", "cuda", "vulkan"):
        raise refusal(ValueError, f"`device_type` is {device_type!r}, not cpu, cuda or vulkan")
    dtype = dtype or (DType.float16 if device_type == "cuda" else DType.bfloat16)
    return Mode(swap_autocast, dtype if enabled else None)


def is_autocast_enabled() -> bool:
    """Whether this thread is within autocast()."""
    return bool(_core.autocast_dtype())
