# SPDX-License-Identifier: MIT
"""The rig must not let a kernel's complaint pass."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
SKIP_STATUS = 77


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the guest is x86-64")
def test_a_warning_in_the_kernel_log_fails_a_command_that_succeeds():
    job = "echo output; echo '<4>WARNING: CPU: 0 PID: 1 at a drill' >/dev/kmsg"
    command = [ROOT / "tools/vm.sh", "--build", BUILD, "--", "sh", "-c", job]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == SKIP_STATUS:
        pytest.skip(result.stderr.splitlines()[-1])
    assert (result.returncode, result.stdout) == (125, "output\n"), result.stderr
    assert "at a drill" in result.stderr
