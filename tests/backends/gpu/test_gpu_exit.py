# SPDX-License-Identifier: MIT
"""A C program may exit while a GPU's stream has work: on the CUDA stand-in, and on lavapipe."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
sys.path.append(str(ROOT / "tools"))

import vulkan_checks  # noqa: E402

EXIT_STATUS = 7
OUTPUTS = {
    "return": "done\n",
    "thread": "done\n",
    "cleanup": "3\n",
    "callback": "",
    "endless": "",
    "error": "",
    "stuck": ".* can no longer use .*, because it made no progress while the process was .*\n",
    "stuck on the host": "3\n",
}


@pytest.fixture(params=["stand-in", "lavapipe"])
def environment(request, tmp_path):
    if request.param == "stand-in":
        if not (BUILD / "stand-in/libcuda.so.1").exists():
            pytest.skip("missing package libtcc-dev")
        variables = {"LT_DEVICE": "cuda:0", "LD_LIBRARY_PATH": str(BUILD / "stand-in")}
    else:
        if missing := vulkan_checks.missing(BUILD):
            pytest.skip(str(missing))
        # The validation layer does not survive its own exit handlers, as "cleanup" needs.
        variables = vulkan_checks.on_lavapipe() | {"LT_DEVICE": "vulkan:0"}
        del variables["VK_INSTANCE_LAYERS"]
    return os.environ | variables | {"LT_CACHE_DIR": str(tmp_path)}


@pytest.mark.parametrize("way", OUTPUTS)
def test_an_exit_with_kernels_to_compile_keeps_its_status(environment, way):
    command = [BUILD / "tests/gpu_exit", way]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (EXIT_STATUS, "")
    assert re.fullmatch(OUTPUTS[way], result.stdout)
