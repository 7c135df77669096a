# SPDX-License-Identifier: MIT
"""How time and memory grow when a job is ten times its usual size."""

from __future__ import annotations

import ctypes
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from contestant import call_in_new_process

NAME = "growth"
ROUNDS = 3


def elements(lt: ModuleType, count: int) -> None:
    x = lt.randn(count // 1000, 1000)
    lt.sum(lt.nn.softmax(x * x + 1, -1).T.contiguous()).item()


def capture_and_run(compiled: Any, x: Any) -> None:
    compiled.info(x)
    compiled(x)


def chain_of_nodes(lt: ModuleType, count: int) -> None:
    def layers(x: Any) -> Any:
        for _ in range(count // 3):
            x = lt.tanh(x @ x) + x
        return x

    capture_and_run(lt.compile(layers), lt.ones((8, 8)))


def live_nodes(lt: ModuleType, count: int) -> None:
    """This is the memory plan's worst case: all products live at once, and alternate ones die."""

    def fan(x: Any) -> Any:
        products = [x @ (x + i) for i in range(count // 3)]
        return sum(products[::2] + products[1::2])

    capture_and_run(lt.compile(fan), lt.ones((8, 8)))


def tape(lt: ModuleType, count: int) -> None:
    x = y = lt.ones(16).requires_grad_()
    for _ in range(count // 2):
        y = lt.tanh(y) + x
    lt.sum(y).backward()


def tensors_in_a_file(lt: ModuleType, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "many.safetensors")
        lt.save_safetensors(path, {f"layer.{i}": lt.ones(16) for i in range(count)})
        lt.load_safetensors(path)


def streams(lt: ModuleType, count: int) -> None:
    """Each stream reads what the one before it wrote, and all read one weight."""
    x = weight = lt.ones(16)
    for stream in [lt.Stream("cpu") for _ in range(count)] * 50:
        with stream:
            x = x * weight
    lt.synchronize(x)


JOBS: dict[str, tuple[Callable[[ModuleType, int], None], int]] = {
    "elements": (elements, 10_000_000),
    "graph nodes in a chain": (chain_of_nodes, 3_000),
    "graph nodes side by side": (live_nodes, 3_000),
    "nodes on the tape": (tape, 30_000),
    "tensors in a file": (tensors_in_a_file, 5_000),
    "streams": (streams, 20),
}


def peak_mib() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def run(name: str, count: int) -> tuple[float, float]:
    """Returns the job's seconds, and the MiB that it adds to a new process's peak memory."""
    import libtensor as lt

    lt.ones(1 << 16).sum().item()  # starts the threads
    ctypes.CDLL(None).malloc_trim(0)  # or a small job would fit in what the imports have freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    memory, start = peak_mib(), time.perf_counter()
    JOBS[name][0](lt, count)
    return time.perf_counter() - start, peak_mib() - memory


def medians(name: str, count: int) -> list[float]:
    turns = [call_in_new_process(run, name, count) for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*turns, strict=True)))


def report() -> None:
    print("\n| Job | ms | MiB | Time at ten times the size | Memory |\n|---|--:|--:|--:|--:|")
    for name, (_, count) in JOBS.items():
        (seconds, mib), (more_seconds, more_mib) = medians(name, count), medians(name, 10 * count)
        growth = f"{more_seconds / seconds:.1f}x | {more_mib / mib:.1f}x"
        print(f"| {count:,} {name} | {seconds * 1e3:.0f} | {mib:.1f} | {growth} |", flush=True)
