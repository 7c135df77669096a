# SPDX-License-Identifier: MIT
"""Each contestant lives in a process of its own, with its own allocator and threads."""

from __future__ import annotations

import importlib
import multiprocessing
import operator
import os
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from cases import Array, Case, Prepared

Result = TypeVar("Result")

TURN_SECONDS = 0.04
MIN_RUNS = 3
LONG_RUN = 0.05  # Cold caches and sleeping threads hardly slow a run of this many seconds.

# These variables limit the peers to AVX2. Two peers have no such variable.
CANNOT_BE_HELD = ("onnxruntime", "llama_cpp")
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_ENABLE_CPU_FEATURES": "X86_V3",
}

prepared_cases: dict[str, Prepared] = {}


def peer_environment(threads: int) -> dict[str, str]:
    """Sets the peers' threads, and tunes malloc, whose defaults would cost them page faults."""
    pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in pinned}
    for name in "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_":
        environment[name] = str(1 << 30)
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        environment[name] = str(threads)
    environment["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Its import would send usage data.
    return environment | (HELD_TO_AVX2 if is_held_to_avx2() else {})


def is_held_to_avx2() -> bool:
    return os.environ.get("LT_CPU_ISA") == "avx2"


def with_fair_peers(case: Case) -> Case:
    if not is_held_to_avx2():
        return case
    # Held to AVX2, OpenVINO refuses to round the rows of a linear layer.
    unfair = CANNOT_BE_HELD + ("openvino",) * getattr(case, "rounds_rows", False)
    return replace(case, peers=tuple(peer for peer in case.peers if peer not in unfair))


def peer_threads() -> int:
    return int(os.environ["OMP_NUM_THREADS"])


def set_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)


class Process:
    """Runs module-level functions in a new Python, which ends when this one does."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        own = dict(os.environ)
        set_environment(environment)
        self.executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.call(os.getpid)  # starts it while the environment is in place
        set_environment(own)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.executor.submit(call_and_wait_until_idle, function, *arguments).result()

    def call_in(self, module: str, function: str, *arguments: Any) -> Any:
        """Calls a function by name, so that only the other process imports its module."""
        return self.call(call_by_name, module, function, *arguments)


def call_in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def call_by_name(module: str, function: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module(module), function)(*arguments)


def call_and_wait_until_idle(function: Callable[..., Result], *arguments: Any) -> Result:
    """Returns only once this process's threads have stopped spinning."""
    result = function(*arguments)
    for _ in range(400):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return result
    raise RuntimeError("a contestant's threads never sleep (is OMP_WAIT_POLICY set?)")


def prepare(contestant: str, case: Case) -> Array | None:
    prepared_cases.clear()
    prepared: Prepared = call_by_name(f"with_{contestant}", "prepare", case)
    prepared_cases[contestant] = prepared
    return prepared.result() if prepared.result else None


def paired_medians(turns: Mapping[str, list[float]], ours: str) -> dict[str, float]:
    """Scales our median by the median ratio within a round, which a drifting speed leaves alone."""
    median = statistics.median(turns[ours])
    return {
        name: median * statistics.median(map(operator.truediv, seconds, turns[ours]))
        for name, seconds in turns.items()
    }


def take_turn(contestant: str, turn_seconds: float = TURN_SECONDS) -> float:
    """Returns the median seconds of a run of the prepared case."""
    run = prepared_cases[contestant].run
    seconds: list[float] = []
    deadline = time.perf_counter() + turn_seconds
    while len(seconds) < MIN_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
        if seconds[0] > LONG_RUN:
            break
    return statistics.median(seconds) * prepared_cases[contestant].runs
