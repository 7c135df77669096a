# SPDX-License-Identifier: MIT
"""Starting servers on loopback, and speaking to them byte by byte as docs/server.md says."""

import contextlib
import fcntl
import functools
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from project import BUILD, TEST_PACKAGES

np = pytest.importorskip("numpy", reason="missing package python3-numpy")
torch = pytest.importorskip("torch", reason="missing package python3-torch")
torch.set_num_threads(1)

import torch_models  # noqa: E402

DEVICE = os.environ.get("LT_DEVICE", "cpu")
sys.path.append(TEST_PACKAGES)

FRAME = struct.Struct("<4sHHQIIQQI20s")
INFO, ATTACH, RUN, RUN_SHARED = range(1, 5)
OK, BAD_FRAME, UNSUPPORTED, BAD_INPUT, BAD_BUFFER, BUSY, FAILED = range(7)
TIMEOUT = 120
VOCABULARY, WIDTH = 100, 24
TINY = {
    "minilm": {"vocabulary": VOCABULARY, "width": WIDTH},
    "resnet18": {"width": 2, "classes": 5},
}
FOLDER = tempfile.TemporaryDirectory()


@functools.cache
def tiny(name):
    """A small model of the same architecture, and the file of its weights."""
    model = torch_models.random_model(name, **TINY[name])
    return model, torch_models.save(model.state_dict(), f"{FOLDER.name}/{name}.safetensors")


def frame(kind, body=b"", **fields):
    known = {"magic": b"LTSV", "version": 1, "kind": kind, "id": 7, "status": 0}
    known |= {"body_bytes": len(body), "input": 0, "output": 0, "input_bytes": 0, "reserved": b""}
    return FRAME.pack(*(known | fields).values()) + body


def tokens(ids):
    return np.array(ids, "<i4").tobytes()


def memfd(size, seals=fcntl.F_SEAL_SHRINK):
    file = os.fdopen(os.memfd_create("test", os.MFD_ALLOW_SEALING), "r+b", buffering=0)
    file.truncate(size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
    return file


def assert_close(body, expected, tolerance=1e-4):
    np.testing.assert_allclose(np.frombuffer(body, "<f4"), expected, rtol=0, atol=tolerance)


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Connection(socket.socket):
    def read(self, count):
        data = b""
        while len(data) < count:
            if not (part := self.recv(count - len(data))):
                raise ConnectionResetError
            data += part
        return data

    def answer(self):
        """Its status and its body."""
        magic, version, _, self.last_id, status, size, *_ = FRAME.unpack(self.read(FRAME.size))
        assert (magic, version) == (b"LTSV", 1)
        return status, self.read(size)

    def result(self):
        status, body = self.answer()
        assert status == OK, body
        return body

    def ask(self, message, *files):
        if files:
            socket.send_fds(self, [message], [file.fileno() for file in files])
        else:
            self.sendall(message)
        return self.answer()

    def run(self, data):
        self.sendall(frame(RUN, data))
        return self.result()

    def info(self):
        self.sendall(frame(INFO))
        return json.loads(self.result())

    def assert_hung_up(self):
        with pytest.raises(ConnectionResetError):
            self.read(1)


class Server(contextlib.ExitStack):
    """On leaving, it must stop cleanly, with no complaint but those that are expected."""

    def __init__(self, model, weights, *options, launcher=(), **variables):
        super().__init__()
        self.weights, self.clients = weights, contextlib.ExitStack()
        self.path = self.enter_context(tempfile.TemporaryDirectory()) + "/socket"
        command = [*launcher, BUILD / "bin/tensor_server", model, weights, "--device", DEVICE]
        self.process = subprocess.Popen(
            [*command, "--port=0", "--socket", self.path, *options],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.expected_complaints = ""
        self.callback(self.stop)
        self.push(self.clients)
        self.said = ""
        while (line := self.process.stdout.readline()) != "ready\n":
            assert line, self.process.stderr.read()
            self.said += line
        self.port = int(re.search(r" port (\d+)", self.said)[1])

    def stop(self):
        self.process.terminate()
        try:
            last_words, complaints = self.process.communicate(timeout=TIMEOUT)
            self.said += last_words
        finally:
            self.process.kill()
        assert self.process.returncode == 0, complaints
        assert re.fullmatch(self.expected_complaints, complaints)
        assert not Path(self.path).exists()

    def connect(self, local=False, source=None):
        family = socket.AF_UNIX if local else socket.AF_INET
        connection = self.clients.enter_context(Connection(family))
        connection.settimeout(TIMEOUT)
        if source:
            connection.bind((source, 0))
        connection.connect(self.path if local else ("127.0.0.1", self.port))
        return connection

    def load(self, *options, local=False, weights=None):
        address = ["--socket", self.path] if local else ["--port", str(self.port)]
        command = [BUILD / "bin/load_client", weights or self.weights, *address, *options]
        return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
