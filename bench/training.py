# SPDX-License-Identifier: MIT
"""
Training steps against PyTorch, eager and compiled, from the same weights and batches.

Each contestant is a process, and they take their steps in turn. PyTorch gets its fused optimizers
and channels-last images. Memory is the peak resident size during the timed steps, less the size
before the model was made. "difference" is the largest relative one from eager PyTorch's losses.
Networks with batch norms and ReLUs magnify rounding errors from step to step, so judge it beside
torch.compile's. With --float64 ResNet-18 stays within rounding. MobileNetV2 does for ten steps: by
the twentieth, a change of one ulp in its first filters has moved its own loss by 1e-3.
"""

import argparse
import ctypes
import gc
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from training_models import CASES, Case

CONTESTANTS = "libtensor.compile", "libtensor", "torch.compile", "torch"
WARM_UP_STEPS = 4
PAUSE = 0.02  # in seconds, for a contestant's threads to stop spinning


class Result(NamedTuple):
    milliseconds: float
    losses: np.ndarray
    mib: float


def resident_mib(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def make_step(lib: Any, case: Case, weights: str, compiles: bool) -> Callable[..., Any]:
    is_torch = lib.__name__ == "torch"
    # The file's weights say whether this is a run in float64.
    state = {name: lib.asarray(x) for name, x in np.load(weights).items()}
    dtype = next(iter(state.values())).dtype
    model = case.model(lib).to(dtype)
    model.load_state_dict(state)
    if is_torch:
        model.to(memory_format=lib.channels_last)
    settings = case.settings | ({"fused": True} if is_torch else {})
    optimizer = getattr(lib.optim, case.optimizer)(model.parameters(), **settings)

    def loss_of(inputs: Any, labels: Any) -> Any:
        with lib.autocast("cpu", enabled=case.is_mixed):
            return lib.nn.functional.cross_entropy(model(inputs), labels)

    forward = lib.compile(loss_of) if compiles and is_torch else loss_of

    def step(inputs: Any, labels: Any) -> Any:
        inputs = inputs.to(dtype) if inputs.ndim == 4 else inputs
        if is_torch and inputs.ndim == 4:
            inputs = inputs.contiguous(memory_format=lib.channels_last)
        loss = forward(inputs, labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    chosen: Callable[..., Any] = lib.compile(step) if compiles and not is_torch else step
    return chosen


def serve(contestant: str, name: str, weights: str) -> None:
    """Takes a step for each line of input, and prints its time, its loss and the peak memory."""
    lib = importlib.import_module(contestant.partition(".")[0])
    if lib.__name__ == "torch":
        importlib.import_module("torch._dynamo")  # An optimizer imports it, and it is large.
    before, random = resident_mib("VmRSS"), np.random.default_rng(0)
    step = make_step(lib, CASES[name], weights, contestant.endswith("compile"))
    for number, _ in enumerate(sys.stdin):
        if number == WARM_UP_STEPS:
            # Loading and compiling have left free memory behind, which every contestant gives back.
            gc.collect()
            if lib.__name__ == "libtensor":
                lib.memory_trim()
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
        batch = [lib.asarray(x) for x in CASES[name].batch(random)]
        start = time.perf_counter()
        loss = step(*batch).item()
        seconds = time.perf_counter() - start
        print(json.dumps([seconds, loss, resident_mib("VmHWM") - before]), flush=True)


def save_weights(name: str, dtype: str, path: str) -> None:
    torch = importlib.import_module("torch")
    torch.manual_seed(0)
    np.savez(path, **CASES[name].model(torch).to(getattr(torch, dtype)).state_dict())


def race(name: str, contestants: Sequence[str], steps: int, weights: str) -> dict[str, Result]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers: dict[str, Any] = {
        who: subprocess.Popen([sys.executable, __file__, "--serve", who, name, weights], **pipes)
        for who in contestants
    }
    answers: dict[str, list[list[float]]] = {who: [] for who in contestants}
    for _ in range(steps):
        for who, worker in workers.items():
            print(file=worker.stdin, flush=True)
            answers[who].append(json.loads(worker.stdout.readline() or sys.exit(f"{who} failed")))
            time.sleep(PAUSE)
    for worker in workers.values():
        worker.communicate()
    results = {}
    for who, rows in answers.items():
        seconds, losses, peaks = zip(*rows, strict=True)
        results[who] = Result(
            1e3 * statistics.median(seconds[WARM_UP_STEPS:]), np.array(losses), peaks[-1]
        )
    return results


def report(name: str, results: dict[str, Result]) -> float | None:
    """Prints the case's rows, and returns our compiled step's speed against PyTorch's best."""
    reference = results.get("torch", next(iter(results.values()))).losses
    for who, (milliseconds, losses, mib) in results.items():
        difference = np.max(abs(losses / reference - 1))
        print(
            f"{name:13} {who:18} {milliseconds:7.1f} {mib:6.0f} "
            f"{losses[0]:8.4f} {losses[-1]:8.4f} {difference:10.1e}",
            flush=True,
        )
    if len(results) < len(CONTESTANTS):
        return None
    compiled, eager, torch_compiled, torch_eager = (
        results[who].milliseconds for who in CONTESTANTS
    )
    ratio = min(torch_compiled, torch_eager) / compiled
    print(
        f"{name:13} {ratio:.2f}x PyTorch's best; not compiled, {torch_eager / eager:.2f}x eager\n"
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--only", action="append", choices=CONTESTANTS)
    parser.add_argument("--float64", action="store_true")
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(*arguments.serve)
        return
    build = arguments.build.resolve()
    os.environ["PYTHONPATH"] = str(build / "python")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(build / "bench/inductor"))
    # Otherwise PyTorch spends much of its time on page faults.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2**31 - 1)
    print(f"{'':32} {'ms':>7} {'MiB':>6} {'1st loss':>8} {'last':>8} {'difference':>10}")
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.cases:
            weights = f"{folder}/{name}.npz"
            save_weights(name, "float64" if arguments.float64 else "float32", weights)
            results = race(name, arguments.only or CONTESTANTS, arguments.steps, weights)
            ratios[name] = report(name, results)
    if plain := [ratio for name, ratio in ratios.items() if ratio and not CASES[name].is_mixed]:
        print(f"Geometric mean, without mixed precision: {statistics.geometric_mean(plain):.2f}x")


if __name__ == "__main__":
    main()
