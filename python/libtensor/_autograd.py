# SPDX-License-Identifier: MIT
"""Gradients, from a tape that ops write as they run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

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


def requires_grad_(x: Tensor, /, requires_grad: bool = True) -> Tensor:
    """Makes a float tensor a leaf whose gradient is wanted, or stops that. Returns `x`."""
    if not isinstance(x, Tensor) or _core.requires_grad(x) != bool(requires_grad):
        _core.set_requires_grad(x, requires_grad)
    return x


def backward(x: Tensor, /, gradient: Tensor | None = None, retain_graph: bool = False) -> None:
    """Adds to the gradient of each leaf. Unless `x` is one element, give its `gradient`."""
    # lt.compile must see this call. It would not see one that map() or partial() made to C.
    _core.backward(x, gradient, retain_graph)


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


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """A `with` or a decorator, within which this thread's ops do not write the tape."""
    with set_grad_enabled(False):
        yield


@contextlib.contextmanager
def enable_grad() -> Iterator[None]:
    """The reverse of no_grad()."""
    with set_grad_enabled(True):
        yield


@contextlib.contextmanager
def autocast(
    device_type: str = "cpu", dtype: DType | None = None, enabled: bool = True
) -> Iterator[None]:
    """
    A `with` or a decorator for mixed precision: this thread's products, convolutions and attention
    take their operands in `dtype`, on every device. That is bfloat16 by default, and float16 for
    the `device_type` "cuda". Weights, their gradients, sums and losses stay in float32.
    """
    if device_type not in ("cpu", "cuda", "vulkan"):
        raise refusal(ValueError, f"`device_type` is {device_type!r}, not cpu, cuda or vulkan")
    dtype = dtype or (DType.float16 if device_type == "cuda" else DType.bfloat16)
    previous = _core.autocast_dtype()
    _core.set_autocast(dtype if enabled else None)
    try:
        yield
    finally:
        _core.set_autocast(DType(previous) if previous else None)


def is_autocast_enabled() -> bool:
    """Whether this thread is within autocast()."""
    return bool(_core.autocast_dtype())
