# SPDX-License-Identifier: MIT
"""Loading 1 GiB of safetensors from the page cache, beside the safetensors package."""

from __future__ import annotations

import hashlib
import importlib
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from contestant import call_in_new_process
from growth import peak_mib
from record import Record

NAME = "load 1 GiB of safetensors"
OURS, PEER = "libtensor", "safetensors"
LOADERS = {OURS: ("libtensor", "load"), PEER: ("safetensors.numpy", "load_file")}
TARGET_GIB = 1.1

# The f32 weights of a transformer: an embedding of 256 MiB, and 16 layers of 48 MiB.
LAYER = {"qkv": (3072, 1024), "out": (1024, 1024), "up": (4096, 1024), "down": (1024, 4096)}
SHAPES = {"embedding": (65536, 1024)} | {
    f"layer.{number}.{name}": shape for number in range(16) for name, shape in LAYER.items()
}


class Turn(NamedTuple):
    seconds: float
    peak_gib: float
    digest: str


def write_file(path: Path) -> None:
    import numpy as np
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)
    save_file({name: random.random(shape, np.float32) for name, shape in SHAPES.items()}, path)


def take_turn(contestant: str, path: Path) -> Turn:
    module, function = LOADERS[contestant]
    load = getattr(importlib.import_module(module), function)
    start = time.perf_counter()
    tensors = load(path)
    seconds = time.perf_counter() - start
    peak_gib = peak_mib() / 1024
    digest = hashlib.sha256()
    for name in sorted(tensors):
        view = memoryview(tensors[name])
        digest.update(f"{name} {view.format} {view.shape}".encode())
        digest.update(view)
    return Turn(seconds, peak_gib, digest.hexdigest())


def measure(rounds: int) -> tuple[Record, str]:
    """Returns the median times, and a line about memory. Each load runs in a new process."""
    turns: dict[str, list[Turn]] = {OURS: [], PEER: []}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.safetensors")
        call_in_new_process(write_file, path)
        for contestant in [OURS, PEER] * rounds:
            turns[contestant].append(call_in_new_process(take_turn, contestant, path))
    if len({turn.digest for turn in turns[OURS] + turns[PEER]}) > 1:
        raise RuntimeError(f"{NAME}: the tensors differ from {PEER}'s")
    ours, theirs = (statistics.median(turn.seconds for turn in own) for own in turns.values())
    peak, their_peak = (max(turn.peak_gib for turn in own) for own in turns.values())
    return Record(NAME, "", ours, {PEER: theirs}, rate=f"{2**30 / ours / 1e9:.1f} GB/s"), (
        f"peak memory {peak:.3f} GiB (target {TARGET_GIB}: "
        f"{'held' if peak < TARGET_GIB else 'missed'}); {PEER}'s {their_peak:.3f} GiB"
    )
