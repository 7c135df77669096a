# SPDX-License-Identifier: MIT
"""What is measured. A case is a row; an op is an entry in each contestant's OPS."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float32]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    shapes: tuple[Shape, ...]
    flops: int
    peers: tuple[str, ...]
    options: dict[str, int] = field(default_factory=dict)

    def inputs(self) -> list[Array]:
        """The same values in every process. Images and filters have their channels last."""
        generator = np.random.default_rng(0)
        arrays = [generator.standard_normal(shape, np.float32) for shape in self.shapes]
        return [channels_last(array) if array.ndim == 4 else array for array in arrays]


@dataclass(frozen=True)
class Prepared:
    """A case as one contestant runs it: `run` is timed, and `result` is compared."""

    run: Callable[[], Any]
    result: Callable[[], Array]
    borrowed: object = None  # what must stay alive meanwhile


def channels_last(image: Array) -> Array:
    return np.ascontiguousarray(image.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


BLAS_PEERS = ("pytorch", "openblas")


def matmul(m: int, k: int, n: int, batch: int = 1) -> Case:
    lead = (batch,) if batch > 1 else ()
    name = "matmul " + "x".join(map(str, (*lead, m, k, n)))
    return Case(name, "matmul", ((*lead, m, k), (*lead, k, n)), 2 * batch * m * k * n, BLAS_PEERS)


def linear(m: int, k: int, n: int) -> Case:
    return Case(f"linear {m}x{k}x{n}", "linear", ((m, k), (n, k), (n,)), 2 * m * k * n, BLAS_PEERS)


def conv(op: str, x: Shape, out: int, kernel: int, stride: int = 1, groups: int = 1) -> Case:
    """Every pass takes x, the weight and a tensor of y's shape. The padding is half the kernel."""
    batch, channels, *image = x
    weight = (out, channels // groups, kernel, kernel)
    height, width = ((extent - 1) // stride + 1 for extent in image)
    name = f"{op} {'x'.join(map(str, x))} to {out} k{kernel}"
    name += f" s{stride}" * (stride > 1) + f" g{groups}" * (groups > 1)
    flops = 2 * batch * height * width * out * channels // groups * kernel**2
    options = {"stride": stride, "padding": kernel // 2, "groups": groups}
    return Case(name, op, (x, weight, (batch, out, height, width)), flops, ("pytorch",), options)


ADDS = 1000


def add_repeatedly(a: Any, b: Any) -> Any:
    """One add is too short to time alone."""
    for _ in range(ADDS - 1):
        a + b
    return a + b


def python_add(count: int) -> Case:
    name = f"add {count} from Python, {ADDS} times"
    return Case(name, "python_add", ((count,), (count,)), ADDS * count, ("numpy", "pytorch"))


def chain(tanh: Callable[[Any], Any], a: Any, b: Any, c: Any) -> Any:
    return tanh(a * b + c) * a + 1


CHAIN_SHAPES = ((1 << 24,),) * 3

CASES = [
    python_add(16),
    Case("captured tanh(a*b+c)*a+1 on 2^24 f32", "chain", CHAIN_SHAPES, 0, ("numpy", "pytorch")),
    matmul(1024, 1024, 1024),
    matmul(128, 128, 128),
    matmul(1, 4096, 4096),
    matmul(128, 32, 128, batch=192),
    linear(1, 4096, 4096),
    linear(16, 384, 1536),
    linear(64, 1568, 128),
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
]
