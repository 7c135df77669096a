# SPDX-License-Identifier: MIT
"""The contestant ggml, with its Q8_0 weights. It quantizes the input too."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any

import ggml
import numpy as np
from cases import Array, Case, Prepared
from contestant import peer_threads

FLOATS = ctypes.POINTER(ctypes.c_float)


def describe() -> str:
    return f"ggml {ggml.ggml_version().decode()}, {peer_threads()} threads"


def values(tensor: Any, shape: tuple[int, ...]) -> Array:
    return np.ctypeslib.as_array(ctypes.cast(ggml.ggml_get_data(tensor), FLOATS), shape)


def prepare(case: Case) -> Prepared:
    x, weight, bias = case.inputs()
    (rows, depth), columns = x.shape, len(weight)
    context = ggml.ggml_init(ggml.ggml_init_params(2 * weight.nbytes, None, False))
    packed = ggml.ggml_new_tensor_2d(context, ggml.GGML_TYPE_Q8_0, depth, columns)
    source, target = weight.ctypes.data_as(FLOATS), ggml.ggml_get_data(packed)
    ggml.ggml_quantize_chunk(ggml.GGML_TYPE_Q8_0, source, target, 0, columns, depth, None)
    inputs = ggml.ggml_new_tensor_2d(context, ggml.GGML_TYPE_F32, depth, rows)
    addend = ggml.ggml_new_tensor_1d(context, ggml.GGML_TYPE_F32, columns)
    values(inputs, x.shape)[...], values(addend, bias.shape)[...] = x, bias
    y = ggml.ggml_add(context, ggml.ggml_mul_mat(context, packed, inputs), addend)
    graph = ggml.ggml_new_graph(context)
    ggml.ggml_build_forward_expand(graph, y)

    options = ggml.ggml_threadpool_params_default(peer_threads())
    plan = ggml.ggml_graph_plan(graph, peer_threads(), ggml.ggml_threadpool_new(options))
    scratch = (ctypes.c_uint8 * plan.work_size)()
    plan.work_data = ctypes.cast(scratch, type(plan.work_data))
    run = partial(ggml.ggml_graph_compute, graph, ctypes.pointer(plan))
    run()
    return Prepared(run, lambda: values(y, (rows, columns)), scratch)
