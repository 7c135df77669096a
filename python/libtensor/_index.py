# SPDX-License-Identifier: MIT
"""Picking and placing elements. An index may count from the end; one out of range is an error."""

from __future__ import annotations

from . import _core
from ._core import Tensor
from ._create import as_source
from ._errors import refusal

__all__ = ["index_put", "index_put_", "nonzero", "take"]


def index_put(x: Tensor, key: object, value: object, /, accumulate: bool = False) -> Tensor:
    """A copy of `x` after x[key] = value; with `accumulate`, every value is added."""
    return _core.index_put(x, key, as_source(value, x), accumulate)


def index_put_(x: Tensor, key: object, value: object, /, accumulate: bool = False) -> Tensor:
    """index_put() in place."""
    return _core.index_put_(x, key, as_source(value, x), accumulate)


def take(x: Tensor, indices: Tensor, /, axis: int | None = None) -> Tensor:
    """Picks whole slices: the shape of `indices` replaces the axis. For None, `x` is flattened."""
    if axis is None:
        x, axis = _core.reshape(x, -1), 0
    return _core.take(x, indices, axis)


def nonzero(x: Tensor, /, *, as_tuple: bool = True) -> tuple[Tensor, ...]:
    """The positions of the elements that are not zero, as a vector for each axis."""
    if not as_tuple:
        raise refusal(TypeError, "`as_tuple=False` is PyTorch's; write argwhere() for that matrix")
    if not x.ndim:
        raise refusal(ValueError, "a 0-d tensor has no positions")
    return _core.unstack(_core.argwhere(x), 1, x.ndim)
