# SPDX-License-Identifier: MIT
"""Sends tensor-server a million requests, with disconnects, bad requests and version swaps."""

import argparse
import itertools
import math
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser
import server_rig as rig
from server_rig import Step

import libtensor as lt

# Memory is flat if the last quarter of the run has no more than this over the second.
ALLOWED_GROWTH_MIB = 8
SMALL = """<ir_version: 8, opset_import: ["": 17]>
small (int64[b, s] input_ids, int64[b, s] attention_mask, int64[b, s] token_type_ids)
    => (float[b, s, 32] last_hidden_state) {
    marked = Add(input_ids, token_type_ids)
    ids = Mul(marked, attention_mask)
    rows = Gather(table, ids)
    scores = MatMul(rows, weight)
    last_hidden_state = Softmax(scores)
}"""


def write_small_model(path: Path) -> None:
    """It has MiniLM's inputs and output, and next to no arithmetic."""
    noise, model = np.random.default_rng(2), onnx.parser.parse_model(SMALL)
    for name, shape in ("table", (30522, 32)), ("weight", (32, 32)):
        values = noise.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    path.write_bytes(model.SerializeToString())


def make_steps(model: lt.Model) -> list[Step]:
    """Of every hundred, two hang up and three are bad. A good answer must have the right bits."""
    noise, steps = np.random.default_rng(1), []
    for number in range(1000):
        inputs = rig.sentence(noise, int(noise.choice([4, 5, 8])))
        request = rig.binary_request(inputs)
        faults = {
            10: Step(request, 0),
            30: Step(request[: noise.integers(1, len(request))], 0),
            50: Step(rig.binary_request(inputs | {"input_ids": inputs["input_ids"] << 20}), 400),
            70: Step(rig.post(rig.json_body(inputs)[:-9]), 400),
            90: Step(request.replace(b"INT64", b"INT32"), 400),
        }
        good = Step(request, 200, rig.answer_alone(model, inputs).tobytes())
        steps.append(faults.get(number % 100, good))
    return steps


def resident_mib(pid: int) -> float:
    (kib,) = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024


def soak(build: Path, requests: int, is_small: bool) -> None:
    name, pause = ("a small model", 0.25) if is_small else ("MiniLM", 2)
    print(f"{requests:,} requests to {name}, with disconnects, bad requests and swaps", flush=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        path = Path(folder, "small.onnx") if is_small else Path(rig.minilm())
        if is_small:
            write_small_model(path)

        def publish(version: int) -> None:
            Path(folder, f"m/{version}").mkdir(parents=True)
            Path(folder, f"m/{version}/model.onnx").symlink_to(path)

        publish(1)
        steps, memory = make_steps(lt.Model(path, device="cpu")), []
        options = [
            f"--model-repository={folder}",
            "--allow-model-control",
            "--batch=32",
            "--port=0",
        ]
        with rig.serving(build / "bin/tensor-server", *options) as (port, pid):
            load = pool.submit(rig.load, build, port, steps, rig.CONNECTIONS, math.inf, requests)
            for version in itertools.count(2):
                time.sleep(pause)
                memory.append(resident_mib(pid))
                if load.done():
                    break
                publish(version)
                rig.call(port, "/v2/repository/models/m/load", b"")
    figures, quarter = load.result(), max(len(memory) // 4, 1)
    early = statistics.median(memory[quarter : 2 * quarter] or memory)
    late = statistics.median(memory[-quarter:])
    print(
        f"=> {figures['answered']:,} answered, at {figures['rate']:.0f} a second, over "
        f"{len(memory) - 1} swaps: none wrong or lost; {early:.1f} MiB in the second quarter, and "
        f"{late:.1f} MiB in the last (target flat)"
    )
    if late > early + ALLOWED_GROWTH_MIB:
        sys.exit("the server's memory grew")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--requests", type=int, default=10**6)
    parser.add_argument("--small", action="store_true", help="use a small model, and not MiniLM")
    arguments = parser.parse_args()
    soak(arguments.build, arguments.requests, arguments.small)


if __name__ == "__main__":
    main()
