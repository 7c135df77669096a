# SPDX-License-Identifier: MIT
"""Measures tensor-server beside MLServer, the model alone, and libmicrohttpd alone."""

import argparse
import contextlib
import fcntl
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx.parser
import server_rig as rig
from server_peer import Settings, serving_peer
from server_rig import CONNECTIONS, Figures, Step
from server_soak import soak

import libtensor as lt

TOKENS, BATCH, ROUNDS = 16, 32, 7
# A run of MiniLM reads the matrices of its six layers, and next to nothing of its embeddings.
WEIGHT_BYTES = 6 * 12 * 384 * 384 * 4
IMAGE = (1, 3, 224, 224)
# Only the time outside the model counts, so the image's model is as small as can be.
POOL = """<ir_version: 8, opset_import: ["": 17]>
pool (float[1, 3, 224, 224] x) => (float[1, 3, 1, 1] y) { y = GlobalAveragePool(x) }"""


def median_of(rounds: Sequence[Figures]) -> Figures:
    return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}


def show(label: str, figures: Figures) -> None:
    batch = f", mean batch {figures['batch']:.1f}" if "batch" in figures else ""
    print(
        f"  {label}: {figures['rate']:.0f} requests a second, p50 {figures['p50'] * 1e3:.0f} ms, "
        f"p99 {figures['p99'] * 1e3:.0f} ms{batch}",
        flush=True,
    )


def report(rounds: Sequence[dict[str, Figures]]) -> None:
    def ratio(ours: str, theirs: str, key: str) -> float:
        return statistics.median(turns[ours][key] / turns[theirs][key] for turns in rounds)

    medians = {name: median_of([turns[name] for turns in rounds]) for name in rounds[0]}
    print(f"  the model in a loop at batch {BATCH}: {medians['loop']['rate']:.0f} rows a second")
    if "peer" in medians:
        show("MLServer at its best settings", medians["peer"])
    for form in "binary", "JSON":
        show(f"tensor-server, {form}", medians[form])
        print(f"=> {form}: {ratio(form, 'loop', 'rate'):.0%} of the loop (target 90%)")
        if "peer" in medians:
            print(
                f"=> {form}: {ratio(form, 'peer', 'rate'):.2f} times MLServer's rate (target 2), "
                f"with {ratio(form, 'peer', 'p99'):.2f} times its p99 (target under 1)"
            )


