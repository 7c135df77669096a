# SPDX-License-Identifier: MIT
"""Making a function's result again, from the inputs and outputs of a run of its graph."""

from __future__ import annotations

import dataclasses
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .. import _core
from .._core import Tensor
from .arguments import DICTS, Arguments, is_sequence, sequence_maker
from .bundle import Bundle, axes_in_memory, inverse
from .state import State
from .values import has_value_key, hides_state, name_of, slots_of

# Makes part of a result from one sequence: the arguments' tensors, then their lists and dicts, and
# then the outputs of the graph's run.
Builder: TypeAlias = Callable[[Sequence[Any]], Any]


class Obstacle(Exception):
    """A reason why no graph can stand for a call."""


def constant(value: object) -> Builder:
    return lambda tensors: value


def container(make: Callable[[list[Any]], Any], parts: list[Builder]) -> Builder:
    return lambda tensors: make([part(tensors) for part in parts])


def permuted(position: int, axes: list[int]) -> Builder:
    return lambda tensors: _core.permute(tensors[position], axes)


def is_plain_dataclass(kind: Any) -> bool:
    """Whether its instances are nothing but their attributes."""
    is_plain = kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
    return is_plain and not hides_state(kind) and dataclasses.is_dataclass(kind)


def fields_of(instance: object) -> dict[str, object]:
    slots = {name: getattr(instance, name) for name in slots_of(type(instance))}
    return slots | getattr(instance, "__dict__", {})


def instance_with(kind: type, fields: dict[str, object]) -> object:
    """Makes an instance without running its code: the graph has what __post_init__() computed."""
    instance: object = object.__new__(kind)
    for name, value in fields.items():
        if isinstance(getattr(kind, name, None), types.MemberDescriptorType):
            object.__setattr__(instance, name, value)
        else:
            vars(instance)[name] = value
    return instance


class Results:
    """Gathers the graph's outputs during a capture, and makes the builders that read them."""

    def __init__(self, arguments: Arguments, state: State, carried: list[Tensor]) -> None:
        self.outputs: list[Tensor] = []
        self._inputs = [*arguments.tensors, *carried]
        self._given = [*arguments.tensors, *arguments.containers]
        self._state = state
        self._gradients: list[tuple[Tensor, Builder]] = []
        self._builders: dict[int, Builder] = {
            id(x): operator.itemgetter(position) for position, x in enumerate(self._given)
        }

    def for_gradient(self, gradient: Tensor | None) -> Builder:
        if gradient is None:
            return constant(None)
        self._gradients.append((gradient, self._for_output(gradient)))
        return self._gradients[-1][1]

    def for_bundle(self, bundle: Bundle, gradients: list[Any]) -> Builder:
        """The run's gradients will be copies, so no other result may be a view of these."""
        self._inputs += gradients
        return self._for_output(bundle.pack(gradients))

    def for_value(self, value: Any) -> Builder:
        kind = type(value)
        if id(value) in self._state.objects or has_value_key(kind):
            return constant(value)
        if kind is Tensor and id(value) not in self._builders:
            self._builders[id(value)] = self._for_tensor(value)
        if id(value) in self._builders:
            return self._builders[id(value)]
        if is_sequence(value):
            return container(sequence_maker(kind), list(map(self.for_value, value)))
        if kind in DICTS:
            return container(kind, list(map(self.for_value, value.items())))
        if is_plain_dataclass(kind):
            fields = self.for_value(fields_of(value))
            return lambda tensors: instance_with(kind, fields(tensors))
        raise Obstacle(f"it returns a {name_of(kind)}, not a tuple, a list, a dict or a dataclass")

    def _for_tensor(self, x: Tensor) -> Builder:
        """Refuses a result that is a view of another tensor, since each output owns its memory."""
        for gradient, builder in self._gradients:
            if _core.is_alias_of(x, gradient) and (x.shape, x.strides) == (
                gradient.shape,
                gradient.strides,
            ):
                return builder
        others = *self._inputs, *self._state.tensors, *self.outputs
        if any(_core.is_alias_of(x, other) for other in others):
            raise Obstacle("a result shares its memory with another tensor (clone it)")
        if _core.is_quantized(x):
            raise Obstacle("a result is quantized")
        return self._for_output(x)

    def _for_output(self, x: Tensor) -> Builder:
        """An output is row-major, so its axes are put in the order that they have in memory."""
        position = len(self._given) + len(self.outputs)
        if _core.is_contiguous(x):
            self.outputs.append(x)
            return operator.itemgetter(position)
        order = axes_in_memory(x)
        self.outputs.append(_core.permute(x, order))
        return permuted(position, inverse(order))
