# SPDX-License-Identifier: MIT
"""Elementwise ops that choose among several functions of the library."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TypeAlias

from . import _core
from ._core import Tensor
from ._dtypes import iinfo, isdtype, kind_rank
from ._errors import refusal
from ._exchange import asarray, converted
from ._spellings import takes_aliases
from ._types import Number

__all__ = ["add_n", "clamp", "clamp_", "clip", "isclose", "mul_n"]

Operand: TypeAlias = Tensor | Number


def clamp(
    x: Operand,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """minimum(maximum(x, min), max), with at least one bound. Dtypes promote."""
    if max is None:
        if min is None:
            raise refusal(ValueError, "`min` or `max` is needed")
        return _core.clamp_min(x, min, out=out)
    return _core.clamp_max(x, max, out=out) if min is None else _core.clamp(x, min, max, out=out)


def clamp_(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """clamp() in place."""
    return clamp(x, min, max, out=x)


@takes_aliases
def clip(
    x: Tensor,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """
    The standard's clamp(). Both bounds are optional, and the result keeps the dtype of `x` unless
    a bound is of a higher kind, such as a float for integers.

    As in NumPy, an integer bound that lies beyond the dtype's range is ignored.
    """
    if hasattr(x, "__len__"):
        x = asarray(x)
    if isinstance(x, Tensor) and isdtype(x.dtype, "integral"):
        limits = iinfo(x.dtype)
        min = None if isinstance(min, Integral) and int(min) < limits.min else min
        max = None if isinstance(max, Integral) and int(max) > limits.max else max
    if min is None and max is None:
        return _core.clone(x) if out is None else _core.maximum(x, x, out=out)
    result = clamp(x, min, max, out=out)
    if out is None and isinstance(x, Tensor) and kind_rank(result.dtype) == kind_rank(x.dtype):
        return converted(result, x.dtype, None, None)
    return result


def isclose(
    a: Operand,
    b: Operand,
    /,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether a == b, or both are finite and |a - b| <= atol + rtol * |b|."""
    if out is not None:
        return _core.isclose_into(out, a, b, rtol, atol, equal_nan)
    result = _core.isclose(a, b, rtol, atol, equal_nan)
    return result if isinstance(a, Tensor) or isinstance(b, Tensor) else _core.clone(result)


def add_n(tensors: Sequence[Tensor], /, *, out: Tensor | None = None) -> Tensor:
    """The sum of one or more tensors, from the left. On bool it is logical or."""
    return _core.add_n(tensors) if out is None else _core.add_n_into(out, tensors)


def mul_n(tensors: Sequence[Tensor], /, *, out: Tensor | None = None) -> Tensor:
    """The product of one or more tensors, from the left. On bool it is logical and."""
    return _core.mul_n(tensors) if out is None else _core.mul_n_into(out, tensors)
