# SPDX-License-Identifier: MIT
"""Tiny models, and servers on loopback. $TENSOR_SERVER names another build of the program."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from onnx_files import graph, model, node, port, tensor
from project import BUILD, TEST_PACKAGES, need_file

sys.path.append(TEST_PACKAGES)
np = pytest.importorskip("numpy", reason="missing package python3-numpy")
triton = pytest.importorskip("tritonclient.http", reason="missing package tritonclient")

PROGRAM = Path(os.environ.get("TENSOR_SERVER", BUILD / "bin/tensor-server"))
TIMEOUT = 60
FOREVER = 2**50
noise = np.random.default_rng(1)
TABLE, WEIGHT = noise.standard_normal((50, 24), "f4"), noise.standard_normal((24, 24), "f4")
FLOATS = [port("x", "float32", ["batch", "width"])]


def scaling(factor):
    weights = [tensor("k", np.array(factor, "f4"))]
    return model(FLOATS, ["y = Mul x k"], [port("y", "float32", ["batch", "width"])], weights)


def encoder():
    """An embedding, and attention over its tokens."""
    nodes = ["e = Gather table ids", "q = MatMul e w", node("k = Transpose e", perm=[0, 2, 1])]
    nodes += ["s = MatMul q k", "d = Mul s scale", "p = Softmax d", "y = MatMul p e"]
    weights = {"table": TABLE, "w": WEIGHT, "scale": np.array(0.01, "f4")}
    return model(
        [port("ids", "int64", ["batch", "tokens"])],
        nodes,
        [port("y", "float32", ["batch", "tokens", 24])],
        [tensor(*pair) for pair in weights.items()],
    )


def encode(ids):
    e = TABLE[ids].astype("f8")
    p = np.exp(e @ WEIGHT @ e.swapaxes(1, 2) * 0.01)
    return p / p.sum(-1, keepdims=True) @ e


def counter():
    """Counts to `n`, which takes as long as a test wants."""
    body = graph("i go total", ["again = Identity go", "next = Add total one"], "again next")
    weights = [tensor("one", np.array(1, "i8")), tensor("zero", np.array(0, "i8"))]
    return model([port("n", "int64", [])], [node("y = Loop n _ zero", body=body)], "y", weights)


MODELS = {
    "double": scaling(2),
    "encoder": encoder(),
    "counter": counter(),
    "echo": model("x", ["y = Identity x"], "y"),
    "pair": model("a b", ["c = Identity a", "d = Identity b"], "c d"),
    "offset": model(
        [*FLOATS, port("k", "float32", [])], ["y = Add x k"], "y", [tensor("k", np.array(1, "f4"))]
    ),
    "quantized": model(
        FLOATS, ["q s z = DynamicQuantizeLinear x", "y = DequantizeLinear q s z"], "y"
    ),
}


def publish(folder, name, version, contents):
    (folder / name / str(version)).mkdir(parents=True, exist_ok=True)
    (folder / name / str(version) / "new").write_bytes(contents)
    (folder / name / str(version) / "new").rename(folder / name / str(version) / "model.onnx")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def inputs_of(binary=True, **arrays):
    from tritonclient.utils import np_to_triton_dtype

    return [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, binary)
        for name, x in arrays.items()
    ]


def message(path, body=b"", method="POST", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Host": "localhost", "Content_Length": len(body)} | headers
    lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in headers.items() if v is not None]
    return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body


def inference(name, **arrays):
    body, length = triton.InferenceServerClient.generate_request_body(inputs_of(**arrays))
    return message(f"/v2/models/{name}/infer", body, Inference_Header_Content_Length=length)


class Answer:
    def __init__(self, connection):
        response = http.client.HTTPResponse(connection)
        response.begin()
        self.status, self.headers, self.body = response.status, response.headers, response.read()

    def json(self):
        return json.loads(self.body)

    def array(self, name="y"):
        assert self.status == 200, self.body
        length = self.headers["Inference-Header-Content-Length"]
        return triton.InferResult.from_response_body(self.body, header_length=length).as_numpy(name)

    def assert_refused(self, status, *words):
        assert (self.status, list(self.json())) == (status, ["error"]), self.body
        assert all(word in self.json()["error"] for word in words), self.body


class Server(contextlib.ExitStack):
    """Serves some of MODELS from a repository of its own, and must end cleanly."""

    def __init__(self, names, *options, launcher=(), prepare=None, **variables):
        super().__init__()
        need_file(PROGRAM, "libmicrohttpd-dev")
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.repository = self.folder / "models"
        self.repository.mkdir()
        for name in names.split():
            publish(self.repository, name, 1, MODELS[name])
        if prepare:
            prepare(self.repository)
        command = [*launcher, PROGRAM, "--port=0", "--model-repository", self.repository, *options]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | variables
            )
        self.said = self.process.stdout.readline()
        if not self.said and "mbind is not allowed" in self.log():
            pytest.skip("mbind is not allowed here")
        assert self.said, self.log()
        self.callback(self.stop)
        self.port = int(self.said.rpartition(":")[2])
        self.client = self.new_client()

    def stop(self):
        self.process.terminate()
        try:
            assert self.process.wait(TIMEOUT) == 0, self.log()[-5000:]
        finally:
            self.process.kill()
            self.process.stdout.close()
        assert all(line.startswith("tensor-server: ") for line in self.log().splitlines())

    def log(self):
        return (self.folder / "log").read_text()

    def new_client(self, **options):
        return self.enter_context(triton.InferenceServerClient(f"127.0.0.1:{self.port}", **options))

    def infer(self, name, **arrays):
        return self.client.infer(name, inputs_of(**arrays)).as_numpy("y")

    def connect(self, source="127.0.0.1"):
        address = ("127.0.0.1", self.port)
        return self.enter_context(socket.create_connection(address, TIMEOUT, (source, 0)))

    def send(self, request, source="127.0.0.1"):
        with self.connect(source) as connection:
            connection.sendall(request)
            return Answer(connection)

    def get(self, path, **headers):
        return self.send(message(path, method="GET", **headers))

    def metric(self, name, label=""):
        pattern = rf"^{name}(?:{{.*{re.escape(label)}.*}})? (\S+)$"
        return sum(map(float, re.findall(pattern, self.get("/metrics").body.decode(), re.M)))

    def open_connections(self, count, source="127.0.0.1"):
        """Returns connections that the server has accepted."""
        connections = [self.connect(source) for _ in range(count)]
        for connection in connections:
            connection.sendall(message("/v2/health/live", method="GET"))
            assert Answer(connection).status == 200
        return connections

    @contextlib.contextmanager
    def paused(self):
        """The server then finds all that was sent meanwhile at once."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def send_together(self, requests, connections=None):
        connections = connections or self.open_connections(len(requests))
        with self.paused():
            for connection, request in zip(connections, requests, strict=True):
                connection.sendall(request)
        return [Answer(connection) for connection in connections]
