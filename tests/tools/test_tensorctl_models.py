# SPDX-License-Identifier: MIT
"""tensorctl's commands for models, and the page of operators."""

import re
import struct
import sys

import pytest
from onnx_files import model, port, raw_tensor
from project import BUILD, ROOT, attempt, run


@pytest.fixture
def tensorctl(tmp_path):
    """Runs it in a folder that has an input, a model that triples that, and one that cannot run."""
    ports = [port("x", "float32", ["rows", 2])], [port("y", "float32")]
    weights = [raw_tensor("w", "float32", [], (4, 2.0))]
    nodes = ["twice = Mul x w", "y = Add twice x"]
    (tmp_path / "good.onnx").write_bytes(model(ports[0], nodes, ports[1], weights))
    (tmp_path / "odd.onnx").write_bytes(model("x", ["a = Fold x", "y = Spindle a"], "y"))
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2)}\n"
    npy = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + struct.pack("<2f", 1, 2)
    (tmp_path / "x.npy").write_bytes(npy)
    return lambda line: attempt(BUILD / "bin/tensorctl", *line.split(), cwd=tmp_path)


def test_inspect_shows_the_ports_and_all_that_is_missing(tensorctl):
    good, odd = tensorctl("inspect good.onnx"), tensorctl("inspect odd.onnx")
    assert (good.returncode, odd.returncode) == (0, 1)
    assert "opset: 18\nnodes: 2\nweights: 1," in good.stdout
    assert good.stdout.endswith(
        "x: f32 [rows, 2]\noutputs:\n  y: f32 of any shape\nmissing: nothing\n"
    )
    assert odd.stdout.endswith("missing:\n  the operator Fold\n  the operator Spindle\n")


def test_run_prints_and_saves_the_outputs(tensorctl, tmp_path):
    assert tensorctl("run good.onnx x=2x2").stdout == "y: f32 [2, 2] {3, 3, 3, 3}\n"
    assert (
        tensorctl("run good.onnx -o y.safetensors x=x.npy -d reference").stdout
        == "y: f32 [1, 2] {3, 6}\n"
    )
    assert (tmp_path / "y.safetensors").read_bytes().endswith(struct.pack("<2f", 3, 6))


def test_bench_counts_each_operators_nodes(tensorctl):
    text = tensorctl("bench good.onnx x=4x2").stdout
    assert re.match(r"load: .*\nfirst run: .*\nlater runs: ", text)
    assert sorted(re.findall(r"^(\w+) +(\d+) .*%$", text, re.MULTILINE)) == [
        ("Add", "1"),
        ("Mul", "1"),
    ]


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("run", 2, "needs a model"),
        ("inspect good.onnx x=1", 2, "unexpected argument"),
        ("bench good.onnx --output y", 2, "does not take --output"),
        ("run good.onnx", 1, 'lacks "x"'),
        ("run good.onnx z=1x2", 1, 'no input "z" (it has "x")'),
        ("run good.onnx x", 1, "is not NAME=FILE.npy"),
        ("bench good.onnx x=3", 1, "is [3], and the model's is [?, 2]"),
        ("run good.onnx x=absent.npy", 1, "absent.npy"),
        ("run odd.onnx", 1, "the operator Fold; the operator Spindle"),
        ("inspect x.npy", 1, "is not ONNX"),
    ],
)
def test_a_mistake_is_named(tensorctl, line, status, text):
    result = tensorctl(line)
    assert result.returncode == status
    assert text in result.stderr


def test_the_page_of_operators_is_current():
    """`make docs` rewrites it."""
    page = run(sys.executable, "-B", "tools/onnx_operators.py")
    assert page == (ROOT / "docs/operators.md").read_text()
