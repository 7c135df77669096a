# SPDX-License-Identifier: MIT
"""
Convolution, with the names and arguments of torch.nn.functional. Pooling shares its windows.

Beyond PyTorch, an axis's padding may be a pair: the amount before, and the amount after.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, SupportsIndex, TypeAlias

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._join import position_among
from ._types import Ints
from ._views import as_ints, for_each_axis

__all__ = [
    "conv1d",
    "conv2d",
    "conv2d_input_grad",
    "conv2d_weight_grad",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "integer_conv",
    "requantized_conv",
]

Padding: TypeAlias = SupportsIndex | Sequence[Ints]
ConvPadding: TypeAlias = Padding | Literal["valid", "same"]
Numbers: TypeAlias = tuple[int, ...]


def per_axis(rank: int, name: str, given: Ints, least: int = 1) -> Numbers:
    """Returns a number for each axis of the window. It refuses 0, which C takes for the default."""
    numbers = (given,) * rank if isinstance(given, int) else for_each_axis(name, given, (0,) * rank)
    if min(numbers) < least:
        raise refusal(ValueError, f"`{name}` is {numbers}, and must be at least {least}")
    return numbers


def padding_ends(rank: int, padding: Padding) -> tuple[Numbers, Numbers]:
    """Returns the padding before each axis, and the padding after it."""
    if not isinstance(padding, list | tuple):
        both = per_axis(rank, "padding", padding, 0)  # type: ignore[arg-type]
        return both, both
    pairs = [as_ints(entry) for entry in padding]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise refusal(ValueError, f"`padding` is {padding}: give each axis a number or a pair")
    return (
        per_axis(rank, "padding", [pair[0] for pair in pairs], 0),
        per_axis(rank, "padding", [pair[-1] for pair in pairs], 0),
    )


def _kernel_of(rank: int, weight: Tensor) -> Numbers:
    if not isinstance(weight, Tensor):
        raise refusal(TypeError, f"`weight`: expected a Tensor, not {type(weight).__name__}")
    if weight.ndim != rank + 2:
        raise refusal(ValueError, f"`weight` {weight.shape} must have {rank + 2} axes")
    return weight.shape[2:]


def _groups(groups: int) -> int:
    if groups < 1:
        raise refusal(ValueError, f"`groups` is {groups}, and must be at least 1")
    return groups


def _window(
    rank: int, weight: Tensor, stride: Ints, padding: ConvPadding, dilation: Ints
) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Returns the stride, the padding before and after, and the dilation."""
    kernel = _kernel_of(rank, weight)
    strides, steps = per_axis(rank, "stride", stride), per_axis(rank, "dilation", dilation)
    if isinstance(padding, str):
        is_same = position_among("padding", padding, ("valid", "same"))
        if is_same and max(strides) > 1:
            raise refusal(ValueError, 'padding "same" needs a stride of 1')
        totals = [
            step * max(taps - 1, 0) * is_same for step, taps in zip(steps, kernel, strict=True)
        ]
        padding = [(total // 2, total - total // 2) for total in totals]
    return strides, *padding_ends(rank, padding), steps


def _conv(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: ConvPadding,
    dilation: Ints,
    groups: int,
) -> Tensor:
    window = _window(rank, weight, stride, padding, dilation)
    return _core.conv_nd(input, weight, bias, *window, _groups(groups))


def _conv_transpose(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Padding,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> Tensor:
    _kernel_of(rank, weight)
    strides, steps = per_axis(rank, "stride", stride), per_axis(rank, "dilation", dilation)
    extra = per_axis(rank, "output_padding", output_padding, 0)
    if any(n >= max(limits) for n, *limits in zip(extra, strides, steps, strict=True)):
        raise refusal(ValueError, f"`output_padding` {extra} is not below `stride` or `dilation`")
    window = strides, *padding_ends(rank, padding), steps
    return _core.conv_transpose_nd(input, weight, bias, *window, _groups(groups), extra)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: ConvPadding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves [batch, channels, length] with a weight [out, channels / groups, length]."""
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: ConvPadding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves [batch, channels, h, w] with a weight [out, channels / groups, h, w]."""
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: ConvPadding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves [batch, channels, d, h, w] with a weight [out, channels / groups, d, h, w]."""
    return _conv(3, input, weight, bias, stride, padding, dilation, groups)


def _rank_of(weight: Tensor) -> int:
    """A weight that no rank suits gets the nearest, and _kernel_of() then refuses it."""
    return min(max(weight.ndim - 2, 1), 3) if isinstance(weight, Tensor) else 1


def integer_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: ConvPadding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    input_zero_point: Tensor | int | None = None,
    weight_zero_point: Tensor | int | None = None,
) -> Tensor:
    """
    Convolves int8 or uint8 operands, less their zero points, and adds an int32 bias.

    The weight gives the rank, from 1 to 3. The result is int32, and exact modulo 2^32.
    """
    window = _window(_rank_of(weight), weight, stride, padding, dilation)
    zero_points = input_zero_point, weight_zero_point
    return _core.integer_conv_nd(input, weight, bias, *zero_points, *window, _groups(groups))


def requantized_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: ConvPadding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    scale: Tensor | float,
    zero_point: Tensor | int | None = None,
    input_zero_point: Tensor | int | None = None,
    weight_zero_point: Tensor | int | None = None,
) -> Tensor:
    """
    round(integer_conv() * scale) + zero_point, which saturates.

    The result has the dtype of `zero_point` if that is a tensor, and otherwise the input's.
    """
    window = _window(_rank_of(weight), weight, stride, padding, dilation)
    parameters = input_zero_point, weight_zero_point, scale, zero_point
    return _core.requantized_conv_nd(input, weight, bias, *parameters, *window, _groups(groups))


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The transpose of conv1d(), with a weight [channels, out / groups, length]."""
    return _conv_transpose(
        1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The transpose of conv2d(), with a weight [channels, out / groups, h, w]."""
    return _conv_transpose(
        2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The transpose of conv3d(), with a weight [channels, out / groups, d, h, w]."""
    return _conv_transpose(
        3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def even_window(stride: Ints, padding: Ints, dilation: Ints) -> tuple[Numbers, Numbers, Numbers]:
    return (
        per_axis(2, "stride", stride),
        per_axis(2, "padding", padding, 0),
        per_axis(2, "dilation", dilation),
    )


def conv2d_input_grad(
    grad: Tensor,
    weight: Tensor,
    input_shape: Ints,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of conv2d()'s input, from that of its result."""
    window = even_window(stride, padding, dilation)
    return _core.conv2d_input_grad(grad, weight, input_shape, *window, _groups(groups))


def conv2d_weight_grad(
    grad: Tensor,
    input: Tensor,
    weight_shape: Ints,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of conv2d()'s weight, from that of its result."""
    window = even_window(stride, padding, dilation)
    return _core.conv2d_weight_grad(grad, input, weight_shape, *window, _groups(groups))
