# SPDX-License-Identifier: MIT
"""Folding and ordering elements. `axis` is one, several, or None for all."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from . import _core
from ._core import Tensor
from ._join import position_among
from ._types import DType, Ints, Number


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


def only_axis(op: str, x: Tensor, axis: int | None) -> int:
    if axis is None and x.ndim != 1:
        raise ValueError(f"{op}: `axis` is needed for shape {x.shape}")
    return 0 if axis is None else axis


def sum(
    x: Tensor, /, axis: Ints | None = None, *, dtype: DType | None = None, keepdims: bool = False
) -> Tensor:
    """The sum. Integers widen to 64 bits, unless `dtype` says otherwise."""
    return in_dtype(_core.sum, x, dtype, axis, keepdims)


def prod(
    x: Tensor, /, axis: Ints | None = None, *, dtype: DType | None = None, keepdims: bool = False
) -> Tensor:
    """The product. Integers widen to 64 bits, unless `dtype` says otherwise."""
    return in_dtype(_core.prod, x, dtype, axis, keepdims)


def mean(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean. That of integers is float32."""
    return _core.mean(x, axis, keepdims)


def min(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The smallest, or NaN. There must be an element."""
    return _core.min(x, axis, keepdims)


def max(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest, or NaN. There must be an element."""
    return _core.max(x, axis, keepdims)


def argmin(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest or the first NaN, counted row-major over the axes."""
    return _core.argmin(x, axis, keepdims)


def argmax(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest or the first NaN, counted row-major over the axes."""
    return _core.argmax(x, axis, keepdims)


def all(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element is zero."""
    return _core.all(x, axis, keepdims)


def any(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is not zero."""
    return _core.any(x, axis, keepdims)


def count_nonzero(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are not zero."""
    return _core.count_nonzero(x, axis, keepdims)


def logsumexp(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow on the way."""
    return _core.logsumexp(x, axis, keepdims)


def var(
    x: Tensor, /, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The squared distances from the mean, summed and divided by their count less `correction`."""
    return _core.var(x, axis, correction, keepdims)


def std(
    x: Tensor, /, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The square root of var()."""
    return _core.std(x, axis, correction, keepdims)


def cumsum(
    x: Tensor,
    /,
    axis: int | None = None,
    *,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running sums. `include_initial` puts a 0 in front."""
    return in_dtype(_core.cumsum, x, dtype, only_axis("cumsum", x, axis), include_initial)


def cumprod(
    x: Tensor,
    /,
    axis: int | None = None,
    *,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running products. `include_initial` puts a 1 in front."""
    return in_dtype(_core.cumprod, x, dtype, only_axis("cumprod", x, axis), include_initial)


def softmax(x: Tensor, /, axis: int = -1) -> Tensor:
    """exp(x), divided by its sum along the axis."""
    return _core.softmax(x, axis)


def log_softmax(x: Tensor, /, axis: int = -1) -> Tensor:
    """log(softmax(x)), without underflow on the way."""
    return _core.log_softmax(x, axis)


def diff(
    x: Tensor,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Each element less the one before it, `n` times over."""
    return _core.diff(x, axis, n, prepend, append)


def sort(x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The elements in order. NaN is largest."""
    return _core.sort(x, axis, descending)


def argsort(
    x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The positions that sort `x`. Equal elements always keep their order."""
    return _core.argsort(x, axis, descending)


def topk(x: Tensor, /, k: int, axis: int = -1, *, largest: bool = True) -> TopK:
    """The `k` largest or smallest in order, and where they were."""
    return TopK(*_core.topk(x, axis, k, largest))


def unique_values(x: Tensor, /) -> Tensor:
    """The distinct elements, ascending. Each NaN is distinct."""
    values: Tensor = _core.unique(x, False, False, False)
    return values


def unique_counts(x: Tensor, /) -> UniqueCounts:
    """unique_values(), and how often each occurs."""
    return UniqueCounts(*_core.unique(x, False, False, True))


def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """unique_values(), and where each element of `x` is among them."""
    return UniqueInverse(*_core.unique(x, False, True, False))


def unique_all(x: Tensor, /) -> UniqueAll:
    """unique_values(), where each first occurs, the inverse and the counts."""
    return UniqueAll(*_core.unique(x, True, True, True))


def searchsorted(
    x1: Tensor,
    x2: Tensor | Number,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each of `x2` belongs in the sorted `x1`: on that side of its equals."""
    right = position_among("searchsorted", "side", side, ("left", "right"))
    return _core.searchsorted(x1, x2, right, sorter)
