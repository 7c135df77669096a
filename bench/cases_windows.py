# SPDX-License-Identifier: MIT
"""Depthwise, 1x1, one-dimensional, transposed and 8-bit convolutions, at real models' sizes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from cases import CONV_PEERS, Array, Case, Shape, channels_last, conv, text

ZERO_POINT = 120  # of an 8-bit image


@dataclass(frozen=True)
class IntegerConv(Case):
    """A u8 image by constant i8 filters. With a bias and scales, the result is u8 too."""

    def inputs(self) -> list[Array]:
        generator, (x, weight) = np.random.default_rng(0), self.shapes
        arrays = [
            channels_last(generator.integers(0, 256, x, np.uint8)),
            generator.integers(-127, 128, weight, np.int8),
        ]
        if self.op == "requantized_conv":
            scales = generator.uniform(0.005, 0.01, weight[0]) / math.sqrt(math.prod(weight[1:]))
            bias = generator.integers(-1000, 1000, weight[0], np.int32)
            arrays += [bias, scales.astype(np.float32)]
        return arrays


def layer(
    function: str,
    x: Shape,
    out: int,
    kernel: int,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> Case:
    """The padding keeps the extents, apart from the stride. Lines have their channels first."""
    batch, channels, *extents = x
    is_transposed = "transpose" in function
    pair = (channels, out // groups) if is_transposed else (out, channels // groups)
    weight = (*pair, *(kernel for _ in extents))
    windows = math.prod(n if is_transposed else (n - 1) // stride + 1 for n in extents)
    padding = (kernel - stride) // 2 if is_transposed else dilation * (kernel - 1) // 2
    steps = {"stride": stride, "dilation": dilation, "groups": groups}
    suffix = "".join(f" {name[0]}{value}" for name, value in steps.items() if value > 1)
    return Case(
        f"{function} {text(x)} to {out} k{kernel}{suffix}",
        "layer",
        (x, weight),
        CONV_PEERS,
        "convolution",
        flops=2 * batch * windows * math.prod(weight),
        options={"function": function, "padding": padding, **steps},
    )


def depthwise(op: str, x: Shape, kernel: int, stride: int = 1) -> Case:
    return conv(op, x, x[1], kernel, stride, groups=x[1])


def integers(op: str, x: Shape, out: int, kernel: int, stride: int = 1, groups: int = 1) -> Case:
    """Its speed is no share of the f32 peak, so it counts no flops."""
    floats = conv(op, x, out, kernel, stride, groups)
    return IntegerConv(
        floats.name, op, floats.shapes[:2], ("onnxruntime",), floats.group, options=floats.options
    )


CASES = [
    # MobileNet, EfficientNet and ConvNeXt
    depthwise("conv", (1, 32, 112, 112), 3),
    depthwise("conv", (8, 96, 112, 112), 3, stride=2),
    depthwise("conv_input_grad", (8, 96, 112, 112), 3, stride=2),
    depthwise("conv_weight_grad", (8, 96, 112, 112), 3, stride=2),
    depthwise("conv", (8, 672, 14, 14), 5),
    depthwise("conv", (8, 192, 28, 28), 7),
    conv("conv", (8, 24, 56, 56), 144, 1),
    conv("conv", (8, 256, 56, 56), 64, 1),
    conv("conv", (1, 1024, 14, 14), 256, 1),
    # HiFi-GAN, Whisper, wav2vec 2.0 and Conformer
    layer("conv1d", (1, 256, 2048), 256, 3),
    layer("conv1d", (1, 128, 8192), 128, 7, dilation=3),
    layer("conv1d", (1, 32, 65536), 32, 11, dilation=5),
    layer("conv1d", (1, 32, 65536), 1, 7),
    layer("conv1d", (1, 384, 3000), 384, 3, stride=2),
    layer("conv1d", (1, 1, 80000), 512, 10, stride=5),
    layer("conv1d", (4, 256, 500), 256, 31, groups=256),
    # HiFi-GAN, DCGAN and U-Net
    layer("conv_transpose1d", (1, 512, 256), 256, 16, stride=8),
    layer("conv_transpose1d", (1, 64, 32768), 32, 4, stride=2),
    layer("conv_transpose2d", (16, 256, 8, 8), 128, 4, stride=2),
    layer("conv_transpose2d", (1, 128, 64, 64), 64, 2, stride=2),
    layer("conv3d", (1, 32, 16, 32, 32), 32, 3),
    # ResNet and MobileNet, quantized
    integers("integer_conv", (8, 64, 56, 56), 64, 3),
    integers("requantized_conv", (1, 3, 224, 224), 64, 7, stride=2),
    integers("requantized_conv", (8, 64, 56, 56), 64, 3),
    integers("requantized_conv", (1, 512, 7, 7), 512, 3),
    integers("requantized_conv", (8, 24, 56, 56), 144, 1),
    integers("requantized_conv", (1, 1024, 14, 14), 256, 1),
    integers("requantized_conv", (8, 144, 56, 56), 144, 3, groups=144),
]
