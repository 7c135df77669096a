# SPDX-License-Identifier: MIT
"""
Convolution and pooling, with the names and arguments of torch.nn.functional.

Beyond PyTorch, an axis's padding may be a pair: the amount before, and the amount after.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, SupportsIndex, TypeAlias, overload

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._join import position_among
from ._types import Ints
from ._views import as_ints, for_each_axis

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv1d",
    "conv2d",
    "conv2d_input_grad",
    "conv2d_weight_grad",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "integer_conv",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_grad",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "requantized_conv",
]

Padding: TypeAlias = SupportsIndex | Sequence[Ints]
ConvPadding: TypeAlias = Padding | Literal["valid", "same"]
Numbers: TypeAlias = tuple[int, ...]


def _numbers(rank: int, name: str, given: Ints, least: int = 1) -> Numbers:
    """Returns a number for each axis of the window. It refuses 0, which C takes for the default."""
    numbers = (given,) * rank if isinstance(given, int) else for_each_axis(name, given, (0,) * rank)
    if min(numbers) < least:
        raise refusal(ValueError, f"`{name}` is {numbers}, and must be at least {least}")
    return numbers


def _ends(rank: int, padding: Padding) -> tuple[Numbers, Numbers]:
    """Returns the padding before each axis, and the padding after it."""
    if not isinstance(padding, list | tuple):
        both = _numbers(rank, "padding", padding, 0)  # type: ignore[arg-type]
        return both, both
    pairs = [as_ints(entry) for entry in padding]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise refusal(ValueError, f"`padding` is {padding}: give each axis a number or a pair")
    return (
        _numbers(rank, "padding", [pair[0] for pair in pairs], 0),
        _numbers(rank, "padding", [pair[-1] for pair in pairs], 0),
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
    strides, steps = _numbers(rank, "stride", stride), _numbers(rank, "dilation", dilation)
    if isinstance(padding, str):
        is_same = position_among("padding", padding, ("valid", "same"))
        if is_same and max(strides) > 1:
            raise refusal(ValueError, 'padding "same" needs a stride of 1')
        totals = [
            step * max(taps - 1, 0) * is_same for step, taps in zip(steps, kernel, strict=True)
        ]
        padding = [(total // 2, total - total // 2) for total in totals]
    return strides, *_ends(rank, padding), steps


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
    strides, steps = _numbers(rank, "stride", stride), _numbers(rank, "dilation", dilation)
    extra = _numbers(rank, "output_padding", output_padding, 0)
    if any(n >= max(limits) for n, *limits in zip(extra, strides, steps, strict=True)):
        raise refusal(ValueError, f"`output_padding` {extra} is not below `stride` or `dilation`")
    window = strides, *_ends(rank, padding), steps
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


def _even_window(stride: Ints, padding: Ints, dilation: Ints) -> tuple[Numbers, Numbers, Numbers]:
    return (
        _numbers(2, "stride", stride),
        _numbers(2, "padding", padding, 0),
        _numbers(2, "dilation", dilation),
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
    window = _even_window(stride, padding, dilation)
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
    window = _even_window(stride, padding, dilation)
    return _core.conv2d_weight_grad(grad, input, weight_shape, *window, _groups(groups))


def _pool_window(rank: int, kernel_size: Ints, stride: Ints | None) -> tuple[Numbers, Numbers]:
    if stride is None or (isinstance(stride, list | tuple) and not stride):
        stride = kernel_size
    return _numbers(rank, "kernel_size", kernel_size), _numbers(rank, "stride", stride)


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Padding,
    dilation: Ints,
    ceil_mode: bool,
    return_indices: bool,
) -> Tensor | tuple[Tensor, Tensor]:
    pool = _core.max_pool_nd_with_indices if return_indices else _core.max_pool_nd
    window = *_pool_window(rank, kernel_size, stride), *_ends(rank, padding)
    return pool(input, *window, _numbers(rank, "dilation", dilation), ceil_mode)


@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The largest element of each window; with `return_indices`, also its position."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """max_pool1d() with `return_indices`."""
    return max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices=True)


@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The largest element of each window; with `return_indices`, also its row * width + column."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """max_pool2d() with `return_indices`."""
    return max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices=True)


@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The largest element of each window; with `return_indices`, also its row-major position."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """max_pool3d() with `return_indices`."""
    return max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices=True)


def max_pool2d_grad(
    grad: Tensor,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The gradient of max_pool2d()'s input, from that of its result."""
    kernel, strides = _pool_window(2, kernel_size, stride)
    return _core.max_pool2d_grad(
        grad, input, kernel, *_even_window(strides, padding, dilation), ceil_mode
    )


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Padding,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None = None,
) -> Tensor:
    if divisor == 0:
        raise refusal(ValueError, "`divisor_override` is 0")
    window = *_pool_window(rank, kernel_size, stride), *_ends(rank, padding)
    return _core.avg_pool_nd(input, *window, ceil_mode, count_include_pad, divisor or 0)


def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    return _avg_pool(
        2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    return _avg_pool(
        3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )
