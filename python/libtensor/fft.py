# SPDX-License-Identifier: MIT
"""
The array API's discrete Fourier transforms.

`n`, or `s` for several axes, is the signal's length, to which the input is cut or padded. `norm`
says which direction is divided by that length. The transforms take real and complex tensors alike.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

from . import _core
from ._complex import ComplexTensor, from_parts, view_as_complex, view_as_real
from ._complex_ops import conjugate
from ._core import Tensor
from ._errors import refusal
from ._exchange import asarray
from ._join import position_among, roll
from ._spellings import takes_aliases
from ._types import DType, Ints
from ._views import as_ints

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Signal: TypeAlias = Tensor | ComplexTensor
Norm: TypeAlias = Literal["backward", "ortho", "forward"]
Lengths: TypeAlias = Sequence[int] | None


def as_complex(x: Signal) -> ComplexTensor:
    x = asarray(x)
    return x if isinstance(x, ComplexTensor) else from_parts(x, _core.zeros_like(x))


def length_of(n: int | None) -> int:
    if n is not None and operator.index(n) < 1:
        raise refusal(ValueError, f"a signal cannot have the length {n}")
    return n or 0


def number_of(norm: Norm | None, is_swapped: bool = False) -> int:
    """NumPy's and PyTorch's None is "backward". Swapping exchanges that with "forward"."""
    number = position_among("norm", norm or "backward", get_args(Norm))
    return 2 - number if is_swapped else number


@takes_aliases
def fft(
    x: Signal, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ComplexTensor:
    """The transform along one axis."""
    pairs = view_as_real(as_complex(x))
    return view_as_complex(_core.fft(pairs, axis, length_of(n), number_of(norm)))


@takes_aliases
def ifft(
    x: Signal, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ComplexTensor:
    """The inverse of fft()."""
    pairs = view_as_real(as_complex(x))
    return view_as_complex(_core.ifft(pairs, axis, length_of(n), number_of(norm)))


@takes_aliases
def rfft(
    x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ComplexTensor:
    """The first n // 2 + 1 terms of a real signal's transform. The others mirror them."""
    return view_as_complex(_core.rfft(x, axis, length_of(n), number_of(norm)))


@takes_aliases
def irfft(x: Signal, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of rfft(). A signal of odd length needs its `n`."""
    return _core.irfft(view_as_real(as_complex(x)), axis, length_of(n), number_of(norm))


@takes_aliases
def hfft(x: Signal, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real transform of a signal whose second half mirrors `x`, conjugated."""
    pairs = view_as_real(conjugate(as_complex(x)))
    return _core.irfft(pairs, axis, length_of(n), number_of(norm, is_swapped=True))


@takes_aliases
def ihfft(
    x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ComplexTensor:
    """The inverse of hfft()."""
    z = view_as_complex(_core.rfft(x, axis, length_of(n), number_of(norm, is_swapped=True)))
    return ComplexTensor(z.real, -z.imag)


def steps_of(x: Signal, s: Lengths, axes: Ints | None) -> list[tuple[int | None, int]]:
    """Returns each axis with its length, where -1 in `s` keeps the input's."""
    axes = as_ints(range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes)
    if not axes or (s is not None and len(s) != len(axes)):
        raise refusal(ValueError, f"`s` {s} and `axes` {axes} must name the same one or more axes")
    if s is None:
        return [(None, axis) for axis in axes]
    return [(_core.dim(x, axis) if n == -1 else n, axis) for n, axis in zip(s, axes, strict=True)]


def along_each(
    x: Signal, steps: list[tuple[int | None, int]], norm: Norm, is_inverse: bool
) -> ComplexTensor:
    z = as_complex(x)
    for n, axis in steps:
        z = (ifft if is_inverse else fft)(z, n, axis, norm)
    return z


@takes_aliases
def fftn(
    x: Signal, /, s: Lengths = None, axes: Ints | None = None, norm: Norm = "backward"
) -> ComplexTensor:
    """The transform along several axes: by default all, or the last len(s)."""
    return along_each(x, steps_of(x, s, axes), norm, is_inverse=False)


@takes_aliases
def ifftn(
    x: Signal, /, s: Lengths = None, axes: Ints | None = None, norm: Norm = "backward"
) -> ComplexTensor:
    """The inverse of fftn()."""
    return along_each(x, steps_of(x, s, axes), norm, is_inverse=True)


@takes_aliases
def rfftn(
    x: Tensor, /, s: Lengths = None, axes: Ints | None = None, norm: Norm = "backward"
) -> ComplexTensor:
    """rfft() along the last of the axes, and fft() along the others."""
    *others, last = steps_of(x, s, axes)
    return along_each(rfft(x, *last, norm), others, norm, is_inverse=False)


@takes_aliases
def irfftn(
    x: Signal, /, s: Lengths = None, axes: Ints | None = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of rfftn()."""
    *others, last = steps_of(x, s, axes)
    return irfft(along_each(x, others, norm, is_inverse=True), *last, norm)


@takes_aliases
def fft2(
    x: Signal, /, s: Lengths = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> ComplexTensor:
    """fftn() along the last two axes."""
    return fftn(x, s, axes, norm)


@takes_aliases
def ifft2(
    x: Signal, /, s: Lengths = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> ComplexTensor:
    """ifftn() along the last two axes."""
    return ifftn(x, s, axes, norm)


@takes_aliases
def rfft2(
    x: Tensor, /, s: Lengths = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> ComplexTensor:
    """rfftn() along the last two axes."""
    return rfftn(x, s, axes, norm)


@takes_aliases
def irfft2(
    x: Signal, /, s: Lengths = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """irfftn() along the last two axes."""
    return irfftn(x, s, axes, norm)


def frequencies(steps: Tensor, n: int, d: float, dtype: DType | None) -> Tensor:
    dtype = dtype or DType.float32
    wide = DType(_core.promote(dtype, DType.float32))
    return _core.cast(_core.cast(steps, wide) / (length_of(n) * d), dtype)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DType | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each term of fft(), for `n` samples that are `d` apart."""
    steps = _core.arange(-(n // 2), n - n // 2, 1, None, device)
    return frequencies(roll(steps, -(n // 2)), n, d, dtype)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DType | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each term of rfft()."""
    return frequencies(_core.arange(0, n // 2 + 1, 1, None, device), n, d, dtype)


def shifted(x: Tensor, axes: Ints | None, sign: int) -> Tensor:
    axes = as_ints(range(x.ndim) if axes is None else axes)
    return _core.roll(x, [sign * (_core.dim(x, axis) // 2) for axis in axes], axes)


@takes_aliases
def fftshift(x: Tensor, /, axes: Ints | None = None) -> Tensor:
    """Moves the term of frequency 0 to the middle of each axis: by default, of all."""
    return shifted(x, axes, 1)


@takes_aliases
def ifftshift(x: Tensor, /, axes: Ints | None = None) -> Tensor:
    """The inverse of fftshift()."""
    return shifted(x, axes, -1)
