# SPDX-License-Identifier: MIT
"""Depthwise, 1x1, one-dimensional and transposed convolutions, at the sizes of real models."""

from __future__ import annotations

import math

from cases import Case, Shape, conv, text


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
        ("pytorch",),
        "convolution",
        flops=2 * batch * windows * math.prod(weight),
        options={"function": function, "padding": padding, **steps},
    )


def depthwise(op: str, x: Shape, kernel: int, stride: int = 1) -> Case:
    return conv(op, x, x[1], kernel, stride, groups=x[1])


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
]
