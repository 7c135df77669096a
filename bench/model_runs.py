# SPDX-License-Identifier: MIT
"""Real ONNX models, beside ONNX Runtime and OpenVINO in f32: speed, start-up, memory and error."""

from __future__ import annotations

import argparse
import importlib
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
from contestant import Process, call_in_new_process, paired_medians, peer_environment, peer_threads
from growth import peak_mib
from model_errors import MAX_ERROR, MAX_ERROR_AT_CUTS, distance, errors_between_cuts

OURS, RUNTIME, OPENVINO = "libtensor", "onnxruntime", "openvino"
VARIED = "minilm, 1,000 shapes"
MAX_STARTS = 3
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
    tries = range(min(rounds, MAX_STARTS))
    theirs = min(call_in_new_process(start_alone, RUNTIME, path, requests) for _ in tries)
    return Result(
        paired_medians(turns, OURS),
        {OURS: min(time_tensorctl(build, path, requests[0]) for _ in tries), RUNTIME: theirs[0]},
        {OURS: call_in_new_process(start_alone, OURS, path, requests)[1], RUNTIME: theirs[1]},
        max(map(distance, outputs[OURS], outputs[RUNTIME])),
    )


def with_error_between_cuts(result: Result, path: str, inputs: Inputs) -> Result:
    """Left to run freely, a model with discontinuous nodes differs even from itself."""
    error, at_cuts = call_in_new_process(errors_between_cuts, path, inputs)
    return result._replace(error=error if at_cuts < MAX_ERROR_AT_CUTS else max(error, at_cuts))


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


def print_targets(results: dict[str, Result]) -> None:
    def line(what: str, target: float, ratios: dict[str, float]) -> None:
        if ratios:
            misses = ", ".join(f"{name} {x:.2f}" for name, x in ratios.items() if x < target)
            print(f"| {what} | {target} | {min(ratios.values()):.2f} | {misses or 'None'} |")

    files = {name: result for name, result in results.items() if name != VARIED}
    plain = {name: result.ratio for name, result in files.items() if "quantized" not in name}
    print("\n| Ratio | Target | Least | Misses |\n|---|---|---|---|")
    if plain:
        line(
            "Speed in f32, geometric mean",
            1.25,
            {"mean": statistics.geometric_mean(plain.values())},
        )
    line("Speed in f32", 0.95, plain)
    line("Speed, quantized", 1.1, {name: files[name].ratio for name in files if name not in plain})
    line(
        "Speed on random shapes", 1.1, {VARIED: results[VARIED].ratio} if VARIED in results else {}
    )
    starts = {name: x.first_seconds[RUNTIME] / x.first_seconds[OURS] for name, x in files.items()}
    line("First answer", 2, starts)
    peaks = {name: x.peak_mib[RUNTIME] / x.peak_mib[OURS] for name, x in results.items()}
    line("ONNX Runtime's peak memory over ours", 1, peaks)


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
    results = {}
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
        if name in model_files.PUBLISHED:
            result = with_error_between_cuts(result, path, requests[0])
        results[name] = result
        print(row(name, result), flush=True)
    print_targets(results)
    if wrong := [name for name, result in results.items() if not result.error < MAX_ERROR]:
        sys.exit(f"These differ from ONNX Runtime by over {MAX_ERROR}: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
