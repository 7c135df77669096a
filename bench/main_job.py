# SPDX-License-Identifier: MIT
"""An epoch of the Fashion-MNIST example, by libtensor and by PyTorch."""

from __future__ import annotations

import os
import re
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from contestant import Process
from record import Record

NAME = "fashion_mnist epoch"
ROUNDS = 3
TARGET_MIB = 250

# The example prints tenths of a percent, and rounding may change the class of an image or two.
ACCURACY_TOLERANCE = 0.08


def last_epoch(program: Path, options: list[str]) -> tuple[float, float]:
    """Runs the example, and returns the seconds and the accuracy of its last epoch."""
    output = subprocess.check_output([program, *options], text=True)
    lines = re.findall(r"test accuracy ([\d.]+)%\s+[\d.]+ s\s+(\d+) images/s", output)
    if not lines:
        raise RuntimeError(f"{program} printed no epoch: {output!r}")
    accuracy, rate = lines[-1]
    return 60_000 / int(rate), float(accuracy)  # the rate has more digits than the time


def libtensor_epoch(program: Path, weights: Path) -> tuple[float, float, float]:
    """Returns seconds, accuracy and peak MiB. The peak includes this process, so keep it small."""
    seconds, accuracy = last_epoch(program, ["--epochs", "1", "--save", str(weights)])
    return seconds, accuracy, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def pytorch_epoch(compiled: bool) -> tuple[float, float]:
    import fashion_torch
    import torch

    images, labels = fashion_torch.read_split("train")
    warm_up = 1024 + len(labels) % fashion_torch.BATCH  # covers both sizes of batch
    fashion_torch.train(images[:warm_up], labels[:warm_up], compiled)
    torch.manual_seed(0)
    model, seconds = fashion_torch.train(images, labels, compiled)
    return seconds, fashion_torch.accuracy(model.state_dict())


def accuracy_in_pytorch(weights: Path) -> float:
    import fashion_torch
    from safetensors.torch import load_file

    return fashion_torch.accuracy(load_file(weights))


def measure(build: Path, pytorch: Process) -> tuple[Record, str]:
    """Returns the median times, and a line about memory and accuracy."""
    launcher = Process(dict(os.environ))
    lone_launcher = Process({**os.environ, "LT_NUM_THREADS": "1"})
    program = build / "bin/fashion_mnist"
    ours, alone, eager, compiled = [], [], [], []
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "weights.safetensors")
        for _ in range(ROUNDS):
            seconds, accuracy, peak = launcher.call(libtensor_epoch, program, weights)
            ours.append(seconds)
            alone.append(lone_launcher.call(libtensor_epoch, program, weights)[0])
            seconds, peer_accuracy = pytorch.call(pytorch_epoch, False)
            eager.append(seconds)
            compiled.append(pytorch.call(pytorch_epoch, True)[0])
        reloaded = pytorch.call(accuracy_in_pytorch, weights)
    if abs(reloaded - accuracy) > ACCURACY_TOLERANCE:
        raise RuntimeError(f"{NAME}: the saved weights give {reloaded}%, not {accuracy}%")
    peers = {"pytorch": statistics.median(eager), "torch_compile": statistics.median(compiled)}
    return Record(NAME, "", statistics.median(ours), peers, None, statistics.median(alone)), (
        f"peak memory {peak:.0f} MiB (target {TARGET_MIB}); accuracy {accuracy}%, "
        f"{reloaded}% with its weights in PyTorch; PyTorch's own {peer_accuracy}%"
    )
