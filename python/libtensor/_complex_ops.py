# SPDX-License-Identifier: MIT
"""
The ops on complex numbers, in terms of the ops on their parts. The extension comes here when one of
its functions has refused an argument, so the names and the arguments are those of its rows.
"""

from __future__ import annotations

import functools
import inspect
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from . import _core
from ._complex import ComplexTensor, from_parts, holds_complex, part_of
from ._core import Tensor
from ._errors import refusal
from ._exchange import asarray
from ._types import ComplexDType, DType, find_dtype

# These act on each part alone. Their first argument holds the values.
LINEAR = (
    *("broadcast_to", "cast", "cat", "clone", "contiguous", "cumsum", "detach", "diag_embed"),
    *("diagonal", "empty_like", "expand", "flatten", "flip", "gather", "index", "masked_select"),
    *("mean", "moveaxis", "neg", "permute", "positive", "repeat", "reshape", "roll", "round"),
    *("select", "slice_axes", "squeeze", "stack", "sum", "t", "take", "take_along_axis", "tile"),
    *("to", "trace", "transpose", "tril", "triu", "unsqueeze", "view", "zeros_like"),
)
# For all that act on each part alone, these are the positions of the arguments that hold values.
BY_PART: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(LINEAR, (0,)),
    **dict.fromkeys(("add", "copy_", "full_like", "linspace", "sub"), (0, 1)),
    **dict.fromkeys(("index_put", "index_put_"), (0, 2)),
    **{"empty": (), "full": (1,), "pad": (0, 5), "where": (1, 2), "zeros": ()},
}
IN_PLACE = ("copy_", "index_put_")


@functools.cache
def signature_of(function: str) -> inspect.Signature:
    return inspect.signature(getattr(_core, function))


def by_part(function: str, *arguments: Any) -> Any:
    if function in IN_PLACE and not isinstance(arguments[0], ComplexTensor):
        raise refusal(TypeError, "a real tensor cannot hold complex numbers")
    if any(isinstance(find_dtype(x), DType) for x in arguments):
        raise refusal(TypeError, "a real dtype cannot hold complex numbers (take `.real`)")
    if function in IN_PLACE:
        # The value's imaginary part could be the very memory to which the real one is written.
        target, *others = arguments
        arguments = (
            target,
            *(call("clone", (x,)) if isinstance(x, ComplexTensor) else x for x in others),
        )

    def run(part: str) -> Any:
        values = (
            part_of(x, part) if position in BY_PART[function] else real_dtype(x)
            for position, x in enumerate(arguments)
        )
        signature = signature_of(function)
        bound = inspect.BoundArguments(
            signature, OrderedDict(zip(signature.parameters, values, strict=False))
        )
        return getattr(_core, function)(*bound.args, **bound.kwargs)

    real, imag = run("real"), run("imag")
    return arguments[0] if function in IN_PLACE else from_parts(real, imag)


def real_dtype(argument: object) -> object:
    dtype = find_dtype(argument)
    return dtype.parts if isinstance(dtype, ComplexDType) else argument


def real_only(function: str, *arguments: Any) -> ComplexTensor:
    arguments = tuple(x.real if isinstance(x, ComplexTensor) else real_dtype(x) for x in arguments)
    real = getattr(_core, function)(*arguments)
    return from_parts(real, _core.zeros_like(real))


def product(multiply: Callable[..., Tensor], a: Any, b: Any, *rest: object) -> ComplexTensor:
    """A real factor is not given zeros, which would turn an infinity of the other into NaN."""

    def times(x: Any, y: Any) -> Tensor:
        return multiply(x, y, *rest)

    if not holds_complex(a):
        return from_parts(times(a, b.real), times(a, b.imag))
    if not holds_complex(b):
        return from_parts(times(a.real, b), times(a.imag, b))
    real = times(a.real, b.real) - times(a.imag, b.imag)
    return from_parts(real, times(a.real, b.imag) + times(a.imag, b.real))


def conjugate(z: Any) -> Any:
    if not isinstance(z, ComplexTensor):
        return z.conjugate()
    return ComplexTensor(_core.clone(z.real), -z.imag)


def divide(a: Any, b: Any) -> ComplexTensor:
    """Dividing twice by the magnitude cannot overflow, as its square could."""
    if not holds_complex(b):
        return from_parts(a.real / b, a.imag / b)
    size = abs(b)
    return divide(product(_core.mul, a, conjugate(b) / size), size)


def angle(z: ComplexTensor) -> Tensor:
    return _core.atan2(z.imag, z.real)


def polar(abs: Tensor, angle: Tensor) -> ComplexTensor:
    """The complex numbers with these magnitudes and angles."""
    return from_parts(abs * _core.cos(angle), abs * _core.sin(angle))


def magnitude(z: ComplexTensor) -> Tensor:
    """A spectrum has exact zeros, where hypot() has no slope. They get a gradient of 0."""
    if not z.requires_grad:
        return _core.hypot(z.real, z.imag)
    is_zero = (z.real == 0) & (z.imag == 0)
    return _core.where(is_zero, 0, _core.hypot(_core.where(is_zero, 1, z.real), z.imag))


