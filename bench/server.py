# SPDX-License-Identifier: MIT
"""Measures tensor-server beside MLServer, the model alone, and libmicrohttpd alone."""

import argparse
import fcntl
import json
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx.parser
import server_rig as rig
from server_peer import Settings, serving_peer
from server_rig import CONNECTIONS, Figures, Step
from server_soak import soak

import libtensor as lt

TOKENS, BATCH, ROUNDS = 16, 32, 3
OUTSIDE = ["median outside", "mean outside"]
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

    def load_ours(self, port: int, steps: list[Step], connections: int, seconds: float) -> Figures:
        def counts() -> tuple[int, int, int]:
            (model,) = rig.call(port, "/v2/models/m/stats")["model_stats"]
            computed = model["inference_stats"]["compute_infer"]
            return computed["count"], computed["ns"], model["execution_count"]

        before = counts()
        figures = rig.load(self.build, port, steps, connections, seconds)
        requests, nanoseconds, batches = np.subtract(counts(), before)
        return figures | {"batch": requests / batches, "model": nanoseconds / requests * 1e-9}

    def loop_rate(self) -> float:
        batch, count = rig.sentence(self.noise, TOKENS, BATCH), 0
        self.model.run(batch)
        start = time.monotonic()
        while time.monotonic() < start + self.seconds:
            self.model.run(batch)
            count += BATCH
        return count / (time.monotonic() - start)

    def best_peer(self) -> Figures:
        cores, tried = len(os.sched_getaffinity(0)), []
        for settings in [Settings(w, b) for w in (0, 1, cores) for b in (0, 8, 32) if w != 1 or b]:
            with serving_peer(self.path, settings) as port:
                self.check_json(port)
                rig.load(self.build, port, self.in_json, CONNECTIONS, 1)
                tried.append(rig.load(self.build, port, self.in_json, CONNECTIONS, self.seconds))
            show(f"MLServer, {settings.workers} workers, batch {settings.batch}", tried[-1])
        return max(tried, key=lambda figures: figures["rate"])

    def throughput(self) -> None:
        print(f"{CONNECTIONS} connections, {TOKENS} tokens each")
        options = ["--port=0", f"--model=m={self.path}", f"--batch={BATCH}"]
        binary, text, loops = [], [], []
        with rig.serving(self.program, *options) as (port, _):
            self.check_json(port)
            rig.load(self.build, port, self.in_binary, CONNECTIONS, 1)
            for _ in range(ROUNDS):
                binary.append(self.load_ours(port, self.in_binary, CONNECTIONS, self.seconds))
                text.append(self.load_ours(port, self.in_json, CONNECTIONS, self.seconds))
                loops.append(self.loop_rate())
        self.ours = {"binary": median_of(binary), "JSON": median_of(text)}
        loop = statistics.median(loops)
        print(f"  the model in a loop at batch {BATCH}: {loop:.0f} rows a second")
        for form, figures in self.ours.items():
            show(f"tensor-server, {form}", figures)
            print(f"=> {form}: {figures['rate'] / loop:.0%} of the loop (target 90%)")

    def against_peer(self) -> None:
        peer = self.best_peer()
        for form, ours in self.ours.items():
            print(
                f"=> {form}: {ours['rate'] / peer['rate']:.2f} times MLServer's best rate (target "
                f"2), with {ours['p99'] / peer['p99']:.2f} times its p99 (target under 1)"
            )

    def bare_trips(self, step: Step, pause: float) -> Figures:
        """The bare server gets the same request, and its answer is of about the same size."""
        microseconds = round(pause * 1e6)
        command = self.build / "bench/bare_server", str(len(step.ending) + 150), str(microseconds)
        with rig.serving(*command) as (port, _):
            figures = rig.load(self.build, port, [Step(step.request)], 1, self.seconds / 6)
        return {key: figures[key] - microseconds * 1e-6 for key in OUTSIDE}

    def compare_trips(self, label: str, port: int, steps: list[Step], target: int) -> None:
        ours, bare, paused = [], [], []
        rig.load(self.build, port, steps, 1, 0.2)
        for _ in range(ROUNDS):
            ours.append(self.load_ours(port, steps, 1, self.seconds / 6))
            bare.append(self.bare_trips(steps[0], 0))
            paused.append(self.bare_trips(steps[0], ours[-1]["model"]))
        for key in OUTSIDE:
            us, least, cold = (median_of(rounds)[key] * 1e6 for rounds in (ours, bare, paused))
            print(
                f"=> {label}, {key.split()[0]}: {us:.0f} us, {us / least:.1f} times a bare round "
                f"trip of {least:.0f} us (target under {target}); {us / cold:.1f} times the "
                f"{cold:.0f} us of one that pauses as long as the model",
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
            self.compare_trips(label, port, [Step(rig.post(body), 200, answer)], 3)

    def latency(self) -> None:
        print("One connection, time outside the model")
        with rig.serving(self.program, "--port=0", f"--model=m={self.path}") as (port, _):
            self.compare_trips("MiniLM", port, self.in_binary, 2)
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
    parser.add_argument("--seconds", type=float, default=6, help="the length of one turn")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    bench = Bench(arguments.build, arguments.seconds)
    if "throughput" in arguments.only or "peer" in arguments.only:
        bench.throughput()
    if "peer" in arguments.only:
        bench.against_peer()
    if "latency" in arguments.only:
        bench.latency()
    if "soak" in arguments.only:
        soak(arguments.build, 10**6, is_small=True)


if __name__ == "__main__":
    main()
