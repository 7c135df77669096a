# SPDX-License-Identifier: MIT
"""Running the built programs on the stand-in, each test with a kernel cache of its own."""

import os
import subprocess

import pytest
from project import BUILD, stand_in_variables


@pytest.fixture
def on_stand_in(tmp_path):
    environment = os.environ | stand_in_variables(tmp_path / "cache")

    def run(program, *arguments, **variables):
        command = [BUILD / program, *map(str, arguments)]
        result = subprocess.run(
            command, env=environment | variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
