# SPDX-License-Identifier: MIT
"""What the GPU's benchmark times. Both contestants read the same inputs."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

import libtensor as lt

Function = Callable[..., Any]
Pair = tuple[Function, Function]

DEVICE = os.environ["LT_DEVICE"]
LARGE = 1 << 27
SIDE = 8192


@dataclass
class Case:
    name: str
    prepare: Callable[[], Pair]
    moved: int = 0  # the fewest bytes that must be read and written
    flops: int = 0
    tf32: bool = False
    crosses_bus: bool = False


def shared(x: torch.Tensor) -> lt.Tensor:
    """Returns a tensor over the same memory on CUDA, and a copy on Vulkan."""
    if DEVICE.startswith("cuda"):
        return lt.from_dlpack(x)
    return lt.to_device(lt.from_dlpack(x.cpu()), DEVICE)


def on(
    shapes: list[tuple[int, ...]],
    ours: Function,
    theirs: Function | None = None,
    dtype: torch.dtype = torch.float32,
) -> Callable[[], Pair]:
    """Prepares both functions on random inputs. Images are channels-last, which suits both."""

    def prepare() -> Pair:
        inputs = [torch.randn(shape, device="cuda", dtype=dtype) for shape in shapes]
        inputs = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
        operands = [shared(x) for x in inputs]
        return lambda: ours(*operands), lambda: (theirs or ours)(*inputs)

    return prepare


def matmul(m: int, k: int, n: int, dtype: torch.dtype, batch: int = 1, tf32: bool = False) -> Case:
    kind = "tf32" if tf32 else str(dtype).removeprefix("torch.")
    leading = (batch,) if batch > 1 else ()
    return Case(
        f"matmul {'x'.join(map(str, (*leading, m, k, n)))} {kind}",
        on([(*leading, m, k), (*leading, k, n)], lambda a, b: a @ b, dtype=dtype),
        flops=2 * batch * m * k * n,
        tf32=tf32,
    )


def conv(x: tuple[int, ...], outputs: int, kernel: int, groups: int = 1) -> Case:
    weight = (outputs, x[1] // groups, kernel, kernel)
    options: dict[str, Any] = {"padding": kernel // 2, "groups": groups}
    return Case(
        f"conv {'x'.join(map(str, x))} to {outputs} k{kernel}" + f" g{groups}" * (groups > 1),
        on(
            [x, weight],
            lambda image, filters: lt.nn.conv2d(image, filters, **options),
            lambda image, filters: functional.conv2d(image, filters, **options),
        ),
        flops=2 * math.prod(weight) * x[0] * x[2] * x[3],
    )


def pinned_copy(size: int, uploads: bool) -> Case:
    """Each call waits for its copy, as ours always does."""

    def prepare() -> Pair:
        values = torch.randint(256, (size,), dtype=torch.uint8)
        ours = [lt.pin_memory(lt.from_dlpack(values), DEVICE), shared(values.cuda())]
        theirs = [values.pin_memory(), values.cuda()]
        to, source = (1, 0) if uploads else (0, 1)
        ours[to][...] = theirs[to][...] = 0
        return lambda: ours[to].copy_(ours[source]), lambda: theirs[to].copy_(theirs[source])

    name = f"pinned {'upload' if uploads else 'download'} {size >> 20} MiB"
    return Case(name, prepare, size, crosses_bus=True)


def upload_beside_matmul() -> Pair:
    """PyTorch is given a second stream; ours overlaps them on the default one."""
    values = torch.randint(256, (128 << 20,), dtype=torch.uint8)
    pinned, target, side = values.pin_memory(), values.cuda(), torch.cuda.Stream()
    our_pinned, our_target = lt.pin_memory(lt.from_dlpack(values), DEVICE), shared(values.cuda())
    our_product, product = matmul(4096, 4096, 4096, torch.float32).prepare()

    def ours() -> Any:
        result = our_product()
        our_target.copy_(our_pinned)
        return result

    def theirs() -> Any:
        result = product()
        with torch.cuda.stream(side):
            target.copy_(pinned)
        return result

    return ours, theirs


def reduction(name: str, axis: int) -> Case:
    def call(module: Any) -> Function:
        return lambda x: getattr(module, name)(x, axis=axis)

    return Case(
        f"{name} over axis {axis} of 8192^2", on([SQUARE], call(lt), call(torch)), 4 * SIDE**2
    )


def chain(a: Any, b: Any, c: Any) -> Any:
    return (a * b + c).tanh() * a + 1


LINE = (LARGE,)
SQUARE = (SIDE, SIDE)
ROWS = (LARGE // 1024, 1024)

CASES = [
    Case("add 2^27", on([LINE, LINE], lambda a, b: a + b), 12 * LARGE),
    Case("add 2^27 float16", on([LINE, LINE], lambda a, b: a + b, dtype=torch.half), 6 * LARGE),
    Case("add a row to 2^17x1024", on([ROWS, ROWS[1:]], lambda a, b: a + b), 8 * LARGE),
    Case("add a transpose, 8192^2", on([SQUARE, SQUARE], lambda a, b: a + b.T), 12 * SIDE**2),
    Case("add 16", on([(16,), (16,)], lambda a, b: a + b)),
    Case("exp 2^27", on([LINE], lt.exp, torch.exp), 8 * LARGE),
    Case("gelu 2^27", on([LINE], lt.nn.gelu, functional.gelu), 8 * LARGE),
    Case(
        "cast 2^27 to bfloat16",
        on([LINE], lambda x: x.astype(lt.bfloat16), torch.Tensor.bfloat16),
        6 * LARGE,
    ),
    Case("tanh(a*b+c)*a+1, 2^24", on([(1 << 24,)] * 3, chain)),
    Case("captured tanh(a*b+c)*a+1, 2^24", on([(1 << 24,)] * 3, lt.compile(chain), chain), 1 << 28),
    Case("max of 2^27", on([LINE], lt.max, torch.max), 4 * LARGE),
    reduction("sum", 0),
    reduction("sum", 1),
    reduction("argmax", 1),
    Case("cumsum 2^24", on([(1 << 24,)], lambda x: lt.cumsum(x, axis=0), lambda x: x.cumsum(0))),
    Case("argsort 2^22", on([(1 << 22,)], lt.argsort, lambda x: x.argsort(stable=True))),
    Case(
        "softmax 2^17x1024",
        on([ROWS], lambda x: lt.nn.softmax(x, -1), lambda x: x.softmax(-1)),
        8 * LARGE,
    ),
    Case(
        "layer_norm 2^17x1024",
        on(
            [ROWS, ROWS[1:], ROWS[1:]],
            lambda x, w, b: lt.nn.layer_norm(x, ROWS[1:], w, b),
            lambda x, w, b: functional.layer_norm(x, ROWS[1:], w, b),
        ),
        8 * LARGE,
    ),
    matmul(4096, 4096, 4096, torch.float32),
    matmul(4096, 4096, 4096, torch.float32, tf32=True),
    matmul(4096, 4096, 4096, torch.bfloat16),
    matmul(2048, 2048, 2048, torch.float64),
    matmul(1, 8192, 8192, torch.float32),
    matmul(128, 64, 128, torch.float16, batch=1536),
    Case(
        "linear 2048x384x1536",
        on([(2048, 384), (1536, 384), (1536,)], lt.nn.linear, functional.linear),
        flops=2 * 2048 * 384 * 1536,
    ),
    conv((64, 16, 14, 14), 32, 3),
    conv((32, 64, 56, 56), 64, 3),
    conv((32, 256, 14, 14), 256, 3),
    conv((32, 144, 56, 56), 144, 3, groups=144),
    pinned_copy(4 << 20, uploads=True),
    pinned_copy(256 << 20, uploads=True),
    pinned_copy(256 << 20, uploads=False),
    Case("pinned upload 128 MiB beside a 4096^3 matmul", upload_beside_matmul),
]
