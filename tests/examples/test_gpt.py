# SPDX-License-Identifier: MIT
"""The GPT example learns, and ends the same whether or not it was stopped."""

import sys

from project import BUILD, ROOT, need_file, run

TINY = "--steps=60", "--layers=1", "--width=32", "--context=16", "--bf16"


def test_it_learns_and_a_resumed_run_with_recomputation_has_the_same_bits(tmp_path):
    need_file(BUILD / "python/libtensor", "python3-dev")
    (tmp_path / "text").write_text("to be or not to be " * 50)

    def train(*options):
        command = sys.executable, "-B", ROOT / "examples/gpt.py", "text", *TINY, *options
        return run(*command, cwd=tmp_path, PYTHONPATH=str(BUILD / "python"))

    whole = train("--checkpoint=whole")
    train("--checkpoint=resumed", "--until=7")
    train("--checkpoint=resumed", "--recompute")
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "resumed").read_bytes()
    levels = [float(line.partition("|")[0]) for line in whole.splitlines() if " |#" in line]
    assert min(levels) < max(levels) / 2
