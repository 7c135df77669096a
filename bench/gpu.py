# SPDX-License-Identifier: MIT
"""Times libtensor beside PyTorch on one GPU, and checks that they agree."""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import fashion_torch
import main_job
import torch

ROUNDS = 7
TURN_SECONDS = 0.01

# Tolerances are relative to the largest element.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 5e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}
TF32_TOLERANCE = 2e-3

Work = Callable[[], object]


def wait_for_both() -> None:
    import libtensor as lt

    lt.synchronize()
    torch.cuda.synchronize()


def seconds_of(work: Work, calls: int) -> float:
    wait_for_both()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    wait_for_both()
    return (time.perf_counter() - start) / calls


def time_in_turns(*works: Work) -> list[float]:
    """Times the functions in turns, and returns the median seconds of a call of each."""
    calls = [max(2, round(TURN_SECONDS / min(seconds_of(w, 2), seconds_of(w, 2)))) for w in works]
    turns = [list(map(seconds_of, works, calls)) for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*turns, strict=True)]


def copy_bandwidth() -> float:
    """Returns the bytes that the driver's own copy reads and writes in a second."""
    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 2 * int(source.nbytes) / time_in_turns(lambda: target.copy_(source))[0]


def check_agreement(name: str, ours: torch.Tensor, theirs: torch.Tensor, tf32: bool) -> None:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        raise RuntimeError(f"{name}: {ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}")
    error = (ours.double() - theirs.double()).abs().max() / theirs.double().abs().max()
    if not error <= (TF32_TOLERANCE if tf32 else TOLERANCES.get(ours.dtype, 0)):
        raise RuntimeError(f"{name}: the result differs from PyTorch's by {error:.2g}")


def report(name: str, ours: float, theirs: float, remark: str) -> None:
    print(f"{name:<46}{ours * 1e6:>10.1f}{theirs / ours:>9.2f}  {remark}", flush=True)


def run_cases(words: list[str]) -> None:
    from gpu_cases import CASES, DEVICE

    import libtensor as lt

    bandwidth = copy_bandwidth()
    print(f"{lt.device_description(DEVICE)}; PyTorch {torch.__version__}")
    print(f"The driver copies at {bandwidth / 1e9:.0f} GB/s, counting reads and writes.\n")
    print(f"{'':<46}{'us':>10}{'x PyTorch':>10}")
    for case in CASES:
        if not any(word in case.name for word in words):
            continue
        torch.manual_seed(0)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = case.tf32
        lt.allow_tf32(DEVICE, case.tf32)
        ours, theirs = case.prepare()
        result = torch.from_dlpack(lt.to_device(ours(), "cpu"))
        check_agreement(case.name, result.cuda(), theirs().cuda(), case.tf32)
        seconds, peer_seconds = time_in_turns(ours, theirs)
        remark = ""
        if case.flops:
            remark = f"{case.flops / seconds / 1e12:.1f} TFLOP/s"
        elif case.moved:
            rate = case.moved / seconds
            remark = f"{rate / 1e9:.0f} GB/s"
            remark += "" if case.crosses_bus else f", {rate / bandwidth:.0%} of a copy's"
        report(case.name, seconds, peer_seconds, remark)


def run_main_job(kit: Path) -> None:
    """PyTorch has its defaults here, TF32 convolutions among them, and its data on the GPU."""
    torch.backends.cudnn.allow_tf32 = True
    images, labels = (part.cuda() for part in fashion_torch.read_split("train", kit / "data"))
    fashion_torch.train(images[:1000], labels[:1000])  # warms its caches
    ours, theirs = [], []
    for _ in range(main_job.ROUNDS):
        options = ["--data", str(kit / "data"), "--epochs", "2"]
        seconds, accuracy = main_job.last_epoch(kit / "bin/fashion_mnist", options)
        ours.append(seconds)
        theirs.append(fashion_torch.train(images, labels)[1])
    steps = len(labels.split(fashion_torch.BATCH))
    step, peer_step = statistics.median(ours) / steps, statistics.median(theirs) / steps
    report("fashion_mnist step", step, peer_step, f"{accuracy}% after two epochs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kit", type=Path, required=True, help="from `make gpu-kit`")
    parser.add_argument("--device", default="cuda:0", help="PyTorch's GPU, by libtensor's name")
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    arguments = parser.parse_args()
    words = arguments.words or [""]
    if not torch.cuda.is_available():
        raise RuntimeError("PyTorch sees no GPU")
    os.environ["LT_DEVICE"] = arguments.device
    sys.path.insert(0, str(arguments.kit / "python"))
    torch.backends.cudnn.benchmark = True
    run_cases(words)
    if any(word in "fashion_mnist step" for word in words):
        run_main_job(arguments.kit)


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        sys.exit(f"bench: {error}")
