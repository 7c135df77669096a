# SPDX-License-Identifier: MIT
"""Real ONNX models, beside ONNX Runtime and OpenVINO in f32: speed, start-up, memory and error."""

from __future__ import annotations

import argparse
import importlib
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from cases import Array
from contestant import Process, call_in_new_process, peer_environment, peer_threads
from growth import peak_mib

OURS, RUNTIME, OPENVINO = "libtensor", "onnxruntime", "openvino"
VARIED = "minilm, 1,000 shapes"
Inputs: TypeAlias = dict[str, Array]

loaded: list[Callable[[Inputs], list[Any]]] = []


def load(contestant: str, path: str) -> Callable[[Inputs], list[Any]]:
    package = importlib.import_module(contestant)
    if contestant == OURS:
        model = package.Model(path)
        return lambda inputs: list(model.run(inputs).values())
    if contestant == RUNTIME:
        options = package.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = peer_threads(), 3
        session = package.InferenceSession(path, options)
        return lambda inputs: list(session.run(None, inputs))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": peer_threads()}
    request = (
        package.Core()
        .compile_model(path, "CPU", settings | {"ENABLE_HYPER_THREADING": True})
        .create_infer_request()
    )
    return lambda inputs: list(
        request.infer(inputs, share_inputs=True, share_outputs=True).values()
    )


def start(contestant: str, path: str, inputs: Inputs) -> tuple[float, list[Array]] | None:
    """Returns the seconds to load and to answer, without the import, and the answer."""
    importlib.import_module(contestant)
    began = time.perf_counter()
    try:
        loaded.append(load(contestant, path))
        outputs = loaded[0](inputs)
    except RuntimeError:
        if contestant == OPENVINO:
            return None
        raise
    return time.perf_counter() - began, [np.array(x) for x in outputs]


def time_tensorctl(build: Path, path: str, inputs: Inputs) -> float:
    """Returns the seconds from the start of a process that gives one answer to its end."""
    with tempfile.TemporaryDirectory() as folder:
        for name, x in inputs.items():
            np.save(f"{folder}/{name}.npy", x)
        words = [f"{name}={folder}/{name}.npy" for name in inputs]
        began = time.perf_counter()
        subprocess.run(
            [build / "bin/tensorctl", "run", path, *words], check=True, capture_output=True
        )
        return time.perf_counter() - began


def take_turn(requests: list[Inputs], seconds: float) -> float:
    """Returns the median time to answer all the requests."""
    times: list[float] = []
    while not times or sum(times) < seconds:
        began = time.perf_counter()
        for inputs in requests:
            loaded[0](inputs)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


class Result(NamedTuple):
    seconds: dict[str, float]
    first_seconds: dict[str, float]
    peak_mib: dict[str, float]
    error: float  # the distance from ONNX Runtime's outputs, over their norm

    @property
    def ratio(self) -> float:
        return min(time for name, time in self.seconds.items() if name != OURS) / self.seconds[OURS]


def distance(ours: Array, theirs: Array) -> float:
    if ours.shape != theirs.shape:
        return math.nan
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def start_alone(contestant: str, path: str, requests: list[Inputs]) -> tuple[float, float]:
    """Returns the seconds to the first answer, and the peak memory after some more."""
    started = start(contestant, path, requests[0])
    assert started
    take_turn(requests * 2 if len(requests) == 1 else requests, 0)
    return started[0], peak_mib()


def measure(
    build: Path, path: str, requests: list[Inputs], peers: list[str], rounds: int
) -> Result:
    environment = peer_environment(len(os.sched_getaffinity(0)))
    processes = {name: Process(environment) for name in [OURS, *peers]}
    answers = {
        name: process.call(start, name, path, requests[0]) for name, process in processes.items()
    }
    outputs = {name: answer[1] for name, answer in answers.items() if answer}
    turns: dict[str, list[float]] = {name: [] for name in outputs}
    for name in [*turns] * rounds:
        turns[name].append(processes[name].call(take_turn, requests, 0.2))
    for process in processes.values():
        process.executor.shutdown()
    # Start-up and memory are taken with malloc's defaults.
    os.environ["OMP_NUM_THREADS"] = environment["OMP_NUM_THREADS"]
    for setting in "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_":
        os.environ.pop(setting, None)
    starts = {
        name: min(call_in_new_process(start_alone, name, path, requests) for _ in range(rounds))
        for name in (OURS, RUNTIME)
    }
    return Result(
        {name: statistics.median(times) for name, times in turns.items()},
        {
            OURS: min(time_tensorctl(build, path, requests[0]) for _ in range(rounds)),
            RUNTIME: starts[RUNTIME][0],
        },
        {name: pair[1] for name, pair in starts.items()},
        max(map(distance, outputs[OURS], outputs[RUNTIME])),
    )


def row(name: str, result: Result) -> str:
    times = [
        f"{result.seconds[each] * 1e3:.1f}" if each in result.seconds else ""
        for each in (OURS, RUNTIME, OPENVINO)
    ]
    first, peaks = result.first_seconds, result.peak_mib
    cells = [
        name,
        *times,
        f"{result.ratio:.2f}",
        f"{first[OURS] * 1e3:.0f} / {first[RUNTIME] * 1e3:.0f}",
    ]
    return (
        f"| {' | '.join(cells)} | {peaks[OURS]:.0f} / {peaks[RUNTIME]:.0f} | {result.error:.0e} |"
    )


def main() -> None:
    import model_files

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the models whose names hold one of these")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.build.resolve() / "python"))
    print("| Model | ms | ONNX Runtime | OpenVINO | Ratio | First answer, ms | Peak MiB | Error |")
    print("|---" * 8 + "|")
    ratios = []
    for name in [*model_files.NAMES, VARIED]:
        if not any(word in name for word in arguments.words or [""]):
            continue
        file = name.partition(",")[0]
        path = call_in_new_process(model_files.path_of, file, arguments.build / "models")
        shapes = np.random.default_rng(0).integers((1, 4), (9, 129), (1000, 2)).tolist()
        requests = (
            [model_files.sentences(*shape) for shape in shapes]
            if name == VARIED
            else [model_files.inputs_of(name)]
        )
        is_plain = name != VARIED and "quantized" not in name
        result = measure(
            arguments.build,
            path,
            requests,
            [RUNTIME, *[OPENVINO] * is_plain],
            1 if name == VARIED else arguments.rounds,
        )
        ratios += [result.ratio] * is_plain
        print(row(name, result), flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(
            f"\nThe ratios in f32: {mean:.2f} in the geometric mean, and {min(ratios):.2f} at least"
        )


if __name__ == "__main__":
    main()
