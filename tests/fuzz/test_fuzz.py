# SPDX-License-Identifier: MIT
"""A seeded round of each libFuzzer target. With $FUZZ_SECONDS it is that long, from a new seed."""

import gzip
import json
import os
import re
import struct
import subprocess

import pytest
from onnx_files import Reference, external_tensor, function, graph, model, node, port, raw_tensor
from project import BUILD, ROOT, need_file

SECONDS = os.environ.get("FUZZ_SECONDS")


def safetensors_inputs():
    def tensor(dtype, shape, *offsets):
        return {"dtype": dtype, "shape": shape, "data_offsets": offsets}

    headers = [
        ({}, 0),
        ({"a": tensor("U8", [], 0, 1)}, 1),
        ({"a": tensor("F32", [2, 1], 2, 10), "b": tensor("BF16", [1], 0, 2)}, 10),
        ({"__metadata__": {"k": "é"}, "none": tensor("I64", [0, 2**40], 0, 0)}, 0),
    ]
    for header, size in headers:
        text = json.dumps(header).encode()
        yield text + bytes(range(size))
        yield struct.pack("<Q", len(text)) + text + bytes(range(size))


def npy_inputs():
    for descr, order, shape, size in [
        ("<f4", False, (2, 1), 8),
        (">i2", True, (1, 2, 2), 8),
        ("|b1", False, (), 1),
        ("<u8", True, (0, 2**40), 0),
    ]:
        text = repr({"descr": descr, "fortran_order": order, "shape": shape}).encode() + b"\n"
        yield text + bytes(size)
        yield b"\x93NUMPY\2\0" + struct.pack("<I", len(text)) + text + bytes(range(size))


def idx_inputs():
    images = struct.pack(">4I", 0x803, 1, 28, 28) + bytes(784)
    labels = struct.pack(">2I", 0x801, 1) + b"\x09"
    yield images + b"LABELS" + labels
    yield gzip.compress(images, mtime=0) + b"LABELS" + gzip.compress(labels, mtime=0)


def server_inputs():
    def request(line, body=b"", json_length="", encoding="", pieces=255):
        return bytes([pieces]) + f"{line}\n{json_length}\n{encoding}\n".encode() + body

    def inference(*inputs, **more):
        return json.dumps({"inputs": inputs, **more}).encode()

    def tensor(name, datatype, shape, data=None, **parameters):
        described = {"name": name, "datatype": datatype, "shape": shape}
        return described | ({"parameters": parameters} if parameters else {"data": data})

    url = "POST /v2/models/m/versions/1/infer"
    x = tensor("x", "FP32", [1, 2], [[0.5, float("nan")]])
    for datatype, data in [("BOOL", [True]), ("INT64", [-(2**63)]), ("FP16", [1e-3])]:
        yield request(url, inference(x, tensor("any", datatype, [1], data), id="a"))
    wanted = [{"name": "y", "parameters": {"classification": 1, "binary_data": True}}]
    text = inference(tensor("x", "FP32", [1, 2], binary_data_size=8), outputs=wanted)
    yield request(url, text + bytes(8), len(text), pieces=3)
    yield request(url, gzip.compress(text + bytes(8), mtime=0), len(text), "gzip")
    yield request(url, bytes(16), 0)
    window = {"shared_memory_region": "r", "shared_memory_byte_size": 8, "shared_memory_offset": 0}
    yield request(url, inference(tensor("x", "FP32", [1, 2], **window), parameters={"timeout": 1}))
    load = {"parameters": {"config": '{"max_batch_size": 8}'}}
    yield request("POST /v2/repository/models/%C3%A9/load", json.dumps(load).encode())
    yield request("GET /v2/models/m/config", b"max_batch_size: 8 # a\ninput [{ name: 'x' }]")
    choice = b"default_model_filename: 'a.onnx' version_policy { specific { versions: [1, 2] } }"
    yield request("GET /v2/models/m/config", choice)


def onnx_inputs():
    ports = [port("x", "float32", ["batch", 2, 3]), port("i", "int64", [2])]
    weights = [
        raw_tensor("w", "float32", [3, 3], (9, bytes(36))),
        raw_tensor("n", "int64", [2], (7, 0, -1)),
    ]
    branch = graph("", ["a = Neg x"], "a")
    body = graph("total row", ["next = Add total row"], "next row")
    leak = function("F", "a", [node("b = Elu a", alpha=Reference("k"))], "b", k=0.5)
    for nodes in [
        ["p = MatMul x w", "s = Softmax p", "y = Reshape s n"],
        [node("y = Gather x i", axis=1)],
        [node("y = MaxPool x", kernel_shape=[2], pads=[1, 0], auto_pad="NOTSET")],
        ["c = Size x", node("y = If c", then_branch=branch, else_branch=branch)],
        [node("t y = Scan x x", body=body, num_scan_inputs=1)],
        [node("y = local.F x", k=2.0)],
    ]:
        yield model(ports, nodes, "y", weights, functions=[leak])
    yield model("", [], "w", [external_tensor("w", "int4", [3], location="data", offset=1)])


OPERATORS = re.findall(r"^\| (\w+) \| \d", (ROOT / "docs/operators.md").read_text(), re.MULTILINE)
LARGE = ["9223372036854775807", "576460752303423488", "4294967296", "-1", "1e3", "0,"]
TARGETS = {
    "safetensors": (
        safetensors_inputs,
        [*LARGE, "null", "\\u0000", "BOOL", "I8", "U16", "F16", "F64", "U64", "F8_E4M3"],
    ),
    "npy": (npy_inputs, [*LARGE, "True", "False", "<f8", ">f2", "=u4", "|O", "<c8", "L"]),
    "idx": (idx_inputs, ["LABELS"]),
    "onnx": (onnx_inputs, OPERATORS),
    "server": (
        server_inputs,
        [*LARGE, "null", "Infinity", "UINT64", "BF16", "FP64", "deflate", ";q=0", "%2F", "%00"],
    ),
}


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_the_parser(name, tmp_path):
    program = BUILD / "fuzz" / f"fuzz_{name}"
    need_file(program, "libclang-rt-dev")
    inputs, words = TARGETS[name]
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, data in enumerate(inputs()):
        (corpus / str(number)).write_bytes(data)
    (tmp_path / "words").write_text("".join(json.dumps(word) + "\n" for word in words))
    length = [f"-max_total_time={SECONDS}"] if SECONDS else ["-seed=1", "-runs=30000"]
    options = ["-max_len=2048", "-timeout=20", "-use_value_profile=1", "-dict=words"]

    run = subprocess.run(
        [program, *length, *options, f"-artifact_prefix={program}-", corpus],
        cwd=tmp_path,
        capture_output=True,
        errors="replace",
    )

    assert run.returncode == 0, run.stderr[-4000:]
    edges = [int(count) for count in re.findall(r"(?:INITED|DONE) +cov: (\d+)", run.stderr)]
    assert edges[1] > edges[0], "the fuzzer reached nothing that its seeds had not"
    print(f"\n{name}: {run.stderr.splitlines()[-1]}, {edges[1]} edges")
