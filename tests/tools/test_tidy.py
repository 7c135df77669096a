# SPDX-License-Identifier: MIT
"""What tools/tidy.sh remembers must not let a finding pass."""

import os
import subprocess

import pytest
from project import ROOT

TIDY = ROOT / "tools/tidy.sh"
OBJECTS_TO_A_WORD = """#!/bin/sh
[ "$1" = --quiet ] || { echo version; exit; }
echo >>runs
! grep -q finding a.c a.h
"""


@pytest.fixture
def passes(tmp_path):
    (tmp_path / "clang-tidy").write_text(OBJECTS_TO_A_WORD)
    (tmp_path / "clang-tidy").chmod(0o700)
    (tmp_path / "a.c").write_text('#include "a.h"\n')
    (tmp_path / "a.h").touch()
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(tmp_path)}

    def run(**more):
        environment = os.environ | variables | more
        return not subprocess.call(
            [TIDY, "a.c"], cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL
        )

    return run


def test_a_pass_holds_until_a_header_changes(passes, tmp_path):
    assert passes() and passes()
    assert (tmp_path / "runs").read_text() == "\n"
    (tmp_path / "a.h").write_text("// a finding\n")
    assert not passes() and not passes()


def test_no_pass_is_kept_when_the_headers_cannot_be_listed(passes, tmp_path):
    passes(CC="false")
    (tmp_path / "a.h").write_text("// a finding\n")
    assert not passes(CC="false")
