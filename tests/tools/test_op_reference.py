# SPDX-License-Identifier: MIT
"""The op reference says what the op table says."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_op_reference_is_current(tmp_path):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    program = tmp_path / "op_reference"
    subprocess.run([*compiler, "-o", program, ROOT / "tools/op_reference.c"], check=True)
    page = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    assert page == (ROOT / "docs/ops.md").read_text(), "run `make docs`"
