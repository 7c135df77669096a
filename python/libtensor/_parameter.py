# SPDX-License-Identifier: MIT
"""Tensor has no subclasses, so a parameter is a tensor that has been marked as one."""

from __future__ import annotations

import weakref

from . import _core
from ._core import Tensor
from ._idioms import is_floating_point

# The tensors that are parameters, by their ids.
marked: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def mark(x: Tensor) -> Tensor:
    marked[id(x)] = x
    # An optimizer takes a frozen tensor only if that has been a leaf.
    if is_floating_point(x) and not x.requires_grad:
        x.requires_grad_().requires_grad_(False)
    return x


class MarkedTensors(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return id(instance) in marked


class Parameter(metaclass=MarkedTensors):
    """
    Parameter(data) is a Tensor over the memory of `data`: a leaf, which a module lists among its
    parameters. isinstance() tells it from other tensors.
    """

    def __new__(cls, data: Tensor, requires_grad: bool = True) -> Tensor:  # type: ignore[misc]
        return mark(_core.detach(data).requires_grad_(requires_grad))
