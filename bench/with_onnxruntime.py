# SPDX-License-Identifier: MIT
"""The contestant ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import models
import numpy as np
import onnx_graphs
import onnxruntime
from cases import Array, Case, Prepared
from cases_linear import LinearCase
from contestant import peer_threads
from native import BUILD
from onnx import TensorProto
from onnx_graphs import Graph


def matmul(graph: Graph, a: Array, b: Array) -> str:
    flips = [not x.flags.c_contiguous for x in (a, b)]
    inputs = [graph.input(x.mT if flip else x) for x, flip in zip((a, b), flips, strict=True)]
    if not any(flips):
        return graph.op("MatMul", *inputs)
    return graph.op(
        "FusedMatMul", *inputs, domain="com.microsoft", transA=flips[0], transB=flips[1]
    )


def attention(graph: Graph, *operands: Array, is_causal: bool, **_: object) -> str:
    graph.opset = 23
    return graph.op("Attention", *map(graph.input, operands), is_causal=is_causal)


def one_op(kind: str, **attributes: object) -> Callable[..., str]:
    return lambda graph, *inputs: graph.op(kind, *map(graph.input, inputs), **attributes)


OPS: dict[str, Callable[..., str]] = {
    "attention": attention,
    "matmul": matmul,
    "linear": lambda graph, x, weight, bias: graph.op(
        "Gemm", graph.input(x), graph.constant(weight), graph.constant(bias), transB=1
    ),
    "conv": onnx_graphs.conv,
    "layer": onnx_graphs.conv,
    "integer_conv": onnx_graphs.integer_conv,
    "requantized_conv": onnx_graphs.requantized_conv,
    "add": one_op("Add"),
    "sum": one_op("ReduceSum", keepdims=0),
    "cast_to_f16": one_op("Cast", to=TensorProto.FLOAT16),
    "exp": one_op("Exp"),
    "tanh": one_op("Tanh"),
    "gelu": one_op("Gelu"),
    "softmax": one_op("Softmax"),
    "layer_norm": one_op("LayerNormalization"),
    "transposing_copy": one_op("Transpose"),
    "sum_of_rows": lambda graph, x: graph.op(
        "ReduceSum", graph.input(x), graph.constant(np.array([0])), keepdims=0
    ),
}


def describe() -> str:
    return f"ONNX Runtime {onnxruntime.__version__}, {peer_threads()} threads"


def start(model: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = peer_threads()
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def bound(
    model: str | bytes, inputs: dict[str, Array], finish: Callable[[Array], Array]
) -> Prepared:
    """With its input and output bound once, a run copies and allocates nothing."""
    session = start(model)
    output = session.run(None, inputs)[0]
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    name = session.get_outputs()[0].name
    binding.bind_output(name, "cpu", 0, output.dtype, output.shape, output.ctypes.data)
    return Prepared(partial(session.run_with_iobinding, binding), lambda: finish(output), inputs)


def sentences(batch: int, tokens: int) -> dict[str, Array]:
    ids = models.token_ids(batch, tokens).astype(np.int64)
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def pooled(states: Array) -> Array:
    """Pools and normalizes the states. Only libtensor's time includes this step."""
    sums = states.sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def graph_of(case: Case) -> Graph:
    if case.op == "resnet18":
        return onnx_graphs.resnet18(**case.options)
    if isinstance(case, LinearCase):
        return onnx_graphs.encoded_linear(case)
    graph = Graph()
    OPS[case.op](graph, *case.inputs(), **case.options)
    return graph


def prepare(case: Case) -> Prepared:
    if case.op == "minilm":
        return bound(onnx_graphs.fused_minilm(BUILD / "bench"), sentences(**case.options), pooled)
    if case.op == "first_answer":
        path, inputs = onnx_graphs.fused_minilm(BUILD / "bench"), sentences(1, models.FIRST_TOKENS)

        def run() -> Array:
            return pooled(start(path).run(None, inputs)[0])

        return Prepared(run, run)
    graph = graph_of(case)
    return bound(graph.serialized(), graph.inputs, graph.result)
