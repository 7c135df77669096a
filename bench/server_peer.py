# SPDX-License-Identifier: MIT
"""The server's peer: ONNX Runtime behind MLServer, which imports the class in this file."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Runtime(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.settings.parameters.extra["threads"]
        # Threads that spin would take the cores from the server's own work.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(self.settings.parameters.uri, options)
        self.names = [output.name for output in self.session.get_outputs()]
        return True

    async def predict(self, request: Any) -> Any:
        inputs = {x.name: NumpyCodec.decode_input(x) for x in request.inputs}
        outputs = map(NumpyCodec.encode_output, self.names, self.session.run(None, inputs))
        return InferenceResponse(model_name=self.name, outputs=list(outputs))


class Settings(NamedTuple):
    workers: int  # 0 runs the model in the server's own process
    batch: int


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def is_ready(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 5) as client:
        client.sendall(b"GET /v2/models/m/ready HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return client.recv(12) == b"HTTP/1.1 200"
    return False


@contextlib.contextmanager
def serving_peer(path: str, settings: Settings) -> Iterator[int]:
    """Gives its port. Its log of requests, its metrics and its compression are off."""
    port, grpc_port = free_ports(2)
    threads = max(len(os.sched_getaffinity(0)) // max(settings.workers, 1), 1)
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": grpc_port, "debug": False}
    server |= {
        "parallel_workers": settings.workers,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    model: dict[str, object] = {"name": "m", "implementation": "server_peer.Runtime"}
    model |= {"max_batch_size": settings.batch, "max_batch_time": 0.005}
    model |= {"parameters": {"uri": path, "extra": {"threads": threads}}}
    variables = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(1 << 30))
    variables |= {
        "PYTHONPATH": str(Path(__file__).resolve().parent),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        Path(folder, "settings.json").write_text(json.dumps(server))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        with subprocess.Popen(
            [Path(sys.executable).absolute().parent / "mlserver", "start", "."],
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            process_group=0,
        ) as process:
            try:
                deadline = time.monotonic() + 120
                while not is_ready(port):
                    if process.poll() is not None or time.monotonic() > deadline:
                        sys.exit(f"MLServer did not start:\n{Path(folder, 'log').read_text()}")
                    time.sleep(0.1)
                yield port
            finally:
                # Only a clean exit removes its workers' semaphores.
                process.terminate()
                try:
                    process.wait(20)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
