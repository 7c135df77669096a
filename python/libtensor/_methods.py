# SPDX-License-Identifier: MIT
"""The methods of Tensor that are written in Python. The others come from functions.def."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from . import (
    _autograd,
    _complex_ops,
    _core,
    _create,
    _devices,
    _dtypes,
    _elementwise,
    _exchange,
    _hooks,
    _idioms,
    _index,
    _join,
    _linalg,
    _parameter,
    _random,
    _reduce,
    _statistics,
    _text,
    _views,
)
from ._complex import ComplexTensor
from ._core import Tensor
from ._errors import refusal
from ._tensor_idioms import Idioms, set_data, size
from ._types import DType, Ints

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


# lt.compile takes every method that is written in C for pure. So these three are in Python, where
# it sees their calls of the impure functions.


def data_ptr(x: Tensor, /) -> int:
    """lt.data_ptr() of this tensor."""
    return _core.data_ptr(x)


def masked_select(x: Tensor, /, mask: Tensor) -> Tensor:
    """lt.masked_select() of this tensor."""
    return _core.masked_select(x, mask)


def pin_memory(x: Tensor, /, device: str = "cpu") -> Tensor:
    """lt.pin_memory() of this tensor."""
    return _core.pin_memory(x, device)


def converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    def convert(x: Tensor, /) -> Tensor:
        return _exchange.converted(x, dtype, None, None)

    convert.__doc__ = f"The values as {dtype.name}."
    return convert


class Methods(Idioms):
    """Each of these becomes a method of Tensor. The stub names this class as a base of Tensor."""

    backward = _autograd.backward
    register_hook = _hooks.register_hook
    requires_grad_ = _autograd.requires_grad_
    astype = _create.astype
    copy_ = _create.copy_
    to = _create.to
    to_device = _create.to_device
    clamp = _elementwise.clamp
    clamp_ = _elementwise.clamp_
    clip = _elementwise.clip
    isclose = _elementwise.isclose
    index_put = _index.index_put
    index_put_ = _index.index_put_
    nonzero = _index.nonzero
    take = _index.take
    roll = _join.roll
    multinomial = _random.multinomial
    cumprod = _reduce.cumprod
    cumsum = _reduce.cumsum
    prod = _reduce.prod
    sum = _reduce.sum
    topk = _reduce.topk
    chunk = _views.chunk
    split = _views.split
    allclose = _idioms.allclose
    amax = _idioms.amax
    amin = _idioms.amin
    angle = _idioms.angle
    diag = _idioms.diag
    diagonal = _idioms.diagonal
    dot = _idioms.dot
    index_add = _idioms.index_add
    index_add_ = _idioms.index_add_
    index_select = _idioms.index_select
    is_complex = _idioms.is_complex
    is_floating_point = _idioms.is_floating_point
    nan_to_num = _idioms.nan_to_num
    narrow = _idioms.narrow
    norm = _idioms.norm
    ravel = _idioms.ravel
    repeat_interleave = _idioms.repeat_interleave
    trace = _idioms.trace
    unbind = _idioms.unbind
    unflatten = _idioms.unflatten
    unique = _idioms.unique
    quantile = _statistics.quantile
    bfloat16 = converter(DType.bfloat16)
    bool = converter(DType.bool)
    byte = converter(DType.uint8)
    double = converter(DType.float64)
    float = converter(DType.float32)
    half = converter(DType.float16)
    int = converter(DType.int32)
    long = converter(DType.int64)
    short = converter(DType.int16)
    data_ptr = data_ptr
    masked_select = masked_select
    pin_memory = pin_memory
    numpy = __array__ = _exchange.to_numpy
    __array_function__ = _exchange.array_function
    __dlpack__ = _exchange.to_dlpack
    __dlpack_device__ = _exchange.dlpack_device


def with_spread_shape(function: Callable[[Tensor, Any], Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, /, *shape: Ints) -> Tensor:
        return function(self, _random.shape_of(shape))

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return method


def array_namespace(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    if api_version not in (None, *API_VERSIONS):
        raise refusal(ValueError, f"version {api_version!r} is not supported")
    return sys.modules["libtensor"]


def iterate(self: Tensor) -> Iterator[Tensor]:
    return (self[position] for position in range(len(self)))


def restore(data: bytes, shape: Ints, dtype: DType, device: str, requires_grad: bool) -> Tensor:
    x = _exchange.from_data(data, shape, dtype, device=device)
    return _autograd.requires_grad_(x, requires_grad)


def restore_parameter(*facts: Any) -> Tensor:
    return _parameter.mark(restore(*facts))


def reduce(self: Tensor) -> tuple[object, ...]:
    """Serves pickle and copy, which get the values, but not the history or the gradient."""
    if _core.is_quantized(self):
        return _linalg.restore_quantized, _linalg.parts_of(self)
    facts = self.shape, self.dtype, _core.device_of(self), _core.requires_grad(self)
    maker = restore_parameter if isinstance(self, _parameter.Parameter) else restore
    return maker, (self.tobytes(), *facts)


def assign_product(self: Tensor, other: Tensor) -> Tensor:
    product = _core.matmul(_core.clone(self) if _core.requires_grad(other) else self, other)
    if product.shape != self.shape:
        raise refusal(ValueError, f"the result is {product.shape}, and the target {self.shape}")
    if _dtypes.kind_rank(product.dtype) > _dtypes.kind_rank(self.dtype):
        raise refusal(TypeError, f"the result is {product.dtype}, and the target {self.dtype}")
    return _create.copy_(self, product)


def set_requires_grad(self: Tensor, required: bool) -> None:
    _autograd.requires_grad_(self, required)


def format_spec(self: Tensor, spec: str) -> str:
    return format(self.item(), spec) if spec else repr(self)


OTHERS: dict[str, object] = {
    "T": property(_core.t),
    "mT": property(_views.matrix_transpose),
    "device": property(_devices.device_of),
    "data": property(_core.detach, set_data),
    "real": property(_core.real),
    "imag": property(_core.imag),
    "itemsize": property(Idioms.element_size),
    "size": property(size),
    "grad": property(_autograd.grad, _autograd.set_grad),
    "is_leaf": property(_core.is_leaf),
    "requires_grad": property(_core.requires_grad, set_requires_grad),
    "expand": with_spread_shape(_core.expand),
    "permute": with_spread_shape(_core.permute),
    "reshape": with_spread_shape(_views.reshape),
    "tile": with_spread_shape(_core.tile),
    "view": with_spread_shape(_core.view),
    "__array_namespace__": array_namespace,
    "__array_priority__": 1000,  # so that ndarray + Tensor is left to the Tensor
    "__complex__": lambda self: complex(self.item()),
    "__contains__": lambda self, value: bool(_core.any(self == value)),
    "__format__": format_spec,
    "__imatmul__": assign_product,
    "__iter__": iterate,
    "__reduce__": reduce,
    "__repr__": _text.represent,
}


# These methods are others under a second name.
SYNONYMS = {"bmm": "matmul", "mm": "matmul", "mv": "matmul", "nelement": "numel"}
SYNONYMS |= {"movedim": "moveaxis", "swapaxes": "transpose"}

# ComplexTensor has these members of Tensor's, and these of the extension's functions as methods.
SHARED_WITH_COMPLEX = (
    *("T", "mT", "__array_namespace__", "__iter__", "angle", "astype", "cumsum", "dim", "expand"),
    *("is_complex", "permute", "ravel", "reshape", "roll", "sum", "take", "to", "to_device"),
)
FUNCTIONS_OF_COMPLEX = (
    *("abs", "clone", "conj", "contiguous", "detach", "exp", "flatten", "flip", "log", "matmul"),
    *("mean", "numel", "sqrt", "square", "squeeze", "transpose", "unsqueeze"),
)


def as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is written in C does not bind to an instance."""
    return functools.wraps(function)(
        lambda *arguments, **keywords: function(*arguments, **keywords)
    )


def add_methods() -> None:
    members = vars(Idioms) | vars(Methods)
    functions = {name: value for name, value in members.items() if callable(value)}
    for name, value in (functions | OTHERS).items():
        setattr(Tensor, name, value)
    for name, other in SYNONYMS.items():
        setattr(Tensor, name, getattr(Tensor, other))
    of_complex = {name: vars(Tensor)[name] for name in SHARED_WITH_COMPLEX}
    of_complex |= {name: as_method(getattr(_core, name)) for name in FUNCTIONS_OF_COMPLEX}
    for name, value in (of_complex | _complex_ops.OPERATORS).items():
        setattr(ComplexTensor, name, value)
