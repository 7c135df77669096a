# SPDX-License-Identifier: MIT
"""Running the built programs on the stand-in, each test with a kernel cache of its own."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("BUILD", Path(__file__).resolve().parents[3] / "build")).resolve()


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def on_stand_in(tmp_path):
    if not (BUILD / "stand-in/libcuda.so.1").exists():
        pytest.skip("missing package libtcc-dev")

    def run(program, *arguments, **variables):
        environment = os.environ | {
            "LD_LIBRARY_PATH": str(BUILD / "stand-in"),
            "LT_CACHE_DIR": str(tmp_path / "cache"),
            "LT_DEVICE": "cuda:0",
        }
        command = [BUILD / program, *map(str, arguments)]
        result = subprocess.run(
            command, env=environment | variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
