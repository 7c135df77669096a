# SPDX-License-Identifier: MIT
"""
The array API's linear algebra, for real numbers. The matrices are the last two axes.

LAPACK factorizes them on the host and in float64, whatever their device and dtype.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from . import _core
from ._core import Tensor, cross, matmul, outer, vecdot
from ._dtypes import FLOATS, finfo, promote
from ._errors import refusal
from ._exchange import converted
from ._join import position_among
from ._linalg import tensordot
from ._reduce import in_dtype
from ._spellings import takes_aliases
from ._types import DType, Ints
from ._views import as_ints, matrix_transpose

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

# A matrix that is singular, or is not positive definite, is a bad value like any other.
LinAlgError = ValueError


class Eigh(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class Slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """A view of the diagonal that lies `offset` places above the main one."""
    return _core.diagonal(x, offset)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    """The sum of diagonal(). Integers widen to 64 bits, unless `dtype` says otherwise."""
    return in_dtype(_core.trace, x, dtype, offset)


@takes_aliases
def vector_norm(
    x: Tensor, /, ord: float = 2, axis: Ints | None = None, keepdims: bool = False
) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord). The order 0 counts, and an infinite one gives an extreme."""
    return _core.vector_norm(abs(x) if "complex" in x.dtype.name else x, ord, axis, keepdims)


@takes_aliases
def matrix_norm(
    x: Tensor, /, ord: float | Literal["fro", "nuc"] = "fro", *, keepdims: bool = False
) -> Tensor:
    """Frobenius's norm, the sum of the singular values, or the norm of order 1, 2 or inf, or -."""
    if not isinstance(ord, str):
        return _core.matrix_norm(x, ord, keepdims)
    if not position_among("ord", ord, ("fro", "nuc")):
        return vector_norm(x, 2, (-2, -1), keepdims)
    return _core.sum(_core.unsqueeze(_core.svdvals(x), -1), (-2, -1), keepdims)


@takes_aliases
def norm(
    x: Tensor,
    /,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Ints | None = None,
    keepdims: bool = False,
) -> Tensor:
    """As in NumPy and PyTorch: vector_norm() along one axis, and matrix_norm() along two."""
    if ord is None:
        return vector_norm(x, 2, axis, keepdims)
    axes = as_ints(range(x.ndim) if axis is None else axis)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise refusal(ValueError, f"there is no norm of order {ord!r} over {len(axes)} axes")
    result = matrix_norm(_core.moveaxis(x, axes, (-2, -1)), ord)
    return _core.unsqueeze(result, axes) if keepdims else result


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The x of x1 @ x = x2, where `x2` is one vector, or matrices that broadcast with `x1`."""
    return _core.solve(x1, x2)


def solve_triangular(x1: Tensor, x2: Tensor, /, *, upper: bool) -> Tensor:
    """solve() with one triangle of `x1`."""
    return _core.solve_triangular(x1, x2, upper)


def inv(x: Tensor, /) -> Tensor:
    """The inverse. A singular matrix is a ValueError."""
    return _core.inv(x)


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """The product of `n` times `x`, or of its inverse if `n` is negative."""
    return _core.matrix_power(x, n)


def det(x: Tensor, /) -> Tensor:
    """The determinant."""
    return _core.det(x)


def slogdet(x: Tensor, /) -> Slogdet:
    """The determinant's sign, and the logarithm of its magnitude, which does not overflow."""
    logarithm, sign = _core.slogdet(x)
    return Slogdet(sign, logarithm)


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The triangular L of x = L @ L.mT, or L.mT. It reads that same triangle of `x`."""
    return _core.cholesky(x, upper)


def qr(x: Tensor, /, mode: Literal["reduced", "complete"] = "reduced") -> QR:
    """x = Q @ R, with orthonormal columns in Q. A complete Q is square."""
    return QR(*_core.qr(x, position_among("mode", mode, ("reduced", "complete"))))


def eigh(x: Tensor, /) -> Eigh:
    """The eigenvalues, ascending, and as columns the eigenvectors. It reads the lower triangle."""
    return Eigh(*_core.eigh(x))


def eigvalsh(x: Tensor, /) -> Tensor:
    """The eigenvalues of eigh()."""
    return _core.eigvalsh(x)


def svd(x: Tensor, /, full_matrices: bool = True) -> SVD:
    """x = U @ diag(S) @ Vh, with S descending. With `full_matrices`, U and Vh are square."""
    s, u, vh = _core.svd(x, full_matrices)
    return SVD(u, s, vh)


def svdvals(x: Tensor, /) -> Tensor:
    """The S of svd()."""
    return _core.svdvals(x)


def cond(x: Tensor, /) -> Tensor:
    """The condition number, which is the largest singular value over the smallest."""
    values = _core.svdvals(x)
    return _core.where(values[..., 0] == 0, math.inf, values[..., 0] / values[..., -1])


def pinv(x: Tensor, /, rcond: float | None = None, *, rtol: float | Tensor | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` or `rcond` times the largest count as 0."""
    if rcond is not None and rtol is not None:
        raise refusal(TypeError, "a keyword is given under two names")
    return _core.pinv(x, rtol if rcond is None else rcond)


def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """How many singular values are over `rtol` times the largest."""
    return _core.matrix_rank(x, rtol)


def lstsq(a: Tensor, b: Tensor, /, rcond: float | None = None) -> LeastSquares:
    """
    The shortest x that brings a @ x nearest to `b`; the squared distance for each column of `b`;
    and the rank and the singular values of `a`. `rcond` is the `rtol` of pinv().

    As in NumPy, all of it is in float64, and so is the epsilon of the default `rcond`. With that of
    float32, a fit to many rows would drop its weaker columns.
    """
    dtype, device = promote(a.dtype, b.dtype), a.device
    host = "fake" if _core.is_fake(a) else "cpu"
    a, b = (converted(x, DType.float64, host, None) for x in (a, b))
    if rcond is not None and rcond < 0:
        rcond = finfo(DType.float64).eps
    solution = _core.pinv(a, rcond) @ b
    is_vector = b.ndim == 1
    fitted = (a @ solution[..., None])[..., 0] if is_vector else a @ solution
    residuals = _core.sum(_core.square(fitted - b), -1 if is_vector else -2, is_vector)
    solution, residuals, values = (
        converted(x, dtype if dtype in FLOATS else DType.float32, device, None)
        for x in (solution, residuals, _core.svdvals(a))
    )
    rank = converted(_core.matrix_rank(a, rcond), None, device, None)
    return LeastSquares(solution, residuals, rank, values)
