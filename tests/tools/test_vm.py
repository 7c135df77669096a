# SPDX-License-Identifier: MIT
"""The rig must not let a kernel's complaint pass."""

import platform

import pytest
from project import BUILD, attempt


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the guest is x86-64")
def test_a_warning_in_the_kernel_log_fails_a_command_that_succeeds():
    job = "echo output; echo '<4>WARNING: CPU: 0 PID: 1 at a drill' >/dev/kmsg"
    result = attempt("tools/vm.sh", "--build", BUILD, "--", "sh", "-c", job, may_skip=True)
    assert (result.returncode, result.stdout) == (125, "output\n"), result.stderr
    assert "at a drill" in result.stderr
