# SPDX-License-Identifier: MIT
"""Making a function's result again, from the inputs and outputs of a run of its graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .. import _core
from .._core import Tensor
from .arguments import DICTS, is_sequence, sequence_maker
from .state import State
from .values import has_value_key, name_of

# It is given the run's inputs, followed by its outputs.
Builder: TypeAlias = Callable[[Sequence[Tensor]], Any]


class Obstacle(Exception):
    """A reason why no graph can stand for a call."""


def constant(value: object) -> Builder:
    return lambda tensors: value


def container(make: Callable[[list[Any]], Any], parts: list[Builder]) -> Builder:
    return lambda tensors: make([part(tensors) for part in parts])


def permuted(position: int, axes: list[int]) -> Builder:
    return lambda tensors: _core.permute(tensors[position], axes)


class Results:
    """Gathers the outputs, during the capture."""

    def __init__(self, inputs: list[Tensor], state: State) -> None:
        self.outputs: list[Tensor] = []
        self._inputs = inputs
        self._state = state
        self._gradients: list[tuple[Tensor, Builder]] = []
        self._builders: dict[int, Builder] = {
            id(x): operator.itemgetter(position) for position, x in enumerate(inputs)
        }

    def for_gradient(self, gradient: Tensor | None) -> Builder:
        if gradient is None:
            return constant(None)
        self._gradients.append((gradient, self._for_output(gradient)))
        return self._gradients[-1][1]

    def for_value(self, value: Any) -> Builder:
        kind = type(value)
        if id(value) in self._state.objects or has_value_key(kind):
            return constant(value)
        if kind is Tensor:
            if id(value) not in self._builders:
                self._builders[id(value)] = self._for_tensor(value)
            return self._builders[id(value)]
        if is_sequence(value):
            return container(sequence_maker(kind), list(map(self.for_value, value)))
        if kind in DICTS:
            return container(kind, list(map(self.for_value, value.items())))
        raise Obstacle(f"it returns a {name_of(kind)}, not a tuple, a list or a dict")

    def _for_tensor(self, x: Tensor) -> Builder:
        """Each output has memory of its own, so a write to one would not show through another."""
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
        position = len(self._inputs) + len(self.outputs)
        if _core.is_contiguous(x):
            self.outputs.append(x)
            return operator.itemgetter(position)
        order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
        self.outputs.append(_core.permute(x, order))
        return permuted(position, sorted(range(x.ndim), key=order.__getitem__))
