# SPDX-License-Identifier: MIT
"""The contestant libtensor, through the Python package; the networks run from C, as graphs."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from ctypes import c_int64, c_void_p
from functools import partial
from typing import Any

import models
import numpy as np
from array_ops import ArrayCase
from cases import ADDS, Array, Case, Prepared, add_repeatedly, chain
from cases_linear import AFFINE_BLOCK, LinearCase
from cases_windows import ZERO_POINT, IntegerConv
from native import BUILD, library

import libtensor as lt


def attention_backward(*operands: lt.Tensor, **options: Any) -> lt.Tensor | None:
    query, key, value = (x.detach().requires_grad_() for x in operands[:3])
    lt.nn.scaled_dot_product_attention(query, key, value, **options).backward(operands[3])
    return key.grad


OPS: dict[str, Callable[..., Any]] = {
    "attention": lt.nn.scaled_dot_product_attention,
    "attention_backward": attention_backward,
    "matmul": lt.matmul,
    "linear": lt.nn.linear,
    "conv": lambda x, weight, _, **options: lt.nn.conv2d(x, weight, **options),
    "conv_input_grad": lambda x, weight, grad, **options: lt.nn.conv2d_input_grad(
        grad, weight, x.shape, **options
    ),
    "conv_weight_grad": lambda x, weight, grad, **options: lt.nn.conv2d_weight_grad(
        grad, x, weight.shape, **options
    ),
    "layer": lambda x, weight, function, **options: getattr(lt.nn, function)(x, weight, **options),
    "add": lt.add,
    "sum": lt.sum,
    "cast_to_f16": lambda x: x.astype(lt.float16),
    "exp": lt.exp,
    "tanh": lt.tanh,
    "gelu": lt.nn.gelu,
    "softmax": lambda x: lt.nn.softmax(x, -1),
    "layer_norm": lambda x, weight, bias: lt.nn.layer_norm(x, weight.shape, weight, bias),
    "transposing_copy": lambda x: x.T.contiguous(),
    "sum_of_rows": lambda x: lt.sum(x, axis=0),
    "python_add": add_repeatedly,
    "chain": lt.compile(partial(chain, lt.tanh)),
}


def threads() -> int:
    return lt.cpu_threads()


def describe() -> str:
    return f"libtensor {lt.__version__} ({lt.cpu_isa()}), {threads()} threads"


def seconds_to_capture_chain() -> float:
    return float(library.seconds_to_capture_chain())


def address(array: Array) -> c_void_p:
    return c_void_p(array.ctypes.data)


def filling(output: Array, run: Callable[[], object], borrowed: object) -> Prepared:
    def result() -> Array:
        run()
        return output

    return Prepared(run, result, borrowed)


def network(name: str, inputs: Array, outputs: int) -> Prepared:
    output = np.zeros((len(inputs), outputs), np.float32)
    sizes = map(c_int64, inputs.shape[:2])
    path = models.weights(name).encode()
    model = library.capture_model(name.encode(), path, *sizes, address(inputs), address(output))
    return filling(output, partial(library.run_model, c_void_p(model)), inputs)


def first_answer(_: Case) -> Prepared:
    command = [str(BUILD / "bench/first_answer"), models.weights("minilm")]
    run = partial(subprocess.check_output, command)
    return Prepared(run, lambda: np.frombuffer(run(), np.float32)[None])


def c_add(case: Case) -> Prepared:
    inputs = case.inputs()
    output = np.zeros_like(inputs[0])
    operands = map(address, (*inputs, output))
    return filling(output, partial(library.add_repeatedly, *operands, len(output), ADDS), inputs)


def encoded_linear(case: LinearCase) -> Prepared:
    x, values, name = lt.asarray(case.rows()), case.weight(), case.encoding
    function: Callable[..., lt.Tensor] = partial(lt.nn.linear, round_input=case.rounds_rows)
    if name == "i8":
        function, weight = lt.integer_linear, lt.asarray(values.view(np.int8))
    elif name.endswith("f16"):
        x = x.astype(lt.float16 if name == "f16" else lt.bfloat16)
        weight = lt.from_data(values.data, case.shapes[1], x.dtype)
    elif name.startswith("affine"):
        scales = lt.asarray(case.affine_scales()), lt.asarray(1 << int(name[-1]) - 1)
        weight = lt.encoded_from(
            lt.asarray(values), case.shapes[1], name, *scales, block=AFFINE_BLOCK
        )
    else:
        weight = lt.encoded_from(lt.asarray(values), case.shapes[1], name)
    run = partial(function, x, lt.pack(weight))
    return Prepared(run, lambda: run().astype(lt.float64).numpy())


def integer_conv(case: IntegerConv) -> Prepared:
    x, weight, *rest = map(lt.asarray, case.inputs())
    options = {"input_zero_point": ZERO_POINT, **case.options}
    if rest:
        options |= {"bias": rest[0], "scale": rest[1], "zero_point": ZERO_POINT}
    run = partial(getattr(lt.nn, case.op), x, lt.freeze(weight.clone()), **options)
    return Prepared(run, lambda: run().astype(lt.float64).numpy())


FROM_C: dict[str, Callable[[Case], Prepared]] = {
    "minilm": lambda case: network("minilm", models.token_ids(**case.options), 384),
    "resnet18": lambda case: network("resnet18", models.pixels(**case.options), 1000),
    "first_answer": first_answer,
    "c_add": c_add,
}


def prepare(case: Case) -> Prepared:
    if isinstance(case, ArrayCase):
        return case.prepare("libtensor", lt, lt.asarray, lt.Tensor.numpy)
    if isinstance(case, LinearCase):
        return encoded_linear(case)
    if isinstance(case, IntegerConv):
        return integer_conv(case)
    if case.op in FROM_C:
        return FROM_C[case.op](case)
    inputs = [lt.asarray(x).astype(getattr(lt, case.dtype), copy=False) for x in case.inputs()]
    if case.op in ("linear", "conv", "layer"):
        inputs[1] = lt.freeze(inputs[1].clone())
    run = partial(OPS[case.op], *inputs, **case.options)
    return Prepared(run, lambda: run().astype(lt.float64).numpy())
