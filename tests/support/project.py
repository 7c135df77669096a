# SPDX-License-Identifier: MIT
"""What the tests in Python share: paths, running programs, the CUDA stand-in, and training data."""

import os
import random
import shlex
import shutil
import struct
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
TEST_PACKAGES = str(BUILD / "test-packages" / sysconfig.get_config_var("SOABI"))
CC = shlex.split(os.environ.get("CC", "cc"))
SKIP_STATUS = 77
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def attempt(*command, cwd=ROOT, timeout=None, may_skip=False, **variables):
    """Runs a program, which may fail. With `may_skip`, it can say that it cannot run here."""
    options = {"cwd": cwd, "env": os.environ | variables, "capture_output": True, "text": True}
    result = subprocess.run(list(map(str, command)), timeout=timeout, **options)
    if may_skip and result.returncode == SKIP_STATUS:
        pytest.skip(result.stderr.splitlines()[-1])
    return result


def run(*command, **options):
    """Returns the output of a program that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def need(program, package):
    if not shutil.which(program):
        pytest.skip(f"missing package {package}")


def need_file(path, package):
    if not path.exists():
        pytest.skip(f"missing package {package}")


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def stand_in_variables(cache):
    """Returns the variables that put a program on the CUDA stand-in, or skips the test."""
    need_file(BUILD / "stand-in/libcuda.so.1", "libtcc-dev")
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
