# SPDX-License-Identifier: MIT
"""The speeds that libtensor aims at."""

from __future__ import annotations

import math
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
LEVEL = 0.95  # "No slower than the peer" allows this much for noise.
FULL_BANDWIDTH = 0.9


def ratio_to(peer: str) -> Measure:
    return lambda record: record.peers[peer] / record.seconds


def ratio_below_bandwidth(record: Record) -> float:
    """A case that moves its bytes almost as fast as the machine can has nothing left to gain."""
    is_bound = record.rate.endswith("GB/s") and record.share >= FULL_BANDWIDTH
    return max(record.ratio, 1) if is_bound else record.ratio


def one_row_share(record: Record) -> float:
    """A case of several rows is not bound by bandwidth, and so never counts as the worst."""
    return record.share if record.rate.endswith("GB/s") else math.inf


# A row has a label, the name or group of its cases, a measure, how to combine them, and the goal.
TARGETS: list[tuple[str, str, Measure, Combine, float]] = [
    ("Main job, x PyTorch's best", main_job.NAME, RATIO, min, 3),
    ("MiniLM, geometric mean", "minilm", RATIO, geometric_mean, 1.2),
    ("MiniLM, worst", "minilm", RATIO, min, 1),
    ("ResNet-18, worst", "resnet18", RATIO, min, 1),
    ("f32 matmul, geometric mean", "matmul float32", RATIO, geometric_mean, 1.1),
    ("f32 matmul, worst", "matmul float32", RATIO, min, 0.9),
    ("f32 matmul 2048^3, share of peak", "matmul 2048x2048x2048", SHARE, min, 0.88),
    ("f64 matmul", "matmul float64", RATIO, min, 0.95),
    ("bf16 matmul", "matmul bfloat16", RATIO, min, 0.9),
    (
        "linear, 1 to 16 rows from memory: worst",
        "uncached linear",
        ratio_below_bandwidth,
        min,
        LEVEL,
    ),
    ("linear, 1 row: worst share of bandwidth", "uncached linear", one_row_share, min, 0.85),
    ("linear, many rows: bf16", "bf16 linear", RATIO, min, 1),
    ("linear, many rows: u8 by i8", "i8 linear", RATIO, min, 1.05),
    *(
        (f"linear, many rows: {name}", f"{name} linear", RATIO, min, 1.3)
        for name in ("Q8_0", "Q4_0", "Q4_K")
    ),
    ("Attention, worst", "attention", RATIO, min, 1.3),
    ("Convolutions, geometric mean", "convolution", RATIO, geometric_mean, 1.3),
    ("Convolutions, worst", "convolution", RATIO, min, 0.9),
    ("Sorts, scans, gathers and masks: worst", "data", RATIO, min, LEVEL),
    ("Corners of indexing, folds and norms: worst", "corners", RATIO, min, LEVEL),
    ("Corners of attention: worst", "attention corners", RATIO, min, LEVEL),
    ("add, sum, cast: worst share of bandwidth", "streamed", SHARE, min, 0.85),
    ("Maps and folds from memory: worst", "streamed", ratio_below_bandwidth, min, LEVEL),
    ("Functions, norms, copy, sum: worst", "eager", ratio_below_bandwidth, min, LEVEL),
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
    for record in records:
        if record.one_thread:
            yield f"All threads, x one: {record.name}", record.scaling, 1.8
