# SPDX-License-Identifier: MIT
"""Describing data, with NumPy's meanings. analysis.def has the medians and the NaN folds."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence, Set
from typing import Literal, NamedTuple, TypeAlias, get_args

from . import _core
from ._complex import ComplexTensor
from ._core import Tensor
from ._dtypes import FLOATS, promote
from ._errors import refusal
from ._exchange import as_arrays, asarray, converted
from ._join import position_among
from ._spellings import takes_aliases
from ._types import DType, Ints, Number

__all__ = [
    "average",
    "corrcoef",
    "cov",
    "histogram",
    "isin",
    "nanpercentile",
    "nanquantile",
    "percentile",
    "ptp",
    "quantile",
]

Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]
Fractions: TypeAlias = float | Sequence[float] | Tensor


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


def in_float64(values: object) -> Tensor:
    return asarray(values, dtype=DType.float64, device="cpu")


def from_percents(q: Fractions) -> Tensor:
    percents = in_float64(q)
    if not _core.all((percents >= 0) & (percents <= 100)):
        raise refusal(ValueError, "`q` must be from 0 to 100")
    return percents / 100


def number_of(method: Method) -> int:
    return position_among("method", method, get_args(Method))


@takes_aliases
def quantile(
    x: Tensor,
    /,
    q: Fractions,
    axis: Ints | None = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The values at the fractions `q` of the way through the sorted ones, `q`'s axes first."""
    return _core.quantile(x, in_float64(q), axis, number_of(method), keepdims)


@takes_aliases
def nanquantile(
    x: Tensor,
    /,
    q: Fractions,
    axis: Ints | None = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Tensor:
    """quantile() of the elements that are not NaN."""
    return _core.nanquantile(x, in_float64(q), axis, number_of(method), keepdims)


@takes_aliases
def percentile(
    x: Tensor,
    /,
    q: Fractions,
    axis: Ints | None = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Tensor:
    """quantile() with `q` from 0 to 100."""
    return quantile(x, from_percents(q), axis, method=method, keepdims=keepdims)


@takes_aliases
def nanpercentile(
    x: Tensor,
    /,
    q: Fractions,
    axis: Ints | None = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Tensor:
    """nanquantile() with `q` from 0 to 100."""
    return nanquantile(x, from_percents(q), axis, method=method, keepdims=keepdims)


def even_edges(x: Tensor, bins: int, limits: tuple[float, float] | None) -> Tensor:
    if limits is None:
        limits = (float(_core.min(x)), float(_core.max(x))) if x.size else (0, 1)
    low, high = limits
    if bins < 1:
        raise refusal(ValueError, f"`bins` is {bins}, and must be at least 1")
    if not -math.inf < low <= high < math.inf:
        raise refusal(ValueError, f"{limits} is no finite range (give `range`)")
    if low == high:
        low, high = low - 0.5, high + 0.5
    return _core.linspace(low, high, bins + 1, True, DType.float64, "cpu")


@takes_aliases
def histogram(
    x: Tensor,
    /,
    bins: int | Sequence[float] | Tensor = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: Tensor | Sequence[float] | None = None,
) -> Histogram:
    """
    How many elements fall in each bin, or the sum of their weights; and the bins' edges.

    `bins` is the edges, or how many even bins span `range`, which by default is that of `x`. A bin
    includes its lower edge, and the last its upper one too. With `density` the integral is 1.
    """
    x = asarray(x)
    is_count = not isinstance(bins, Sequence) and not getattr(bins, "ndim", False)
    edges = even_edges(x, operator.index(bins), range) if is_count else in_float64(bins)  # type: ignore[arg-type]
    # Even edges of float32 data are float32, so that its extremes lie exactly on the outer two.
    is_narrow = is_count and x.dtype in (DType.float16, DType.bfloat16, DType.float32)
    edges = _core.to(edges, DType.float32 if is_narrow else DType.float64, x.device)
    if is_count and not _core.all(edges[:-1] < edges[1:]):
        raise refusal(ValueError, f"{edges.dtype.name} is too coarse for {bins} bins in that range")
    counts = _core.histogram(x, edges, None if weights is None else as_arrays((x, weights))[1])
    if density:
        counts = counts / _core.diff(edges) / _core.sum(counts, None, False)
    return Histogram(counts, edges)


def isin(
    x1: Tensor | Number,
    x2: Tensor | Number | Sequence[Number] | Set[Number],
    /,
    *,
    invert: bool = False,
) -> Tensor:
    """Whether each element of `x1` equals one of `x2`."""
    if isinstance(x2, Sequence | Set):
        x1, x2 = as_arrays((x1, list(x2)))
    found = _core.isin(x1, x2)
    return ~found if invert else found


@takes_aliases
def ptp(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """max() less min()."""
    return _core.max(x, axis, keepdims=keepdims) - _core.min(x, axis, keepdims=keepdims)


@takes_aliases
def average(
    x: Tensor, /, axis: int | None = None, weights: object = None, *, keepdims: bool = False
) -> Tensor:
    """The mean, weighted by a tensor of the same shape, or by a vector along `axis`."""
    if weights is None:
        return _core.mean(x, axis, keepdims=keepdims)
    each = converted(as_arrays((x, weights))[1], None, x.device, None)
    dtype = promote(x.dtype, each.dtype)
    # Integers would wrap, and floats of 16 bits overflow.
    each = converted(each, promote(each.dtype, DType.float32), None, None)
    if axis is not None and each.shape == (_core.dim(x, axis),):
        each = _core.expand(_core.reshape(each, (-1, *[1] * (x.ndim - 1 - axis % x.ndim))), x.shape)
    if each.shape != x.shape:
        raise refusal(ValueError, f"`weights` {each.shape} do not fit `x` {x.shape}")
    mean = _core.sum(x * each, axis, keepdims) / _core.sum(each, axis, keepdims)
    return converted(mean, dtype if dtype in FLOATS else None, None, None)


def variables_of(name: str, x: Tensor, rowvar: bool) -> Tensor:
    if x.ndim not in (1, 2):
        raise refusal(ValueError, f"`{name}` {x.shape} is not a vector or a matrix")
    if x.ndim == 1:
        return x[None]
    return x if rowvar else _core.t(x)


@takes_aliases
def cov(
    x: Tensor, y: Tensor | None = None, /, *, rowvar: bool = True, correction: float = 1
) -> Tensor:
    """The covariances of the rows, or without `rowvar` of the columns, of `x` and then of `y`."""
    rows = variables_of("x", x, rowvar)
    if y is not None:
        rows = _core.cat([rows, variables_of("y", y, rowvar)], 0)
    rows = rows - _core.mean(rows, -1, keepdims=True)
    dtype = rows.dtype
    # The sums of floats of 16 bits would overflow before they were divided.
    rows = converted(rows, promote(dtype, DType.float32), None, None)
    sums = rows @ _core.t(_core.conj(rows) if isinstance(rows, ComplexTensor) else rows)
    return converted(_core.squeeze(sums) / max(rows.shape[-1] - correction, 0), dtype, None, None)


def corrcoef(x: Tensor, y: Tensor | None = None, /, *, rowvar: bool = True) -> Tensor:
    """The correlations of the rows, or without `rowvar` of the columns, of `x` and then of `y`."""
    covariances = cov(x, y, rowvar=rowvar)
    if not covariances.ndim:
        return covariances / covariances
    deviations = _core.sqrt(_core.diagonal(covariances, 0))
    return _core.clamp(covariances / _core.outer(deviations, deviations), -1, 1)
