# SPDX-License-Identifier: MIT
"""The methods of Tensor that are functions of the package. _core.pyi has their types."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from . import (
    _autograd,
    _core,
    _create,
    _devices,
    _dtypes,
    _elementwise,
    _exchange,
    _index,
    _join,
    _linalg,
    _query,
    _random,
    _reduce,
    _text,
    _views,
)
from ._core import Tensor
from ._types import DType, Ints

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")

# Each is a method under its own name.
FUNCTIONS = {
    _autograd: "backward detach requires_grad_",
    _create: "astype clone contiguous copy_ pin_memory to to_device tril triu",
    _elementwise: "celu clamp clamp_ clip elu hardsigmoid hardtanh isclose "
    "leaky_relu selu softplus",
    _index: "gather index_put index_put_ masked_select nonzero take "
    "scatter scatter_ scatter_add scatter_add_",
    _join: "roll tile",
    _linalg: "dequantize matmul",
    _query: "data_ptr is_contiguous is_pinned numel",
    _reduce: "all any argmax argmin argsort cumprod cumsum logsumexp max mean min prod "
    "log_softmax softmax sort std sum topk var",
    _views: "chunk flatten flip select split squeeze t transpose unsqueeze",
}


def with_spread_shape(function: Callable[[Tensor, Any], Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, /, *shape: Ints) -> Tensor:
        return function(self, _random.shape_of(shape))

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return method


def array_namespace(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"__array_namespace__: version {api_version!r} is not supported")
    return sys.modules["libtensor"]


def iterate(self: Tensor) -> Iterator[Tensor]:
    return (self[position] for position in range(len(self)))


def restore(data: bytes, shape: Ints, dtype: DType, device: str, requires_grad: bool) -> Tensor:
    x = _exchange.from_data(data, shape, dtype, device=device)
    return _autograd.requires_grad_(x, requires_grad)


def reduce(self: Tensor) -> tuple[object, ...]:
    """For pickle and copy: the values, but not the history or the gradient."""
    if _core.is_quantized(self):
        parts = _core.quantized_values, _core.quantized_scale, _core.quantized_zero_point
        return _linalg.quantized_from, (*(part(self) for part in parts), _core.quantized_axis(self))
    facts = self.shape, self.dtype, _core.device_of(self), _core.requires_grad(self)
    return restore, (self.tobytes(), *facts)


def assign_product(self: Tensor, other: Tensor) -> Tensor:
    product = _core.matmul(_core.clone(self) if _core.requires_grad(other) else self, other)
    if product.shape != self.shape:
        raise ValueError(f"@=: the result is {product.shape}, and the target {self.shape}")
    if _dtypes.kind_rank(product.dtype) > _dtypes.kind_rank(self.dtype):
        raise TypeError(f"@=: the result is {product.dtype}, and the target {self.dtype}")
    return _create.copy_(self, product)


def set_requires_grad(self: Tensor, required: bool) -> None:
    _autograd.requires_grad_(self, required)


def format_spec(self: Tensor, spec: str) -> str:
    return format(self.item(), spec) if spec else repr(self)


OTHERS: dict[str, object] = {
    "T": property(_views.t),
    "mT": property(_views.matrix_transpose),
    "device": property(_devices.device_of),
    "grad": property(_autograd.grad, _autograd.set_grad),
    "is_leaf": property(_core.is_leaf),
    "requires_grad": property(_autograd.requires_grad, set_requires_grad),
    "expand": with_spread_shape(_views.expand),
    "permute": with_spread_shape(_views.permute),
    "reshape": with_spread_shape(_views.reshape),
    "view": with_spread_shape(_views.view),
    "numpy": _exchange.to_numpy,
    "__array__": _exchange.to_numpy,
    "__array_function__": _exchange.array_function,
    "__array_namespace__": array_namespace,
    "__array_priority__": 1000,  # so that ndarray + Tensor is left to the Tensor
    "__complex__": lambda self: complex(self.item()),
    "__contains__": lambda self, value: bool(_reduce.any(self == value)),
    "__dlpack__": _exchange.to_dlpack,
    "__dlpack_device__": _exchange.dlpack_device,
    "__format__": format_spec,
    "__imatmul__": assign_product,
    "__iter__": iterate,
    "__reduce__": reduce,
    "__repr__": _text.represent,
}


def add_methods() -> None:
    for module, names in FUNCTIONS.items():
        for name in names.split():
            setattr(Tensor, name, getattr(module, name))
    for name, value in OTHERS.items():
        setattr(Tensor, name, value)
