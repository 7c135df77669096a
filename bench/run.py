# SPDX-License-Identifier: MIT
"""Times libtensor beside its peers and the machine's limits, and checks that they agree."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import platform
import re
import sys
from functools import cache
from pathlib import Path

import cases
import cases_attention
import cases_data
import cases_linear
import cases_windows
import chart
import contestant
import growth
import loading
import main_job
import numa_case
import numpy as np
import targets
from cases import CHAIN, TOLERANCES, Array, Case
from contestant import Process
from record import Record

OURS, ONE_THREAD, MACHINE = "libtensor", "libtensor on one thread", "machine"
CASES = [
    case
    for topic in (cases, cases_linear, cases_attention, cases_windows, cases_data)
    for case in topic.CASES
]


def processor() -> str:
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1] if name else platform.machine()


def module_of(name: str) -> str:
    return OURS if name == ONE_THREAD else name


@cache
def process_of(name: str) -> Process:
    if module_of(name) == OURS:
        return Process({**os.environ, **({"LT_NUM_THREADS": "1"} if name == ONE_THREAD else {})})
    return Process(contestant.peer_environment(process_of(OURS).call_in(f"with_{OURS}", "threads")))


def check_agreement(case: Case, peer: str, ours: Array, theirs: Array) -> None:
    if ours.shape != theirs.shape:
        raise RuntimeError(f"{case.name}: the shape is {ours.shape}, but {peer}'s {theirs.shape}")
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    if not error <= (case.tolerance or TOLERANCES[case.dtype]):
        raise RuntimeError(f"{case.name}: the result differs from {peer}'s by {error:.2g}")


def measure(case: Case, rounds: int) -> Record:
    """The contestants take turns, so that a period of noise affects them all."""
    names = [OURS, *case.peers] + [ONE_THREAD] * case.scales
    names += [MACHINE] * bool(case.flops or case.moved)
    ours = process_of(OURS).call(contestant.prepare, OURS, case)
    for name in names[1:]:
        theirs = process_of(name).call(contestant.prepare, module_of(name), case)
        if name != MACHINE:
            check_agreement(case, name, np.asarray(ours), np.asarray(theirs))
    turns: dict[str, list[float]] = {name: [] for name in names}
    for name in names * rounds:
        turns[name].append(process_of(name).call(contestant.take_turn, module_of(name)))
    medians = contestant.paired_medians(turns, OURS)
    seconds, limit, one = (
        medians.pop(OURS),
        medians.pop(MACHINE, None),
        medians.pop(ONE_THREAD, None),
    )
    amount, unit = (case.flops, "GFLOP/s") if case.flops else (case.moved, "GB/s")
    rate = f"{amount / seconds / 1e9:.0f} {unit}" if amount else ""
    return Record(case.name, case.group, seconds, medians, limit, one, rate)


def report(record: Record) -> Record:
    share = f"{record.share:.0%}" if record.limit else ""
    print(
        f"| {record.name:<44}|{record.seconds * 1e3:>9.3f} |{record.rate:>12} |{share:>5} "
        f"|{record.ratio:>6.2f} | {record.fastest_peer} |",
        flush=True,
    )
    return record


def has_bf16() -> bool:
    return bool(re.search(r"\b(avx512|amx)_bf16\b", Path("/proc/cpuinfo").read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contestant")
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    arguments = parser.parse_args()
    build, words = arguments.build.resolve(), arguments.words or [""]

    def is_wanted(name: str) -> bool:
        return any(word in name for word in words)

    chosen = [case for case in CASES if is_wanted(case.name)]
    if not (chosen or any(is_wanted(part.NAME) for part in (main_job, loading, numa_case, growth))):
        parser.error(f"no case has {' or '.join(words)} in its name")
    chosen = [
        case
        for case in map(contestant.with_fair_peers, chosen)
        if case.peers and (case.dtype != "bfloat16" or has_bf16())
    ]
    os.environ["LT_BENCH_BUILD"] = str(build)
    sys.path.insert(0, str(build / "python"))  # a spawned process takes this one's path

    print(processor())
    for name in OURS, *sorted({peer for case in chosen for peer in case.peers}), MACHINE:
        print(process_of(name).call_in(f"with_{name}", "describe"))
    print(
        "\n| Case | ms | Rate | Of the limit | x peer | Fastest peer |\n|---|--:|--:|--:|--:|---|"
    )
    records = [report(measure(case, arguments.rounds)) for case in chosen]
    remarks = []
    if is_wanted(main_job.NAME):
        record, remark = main_job.measure(build, process_of("pytorch"))
        records.append(report(record))
        remarks.append(f"{main_job.NAME}: {remark}")
    if is_wanted(loading.NAME):
        record, remark = loading.measure(arguments.rounds)
        records.append(report(record))
        remarks.append(f"{loading.NAME}: {remark}")
    if is_wanted(CHAIN):
        seconds = process_of(OURS).call_in(f"with_{OURS}", "seconds_to_capture_chain")
        remarks.append(f"Capturing the chain takes {seconds * 1e3:.3f} ms (target 1).")
    if is_wanted(numa_case.NAME):
        remarks.append(f"{numa_case.NAME}: {process_of(OURS).call(numa_case.measure)}")
    print("\n| Target | Goal | Measured | |\n|---|--:|--:|---|")
    for label, figure, goal in targets.outcomes(records):
        print(
            f"| {label:<44}|{goal:>5} |{figure:>6.2f} | {'held' if figure >= goal else 'missed'} |"
        )
    print("", *remarks, sep="\n")
    if is_wanted(growth.NAME):
        growth.report()
    if records:
        text = json.dumps([dataclasses.asdict(record) for record in records], indent=2)
        (build / "bench.json").write_text(text + "\n")
    if not arguments.words:
        chart.draw(records, processor(), build / "bench.svg")


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        sys.exit(f"bench: {error}")