def square_root(z: ComplexTensor) -> ComplexTensor:
    """The smaller part comes from a quotient, so a negative number's root has no real part."""
    is_left = z.real < 0
    larger = _core.sqrt(magnitude(z) / 2 + _core.where(is_left, -z.real, z.real) / 2)
    smaller = z.imag / _core.where(larger == 0, 1, 2 * larger)
    sign = _core.copysign(1, _core.detach(z.imag))
    return ComplexTensor(
        _core.where(is_left, sign * smaller, larger), _core.where(is_left, sign * larger, smaller)
    )


def whole_power(z: ComplexTensor, exponent: int) -> ComplexTensor:
    """Products keep 1j ** 2 exactly -1, which a sine and a cosine do not."""
    if exponent == 1:
        return ComplexTensor(_core.clone(z.real), _core.clone(z.imag))
    half = whole_power(z, exponent // 2)
    square = product(_core.mul, half, half)
    return product(_core.mul, square, z) if exponent % 2 else square


def power(z: Any, exponent: Any) -> Any:
    if not isinstance(z, ComplexTensor) or holds_complex(exponent):
        return NotImplemented
    if isinstance(exponent, int | float):
        if exponent == 0.5:
            return square_root(z)
        if exponent and exponent % 1 == 0 and abs(exponent) < 100:
            return whole_power(z if exponent > 0 else divide(1, z), int(abs(exponent)))
    return polar(magnitude(z) ** exponent, angle(z) * exponent)


def equal(a: Any, b: Any) -> Tensor:
    return _core.eq(part_of(a, "real"), part_of(b, "real")) & _core.eq(
        part_of(a, "imag"), part_of(b, "imag")
    )


def is_close(a: Any, b: Any, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    close: Tensor = equal(a, b) | (abs(a - b) <= atol + rtol * abs(b)) & _core.isfinite(a - b)
    return close | _core.isnan(a) & _core.isnan(b) if equal_nan else close


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(by_part, name) for name in BY_PART},
    **{name: functools.partial(real_only, name) for name in ("eye", "ones", "ones_like")},
    **{
        name: functools.partial(product, getattr(_core, name))
        for name in ("matmul", "mul", "outer", "tensordot")
    },
    "abs": magnitude,
    "conj": conjugate,
    "device_of": lambda z: _core.device_of(z.real),
    "dim": lambda z, axis: _core.dim(z.real, axis),
    "div": divide,
    "eq": equal,
    "exp": lambda z: polar(_core.exp(z.real), z.imag),
    "imag": lambda z: z.imag,
    "isclose": is_close,
    "isfinite": lambda z: _core.isfinite(z.real) & _core.isfinite(z.imag),
    "isinf": lambda z: _core.isinf(z.real) | _core.isinf(z.imag),
    "isnan": lambda z: _core.isnan(z.real) | _core.isnan(z.imag),
    "log": lambda z: from_parts(_core.log(magnitude(z)), angle(z)),
    "ne": lambda a, b: ~equal(a, b),
    "numel": lambda z: _core.numel(z.real),
    "pow": power,
    "real": lambda z: z.real,
    "reciprocal": lambda z: divide(1, z),
    "sqrt": square_root,
    "square": lambda z: product(_core.mul, z, z),
    "vecdot": lambda a, b, axis: product(
        lambda x, y: _core.vecdot(x, y, axis=axis), _core.conj(a), b
    ),
}


def as_operand(value: Any) -> Any:
    is_foreign_array = hasattr(value, "__array__") and not isinstance(value, Tensor | ComplexTensor)
    return asarray(value) if is_foreign_array and hasattr(value, "__len__") else value


def call(function: str, arguments: tuple[Any, ...]) -> Any:
    """Returns NotImplemented if no argument is complex, or if the function takes none that is."""
    has_dtype = any(isinstance(find_dtype(x), ComplexDType) for x in arguments)
    if function not in FUNCTIONS or not (has_dtype or holds_complex(arguments)):
        return NotImplemented
    given = dict(zip(signature_of(function).parameters, arguments, strict=False))
    if given.pop("out", None) is not None:
        return NotImplemented
    return FUNCTIONS[function](*map(as_operand, given.values()))


def operator(function: str, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: ComplexTensor, *other: Any) -> Any:
        if not all(isinstance(x, int | float | complex) or hasattr(x, "dtype") for x in other):
            return NotImplemented
        return call(function, (*other, self) if is_reflected else (self, *other))

    return method


def in_place(function: str) -> Callable[..., Any]:
    def method(self: ComplexTensor, other: Any) -> Any:
        return _core.copy_(self, call(function, (self, other)))

    return method


ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "pow": "pow"}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": operator(name) for name in ("abs", "eq", "matmul", "ne", "neg")},
    **{f"__{name}__": operator(function) for name, function in ARITHMETIC.items()},
    **{f"__r{name}__": operator(function, True) for name, function in ARITHMETIC.items()},
    **{f"__i{name}__": in_place(function) for name, function in ARITHMETIC.items()},
    **{"__pos__": operator("positive"), "__rmatmul__": operator("matmul", True)},
}
