# SPDX-License-Identifier: MIT
"""Loads the model server from many connections over loopback, and watches its memory."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Where the weights are published, and how many connections and requests there are by default.
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", 64, 50_000),
    "resnet18": ("timm/resnet18.a1_in1k", 32, 1_000),
}
OUTSIDE = "% of time outside the model"
MOST_OUTSIDE = 5.0
MOST_GROWTH_MIB = 2.0
WARM_UP_ROUNDS = 16


def download(repository: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(repository, "model.safetensors"))


def resident_mib(process: subprocess.Popen[str]) -> float:
    """Leaves out the pinned buffers, which come and go with their connections."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    kib = {name: int(size) for name, size in re.findall(r"(Vm\w+):\s*(\d+)", status)}
    return (kib["VmRSS"] - kib["VmLck"] - kib["VmPin"]) / 1024


def wait_until_ready(server: subprocess.Popen[str]) -> str:
    """Returns the server's TCP port."""
    assert server.stdout
    said = ""
    for line in server.stdout:
        if line == "ready\n":
            print(said.splitlines()[0])
            return str(re.findall(r" port (\d+)", said)[0])
        said += line
    sys.exit("the server did not start")


def load(command: list[str], server: subprocess.Popen[str]) -> tuple[dict[str, str], list[float]]:
    """Returns the client's figures, and the server's memory at the start and every second."""
    memory = [resident_mib(server)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        while client.returncode is None:
            try:
                output, _ = client.communicate(timeout=1)
            except subprocess.TimeoutExpired:
                output = ""
            memory.append(resident_mib(server))
    if client.returncode:
        sys.exit(f"{output}answers were lost or wrong")
    return dict(line.split(": ") for line in output.splitlines()), memory


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--model", choices=MODELS, default="minilm")
    parser.add_argument("--weights", help="a safetensors file; by default the published one")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--connections", type=int)
    parser.add_argument("--requests", type=int)
    parser.add_argument("--shared", action="store_true", help="use shared buffers, not TCP")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    repository, connections, requests = MODELS[arguments.model]
    connections, requests = arguments.connections or connections, arguments.requests or requests
    weights = arguments.weights or download(repository)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/socket"
        command = [arguments.build / "bin/tensor_server", arguments.model, weights]
        command += ["--device", arguments.device, "--port", "0", "--socket", path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                port = wait_until_ready(server)
                client = [str(arguments.build / "bin/load_client"), weights]
                client += ["--socket", path] if arguments.shared else ["--port", port]
                client += ["--connections", str(connections), "--requests"]
                load([*client, str(min(requests, WARM_UP_ROUNDS * connections))], server)
                figures, memory = load([*client, str(requests)], server)
            finally:
                server.terminate()
    growth = max(memory) - memory[0]
    print(f"connections: {connections}, by {'shared buffers' if arguments.shared else 'TCP'}")
    for name, value in figures.items():
        print(f"{name}: {value}" + (f" (target {MOST_OUTSIDE})" if name == OUTSIDE else ""))
    print(f"unpinned MiB: {memory[0]:.1f} when warm, and {memory[-1]:.1f} at the end")
    print(f"most growth in MiB: {growth:.1f} (target {MOST_GROWTH_MIB})")
    if server.returncode:
        sys.exit(f"the server ended with status {server.returncode}")
    if float(figures[OUTSIDE]) > MOST_OUTSIDE or growth > MOST_GROWTH_MIB:
        print("A target was missed.")


if __name__ == "__main__":
    main()
