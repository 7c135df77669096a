# SPDX-License-Identifier: MIT
"""Compares three NUMA placements of one large weight, which a stream on each node reads."""

from __future__ import annotations

import statistics
import time

NAME = "NUMA linear 1x8192x8192 on every node"
SIDE = 8192
CALLS = 20
ROUNDS = 7


def measure() -> str:
    import libtensor as lt

    if lt.cpu_nodes() < 2:
        return "skipped, since there is one node"
    streams = [lt.Stream(device) for device in lt.numa_devices()]
    x, weight = lt.randn(1, SIDE), lt.freeze(lt.randn(SIDE, SIDE, device=streams[0].device))
    weights = {
        "replicated": lt.numa_replicate(weight),
        "interleaved": lt.freeze(lt.numa_interleave(weight)),
        "on one node": weight,
    }

    def seconds(weight: lt.Tensor) -> float:
        start = time.perf_counter()
        for stream in streams * CALLS:
            with stream:
                lt.nn.linear(x, weight)
        for stream in streams:
            stream.synchronize()
        return (time.perf_counter() - start) / CALLS

    turns = [[seconds(placed) for placed in weights.values()] for _ in range(ROUNDS)]
    medians = map(statistics.median, zip(*turns, strict=True))
    return ", ".join(f"{t * 1e3:.3f} ms {name}" for name, t in zip(weights, medians, strict=True))
