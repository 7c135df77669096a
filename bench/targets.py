# SPDX-License-Identifier: MIT
"""The speeds that libtensor aims at."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from statistics import geometric_mean

import cases
import loading
import main_job
from record import Record

Measure = Callable[[Record], float]
Combine = Callable[[list[float]], float]

RATIO: Measure = attrgetter("ratio")
SHARE: Measure = attrgetter("share")
F32_LINEAR, I8_LINEAR = "linear 1x4096x4096", "linear 1x4096x4096, i8 weights"


def ratio_to(peer: str) -> Measure:
    return lambda record: record.peers[peer] / record.seconds


# A row has a label, the name or group of its cases, a measure, how to combine them, and the goal.
TARGETS: list[tuple[str, str, Measure, Combine, float]] = [
    ("Main job, x PyTorch's best", main_job.NAME, RATIO, min, 2),
    ("MiniLM, geometric mean", "minilm", RATIO, geometric_mean, 1.2),
    ("MiniLM, worst", "minilm", RATIO, min, 1),
    ("ResNet-18, worst", "resnet18", RATIO, min, 1),
    ("f32 matmul, geometric mean", "matmul float32", RATIO, geometric_mean, 1.05),
    ("f32 matmul, worst", "matmul float32", RATIO, min, 0.85),
    ("f32 matmul 2048^3, share of peak", "matmul 2048x2048x2048", SHARE, min, 0.85),
    ("f64 matmul", "matmul float64", RATIO, min, 0.95),
    ("bf16 matmul", "matmul bfloat16", RATIO, min, 0.9),
    ("i8 linear, x ggml", I8_LINEAR, RATIO, min, 1),
    ("add, sum, cast: worst share of bandwidth", "streamed", SHARE, min, 0.85),
    ("Functions, norms, copy, sum: worst", "eager", RATIO, min, 1.2),
    ("Fused chain, x torch.compile", cases.CHAIN, ratio_to("torch_compile"), min, 1),
    ("Add from C, x NumPy", cases.C_ADD, RATIO, min, 5),
    ("First answer", cases.FIRST_ANSWER, RATIO, min, 3),
    ("Loading, x the safetensors package", loading.NAME, RATIO, min, 1),
]


def outcomes(records: list[Record]) -> Iterator[tuple[str, float, float]]:
    """Yields the label, the figure and the goal of each target whose cases were run."""
    for label, key, measure, combine, goal in TARGETS:
        if figures := [measure(record) for record in records if key in (record.name, record.group)]:
            yield label, combine(figures), goal
    seconds = {record.name: record.seconds for record in records}
    if F32_LINEAR in seconds and I8_LINEAR in seconds:
        yield "i8 linear, x our f32", seconds[F32_LINEAR] / seconds[I8_LINEAR], 3
    for record in records:
        if record.one_thread:
            yield f"All threads, x one: {record.name}", record.scaling, 1.8
