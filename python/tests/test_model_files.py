# SPDX-License-Identifier: MIT
"""ONNX files: external data, and the errors for files that are bad or that we cannot run."""

import os

import numpy as np
import pytest
from onnx_files import (
    external_tensor,
    function,
    graph,
    message,
    model,
    node,
    opsets,
    port,
    raw_tensor,
)

import libtensor as lt

VALUES = np.float32([1, 2, 3])


def with_external_data(**entries):
    return model("", ["y = Neg w"], "y", [external_tensor("w", "float32", [3], **entries)])


def values_of(loaded):
    return (-loaded.run({})["y"]).tolist()


@pytest.fixture
def folder(tmp_path):
    """It has the data at an offset, and another file lies just outside it."""
    (tmp_path / "model").mkdir()
    (tmp_path / "model/data").write_bytes(bytes(5) + VALUES.tobytes())
    (tmp_path / "model-secret").write_bytes(VALUES.tobytes())
    return tmp_path / "model"


def load_from(folder, data):
    (folder / "model.onnx").write_bytes(data)
    return lt.Model(folder / "model.onnx")


def test_a_model_keeps_its_weights_whatever_happens_to_its_files(folder):
    loaded = load_from(folder, with_external_data(location="data", offset=5, length=12))
    assert values_of(loaded) == [1, 2, 3]
    (folder / "data").write_bytes(bytes(17))
    (folder / "model.onnx").unlink()
    assert values_of(loaded) == [1, 2, 3]


def test_large_weights_come_from_the_models_file_and_from_several_others(tmp_path):
    values = np.arange(4 * 2000, dtype=np.float32).reshape(4, -1)
    (tmp_path / "odd").write_bytes(values[1::2].tobytes())
    (tmp_path / "even").write_bytes(values[2].tobytes())
    arrays = [raw_tensor("a", "float32", [2000], (9, values[0].tobytes()))]
    for name, location, offset in ("b", "odd", 0), ("c", "even", 0), ("d", "odd", 8000):
        arrays.append(external_tensor(name, "float32", [2000], location=location, offset=offset))
    (tmp_path / "m.onnx").write_bytes(model("", [node("y = Concat a b c d", axis=0)], "y", arrays))
    assert lt.Model(tmp_path / "m.onnx").run({})["y"].tolist() == values.ravel().tolist()


def test_the_model_and_its_data_may_be_links_into_another_folder(folder, tmp_path):
    (folder / "hash").write_bytes(with_external_data(location="model.onnx_data", offset=5))
    snapshot = tmp_path / "snapshots/1"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../model/hash")
    (snapshot / "model.onnx_data").symlink_to("../../model/data")
    assert values_of(lt.Model(snapshot / "model.onnx")) == [1, 2, 3]


@pytest.mark.parametrize(
    "location", ["../model-secret", "{}/model-secret", "link", "up/model-secret"]
)
def test_external_data_outside_the_folder_is_refused(folder, location):
    (folder / "link").symlink_to("../model-secret")
    (folder / "up").symlink_to("..")
    with pytest.raises(ValueError, match="outside the model's folder"):
        load_from(folder, with_external_data(location=location.format(folder.parent)))


def test_a_model_in_memory_has_external_data_only_in_the_folder_that_it_is_given(folder):
    data = with_external_data(location="data", offset=5)
    assert values_of(lt.Model(data, folder=folder)) == [1, 2, 3]
    with pytest.raises(ValueError, match="needs the option `folder`"):
        lt.Model(data)


@pytest.mark.parametrize(
    ("entries", "error", "text"),
    [
        ({"location": "gone"}, FileNotFoundError, 'weight "w": its external data "gone"'),
        ({"location": "data", "offset": 6}, ValueError, '"data" is cut off: it has 17 bytes'),
        ({"location": "data", "offset": 2**64 - 1}, ValueError, "is cut off"),
        ({"location": "data", "offset": -1}, ValueError, 'the offset "-1"'),
        ({"location": "data", "length": 8}, ValueError, r"8 bytes, and f32 \[3\] needs 12"),
        ({"location": "pipe"}, ValueError, "not a regular file"),
        ({"location": "pointer"}, ValueError, "Git LFS pointer"),
        ({}, ValueError, "no location"),
    ],
)
def test_bad_external_data(folder, entries, error, text):
    os.mkfifo(folder / "pipe")
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(error, match=text):
        load_from(folder, with_external_data(**entries))


def nested(depth):
    inner = graph("", [], "x")
    for level in range(depth):
        inner = graph(
            "",
            [node(f"y{level} = If x", then_branch=inner, else_branch=graph("", [], "x"))],
            f"y{level}",
        )
    return model("x", [node("y = If x", then_branch=inner, else_branch=graph("", [], "x"))], "y")


def doubling(depth):
    """Each function calls the next twice."""
    calls = [[node(f"b = local.F{i + 1} a"), node(f"c = local.F{i + 1} b")] for i in range(depth)]
    functions = [
        function(f"F{i}", "a", body, "c") for i, body in enumerate([*calls, [node("c = Neg a")]])
    ]
    return model("x", ["y = local.F0 x"], "y", functions=functions)


def with_weight(*description):
    return model("", [], "w", [raw_tensor("w", *description)])


