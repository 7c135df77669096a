# SPDX-License-Identifier: MIT
"""Functions that a tensor's gradient goes through."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _core
from ._core import Tensor
from ._errors import refusal

Hooks: TypeAlias = dict[object, Callable[..., Any]]

# The hooks of each leaf that has had any, by the leaf's id. lt.compile watches them here.
hooks_of_leaves: dict[int, Hooks] = {}


class RemovableHandle:
    """Stands for one hook. As a `with`, it removes the hook at the block's end."""

    def __init__(self, hooks: Hooks, hook: Callable[..., Any]) -> None:
        if not callable(hook):
            raise refusal(TypeError, f"expected a function, not {type(hook).__name__}")
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def run_hooks(hooks: Hooks, gradient: Tensor) -> Tensor:
    for hook in list(hooks.values()):
        result = hook(gradient)
        gradient = gradient if result is None else result
    return gradient


def register_hook(x: Tensor, /, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """
    Has each backward pass call `hook` with its whole gradient of `x`. The hook may return another
    to use instead.
    """
    if not _core.requires_grad(x):
        raise refusal(RuntimeError, "the tensor does not require a gradient")
    hooks = hooks_of_leaves.get(id(x))
    if hooks is None:
        hooks = {}
        _core.add_grad_filter(x, functools.partial(run_hooks, hooks))
        if _core.is_leaf(x):
            hooks_of_leaves[id(x)] = hooks
            weakref.finalize(x, hooks_of_leaves.pop, id(x))
    return RemovableHandle(hooks, hook)
