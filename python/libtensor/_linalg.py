# SPDX-License-Identifier: MIT
"""Matrix products, and quantized weights for them."""

from __future__ import annotations

from collections.abc import Sequence

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._types import Ints

__all__ = ["einsum", "quantized_axis", "tensordot"]

# The pickle of a quantized tensor from release 0.2 finds its maker under this name.
quantized_from = _core.quantized_from


def tensordot(x1: Tensor, x2: Tensor, /, axes: int | Sequence[Ints] = 2) -> Tensor:
    """
    Sums products over pairs of axes. `axes` has a list for each operand, or is a number n, which
    pairs the last n axes of `x1` with the first n of `x2`.
    """
    if isinstance(axes, Sequence):
        first, second = axes
        return _core.tensordot(x1, x2, first, second)
    if not 0 <= axes <= min(x1.ndim, x2.ndim):
        raise refusal(ValueError, f"{x1.shape} and {x2.shape} cannot share {axes} axes")
    return _core.tensordot(x1, x2, range(-axes, 0), range(axes))


def einsum(equation: str, /, *operands: Tensor) -> Tensor:
    """Sums products as an equation such as "bij,bjk->bik" says, from left to right."""
    return _core.einsum(equation, operands)


def quantized_axis(x: Tensor, /) -> int | None:
    """The axis of the channels, or None if the scales are not by channel."""
    axis = _core.quantized_axis(x)
    return None if axis < 0 else axis


def parts_of(x: Tensor) -> tuple[object, ...]:
    """The arguments from which restore_quantized() makes `x` again."""
    encoding = _core.encoding_of(x)
    parts = _core.quantized_values(x), x.shape, encoding, _core.is_packed(x)
    if not encoding.startswith("affine_"):
        return parts
    scales = _core.quantized_scale(x), _core.quantized_zero_point(x)
    return *parts, *scales, _core.quantized_block(x), quantized_axis(x) or 0


def restore_quantized(
    values: Tensor,
    shape: Ints,
    encoding: str,
    packed: bool,
    scale: Tensor | None = None,
    zero_point: Tensor | None = None,
    block: int = 0,
    axis: int = 0,
) -> Tensor:
    x = values
    if encoding != _core.encoding_of(values):
        x = _core.encoded_from(values, shape, encoding, scale, zero_point, block=block, axis=axis)
    return _core.pack(x) if packed else x
