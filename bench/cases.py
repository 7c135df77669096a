# SPDX-License-Identifier: MIT
"""The cases that are measured. Each names an op, which is an entry in each contestant's OPS."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape = tuple[int, ...]


# Tolerances are relative to the largest element. Two orders of an f32 sum differ by far less than
# this, and a lost term makes a far larger difference.
TOLERANCES = {"float64": 1e-12, "float32": 5e-5, "bfloat16": 2e-2}


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    shapes: tuple[Shape, ...]
    peers: tuple[str, ...]
    group: str = ""  # targets.py selects cases by this name
    flops: int = 0
    moved: int = 0  # the bytes read and written, if memory bandwidth is the limit
    options: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float32"
    transposed: str = ""  # which of the operands "a" and "b" are column-major
    tolerance: float = 0  # 0 stands for the dtype's entry in TOLERANCES
    scales: bool = False  # whether one thread is timed too

    def inputs(self) -> list[Array]:
        """Returns the same values in every process. Images and filters are channels-last."""
        generator = np.random.default_rng(0)
        dtype = np.float64 if self.dtype == "float64" else np.float32
        arrays = [generator.standard_normal(shape, dtype) for shape in self.shapes]
        for i in map("ab".index, self.transposed):
            arrays[i] = np.ascontiguousarray(arrays[i].mT).mT
        return [channels_last(array) if array.ndim == 4 else array for array in arrays]


@dataclass(frozen=True)
class Prepared:
    """A case as one contestant runs it: `run` is timed, and `result` is compared."""

    run: Callable[[], Any]
    result: Callable[[], Array] | None
    borrowed: object = None  # objects that must stay alive while it runs
    runs: float = 1  # how many calls of `run` make up the case


def channels_last(image: Array) -> Array:
    return np.ascontiguousarray(image.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


BLAS_PEERS = ("pytorch", "openblas", "onnxruntime", "openvino")
CONV_PEERS = ("pytorch", "onnxruntime", "openvino")
EAGER_PEERS = ("pytorch", "numpy", "onnxruntime")


def text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def matmul(
    *extents: int, transposed: str = "", dtype: str = "float32", scales: bool = False
) -> Case:
    """The extents are [batch,] m, k, n."""
    *lead, m, k, n = extents
    name = f"matmul {text(extents)}" + f", {transposed} transposed" * bool(transposed)
    peers = {"float32": BLAS_PEERS, "float64": BLAS_PEERS[:2], "bfloat16": BLAS_PEERS[:1]}[dtype]
    is_thin = min(m, n) == 1
    return Case(
        name + f" {dtype}" * (dtype != "float32"),
        "matmul",
        ((*lead, m, k), (*lead, k, n)),
        peers,
        f"matmul {dtype}",
        flops=0 if is_thin else 2 * math.prod(extents),
        moved=4 * math.prod(extents) if is_thin else 0,
        dtype=dtype,
        transposed=transposed,
        scales=scales,
    )


def linear(m: int, k: int, n: int) -> Case:
    """The weight is a constant, which each contestant may pack once."""
    return Case(
        f"linear {m}x{k}x{n}",
        "linear",
        ((m, k), (n, k), (n,)),
        BLAS_PEERS,
        flops=2 * m * k * n * (m > 1),
        moved=4 * k * n * (m == 1),
    )


def conv(op: str, x: Shape, out: int, kernel: int, stride: int = 1, groups: int = 1) -> Case:
    """
    Every pass takes x, the weight and a tensor of y's shape. The padding is half the kernel.

    A forward pass's weight is a constant, which each contestant may pack once.
    """
    batch, channels, *image = x
    weight = (out, channels // groups, kernel, kernel)
    height, width = ((extent - 1) // stride + 1 for extent in image)
    name = f"{op} {text(x)} to {out} k{kernel}"
    name += f" s{stride}" * (stride > 1) + f" g{groups}" * (groups > 1)
    return Case(
        name,
        op,
        (x, weight, (batch, out, height, width)),
        CONV_PEERS if op == "conv" else ("pytorch",),
        "convolution",
        flops=2 * batch * height * width * math.prod(weight),
        options={"stride": stride, "padding": kernel // 2, "groups": groups},
    )


def minilm(batch: int, tokens: int) -> Case:
    return Case(
        f"MiniLM {batch}x{tokens} tokens",
        "minilm",
        (),
        ("onnxruntime",),
        "minilm",
        flops=2 * 6 * batch * tokens * 384 * (12 * 384 + 2 * tokens),
        options={"batch": batch, "tokens": tokens},
        scales=batch > 1,
    )


def resnet(batch: int) -> Case:
    return Case(
        f"ResNet-18, batch {batch}",
        "resnet18",
        (),
        ("onnxruntime", "openvino"),
        "resnet18",
        flops=batch * 3_628_000_000,
        options={"batch": batch},
        scales=batch > 1,
    )


def streamed(op: str, operands: int, bytes_each: int) -> Case:
    shapes = ((1 << 24,),) * operands
    tolerance = 1e-3 if op == "sum" else 0  # the terms cancel, so the sum is small
    return Case(
        f"{op} 2^24",
        op,
        shapes,
        EAGER_PEERS,
        "streamed",
        moved=bytes_each << 24,
        tolerance=tolerance,
    )


def in_and_out_of_cache(op: str, vectors: int = 0) -> list[Case]:
    peers = EAGER_PEERS if op not in ("gelu", "softmax", "layer_norm") else EAGER_PEERS[::2]
    return [
        Case(
            f"{op} {text(shape)}",
            op,
            (shape, *(shape[1:],) * vectors),
            peers,
            "eager",
            moved=(4 if op == "sum_of_rows" else 8) * math.prod(shape) * (shape[0] > 1024),
        )
        for shape in [(128, 512), (16384, 1024)]
    ]


ADDS = 1000


def add_repeatedly(a: Any, b: Any) -> Any:
    """Adds ADDS times, because one add is too short to time."""
    for _ in range(ADDS - 1):
        a + b
    return a + b


def chain(tanh: Callable[[Any], Any], a: Any, b: Any, c: Any) -> Any:
    return tanh(a * b + c) * a + 1


SMALL = ((16,), (16,))
CHAIN = "captured tanh(a*b+c)*a+1, 2^24"
C_ADD = f"add 16 from C, {ADDS} times"
FIRST_ANSWER = "MiniLM's first answer"

CASES = [
    minilm(1, 16),
    minilm(1, 128),
    minilm(16, 128),
    Case(FIRST_ANSWER, "first_answer", (), ("onnxruntime",)),
    resnet(1),
    resnet(16),
    *(matmul(side, side, side) for side in (64, 128, 256, 512, 1024)),
    matmul(2048, 2048, 2048, scales=True),
    matmul(4096, 256, 32),
    matmul(32, 1024, 4096),
    matmul(8, 2048, 2048),
    matmul(2048, 32, 2048),
    matmul(64, 16384, 64),
    matmul(1, 4096, 4096),
    matmul(4096, 4096, 1),
    matmul(1, 4096, 4096, transposed="b"),
    matmul(127, 255, 63),
    matmul(1001, 999, 1003),
    matmul(333, 777, 45),
    *(matmul(768, 768, 768, transposed=which) for which in ("a", "b", "ab")),
    matmul(192, 128, 32, 128),
    matmul(96, 128, 64, 128, transposed="b"),
    matmul(1024, 16, 16, 16),
    matmul(8, 384, 384, 384),
    matmul(1024, 1024, 1024, dtype="float64"),
    matmul(1024, 1024, 1024, dtype="bfloat16"),
    linear(1, 4096, 4096),
    linear(16, 384, 1536),
    linear(2048, 384, 1536),
    conv("conv", (64, 1, 28, 28), 16, 3),
    conv("conv", (64, 16, 14, 14), 32, 3),
    conv("conv_input_grad", (64, 16, 14, 14), 32, 3),
    conv("conv_weight_grad", (64, 16, 14, 14), 32, 3),
    conv("conv", (1, 3, 224, 224), 64, 7, stride=2),
    conv("conv", (8, 64, 56, 56), 64, 3),
    conv("conv_input_grad", (8, 64, 56, 56), 128, 3, stride=2),
    conv("conv_weight_grad", (8, 128, 28, 28), 128, 3),
    conv("conv", (1, 512, 7, 7), 512, 3),
    conv("conv", (8, 144, 56, 56), 144, 3, groups=144),
    streamed("add", 2, 12),
    streamed("sum", 1, 4),
    streamed("cast_to_f16", 1, 6),
    *(case for op in ("exp", "tanh", "gelu", "softmax") for case in in_and_out_of_cache(op)),
    *in_and_out_of_cache("layer_norm", vectors=2),
    *in_and_out_of_cache("transposing_copy"),
    *in_and_out_of_cache("sum_of_rows"),
    Case(CHAIN, "chain", ((1 << 24,),) * 3, ("torch_compile", "pytorch", "numpy"), moved=16 << 24),
    Case(C_ADD, "c_add", SMALL, ("numpy",)),
    Case(f"add 16 from Python, {ADDS} times", "python_add", SMALL, ("numpy", "pytorch")),
]
