# SPDX-License-Identifier: MIT
"""Everyday functions of PyTorch and NumPy that are a line or two over the library's own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

from . import _core, linalg
from ._complex import ComplexTensor, from_parts
from ._core import Tensor
from ._dtypes import finfo, isdtype
from ._elementwise import Operand, isclose
from ._errors import refusal
from ._exchange import as_arrays, asarray
from ._join import cat, repeat
from ._spellings import takes_aliases
from ._types import DType, Ints
from ._views import as_ints, unstack

__all__ = [
    "addmm",
    "allclose",
    "amax",
    "amin",
    "angle",
    "append",
    "array_equal",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "bucketize",
    "column_stack",
    "deg2rad",
    "diag",
    "diagonal",
    "digitize",
    "dot",
    "flatnonzero",
    "fliplr",
    "flipud",
    "hstack",
    "index_add",
    "index_add_",
    "index_select",
    "is_complex",
    "is_floating_point",
    "is_tensor",
    "kron",
    "nan_to_num",
    "narrow",
    "norm",
    "rad2deg",
    "ravel",
    "repeat_interleave",
    "trace",
    "unbind",
    "unflatten",
    "unique",
    "unravel_index",
    "vstack",
]


def is_tensor(value: object, /) -> bool:
    """Whether it is one of our tensors, real or complex."""
    return isinstance(value, Tensor | ComplexTensor)


def is_floating_point(x: Tensor, /) -> bool:
    """Whether the dtype is a real float."""
    return isdtype(x.dtype, "real floating")


def is_complex(x: Tensor | ComplexTensor, /) -> bool:
    """Whether the dtype is complex."""
    return isinstance(x, ComplexTensor)


def complex(real: Tensor, imag: Tensor) -> ComplexTensor:
    """The complex numbers with copies of these parts, which broadcast and promote."""
    return from_parts(_core.clone(real), _core.clone(imag))


def angle(x: Tensor | ComplexTensor, /) -> Tensor:
    """The angle of each number from the positive real axis, from -pi to pi."""
    return _core.atan2(_core.imag(x), _core.real(x))  # type: ignore[arg-type]


def inverse(a: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """
    Elementwise: neg for floats, and bitwise_not for integers and bool. It refuses square matrices
    of floats, of which PyTorch's inverse() is linalg.inv().
    """
    if isinstance(a, Tensor) and a.ndim > 1 and a.shape[-2] == a.shape[-1] and is_floating_point(a):
        raise refusal(TypeError, "write linalg.inv() to invert a matrix, or neg() to negate it")
    return _core.inverse(a, out=out)


def allclose(
    a: Operand, b: Operand, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether isclose() holds everywhere."""
    if isinstance(a, Sequence) or isinstance(b, Sequence):
        a, b = as_arrays((a, b))
    return bool(_core.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a: object, b: object, /) -> bool:
    """Whether the two have the same shape and the same elements. It is PyTorch's equal()."""
    x, y = as_arrays((a, b))
    return x.shape == y.shape and bool(_core.all(x == y))


def nan_to_num(
    x: Tensor, /, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces each NaN and each infinity: by default with 0, and with the dtype's limits."""
    if isinstance(x, ComplexTensor):
        return from_parts(*(nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag)))
    if not is_floating_point(x):
        return _core.clone(x)
    largest = finfo(x.dtype).max
    result = _core.where(x == math.inf, largest if posinf is None else posinf, x)
    result = _core.where(x == -math.inf, -largest if neginf is None else neginf, result)
    return _core.where(_core.isnan(x), nan, result)


