# SPDX-License-Identifier: MIT
"""The cases as ONNX graphs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import models
import numpy as np
import onnx
from cases import Array
from cases_linear import AFFINE_BLOCK, LinearCase
from cases_windows import ZERO_POINT
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

MINILM_IN_ONNX = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"


class Graph:
    def __init__(self) -> None:
        self.opset = 20
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, Array] = {}
        self.constants: list[TensorProto] = []
        self.has_channels_last = False  # whether the output is an image in that layout

    def input(self, array: Array) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = np.ascontiguousarray(array)
        return name

    def constant(self, array: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        name = f"result{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, operands, [name], **attributes))
        return name

    def image(self, array: Array) -> str:
        """Takes an image in the layout that it has in memory."""
        if array.flags.c_contiguous:
            return self.input(array)
        order = [0, array.ndim - 1, *range(1, array.ndim - 1)]
        return self.op("Transpose", self.input(np.moveaxis(array, 1, -1)), perm=order)

    def windows(self, kind: str, rank: int, *operands: str, **options: int) -> str:
        """The result has its channels last, so that no contestant has to rearrange its own."""
        result = self.op(
            kind,
            *operands,
            strides=[options["stride"]] * rank,
            pads=[options["padding"]] * 2 * rank,
            dilations=[options.get("dilation", 1)] * rank,
            group=options["groups"],
        )
        self.has_channels_last = True
        return self.op("Transpose", result, perm=[0, *range(2, rank + 2), 1])

    def result(self, output: Array) -> Array:
        return np.moveaxis(output, -1, 1) if self.has_channels_last else output

    def serialized(self) -> bytes:
        """The last op's result is the output."""
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in self.inputs.items()
        ]
        output = onnx.ValueInfoProto(name=self.nodes[-1].output[0])
        graph = helper.make_graph(self.nodes, "case", inputs, [output], self.constants)
        sets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return bytes(
            helper.make_model(graph, opset_imports=sets, ir_version=10).SerializeToString()
        )


def encoded_linear(case: LinearCase) -> Graph:
    graph, weight, (columns, depth) = Graph(), case.weight(), case.shapes[1]
    x = graph.input(case.rows())
    if case.encoding == "i8":
        graph.op("MatMulInteger", x, graph.constant(weight.view(np.int8).T))
    elif case.encoding == "f16":
        floats = graph.op("Cast", graph.constant(weight.view(np.float16)), to=TensorProto.FLOAT)
        graph.op("Gemm", x, floats, transB=1)
    else:
        blocks = graph.constant(weight.reshape(columns, depth // AFFINE_BLOCK, -1))
        form = {"bits": int(case.encoding[-1]), "block_size": AFFINE_BLOCK}
        # Level 4 lets the rows be rounded to 8 bits, and level 1 keeps them as f32.
        form |= {"K": depth, "N": columns, "accuracy_level": 4 if case.rounds_rows else 1}
        scales = graph.constant(case.affine_scales().ravel())
        graph.op("MatMulNBits", x, blocks, scales, domain="com.microsoft", **form)
    return graph


def conv(
    graph: Graph, x: Array, weight: Array, *_: Array, function: str = "", **options: int
) -> str:
    kind = "ConvTranspose" if "transpose" in function else "Conv"
    return graph.windows(kind, x.ndim - 2, graph.image(x), graph.constant(weight), **options)


def integer_conv(graph: Graph, x: Array, weight: Array, **options: int) -> str:
    constants = map(graph.constant, (weight, np.array(ZERO_POINT, np.uint8)))
    return graph.windows("ConvInteger", 2, graph.image(x), *constants, **options)


def requantized_conv(
    graph: Graph, x: Array, weight: Array, bias: Array, scales: Array, **options: int
) -> str:
    image = np.array(1, np.float32), np.array(ZERO_POINT, np.uint8)
    constants = *image, weight, scales, np.zeros(len(weight), np.int8), *image, bias
    return graph.windows(
        "QLinearConv", 2, graph.image(x), *map(graph.constant, constants), **options
    )


def resnet18(batch: int) -> Graph:
    """Unlike libtensor's model, this graph takes normalized pixels with their channels first."""
    graph, weights = Graph(), load_file(models.weights("resnet18"))

    def constants(prefix: str, *names: str) -> list[str]:
        return [graph.constant(weights[f"{prefix}.{name}"]) for name in names]

    def convolve(x: str, conv: str, norm: str, stride: int) -> str:
        pads = [weights[f"{conv}.weight"].shape[-1] // 2] * 4
        x = graph.op("Conv", x, *constants(conv, "weight"), strides=[stride] * 2, pads=pads)
        statistics = constants(norm, "weight", "bias", "running_mean", "running_var")
        return graph.op("BatchNormalization", x, *statistics)

    images = (models.pixels(batch) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = graph.input(images.transpose(0, 3, 1, 2).astype(np.float32))
    x = graph.op("Relu", convolve(x, "conv1", "bn1", 2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{i}" for stage in range(1, 5) for i in range(2)):
        stride = 1 + (f"{block}.downsample.0.weight" in weights)
        update = graph.op("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        update = convolve(update, f"{block}.conv2", f"{block}.bn2", 1)
        if stride > 1:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = graph.op("Relu", graph.op("Add", update, x))
    x = graph.op("Flatten", graph.op("GlobalAveragePool", x))
    graph.op("Gemm", x, *constants("fc", "weight", "bias"), transB=1)
    return graph


def fused_minilm(folder: Path) -> str:
    """Returns the path of MiniLM after ONNX Runtime's optimizer has fused attention and norms."""
    path = folder / "minilm.onnx"
    if not path.exists():
        from onnxruntime.transformers.optimizer import optimize_model

        published = hf_hub_download(*MINILM_IN_ONNX)
        optimize_model(published, "bert", 12, 384, opt_level=0).save_model_to_file(str(path))
    return str(path)
