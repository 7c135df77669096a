# SPDX-License-Identifier: MIT
"""Convolutions and pooling, as layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

from .._core import Tensor
from .._types import DType, Ints
from .._views import as_ints
from . import functional as F
from ._layers import Weighted
from ._module import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
]


class Filters(Weighted):
    """What a convolution shares with a transposed one."""

    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        channels: tuple[int, int],
        outputs: int,
        kernel_size: Ints,
        groups: int,
        bias: bool,
        device: str | None,
        dtype: DType | None,
    ) -> None:
        if groups < 1 or channels[0] % groups or channels[1] % groups:
            raise ValueError(
                f"{type(self).__name__}: {channels} channels do not split into {groups} `groups`"
            )
        kernel = self._for_each_axis("kernel_size", kernel_size)
        super().__init__(
            (channels[0], channels[1] // groups, *kernel), outputs, bias, device, dtype
        )
        self.kernel_size, self.groups = kernel, groups

    def _for_each_axis(self, name: str, given: Ints) -> tuple[int, ...]:
        numbers = as_ints(given) * (1 if isinstance(given, Sequence) else self._rank)
        if len(numbers) != self._rank:
            raise ValueError(
                f"{type(self).__name__}: `{name}` is {given}, not {self._rank} numbers"
            )
        return numbers


class Conv(Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | Literal["same", "valid"] = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"{type(self).__name__}: there is no `padding_mode` {padding_mode!r}")
        super().__init__(
            (out_channels, in_channels), out_channels, kernel_size, groups, bias, device, dtype
        )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.stride = self._for_each_axis("stride", stride)
        self.padding = (
            padding if isinstance(padding, str) else self._for_each_axis("padding", padding)
        )
        self.dilation = self._for_each_axis("dilation", dilation)
        self.padding_mode = padding_mode

    def _padding_for_pad(self) -> list[int]:
        if isinstance(self.padding, str):
            reaches = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
            totals = {"same": reaches, "valid": [0] * self._rank}[self.padding]
        else:
            totals = [2 * amount for amount in self.padding]
        return [side for total in totals[::-1] for side in (total // 2, total - total // 2)]

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._padding_for_pad(), self.padding_mode), "valid"
        return type(self)._function(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class ConvTranspose(Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        *,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(
            (in_channels, out_channels), out_channels, kernel_size, groups, bias, device, dtype
        )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.stride = self._for_each_axis("stride", stride)
        self.padding = self._for_each_axis("padding", padding)
        self.output_padding = self._for_each_axis("output_padding", output_padding)
        self.dilation = self._for_each_axis("dilation", dilation)

    def forward(self, input: Tensor) -> Tensor:
        options = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return type(self)._function(input, self.weight, self.bias, *options)


class MaxPool(Module):
    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return type(self)._function(input, *window, self.ceil_mode, self.return_indices)


class AvgPool(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad = count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return type(self)._function(input, *window, self.ceil_mode, self.count_include_pad)


class AdaptiveAvgPool(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.output_size)


class Conv1d(Conv):
    """functional.conv1d()."""

    _rank, _function = 1, F.conv1d


class Conv2d(Conv):
    """functional.conv2d()."""

    _rank, _function = 2, F.conv2d


class Conv3d(Conv):
    """functional.conv3d()."""

    _rank, _function = 3, F.conv3d


class ConvTranspose1d(ConvTranspose):
    """functional.conv_transpose1d()."""

    _rank, _function = 1, F.conv_transpose1d


class ConvTranspose2d(ConvTranspose):
    """functional.conv_transpose2d()."""

    _rank, _function = 2, F.conv_transpose2d


class ConvTranspose3d(ConvTranspose):
    """functional.conv_transpose3d()."""

    _rank, _function = 3, F.conv_transpose3d


class MaxPool1d(MaxPool):
    """functional.max_pool1d()."""

    _function = F.max_pool1d


class MaxPool2d(MaxPool):
    """functional.max_pool2d()."""

    _function = F.max_pool2d


class MaxPool3d(MaxPool):
    """functional.max_pool3d()."""

    _function = F.max_pool3d


class AvgPool1d(AvgPool):
    """functional.avg_pool1d()."""

    _function = F.avg_pool1d


class AvgPool2d(AvgPool):
    """functional.avg_pool2d()."""

    _function = F.avg_pool2d


class AdaptiveAvgPool1d(AdaptiveAvgPool):
    """functional.adaptive_avg_pool1d()."""

    _function = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(AdaptiveAvgPool):
    """functional.adaptive_avg_pool2d()."""

    _function = F.adaptive_avg_pool2d