@takes_aliases
def amax(x: Tensor, /, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
    """max(), which under this name takes PyTorch's keywords too."""
    return _core.max(x, axis, keepdims=keepdims)


@takes_aliases
def amin(x: Tensor, /, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
    """min(), which under this name takes PyTorch's keywords too."""
    return _core.min(x, axis, keepdims=keepdims)


@takes_aliases
def norm(
    x: Tensor,
    /,
    p: float | Literal["fro"] = "fro",
    axis: Ints | None = None,
    keepdims: bool = False,
) -> Tensor:
    """PyTorch's norm(), which is linalg.vector_norm() even for a matrix."""
    return linalg.vector_norm(x, 2 if p == "fro" else p, axis, keepdims)


def dot(a: Tensor, b: Tensor, /) -> Tensor:
    """The product of vectors or matrices. With more axes NumPy's dot() is not matmul()."""
    if not (0 < a.ndim <= 2 and 0 < b.ndim <= 2):
        raise refusal(ValueError, f"{a.shape} by {b.shape} needs mul(), matmul() or tensordot()")
    return a @ b


def addmm(x: Tensor, a: Tensor, b: Tensor, /, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * x + alpha * (a @ b). If `beta` is 0, even a NaN in `x` is left out."""
    return alpha * (a @ b) + (beta * x if beta else _core.zeros_like(x))


def kron(a: Tensor, b: Tensor, /) -> Tensor:
    """Kronecker's product, in which each element of `a` becomes a block: itself times `b`."""
    ndim = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    blocks = _core.reshape(a, [n for m in outer for n in (m, 1)])
    blocks = blocks * _core.reshape(b, [n for m in inner for n in (1, m)])
    return _core.reshape(blocks, [m * n for m, n in zip(outer, inner, strict=True)])


def deg2rad(x: Tensor, /) -> Tensor:
    """Degrees as radians."""
    return x * (math.pi / 180)


def rad2deg(x: Tensor, /) -> Tensor:
    """Radians as degrees."""
    return x * (180 / math.pi)


def bucketize(x: Tensor, boundaries: Tensor, /, *, right: bool = False) -> Tensor:
    """How many of the ascending `boundaries` are below each element, or with `right` not above."""
    return _core.searchsorted(boundaries, x, right, None)


def digitize(x: Tensor, /, bins: Tensor | Sequence[float], right: bool = False) -> Tensor:
    """NumPy's bucketize(), whose `right` says the opposite. The edges `bins` must ascend."""
    x, edges = as_arrays((x, bins))
    if not _core.all(edges[:-1] <= edges[1:]):
        raise refusal(ValueError, "`bins` do not ascend")
    return bucketize(x, edges, right=not right)


def unravel_index(indices: Tensor | int, /, shape: Ints) -> tuple[Tensor, ...]:
    """The position along each axis of the elements that have these row-major positions."""
    flat, extents = asarray(indices), as_ints(shape)
    if not isdtype(flat.dtype, "integral"):
        raise refusal(TypeError, f"`indices` are {flat.dtype.name}, and must be integers")
    flat = _core.cast(flat, DType.int64)
    if _core.any((flat < 0) | (flat >= math.prod(extents))):
        raise refusal(IndexError, f"`indices` do not all lie in {extents}")
    return tuple(flat // math.prod(extents[axis + 1 :]) % n for axis, n in enumerate(extents))


def diagonal(x: Tensor, /, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two axes, as the last axis. linalg.diagonal() takes the last two."""
    return _core.diagonal(_core.moveaxis(x, (dim1, dim2), (-2, -1)), offset)


def trace(x: Tensor, /, offset: int = 0) -> Tensor:
    """The sum of diagonal()."""
    return _core.sum(diagonal(x, offset), -1, False)


@takes_aliases
def diag(x: Tensor, /, k: int = 0) -> Tensor:
    """A copy of a matrix's diagonal `k`, or the matrix that has a vector there."""
    if x.ndim == 2:
        return _core.clone(_core.diagonal(x, k))
    if x.ndim != 1:
        raise refusal(ValueError, f"`x` {x.shape} is not a vector or a matrix")
    above, below = max(k, 0), max(-k, 0)
    return _core.pad(_core.diag_embed(x), (0, 1), (below, above), (above, below), 0, 0)


def ravel(x: Tensor, /) -> Tensor:
    """The elements as a vector."""
    return _core.reshape(x, -1)


def flatnonzero(x: Tensor, /) -> Tensor:
    """The row-major positions of the elements that are not zero."""
    return ravel(_core.argwhere(ravel(x)))


@takes_aliases
def unflatten(x: Tensor, /, axis: int, sizes: Ints) -> Tensor:
    """Splits one axis into several, of which one may be -1."""
    _core.dim(x, axis)
    axis %= x.ndim
    return _core.reshape(x, (*x.shape[:axis], *as_ints(sizes), *x.shape[axis + 1 :]))


@takes_aliases
def narrow(x: Tensor, /, axis: int, start: int, length: int) -> Tensor:
    """A view of `length` positions along an axis. They must all exist."""
    extent = _core.dim(x, axis)
    first = start + extent if start < 0 else start
    if not 0 <= first <= first + length <= extent:
        raise refusal(IndexError, f"{length} positions from {start} do not fit in {extent}")
    return _core.slice_axes(x, axis, first, first + length, 1)


@takes_aliases
def unbind(x: Tensor, /, axis: int = 0) -> tuple[Tensor, ...]:
    """unstack()."""
    return unstack(x, axis=axis)


@takes_aliases
def index_select(x: Tensor, /, axis: int, index: Tensor) -> Tensor:
    """take() along an axis."""
    return _core.take(x, index, axis)


def key_along(x: Tensor, axis: int, index: Tensor) -> tuple[object, ...]:
    _core.dim(x, axis)
    return *[slice(None)] * (axis % x.ndim), index


@takes_aliases
def index_add(x: Tensor, /, axis: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy of `x` in which each slice of `source` is added to the slice that `index` gives."""
    return _core.index_put(x, key_along(x, axis, index), source, True)


@takes_aliases
def index_add_(x: Tensor, /, axis: int, index: Tensor, source: Tensor) -> Tensor:
    """index_add() in place."""
    return _core.index_put_(x, key_along(x, axis, index), source, True)


@takes_aliases
def repeat_interleave(x: Tensor, /, repeats: int | Tensor, axis: int | None = None) -> Tensor:
    """repeat(), under PyTorch's name for it."""
    return repeat(x, repeats, axis)


@takes_aliases
def array_split(x: Tensor, /, sections: Ints, axis: int = 0) -> tuple[Tensor, ...]:
    """Views of that many nearly equal parts; or, for a list, of the parts between its positions."""
    extent, cuts = _core.dim(x, axis), as_ints(sections)
    if not isinstance(sections, Sequence) and not getattr(sections, "ndim", False):
        if cuts[0] < 1:
            raise refusal(ValueError, f"`sections` is {cuts[0]}, and must be at least 1")
        size, longer = divmod(extent, cuts[0])
        cuts = tuple(part * size + min(part, longer) for part in range(1, cuts[0]))
    return tuple(_core.slice_axes(x, axis, *ends, 1) for ends in pairwise((0, *cuts, extent)))


def fliplr(x: Tensor, /) -> Tensor:
    """flip() along the second axis."""
    return _core.flip(x, 1)


def flipud(x: Tensor, /) -> Tensor:
    """flip() along the first axis."""
    return _core.flip(x, 0)


def append(x: Tensor, /, values: object, axis: int | None = None) -> Tensor:
    """concat() of the two, which without `axis` are flattened."""
    return cat(as_arrays((x, values)), axis)


def atleast_1d(x: object, /) -> Tensor:
    """asarray(), with an axis added if it has none."""
    y = asarray(x)
    return y if y.ndim else y[None]


def atleast_2d(x: object, /) -> Tensor:
    """asarray(), with axes added in front until it has two."""
    y = atleast_1d(x)
    return y if y.ndim > 1 else y[None]


def hstack(arrays: Sequence[Tensor], /) -> Tensor:
    """Joins vectors end to end, and matrices side by side."""
    parts = [atleast_1d(x) for x in as_arrays(arrays)]
    return _core.cat(parts, int(any(x.ndim > 1 for x in parts)))


def vstack(arrays: Sequence[Tensor], /) -> Tensor:
    """Joins rows and matrices one below another."""
    return _core.cat([atleast_2d(x) for x in as_arrays(arrays)], 0)


def column_stack(arrays: Sequence[Tensor], /) -> Tensor:
    """Joins columns and matrices side by side."""
    return _core.cat([x if x.ndim > 1 else ravel(x)[:, None] for x in as_arrays(arrays)], 1)


def unique(
    x: Tensor,
    /,
    *,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """unique_values(), always sorted, and in a tuple any other parts of unique_all() asked for."""
    wanted = return_index, return_inverse, return_counts
    if not any(wanted):
        return _core.unique_values(x)
    if wanted == (False, False, True):
        return _core.unique_counts(x)
    values, *others = _core.unique_all(x)
    return values, *(part for part, is_wanted in zip(others, wanted, strict=True) if is_wanted)
