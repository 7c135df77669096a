# SPDX-License-Identifier: MIT
"""The contestant libtensor: the library that $LIBTENSOR_PATH names, or the Python package."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from typing import Any

import numpy as np
from cases import Array, Case, Prepared, add_repeatedly, chain

LT_F32 = 12
LT_NONE = c_void_p(1)


class Tensor(c_void_p):
    """A subclass, so that ctypes hands it back as a pointer and not as an int."""


class Dims(ctypes.Structure):
    _fields_ = (("ndim", c_int), ("dims", c_int64 * 16))


class WrapOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("offset", c_size_t),
        ("strides", ctypes.POINTER(c_int64)),
        ("deleter", c_void_p),
        ("context", c_void_p),
        ("read_only", ctypes.c_bool),
    )


class ConvOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("stride", c_int64 * 2),
        ("padding", c_int64 * 2),
        ("dilation", c_int64 * 2),
        ("groups", c_int64),
    )


library = ctypes.CDLL(os.environ["LIBTENSOR_PATH"])
library.lt_shape_of.restype = Dims
for text in library.lt_version, library.lt_cpu_isa, library.lt_error_message:
    text.restype = c_char_p


def checked(succeeded: object) -> None:
    if not succeeded:
        raise RuntimeError(library.lt_error_message().decode())


def call(name: str, *arguments: Any) -> Callable[[], Tensor]:
    function = getattr(library, name)
    function.restype = Tensor
    return partial(function, *arguments)


def wrap(array: Array) -> Tensor:
    strides = (c_int64 * array.ndim)(*(stride // array.itemsize for stride in array.strides))
    options = WrapOptions(ctypes.sizeof(WrapOptions), 0, strides)
    data, shape = c_void_p(array.ctypes.data), Dims(array.ndim, array.shape)
    return call("lt_wrap", data, c_size_t(array.nbytes), shape, LT_F32, ctypes.byref(options))()


def to_array(tensor: Tensor) -> Array:
    checked(tensor)
    shape = library.lt_shape_of(tensor)
    array = np.empty(shape.dims[: shape.ndim], np.float32)
    count = ctypes.byref(c_size_t(array.size))
    checked(not library.lt_copy_out(tensor, LT_F32, c_void_p(array.ctypes.data), count))
    library.lt_release(tensor)
    return array


def window(stride: int, padding: int, groups: int) -> object:
    size = ctypes.sizeof(ConvOptions)
    return ctypes.byref(ConvOptions(size, (stride,) * 2, (padding,) * 2, (1, 1), groups))


OPS: dict[str, Callable[..., Callable[[], Tensor]]] = {
    "matmul": partial(call, "lt_matmul"),
    "linear": partial(call, "lt_linear"),
    "conv": lambda x, weight, _, **options: call(
        "lt_conv2d", x, weight, LT_NONE, window(**options)
    ),
    "conv_input_grad": lambda x, weight, grad, **options: call(
        "lt_conv2d_input_grad", grad, weight, library.lt_shape_of(x), window(**options)
    ),
    "conv_weight_grad": lambda x, weight, grad, **options: call(
        "lt_conv2d_weight_grad", grad, x, library.lt_shape_of(weight), window(**options)
    ),
}


def threads() -> int:
    count: int = library.lt_cpu_threads()
    checked(count > 0)
    return count


def describe() -> str:
    version, isa = library.lt_version().decode(), library.lt_cpu_isa().decode()
    return f"libtensor {version} ({isa}), {threads()} threads"


def prepare_in_python(case: Case) -> Prepared:
    import libtensor

    ops: dict[str, Callable[..., Any]] = {
        "python_add": add_repeatedly,
        "chain": libtensor.compile(partial(chain, libtensor.tanh)),
    }
    run = partial(ops[case.op], *map(libtensor.asarray, case.inputs()))
    return Prepared(run, lambda: run().numpy())


def prepare(case: Case) -> Prepared:
    if case.op not in OPS:
        return prepare_in_python(case)
    arrays = case.inputs()
    operation = OPS[case.op](*map(wrap, arrays), **case.options)
    return Prepared(lambda: library.lt_release(operation()), lambda: to_array(operation()), arrays)
