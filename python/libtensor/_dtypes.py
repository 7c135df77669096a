# SPDX-License-Identifier: MIT
"""The limits and kinds of dtypes, and type promotion."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _core
from ._complex import ComplexTensor
from ._core import Tensor
from ._errors import refusal
from ._types import ComplexDType, DType, Number, complex_dtype, find_dtype

__all__ = ["can_cast", "finfo", "iinfo", "isdtype", "promote", "result_type"]

AnyDType: TypeAlias = DType | ComplexDType
Kind: TypeAlias = AnyDType | str | tuple[AnyDType | str, ...]

SIGNED = (DType.int8, DType.int16, DType.int32, DType.int64)
UNSIGNED = (DType.uint8, DType.uint16, DType.uint32, DType.uint64)
FLOATS = (DType.float16, DType.bfloat16, DType.float32, DType.float64)
KINDS: dict[str, tuple[AnyDType, ...]] = {
    "bool": (DType.bool,),
    "signed integer": SIGNED,
    "unsigned integer": UNSIGNED,
    "integral": SIGNED + UNSIGNED,
    "real floating": FLOATS,
    "complex floating": (*ComplexDType,),
    "numeric": (*SIGNED, *UNSIGNED, *FLOATS, *ComplexDType),
}

# The bits of the fraction, and the largest exponent.
FLOAT_FORMATS = dict(zip(FLOATS, [(10, 15), (7, 127), (23, 127), (52, 1023)], strict=True))


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """smallest_normal."""
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def dtype_of(given: object) -> AnyDType:
    dtype = given.dtype if isinstance(given, Tensor | ComplexTensor) else find_dtype(given)
    if dtype is None:
        raise refusal(TypeError, f"expected a dtype such as libtensor.float32, not {given!r}")
    return dtype


def parts_dtype(dtype: AnyDType) -> DType:
    return dtype.parts if isinstance(dtype, ComplexDType) else dtype


def default_dtype(value: Number | complex | Tensor) -> AnyDType:
    if isinstance(value, complex):
        return ComplexDType.complex64
    if isinstance(value, bool):
        return DType.bool
    if isinstance(value, int | float):
        return DType.int64 if isinstance(value, int) else DType.float32
    return _core.detach(value).dtype


def finfo(type: DType | Tensor, /) -> FloatInfo:
    """The limits of a float dtype, or of a complex one's parts."""
    dtype = parts_dtype(dtype_of(type))
    if dtype not in FLOATS:
        raise refusal(TypeError, f"{dtype} is not a float (see iinfo)")
    fraction, exponent = FLOAT_FORMATS[dtype]
    eps = 2.0**-fraction
    largest = (2 - eps) * 2.0**exponent
    return FloatInfo(8 * dtype.itemsize, eps, largest, -largest, 2.0 ** (1 - exponent), dtype)


def iinfo(type: DType | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = dtype_of(type)
    if isinstance(dtype, ComplexDType) or dtype not in KINDS["integral"]:
        raise refusal(TypeError, f"{dtype} is not an integer (see finfo)")
    bits = 8 * dtype.itemsize
    lowest = -(1 << bits - 1) if dtype in SIGNED else 0
    return IntegerInfo(bits, lowest + (1 << bits) - 1, lowest, dtype)


def isdtype(dtype: AnyDType, kind: Kind) -> bool:
    """Whether `dtype` matches `kind`: a dtype, a name such as "integral", or a tuple of these."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return dtype_of(dtype) is dtype_of(kind)
    if kind not in KINDS:
        raise refusal(ValueError, f"{kind!r} is not one of {', '.join(KINDS)}")
    return dtype_of(dtype) in KINDS[kind]


def promote(a: AnyDType, b: AnyDType, /) -> Any:
    """The dtype to which an op promotes tensors of these two dtypes."""
    common = DType(_core.promote(parts_dtype(a), parts_dtype(b)))
    is_complex = isinstance(a, ComplexDType) or isinstance(b, ComplexDType)
    return complex_dtype(common) if is_complex else common


def kind_rank(dtype: AnyDType) -> int:
    return 3 if isinstance(dtype, ComplexDType) else (dtype is not DType.bool) + (dtype in FLOATS)


def result_type(*arrays_and_dtypes: Tensor | DType | Number) -> Any:
    """The promoted dtype. A number counts only if its kind is higher (bool < int < float)."""
    weak = [default_dtype(x) for x in arrays_and_dtypes if isinstance(x, int | float | complex)]
    strong = [dtype_of(x) for x in arrays_and_dtypes if not isinstance(x, int | float | complex)]
    if not strong:
        raise refusal(ValueError, "at least one tensor or dtype is needed")
    # Floats go first: int64 and uint64 have no common dtype, but each has one with a float.
    common = functools.reduce(promote, sorted(strong, key=kind_rank, reverse=True))
    if ComplexDType.complex64 in weak:
        return promote(common, ComplexDType.complex64)
    return max(common, *weak, key=kind_rank) if weak else common


def can_cast(from_: DType | Tensor, to: DType, /) -> bool:
    """Whether `from_` promotes to `to`, and the two are both integers, both floats or both bool."""
    source, target = dtype_of(from_), dtype_of(to)
    if isinstance(target, ComplexDType):
        return kind_rank(source) > 1 and promote(source, target) is target
    if kind_rank(source) != kind_rank(target) or (source in SIGNED and target in UNSIGNED):
        return False
    return source is target or source.itemsize < target.itemsize
