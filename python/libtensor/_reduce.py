# SPDX-License-Identifier: MIT
"""Reducing and ordering elements. `axis` is one, several, or None for all."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._join import position_among
from ._spellings import takes_aliases
from ._types import DType, Ints, Number

__all__ = [
    "cumprod",
    "cumsum",
    "prod",
    "searchsorted",
    "sum",
    "topk",
    "unique_all",
    "unique_counts",
    "unique_inverse",
]


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def in_dtype(fold: Callable[..., Tensor], x: Tensor, dtype: DType | None, *rest: object) -> Tensor:
    return fold(x, *rest) if dtype is None else _core.cast(fold(_core.cast(x, dtype), *rest), dtype)


def only_axis(x: Tensor, axis: int | None) -> int:
    if axis is None and x.ndim != 1:
        raise refusal(ValueError, f"`axis` is needed for shape {x.shape}")
    return 0 if axis is None else axis


@takes_aliases
def sum(
    x: Tensor, /, axis: Ints | None = None, *, dtype: DType | None = None, keepdims: bool = False
) -> Tensor:
    """The sum. Integers widen to 64 bits, unless `dtype` says otherwise."""
    return in_dtype(_core.sum, x, dtype, axis, keepdims)


@takes_aliases
def prod(
    x: Tensor, /, axis: Ints | None = None, *, dtype: DType | None = None, keepdims: bool = False
) -> Tensor:
    """The product. Integers widen to 64 bits, unless `dtype` says otherwise."""
    return in_dtype(_core.prod, x, dtype, axis, keepdims)


@takes_aliases
def cumsum(
    x: Tensor,
    /,
    axis: int | None = None,
    *,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running sums. `include_initial` puts a 0 in front."""
    return in_dtype(_core.cumsum, x, dtype, only_axis(x, axis), include_initial)


@takes_aliases
def cumprod(
    x: Tensor,
    /,
    axis: int | None = None,
    *,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running products. `include_initial` puts a 1 in front."""
    return in_dtype(_core.cumprod, x, dtype, only_axis(x, axis), include_initial)


@takes_aliases
def topk(x: Tensor, /, k: int, axis: int = -1, largest: bool = True, sorted: bool = True) -> TopK:
    """The `k` largest or smallest always in order, and where they were."""
    return TopK(*_core.topk(x, k, axis, largest))


def unique_counts(x: Tensor, /) -> UniqueCounts:
    """unique_values(), and how often each occurs."""
    return UniqueCounts(*_core.unique_counts(x))


def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """unique_values(), and where each element of `x` is among them."""
    return UniqueInverse(*_core.unique_inverse(x))


def unique_all(x: Tensor, /) -> UniqueAll:
    """unique_values(), with the position where each first occurs, the inverse and the counts."""
    return UniqueAll(*_core.unique_all(x))


def searchsorted(
    x1: Tensor,
    x2: Tensor | Number,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each element of `x2` belongs in the sorted `x1`. `side` decides among equal ones."""
    right = position_among("side", side, ("left", "right"))
    return _core.searchsorted(x1, x2, right, sorter)
