# SPDX-License-Identifier: MIT
"""Views, which share a tensor's storage: a write through one shows in all of them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import SupportsIndex

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._spellings import takes_aliases
from ._types import Ints

__all__ = [
    "broadcast_arrays",
    "chunk",
    "matrix_transpose",
    "reshape",
    "shape_broadcast",
    "slice",
    "split",
    "unstack",
]


def as_ints(given: Ints) -> tuple[int, ...]:
    if isinstance(given, Sequence) or getattr(given, "ndim", False):
        return tuple(map(operator.index, given))  # type: ignore[arg-type]
    return (operator.index(given),)


def for_each_axis(name: str, given: Ints, axes: tuple[int, ...]) -> tuple[int, ...]:
    """Returns a number for each axis. If only one is given, it is repeated."""
    numbers = as_ints(given)
    if len(numbers) not in (1, len(axes)):
        raise refusal(ValueError, f"`{name}` has {len(numbers)} numbers for {len(axes)} axes")
    return numbers * len(axes) if len(numbers) == 1 else numbers


@takes_aliases
def reshape(x: Tensor, /, shape: Ints, *, copy: bool | None = None) -> Tensor:
    """Like view(), but by default it copies where the strides forbid a view."""
    if copy is None:
        return _core.reshape(x, shape)
    return _core.view(_core.clone(x) if copy else x, shape)


def matrix_transpose(x: Tensor, /) -> Tensor:
    """Swaps the last two axes."""
    if x.ndim < 2:
        raise refusal(ValueError, f"shape {x.shape} has fewer than two axes")
    return _core.transpose(x, -2, -1)


def shape_broadcast(*shapes: Ints) -> tuple[int, ...]:
    """The shape of an elementwise op's result."""
    return tuple(functools.reduce(_core.shape_broadcast, shapes, ()))


def broadcast_arrays(*arrays: Tensor) -> list[Tensor]:
    """Broadcasts each tensor to the shape that they have in common."""
    shape = shape_broadcast(*(x.shape for x in arrays))
    return [_core.expand(x, shape) for x in arrays]


def slice(
    x: Tensor, /, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints = 1
) -> Tensor:
    """Takes start:end:step along each of `axes`, by default the first ones, as in ONNX."""
    axes = tuple(range(len(as_ints(starts)))) if axes is None else as_ints(axes)
    lists = {"starts": starts, "ends": ends, "steps": steps}
    return _core.slice_axes(x, axes, *(for_each_axis(*it, axes) for it in lists.items()))


@takes_aliases
def split(x: Tensor, /, sizes: Ints, axis: int = 0) -> tuple[Tensor, ...]:
    """Splits `x` into parts of those sizes. Given one size, all parts but the last have it."""
    if isinstance(sizes, SupportsIndex) and not getattr(sizes, "ndim", False):
        size, total = operator.index(sizes), _core.dim(x, axis)
        if size <= 0 and (size or total):
            raise refusal(ValueError, f"an extent of {total} has no parts of size {size}")
        sizes = [min(size, total - start) for start in range(0, total, size or 1)] or [0]
    return _core.split(x, sizes, axis)


@takes_aliases
def chunk(x: Tensor, /, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Splits `x` into at most that many parts, of which all but the last have the same size."""
    if chunks < 1:
        raise refusal(ValueError, f"`chunks` is {chunks}, and must be at least 1")
    return _core.chunk(x, min(chunks, _core.dim(x, axis) or chunks), axis)


@takes_aliases
def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices at each position along the axis, without that axis."""
    return _core.unstack(x, axis, _core.dim(x, axis))
