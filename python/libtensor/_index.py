# SPDX-License-Identifier: MIT
"""Picking and placing elements. An index may count from the end; one out of range is an error."""

from __future__ import annotations

from . import _core
from ._core import Tensor
from ._create import as_source
from ._types import Number


def index(x: Tensor, key: object, /) -> Tensor:
    """x[key], as in NumPy: a view unless `key` holds a tensor or a list."""
    return _core.index(x, key)


def index_put(x: Tensor, key: object, value: object, /, accumulate: bool = False) -> Tensor:
    """A copy of `x` after x[key] = value; with `accumulate`, every value is added."""
    return _core.index_put(x, key, as_source(value, x), accumulate)


def index_put_(x: Tensor, key: object, value: object, /, accumulate: bool = False) -> Tensor:
    """index_put() in place."""
    _core.index_put_(x, key, as_source(value, x), accumulate)
    return x


def take(x: Tensor, indices: Tensor, /, axis: int | None = None) -> Tensor:
    """Whole slices: the axis gives way to the shape of `indices`. For None, `x` is flattened."""
    if axis is None:
        x, axis = _core.reshape(x, -1), 0
    return _core.take(x, axis, indices)


def take_along_axis(x: Tensor, indices: Tensor, /, axis: int = -1) -> Tensor:
    """gather(), but on the other axes `x` and `indices` broadcast."""
    return _core.take_along_axis(x, axis, indices)


def gather(x: Tensor, /, dim: int, index: Tensor) -> Tensor:
    """For dim 1 of a matrix, result[i][j] = x[i][index[i][j]]."""
    return _core.gather(x, dim, index)


def scatter(x: Tensor, /, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """For dim 1 of a matrix, a copy of `x` after x[i][index[i][j]] = src[i][j]."""
    return _core.scatter(x, dim, index, src)


def scatter_(x: Tensor, /, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """scatter() in place."""
    _core.scatter_(x, dim, index, src)
    return x


def scatter_add(x: Tensor, /, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """scatter(), with += for =."""
    return _core.scatter_add(x, dim, index, src)


def scatter_add_(x: Tensor, /, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """scatter_add() in place."""
    _core.scatter_add_(x, dim, index, src)
    return x


def masked_select(x: Tensor, /, mask: Tensor) -> Tensor:
    """The elements where `mask` is true, once the two are broadcast, in row-major order."""
    return _core.masked_select(x, mask)


def argwhere(x: Tensor, /) -> Tensor:
    """The positions [count, ndim] of the elements that are not zero."""
    return _core.nonzero(x)


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """The positions of the elements that are not zero, as a vector for each axis."""
    if not x.ndim:
        raise ValueError("nonzero: a 0-d tensor has no positions")
    return _core.unstack(_core.nonzero(x), 1, x.ndim)
