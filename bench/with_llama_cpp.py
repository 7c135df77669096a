# SPDX-License-Identifier: MIT
"""The contestant llama.cpp: its CPU back end, built for this processor. It rounds the rows."""

from __future__ import annotations

from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
)
from functools import partial
from importlib.metadata import distribution
from itertools import takewhile
from typing import Any

import gguf
import numpy as np
from cases import Array, Prepared
from cases_linear import LinearCase
from contestant import peer_threads

PACKAGE = distribution("llama-cpp-python")
GGML = CDLL(str(PACKAGE.locate_file("llama_cpp/lib/libggml-cpu.so")))


class InitParams(Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Handle(c_void_p):
    """ctypes returns a subclass as it is, so that it can be passed on as a pointer."""


def ggml(name: str, *arguments: object, returns: Any = Handle) -> Any:
    function = GGML[f"ggml_{name}"]
    function.restype = returns
    return function(*arguments)


def describe() -> str:
    return f"llama.cpp of llama-cpp-python {PACKAGE.version}, {peer_threads()} threads"


def new_matrix(kind: str, shape: tuple[int, ...]) -> tuple[Handle, Handle]:
    """Returns a new context, and its one tensor, which has no memory yet."""
    context = ggml("init", InitParams(1 << 20, None, True))
    number = c_int(gguf.GGMLQuantizationType[kind])
    return context, ggml("new_tensor_2d", context, number, *map(c_int64, reversed(shape)))


def buffer_types(device: Handle) -> list[Handle]:
    """The types that repack a weight come first, as they do when llama.cpp loads a model."""
    name = c_char_p(b"ggml_backend_dev_get_extra_bufts")
    address = ggml("backend_reg_get_proc_address", ggml("backend_cpu_reg"), name)
    extras = CFUNCTYPE(POINTER(Handle), Handle)(address.value)(device)
    return [*takewhile(bool, extras), ggml("backend_cpu_buffer_type")]


def copy(direction: str, tensor: Handle, array: Array) -> Array:
    data = c_void_p(array.ctypes.data)
    ggml(f"backend_tensor_{direction}", tensor, data, c_size_t(0), c_size_t(array.nbytes))
    return array


buffers: list[Handle] = []


def prepare(case: LinearCase) -> Prepared:
    while buffers:
        ggml("backend_buffer_free", buffers.pop())
    backend = ggml("backend_cpu_init")
    device = ggml("backend_get_device", backend)
    ggml("backend_cpu_set_n_threads", backend, peer_threads())
    for buffer_type in buffer_types(device):
        weights, weight = new_matrix(case.encoding.upper(), case.shapes[1])
        context, x = new_matrix("F32", case.shapes[0])
        y = ggml("mul_mat", context, weight, x)
        buffers.append(ggml("backend_alloc_ctx_tensors_from_buft", weights, buffer_type))
        if ggml("backend_dev_supports_op", device, y, returns=c_bool):
            break
    buffers.append(ggml("backend_alloc_ctx_tensors", context, backend))
    copy("set", weight, case.weight())
    copy("set", x, case.rows())
    graph = ggml("new_graph", context)
    ggml("build_forward_expand", graph, y)
    run = partial(GGML.ggml_backend_graph_compute, backend, graph)
    run()
    result = np.empty((case.shapes[0][0], case.shapes[1][0]), np.float32)
    return Prepared(run, partial(copy, "get", y, result))
