# SPDX-License-Identifier: MIT
"""The test runner must not let a failure pass as a success."""

import os
import subprocess
import sys

import pytest
from project import ROOT

RUNNER = ROOT / "tools/run_tests.py"
SKIP = "echo 1..1; echo skipped: {}; echo 'not ok 1 # SKIP name'"


@pytest.mark.parametrize(
    ("script", "counts"),
    [
        ("echo 1..2; echo ok 1 - a; echo ok 2 - b", (2, 0, 0)),
        ("echo 1..2; echo ok 1 - a; echo not ok 2 - b; exit 1", (1, 1, 0)),
        ("echo 1..2; echo ok 1 - a", (1, 1, 0)),
        ("echo 1..1; echo ok 1 - a; exit 23", (1, 1, 0)),
        ("echo 1..1; echo ok 1 - a; kill -KILL $$", (1, 1, 0)),
        ("exec sleep 600", (0, 1, 0)),
        ("true", (0, 1, 0)),
        ("echo 1..1; echo 'ok 1 a # SKIP no device'", (0, 0, 1)),
        ("echo 1..1; echo 'ok 1 # SKIP no device'", (0, 0, 1)),
        ("echo 1..1; echo 'ok 1 # SKIP'", (0, 1, 0)),
        (SKIP.format("no device"), (0, 0, 1)),
        (SKIP.format("missing package x"), (0, 1, 0)),
        (SKIP.replace("not ok", "ok").format("missing package x"), (0, 1, 0)),
        (SKIP.format(""), (0, 1, 0)),
    ],
)
def test_cases_are_counted(tmp_path, script, counts):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    timeout = "0.1" if "sleep" in script else "60"
    result = subprocess.run(
        [sys.executable, RUNNER, "--build", tmp_path, "--timeout", timeout, "--once", program],
        env=os.environ | {"CI": "true"},
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines()[-1] == "{} passed, {} failed, {} skipped".format(*counts)
    assert result.returncode == min(counts[1], 1)


def test_a_shell_case_ends_at_its_first_failing_command():
    script = """source tests/kernel/tap.sh
        tidy_up() { false; }; good() { true; }; bad() { false; true; }; idle() { skip why; }
        run_cases good bad idle"""
    output = subprocess.check_output(["bash", "-c", script], cwd=RUNNER.parent.parent, text=True)
    results = [line for line in output.splitlines() if "ok " in line]
    assert results == ["ok 1 - good", "not ok 2 - bad", "ok 3 - idle # SKIP why"]


@pytest.mark.parametrize("slots", [2, 3])
def test_runners_side_by_side_share_makes_job_slots(tmp_path, slots):
    """Each program counts those that are running, after waiting until the slots have been full."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this process has only one processor")
    program = tmp_path / "program"
    program.write_text(f"""#!/bin/sh
        touch running.$$
        until [ -e full ] || [ $(ls running.* | wc -l) -ge {slots} ]; do sleep 0.01; done
        sleep 0.1; ls running.* | wc -l >>counts; touch full; rm running.$$
        echo 1..1; echo ok 1""")
    program.chmod(0o755)
    command = f"'{sys.executable}' -B '{RUNNER}' --build . --timeout 60 --once {'./program ' * 3}"
    (tmp_path / "Makefile").write_text(f"a b:\n\t+{command}\n")
    subprocess.run(["make", f"-j{slots}", "a", "b"], cwd=tmp_path, check=True)
    counts = [int(count) for count in (tmp_path / "counts").read_text().split()]
    assert (len(counts), max(counts)) == (6, slots)
