# SPDX-License-Identifier: MIT
"""Elementwise ops that need more than their row of the op table: keywords, or defaults."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TypeAlias

from . import _core
from ._core import Tensor
from ._dtypes import iinfo, isdtype, kind_rank
from ._exchange import asarray, converted
from ._types import Number

Operand: TypeAlias = Tensor | Number

ROWS = _core.elementwise

SELU_ALPHA = 1.6732632423543772
SELU_GAMMA = 1.0507009873554805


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
            raise ValueError("clamp: it needs a bound")
        return ROWS["clamp_min"](x, min, out=out)
    return (
        ROWS["clamp_max"](x, max, out=out) if min is None else ROWS["clamp"](x, min, max, out=out)
    )


def clamp_(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """clamp() in place."""
    return clamp(x, min, max, out=x)


def clip(
    x: Tensor,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """
    The standard's clamp(): it needs no bound, and no bound of the same kind widens the dtype.

    As in NumPy, an integer bound that is looser than the dtype's own is no bound.
    """
    if hasattr(x, "__len__"):
        x = asarray(x)
    if isinstance(x, Tensor) and isdtype(x.dtype, "integral"):
        limits = iinfo(x.dtype)
        min = None if isinstance(min, Integral) and int(min) < limits.min else min
        max = None if isinstance(max, Integral) and int(max) > limits.max else max
    if min is None and max is None:
        return _core.clone(x) if out is None else ROWS["maximum"](x, x, out=out)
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
        _core.isclose_into(out, a, b, rtol, atol, equal_nan)
        return out
    result = _core.isclose(a, b, rtol, atol, equal_nan)
    return result if isinstance(a, Tensor) or isinstance(b, Tensor) else _core.clone(result)


def add_n(tensors: Sequence[Tensor], /, *, out: Tensor | None = None) -> Tensor:
    """The sum of one or more tensors, from the left; on bool, or."""
    if out is None:
        return _core.add_n(tensors)
    _core.add_n_into(out, tensors)
    return out


def mul_n(tensors: Sequence[Tensor], /, *, out: Tensor | None = None) -> Tensor:
    """The product of one or more tensors, from the left; on bool, and."""
    if out is None:
        return _core.mul_n(tensors)
    _core.mul_n_into(out, tensors)
    return out


def real(x: Tensor, /) -> Tensor:
    """A real number is its own real part, and its own conjugate: this is a view."""
    return _core.view(x, x.shape)


def imag(x: Tensor, /) -> Tensor:
    """Zeros, since every dtype is real."""
    return _core.zeros_like(x, None, None)


def leaky_relu(x: Operand, /, slope: Operand = 0.01, *, out: Tensor | None = None) -> Tensor:
    """x if it is positive, else x * slope."""
    return ROWS["leaky_relu"](x, slope, out=out)


def hardsigmoid(
    x: Operand, /, alpha: Operand = 1 / 6, beta: Operand = 0.5, *, out: Tensor | None = None
) -> Tensor:
    """clamp(alpha * x + beta, 0, 1)."""
    return ROWS["hardsigmoid"](x, alpha, beta, out=out)


def hardtanh(
    x: Operand, /, min: Operand = -1, max: Operand = 1, *, out: Tensor | None = None
) -> Tensor:
    """clamp(), but without a gradient at the bounds."""
    return ROWS["hardtanh"](x, min, max, out=out)


def elu(x: Operand, /, alpha: Operand = 1.0, *, out: Tensor | None = None) -> Tensor:
    """x if it is positive, else alpha * expm1(x)."""
    return ROWS["elu"](x, alpha, out=out)


def celu(x: Operand, /, alpha: Operand = 1.0, *, out: Tensor | None = None) -> Tensor:
    """x if it is positive, else alpha * expm1(x / alpha)."""
    return ROWS["celu"](x, alpha, out=out)


def selu(
    x: Operand,
    /,
    alpha: Operand = SELU_ALPHA,
    gamma: Operand = SELU_GAMMA,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """gamma * elu(x, alpha)."""
    return ROWS["selu"](x, alpha, gamma, out=out)


def softplus(x: Operand, /, beta: Operand = 1.0, *, out: Tensor | None = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta."""
    return ROWS["softplus"](x, beta, out=out)
