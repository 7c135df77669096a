# SPDX-License-Identifier: MIT
"""What the server's benchmark and its soak share: requests, servers on loopback, and the load."""

import contextlib
import http.client
import json
import struct
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download

import libtensor as lt

CONNECTIONS = 64
OUTPUT = "last_hidden_state"
INFER = "/v2/models/m/infer"
Sentence = dict[str, Any]
Figures = dict[str, float]


class Step(NamedTuple):
    """A request, with the status and the last bytes of its answer. A status of 0 hangs up."""

    request: bytes
    status: int = 200
    ending: bytes = b""


def minilm() -> str:
    return str(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def sentence(noise: Any, tokens: int, rows: int = 1) -> Sentence:
    ids = noise.integers(1000, 30000, (rows, tokens))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def answer_alone(model: lt.Model, inputs: Sentence) -> Any:
    return np.asarray(model.run(inputs)[OUTPUT])


def post(body: bytes, *headers: str) -> bytes:
    lines = [f"POST {INFER} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def described(name: str, x: Any) -> dict[str, Any]:
    return {"name": name, "shape": x.shape, "datatype": "INT64"}


def json_body(inputs: Sentence) -> bytes:
    tensors = [described(name, x) | {"data": x.ravel().tolist()} for name, x in inputs.items()]
    return json.dumps({"inputs": tensors}).encode()


def json_request(inputs: Sentence) -> bytes:
    return post(json_body(inputs), "Content-Type: application/json")


def binary_request(inputs: Sentence) -> bytes:
    """This is the form that tritonclient sends by default."""
    tensors = [
        described(name, x) | {"parameters": {"binary_data_size": x.nbytes}}
        for name, x in inputs.items()
    ]
    whole = {"inputs": tensors, "parameters": {"binary_data_output": True}}
    text = json.dumps(whole, separators=(",", ":")).encode()
    data = b"".join(x.tobytes() for x in inputs.values())
    return post(text + data, f"Inference-Header-Content-Length: {len(text)}")


def call(port: int, path: str, body: bytes | None = None) -> Any:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        method = "GET" if body is None else "POST"
        client.request(method, path, body, {"Content-Type": "application/json"})
        response = client.getresponse()
        text = response.read()
    if response.status != 200:
        raise ConnectionError(f"{path}: {response.status} {text!r}")
    return json.loads(text or "null")


@contextlib.contextmanager
def serving(*command: str | Path) -> Iterator[tuple[int, int]]:
    """Gives the port and the process id of a program that says where it listens."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            said = server.stdout.readline()
            if not said:
                raise SystemExit(f"this did not start: {' '.join(map(str, command))}")
            yield int(said.rpartition(b":")[2]), server.pid
        finally:
            server.terminate()


def load(
    build: Path,
    port: int,
    steps: Sequence[Step],
    connections: int,
    seconds: float,
    requests: int = 10**7,
) -> Figures:
    """Ends the program if an answer is wrong or lost."""
    script = b"".join(
        struct.pack("3I", status, len(request), len(ending)) + request + ending
        for request, status, ending in steps
    )
    command = [build / "bench/http_load", port, connections, seconds, requests]
    figures: Figures = json.loads(subprocess.check_output(list(map(str, command)), input=script))
    if figures["wrong"] or figures["lost"]:
        raise SystemExit(f"answers were wrong or lost: {figures}")
    return figures
