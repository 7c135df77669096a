# SPDX-License-Identifier: MIT
"""What the tests in Python share: where things are, the CUDA stand-in, and data to train on."""

import os
import random
import struct
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
TEST_PACKAGES = str(BUILD / "test-packages" / sysconfig.get_config_var("SOABI"))


def stand_in_variables(cache):
    """Returns the variables that put a program on the CUDA stand-in, or skips the test."""
    if not (BUILD / "stand-in/libcuda.so.1").exists():
        pytest.skip("missing package libtcc-dev")
    folder = str(BUILD / "stand-in")
    return {"LD_LIBRARY_PATH": folder, "LT_CACHE_DIR": str(cache), "LT_DEVICE": "cuda:0"}


def idx(*extents, data):
    """Returns the contents of an IDX file of bytes."""
    return struct.pack(f">{1 + len(extents)}I", 0x800 + len(extents), *extents) + data


def write_data(folder, count):
    """Makes a folder with the four files of Fashion-MNIST, with `count` images of noise in each."""
    folder.mkdir()
    noise = random.Random(1)
    for part in "train", "t10k":
        images = idx(count, 28, 28, data=noise.randbytes(count * 784))
        labels = idx(count, data=bytes(i % 10 for i in range(count)))
        (folder / f"{part}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(labels)
    return folder