GOOD = model("x", ["y = Neg x"], "y")
RECURSIVE = function("F", "a", [node("b = local.F a")], "b")
BAD_FILES = {
    "the file is empty": b"",
    "cut off after 20 bytes": GOOD[:20],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 9\n",
    "is not ONNX": b"<!DOCTYPE html><html>Not found</html>",
    'cycle through "[ab]"': model("x", ["a = Add x b", "b = Neg a"], "a"),
    'nothing defines the value "z"': model("x", ["y = Add x z"], "y"),
    '"y" is defined twice': model("x", ["y = Neg x", "y = Abs x"], "y"),
    'the Add node "y": it lacks its input 1': model("x", ["y = Add x"], "y"),
    'lacks the attribute "axis"': model("x", ["y = Concat x x"], "y"),
    '"axis" has the wrong type': model("x", [node("y = Concat x x", axis=0.5)], "y"),
    r'"w": it has 8 bytes, and f32 \[3\] needs 12': with_weight("float32", [3], (9, bytes(8))),
    "it has 4 bytes, and f32 .1099511627776.": with_weight("float32", [2**40], (4, 1.0)),
    "negative extent": with_weight("float32", [-1]),
    "too large": with_weight("float32", [2**62, 4]),
    "nest more than 32 deep": nested(32),
    "functions and subgraphs nest": model("x", ["y = local.F x"], "y", functions=[RECURSIVE]),
    "over 1000000 nodes": doubling(30),
}


@pytest.mark.parametrize("text", BAD_FILES)
def test_a_bad_file_gets_an_error_that_says_what_is_wrong(text, folder):
    with pytest.raises(ValueError, match=f"model.onnx.*{text}"):
        load_from(folder, BAD_FILES[text])


def test_nesting_up_to_the_limit_runs():
    assert lt.Model(nested(31)).run({"x": np.array(True)})["y"].item() is True
    assert lt.Model(doubling(5)).run({"x": np.float32(2)})["y"].item() == 2


def test_a_path_that_is_no_file(folder):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        lt.Model(folder / "absent.onnx")
    with pytest.raises(ValueError, match="it is a folder"):
        lt.Model(folder)


def test_all_that_is_missing_is_in_one_message():
    branch = graph("", ["inner = Spindle x"], "inner")
    nodes = [
        *[
            "a = Fold x",
            "b = Fold x",
            "c = com.microsoft.Mutilate x",
            "d = Add nibbles x",
            "e = Mish x x",
        ],
        node("f = Pad x x", mode="mirror", colour=1),
        node("g = Cast x", to=8),
        node("y = If x", then_branch=branch, else_branch=branch),
    ]
    sequence = message((1, "list"), (2, message((4, b""))))
    arrays = [raw_tensor("w", "float8e5m2", [1]), raw_tensor("nibbles", "int4", [1])]
    with pytest.raises(RuntimeError) as refusal:
        lt.Model(model([port("x"), sequence], nodes, "y", arrays))
    assert set(str(refusal.value).partition("lacks: ")[2].split("; ")) == {
        *["the dtype float8e5m2", "the dtype string", "sequences as inputs or outputs"],
        *["the operator Fold", "the operator com.microsoft.Mutilate", "the operator Spindle"],
        *["Pad with mode=mirror", "Pad with the attribute colour", "Mish with an input 1"],
        "Add of 4-bit integers",
    }


def test_forms_that_are_missing_are_in_that_message_too():
    nodes = [
        "a = Fold x",
        node("b = AveragePool x", dilations=[2], ceil_mode=1, count_include_pad=1),
        "c mean = com.microsoft.SkipLayerNormalization x x x",
        "d running = BatchNormalization x x x x x",
        node("e = RNN x x x", activations=["Square"]),
        node("f = com.microsoft.MatMulNBits x w w w", K=1, N=1, block_size=16),
        "varying = Add x sparse",
        "y = com.microsoft.QGemm x w w varying w w",
    ]
    sparse = message((15, message((1, raw_tensor("sparse", "float32", [0])))))
    whole = graph("x", nodes, "y", [raw_tensor("w", "float32", [0])]) + sparse
    with pytest.raises(RuntimeError) as refusal:
        lt.Model(message((1, 10), (7, whole), (8, *opsets(18))))
    assert set(str(refusal.value).partition("lacks: ")[2].split("; ")) == {
        *["the operator Fold", "sparse weights", "MatMulNBits with zero points that are floats"],
        "AveragePool with dilations, ceil_mode and count_include_pad together",
        "SkipLayerNormalization with statistics as outputs",
        "BatchNormalization with statistics as outputs but no training_mode=1",
        "RNN with an activation that the standard does not list",
        "QGemm with a weight, scale or zero point that is not a constant",
    }


@pytest.mark.parametrize(("opset", "text"), [(6, "Add of opset 6"), (99, "opset 99")])
def test_an_opset_whose_meanings_we_do_not_know_is_refused(opset, text):
    with pytest.raises(RuntimeError, match=text):
        lt.Model(model("x", ["y = Add x x"], "y", opset=opset))


def test_an_error_at_run_time_names_the_node():
    loaded = lt.Model(model("a b", ["product = MatMul a b"], "product"))
    with pytest.raises(
        ValueError, match=r'MatMul node "product": cannot multiply \[2, 3\] by \[2, 3\]'
    ):
        loaded.run({"a": np.ones((2, 3), "f"), "b": np.ones((2, 3), "f")})
    assert loaded.run({"a": VALUES, "b": VALUES})["product"].item() == 14
