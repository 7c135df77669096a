# SPDX-License-Identifier: MIT
"""Matrix products, and quantized weights for them."""

from __future__ import annotations

from collections.abc import Sequence

from . import _core
from ._core import Tensor
from ._types import Ints


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """x1 @ x2: the last two axes multiply, and the others broadcast."""
    return _core.matmul(x1, x2)


def tensordot(x1: Tensor, x2: Tensor, /, axes: int | Sequence[Ints] = 2) -> Tensor:
    """Sums products over two lists of axes; or the last so many of `x1` with the first of `x2`."""
    if isinstance(axes, Sequence):
        first, second = axes
        return _core.tensordot(x1, x2, first, second)
    if not 0 <= axes <= min(x1.ndim, x2.ndim):
        raise ValueError(f"tensordot: {x1.shape} and {x2.shape} cannot share {axes} axes")
    return _core.tensordot(x1, x2, range(-axes, 0), range(axes))


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """Dot products along an axis. The others broadcast."""
    return _core.vecdot(x1, x2, axis)


def quantize(
    x: Tensor, /, scale: Tensor | float, zero_point: Tensor | int | None = None, axis: int = 0
) -> Tensor:
    """
    round(x / scale) + zero_point as int8, with one of each, or a vector of each along `axis`.

    The result can be the weight of linear(). Other ops refuse it.
    """
    return _core.quantize(x, scale, zero_point, axis)


def quantized_from(
    values: Tensor, /, scale: Tensor | float, zero_point: Tensor | int | None = None, axis: int = 0
) -> Tensor:
    """Gives int8 values their meaning, without a copy of them."""
    return _core.quantized_from(values, scale, zero_point, axis)


def dequantize(x: Tensor, /) -> Tensor:
    """The numbers that a quantized tensor stands for, as float32."""
    return _core.dequantize(x)


def is_quantized(x: Tensor, /) -> bool:
    """Whether it has a scale and a zero point."""
    return _core.is_quantized(x)


def quantized_values(x: Tensor, /) -> Tensor:
    """A plain view of a quantized tensor's int8 values."""
    return _core.quantized_values(x)


def quantized_scale(x: Tensor, /) -> Tensor:
    """A copy of a quantized tensor's scale."""
    return _core.quantized_scale(x)


def quantized_zero_point(x: Tensor, /) -> Tensor:
    """A copy of a quantized tensor's zero point."""
    return _core.quantized_zero_point(x)


def quantized_axis(x: Tensor, /) -> int | None:
    """The axis of the channels; None if one scale serves the whole tensor."""
    axis = _core.quantized_axis(x)
    return None if axis < 0 else axis
