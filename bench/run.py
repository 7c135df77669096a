# SPDX-License-Identifier: MIT
"""Times libtensor beside its peers, checks that they agree, and writes bench.json."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import statistics
import sys
from pathlib import Path

import contestant
import main_job
import numa_case
import numpy as np
from cases import CASES, Array, Case
from contestant import Process

OURS = "libtensor"
ROUNDS = 11

# Of the largest element: f32 sums in two orders differ by far less, a lost term by far more.
TOLERANCE = 5e-5


def processor() -> str:
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1] if name else platform.machine()


def start_contestants(build: Path, peers: set[str]) -> dict[str, Process]:
    sys.path.insert(0, str(build / "python"))  # a spawned process takes this one's path
    ours = Process({**os.environ, "LIBTENSOR_PATH": str(build / "lib/libtensor.so")})
    environment = contestant.peer_environment(ours.call_in(f"with_{OURS}", "threads"))
    return {OURS: ours} | {peer: Process(environment) for peer in sorted(peers)}


def check_agreement(case: Case, peer: str, ours: Array, theirs: Array) -> None:
    if ours.shape != theirs.shape:
        raise RuntimeError(f"{case.name}: the shape is {ours.shape}, but {peer}'s {theirs.shape}")
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    if not error <= TOLERANCE:
        raise RuntimeError(f"{case.name}: the result differs from {peer}'s by {error:.2g}")


def measure(case: Case, processes: dict[str, Process]) -> dict[str, float]:
    """Each contestant's median seconds. They take turns, so that a noisy spell hits them all."""
    names = (OURS, *case.peers)
    results = {name: processes[name].call(contestant.prepare, name, case) for name in names}
    for peer in case.peers:
        check_agreement(case, peer, results[OURS], results[peer])
    turns: dict[str, list[float]] = {name: [] for name in names}
    for name in names * ROUNDS:
        turns[name].append(processes[name].call(contestant.take_turn, name))
    return {name: statistics.median(seconds) for name, seconds in turns.items()}


def report(name: str, seconds: dict[str, float], flops: int = 0) -> dict[str, object]:
    """Prints a line, and returns the record against the fastest peer."""
    ours = seconds[OURS]
    peers = {peer: time for peer, time in seconds.items() if peer != OURS}
    rate = f"{flops / ours / 1e9:.1f}" if flops else ""
    ratios = "  ".join(f"{time / ours:.2f}x {peer}" for peer, time in peers.items())
    print(f"{name:<44}{ours * 1e3:>10.3f}{rate:>9}  {ratios}", flush=True)
    fastest = min(peers, key=peers.__getitem__)
    return {"name": name, "seconds": ours, "peer": fastest, "peer_seconds": peers[fastest]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    arguments = parser.parse_args()
    build, words = arguments.build.resolve(), arguments.words or [""]

    cases = [case for case in CASES if any(word in case.name for word in words)]
    peers = {peer for case in cases for peer in case.peers}
    train = any(word in main_job.NAME for word in words)
    if train:
        peers.add("pytorch")
    numa = any(word in numa_case.NAME for word in words)
    if not peers and not numa:
        parser.error(f"no case has {' or '.join(words)} in its name")

    processes = start_contestants(build, peers)
    print(processor())
    for name, process in processes.items():
        print(process.call_in(f"with_{name}", "describe"))
    print(f"\n{'f32':<44}{'ms':>10}{'GFLOP/s':>9}  speed beside each peer")
    records = [report(case.name, measure(case, processes), case.flops) for case in cases]
    if train:
        seconds, remark = main_job.measure(build, processes["pytorch"])
        records.append(report(main_job.NAME, seconds))
        print(f"  {remark}")
    if numa:
        print(f"{numa_case.NAME}: {processes[OURS].call(numa_case.measure)}")
    (build / "bench.json").write_text(json.dumps(records, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        sys.exit(f"bench: {error}")
