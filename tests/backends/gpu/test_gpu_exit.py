# SPDX-License-Identifier: MIT
"""A C program may exit while a GPU's stream has work: on the CUDA stand-in, and on lavapipe."""

import os
import re
import subprocess

import pytest
import vulkan_checks
from project import BUILD, stand_in_variables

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
        variables = stand_in_variables(tmp_path)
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
