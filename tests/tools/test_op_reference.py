# SPDX-License-Identifier: MIT
"""The op reference says what the op table says."""

from project import CC, ROOT, run


def test_the_op_reference_is_current(tmp_path):
    run(*CC, "-o", tmp_path / "op_reference", "tools/op_reference.c")
    assert run(tmp_path / "op_reference") == (ROOT / "docs/ops.md").read_text(), "run `make docs`"