class Bench:
    def __init__(self, build: Path, seconds: float) -> None:
        self.build, self.seconds, self.path = build, seconds, rig.minilm()
        self.program = build / "bin/tensor-server"
        self.model = lt.Model(self.path, device="cpu")
        self.noise = np.random.default_rng(1)
        self.sentences = [rig.sentence(self.noise, TOKENS) for _ in range(127)]
        self.answers = [rig.answer_alone(self.model, inputs) for inputs in self.sentences]
        self.in_json = [Step(rig.json_request(inputs)) for inputs in self.sentences]
        self.in_binary = [
            Step(rig.binary_request(inputs), 200, answer.tobytes())
            for inputs, answer in zip(self.sentences, self.answers, strict=True)
        ]

    def check_json(self, port: int) -> None:
        (output,) = rig.call(port, rig.INFER, rig.json_body(self.sentences[0]))["outputs"]
        np.testing.assert_allclose(output["data"], self.answers[0].ravel(), atol=1e-4)

    def load(self, port: int, steps: list[Step]) -> Figures:
        return rig.load(self.build, port, steps, CONNECTIONS, self.seconds)

    def load_ours(self, port: int, steps: list[Step]) -> Figures:
        def counts() -> tuple[int, int]:
            (model,) = rig.call(port, "/v2/models/m/stats")["model_stats"]
            return model["inference_count"], model["execution_count"]

        before = counts()
        figures = self.load(port, steps)
        rows, batches = np.subtract(counts(), before)
        return figures | {"batch": rows / batches}

    def loop(self) -> Figures:
        batch, count = rig.sentence(self.noise, TOKENS, BATCH), 0
        self.model.run(batch)
        start = time.monotonic()
        while time.monotonic() < start + self.seconds:
            self.model.run(batch)
            count += BATCH
        return {"rate": count / (time.monotonic() - start)}

    @contextlib.contextmanager
    def warm_peer(self, settings: Settings) -> Iterator[int]:
        with serving_peer(self.path, settings) as port:
            self.check_json(port)
            rig.load(self.build, port, self.in_json, CONNECTIONS, 1)
            yield port

    def best_settings(self) -> Settings:
        cores, rates = len(os.sched_getaffinity(0)), {}
        for settings in [Settings(w, b) for w in (0, 1, cores) for b in (0, 8, 32) if w != 1 or b]:
            with self.warm_peer(settings) as port:
                figures = self.load(port, self.in_json)
            show(f"MLServer, {settings.workers} workers, batch {settings.batch}", figures)
            rates[settings] = figures["rate"]
        return max(rates, key=lambda settings: rates[settings])

    def throughput(self, with_peer: bool) -> None:
        """All take turns, and a ratio is the median of those within each round."""
        print(f"{CONNECTIONS} connections, {TOKENS} tokens each")
        options = ["--port=0", f"--model=m={self.path}", f"--batch={BATCH}"]
        with contextlib.ExitStack() as stack:
            turns: dict[str, Callable[[], Figures]] = {
                "binary": lambda: self.load_ours(port, self.in_binary),
                "loop": self.loop,
                "JSON": lambda: self.load_ours(port, self.in_json),
            }
            if with_peer:
                peer_port = stack.enter_context(self.warm_peer(self.best_settings()))
                turns["peer"] = lambda: self.load(peer_port, self.in_json)
            port, _ = stack.enter_context(rig.serving(self.program, *options))
            self.check_json(port)
            rig.load(self.build, port, self.in_binary, CONNECTIONS, 1)
            rounds = [{name: turn() for name, turn in turns.items()} for _ in range(ROUNDS)]
        report(rounds)

    def trip(self, port: int, steps: list[Step]) -> float:
        return rig.load(self.build, port, steps, 1, self.seconds / 6)["median outside"] * 1e6

    def bare_trip(self, step: Step, model_bytes: int) -> float:
        """The bare server gets the same request, and its answer is of about the same size."""
        command = self.build / "bench/bare_server", str(len(step.ending) + 150), str(model_bytes)
        with rig.serving(*command) as (port, _):
            return self.trip(port, [Step(step.request)])

    def compare_trips(
        self, label: str, port: int, steps: list[Step], model_bytes: int, target: int
    ) -> None:
        self.trip(port, steps)
        rounds = [
            (self.trip(port, steps), *(self.bare_trip(steps[0], n) for n in (0, model_bytes)))
            for _ in range(ROUNDS)
        ]
        ours, bare, cold = np.median(rounds, axis=0)
        print(
            f"=> {label}: {ours:.0f} us, {ours / bare:.1f} times a bare round trip of {bare:.0f} "
            f"us (target under {target}); {ours / cold:.1f} times the {cold:.0f} us of one that "
            "reads as much memory as the model",
            flush=True,
        )

    def image_trips(self, label: str, path: str, key: str, file: int) -> None:
        image = self.noise.random(IMAGE, np.float32)
        os.pwrite(file, image.tobytes(), 0)
        answer = np.asarray(lt.Model(path, device="cpu").run({"x": image})["y"]).tobytes()
        window = {"shared_memory_region": "r", "shared_memory_byte_size": image.nbytes}
        x = {"name": "x", "shape": IMAGE, "datatype": "FP32", "parameters": window}
        body = json.dumps({"inputs": [x], "parameters": {"binary_data_output": True}}).encode()
        options = ["--port=0", f"--model=m={path}", f"--shared-memory={os.getuid()}"]
        with rig.serving(self.program, *options) as (port, _):
            region = json.dumps({"key": key, "byte_size": image.nbytes}).encode()
            rig.call(port, "/v2/systemsharedmemory/region/r/register", region)
            self.compare_trips(label, port, [Step(rig.post(body), 200, answer)], image.nbytes, 3)

    def latency(self) -> None:
        print("One connection, time outside the model")
        with rig.serving(self.program, "--port=0", f"--model=m={self.path}") as (port, _):
            self.compare_trips("MiniLM", port, self.in_binary, WEIGHT_BYTES, 2)
        with (
            tempfile.NamedTemporaryFile(suffix=".onnx") as model,
            tempfile.NamedTemporaryFile(dir="/dev/shm") as plain,
            os.fdopen(os.memfd_create("tensor-server", os.MFD_ALLOW_SEALING), "wb") as sealed,
        ):
            Path(model.name).write_bytes(onnx.parser.parse_model(POOL).SerializeToString())
            fcntl.fcntl(sealed, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
            key = Path(plain.name).name
            self.image_trips("a 600 KB image in /dev/shm", model.name, key, plain.fileno())
            key = f"/proc/{os.getpid()}/fd/{sealed.fileno()}"
            self.image_trips("the same in a sealed memfd", model.name, key, sealed.fileno())


def main() -> None:
    parts = ["throughput", "peer", "latency", "soak"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=3, help="the length of one turn")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    bench = Bench(arguments.build, arguments.seconds)
    if "throughput" in arguments.only or "peer" in arguments.only:
        bench.throughput(with_peer="peer" in arguments.only)
    if "latency" in arguments.only:
        bench.latency()
    if "soak" in arguments.only:
        soak(arguments.build, 10**6, is_small=True)


if __name__ == "__main__":
    main()
