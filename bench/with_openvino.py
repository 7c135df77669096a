# SPDX-License-Identifier: MIT
"""The contestant OpenVINO. It runs the graphs that ONNX Runtime does, in f32."""

from __future__ import annotations

from functools import partial

import numpy as np
import openvino
import with_onnxruntime
from cases import Case, Prepared
from cases_linear import LinearCase
from contestant import peer_threads


def describe() -> str:
    return f"OpenVINO {openvino.__version__.split('-')[0]}, {peer_threads()} threads"


def prepare(case: Case) -> Prepared:
    graph, core = with_onnxruntime.graph_of(case), openvino.Core()
    rounds_rows = isinstance(case, LinearCase) and case.rounds_rows
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32 * rounds_rows,
        "INFERENCE_NUM_THREADS": peer_threads(),
        "ENABLE_HYPER_THREADING": True,
    }
    model = core.compile_model(core.read_model(graph.serialized()), "CPU", settings)
    request = model.create_infer_request()
    for name, array in graph.inputs.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    run = partial(request.infer, share_outputs=True)
    return Prepared(run, lambda: graph.result(np.array(run()[0])), graph.inputs)
