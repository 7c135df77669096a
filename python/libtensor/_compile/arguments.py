# SPDX-License-Identifier: MIT
"""A call's arguments, taken apart into the tensors and a key for all the rest."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import _core
from .._core import Tensor
from .values import has_value_key, value_key

DICTS = (dict, collections.OrderedDict)


def is_sequence(value: object) -> bool:
    """Whether it is a tuple, a list or a named tuple, and can be made again from its items."""
    kind = type(value)
    if kind is tuple or kind is list:
        return True
    return issubclass(kind, tuple) and hasattr(kind, "_make") and not getattr(value, "__dict__", 0)


def sequence_maker(kind: type) -> Callable[[Iterable[Any]], Any]:
    return getattr(kind, "_make", kind)


def with_tensors(value: Any, replace: Callable[[Tensor], Tensor]) -> Any:
    """A copy of the containers, with other tensors in them."""
    kind = type(value)
    if kind is Tensor:
        return replace(value)
    if is_sequence(value):
        return sequence_maker(kind)([with_tensors(part, replace) for part in value])
    if kind in DICTS:
        return kind(with_tensors(list(value.items()), replace))
    return value


class Arguments:
    __slots__ = ("args", "containers", "key", "kwargs", "objects", "positions", "tensors")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.tensors: list[Tensor] = []  # a tensor that is given twice is listed once
        self.positions: dict[int, int] = {}  # each tensor's place in that list, by its id
        self.containers: list[object] = []  # the lists and dicts, which can change
        self.objects: list[object] = []  # kept alive, since the key holds only their ids
        self.key = (*map(self.key_of, args), self.key_of(kwargs) if kwargs else None)

    def key_of(self, value: Any) -> Any:
        """The key holds only what marshal can turn into bytes."""
        kind = type(value)
        if kind is Tensor:
            if id(value) in self.positions:
                return self.positions[id(value)]
            self.positions[id(value)] = len(self.tensors)
            self.tensors.append(value)
            # The cache adds the shape, the dtype and the device. It ignores the stride of an axis
            # of one element, but the function may read that.
            return _core.requires_grad(value), value.strides
        if has_value_key(kind):
            return value_key(value)
        if kind in DICTS:
            self.containers.append(value)
            return id(kind), *map(self.key_of, value), *map(self.key_of, value.values())
        if is_sequence(value):
            if kind is list:
                self.containers.append(value)
            elif kind is not tuple:
                self.objects.append(kind)
            return id(kind), *map(self.key_of, value)
        if hasattr(kind, "__array_interface__") and kind.__hash__ is None:
            raise TypeError(
                f"compile: an argument is a {kind.__name__}, which is no Tensor and cannot be "
                "hashed (pass lt.asarray() of it)"
            )
        self.objects.append(value)
        if kind is types.MethodType:  # each access to `model.forward` makes a new method object
            return id(kind), id(value.__func__), id(value.__self__)
        return id(kind), id(value)

    def overlap(self, objects: Mapping[int, object]) -> bool:
        """
        Whether the function can also reach an argument by a name. A capture is given copies of the
        arguments, so there the two would wrongly be different objects.
        """
        ids = objects.keys()
        return not (ids.isdisjoint(self.positions) and ids.isdisjoint(map(id, self.containers)))
