# SPDX-License-Identifier: MIT
"""Linear algebra against NumPy, and its gradients against PyTorch."""

import numpy as np
import pytest
import torch
from peers import NUMBERS, Call, against_peers

import libtensor as lt

WIDE = ["float32", "float64"]
pytestmark = pytest.mark.usefixtures("on_cpu")


def matrices(d, rows, columns, stack=None):
    """The singular values lie apart and between 1 and 2, so that no result is ill-conditioned."""
    stack = d.shape(0, 2) if stack is None else stack
    k = min(rows, columns)
    u, v = (np.linalg.qr(d.arrays.normal(size=(*stack, n, n)))[0][..., :k] for n in (rows, columns))
    x = u * np.linspace(1, 2, k) @ v.swapaxes(-1, -2)
    return d.laid_out(x.astype(d.dtype))


def squares(d, stack=None):
    size = d.extent(1)
    return matrices(d, size, size, stack)


def positive(d):
    x = squares(d).astype("f8")
    x = x @ x.swapaxes(-1, -2)
    return d.laid_out(((x + x.swapaxes(-1, -2)) / 2).astype(d.dtype))


def everywhere(operands, function):
    """`function` takes a library's linalg and the operands."""
    ours, numpy, pytorch = (
        lambda *x, module=module: function(module.linalg, *x) for module in (lt, np, torch)
    )
    return Call(operands, ours, numpy, pytorch, data=len(operands), sums=True)


@against_peers(WIDE)
def test_solve(d):
    stack = d.shape(0, 2)
    a = squares(d, d.narrowed(stack))
    b = d.array((*stack, a.shape[-1], d.extent(1)), special=False)
    # With as many axes as `a`, NumPy 1 and PyTorch cannot take `b` for a stack of vectors.
    a = a[(None,) * (b.ndim - a.ndim)]
    return everywhere([a, b], lambda linalg, a, b: linalg.solve(a, b))


@against_peers(WIDE)
def test_solve_with_a_vector(d):
    a = squares(d)
    call = everywhere(
        [a, d.array(a.shape[-1:], special=False)], lambda linalg, a, b: linalg.inv(a) @ b
    )
    call.ours = lt.linalg.solve
    return call


@against_peers(WIDE)
def test_solve_triangular(d):
    a, upper = positive(d), d.flag()
    return Call(
        [a, d.array((*a.shape[:-1], d.extent(1)), special=False)],
        lambda a, b: lt.linalg.solve_triangular(a, b, upper=upper),
        lambda a, b: np.linalg.solve((np.triu if upper else np.tril)(a), b),
        lambda a, b: torch.linalg.solve_triangular(a, b, upper=upper),
        data=2,
        sums=True,
    )


@against_peers(WIDE)
def test_inverse_and_determinants(d):
    return everywhere(
        [squares(d) / 1.5], lambda linalg, x: (linalg.inv(x), linalg.det(x), linalg.slogdet(x)[1])
    )


@against_peers(WIDE)
def test_matrix_power(d):
    n = d.choice([-5, -1, 1, 2, 3, 6])
    return everywhere([squares(d) / 1.5], lambda linalg, x: linalg.matrix_power(x, n))


@against_peers(WIDE)
def test_cholesky(d):
    call = everywhere([positive(d)], lambda linalg, x: linalg.cholesky(x))
    if d.flag():
        call.ours = lambda x: lt.linalg.cholesky(x, upper=True).mT
    return call


@against_peers(WIDE)
def test_qr(d):
    columns, mode = d.extent(1), "reduced" if d.distinct else d.choice(["reduced", "complete"])
    x = matrices(d, d.extent(columns if d.distinct else 1), columns)
    return everywhere([x], lambda linalg, x: tuple(linalg.qr(x, mode=mode)))


@against_peers(WIDE)
def test_eigh(d):
    def results(linalg, x):
        values, vectors = linalg.eigh(x)
        return values, vectors * vectors, linalg.eigvalsh(x)

    return everywhere([positive(d)], results)


@against_peers(WIDE)
def test_svd(d):
    x, full = matrices(d, d.extent(1), d.extent(1)), d.flag()

    def results(linalg, x):
        u, s, vh = linalg.svd(x, full_matrices=full)
        u, vh = u[..., : s.shape[-1]], vh[..., : s.shape[-1], :]
        return s, u * u, vh * vh, u @ vh

    return everywhere([x], results)


@against_peers(WIDE)
def test_pinv(d):
    return everywhere([matrices(d, d.extent(1), d.extent(1))], lambda linalg, x: linalg.pinv(x))


@against_peers(WIDE)
def test_matrix_norms(d):
    order, keep = d.choice(["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]), d.flag()
    x = matrices(d, d.extent(1), d.extent(1), d.shape(0, 2, least=1))
    axes = (-2, -1) if d.flag() else (-1, -2)
    return everywhere([x], lambda linalg, x: linalg.norm(x, order, axes, keep))


@against_peers()
def test_vector_norms(d):
    order, keep = d.choice([None, 1, 2, 3, 0.5, -1, np.inf, -np.inf]), d.flag()
    x = d.array(d.shape(1, least=1), small=True, special=False)
    axis = d.axis(x.ndim)
    return everywhere([x], lambda linalg, x: linalg.norm(x, order, axis, keep))


@against_peers()
def test_diagonal_and_trace(d):
    x, offset = d.array(d.shape(2), small=True, special=False), d.randint(-10, 10)
    return Call(
        [x],
        lambda x: (lt.linalg.diagonal(x, offset=offset), lt.linalg.trace(x, offset=offset)),
        lambda x: (np.diagonal(x, offset, -2, -1), np.trace(x, offset, -2, -1)),
        lambda x: (x.diagonal(offset, -2, -1), x.diagonal(offset, -2, -1).sum(-1)),
        sums=True,
    )


@against_peers([dtype for dtype in NUMBERS if dtype not in ("float16", "bfloat16")])
def test_outer_and_cross(d):
    shape = (3, *d.shape(0, 2))
    a, b = (d.array(shape, special=False) for _ in range(2))
    return Call(
        [a, b],
        lambda a, b: (lt.linalg.cross(a, b, axis=0), lt.outer(a.reshape(-1), b.reshape(-1))),
        lambda a, b: (np.cross(a, b, axis=0), np.outer(a, b)),
        lambda a, b: (torch.cross(a, b, dim=0), torch.outer(a.reshape(-1), b.reshape(-1))),
        data=2,
        sums=True,
    )


def test_a_determinant_keeps_its_sign_and_does_not_overflow_on_the_way():
    x = lt.diag_embed(lt.asarray([1e200, 1e200, -1e-200, 2e-200], dtype=lt.float64))
    assert lt.linalg.det(x).item() == pytest.approx(-2)
    sign, logarithm = lt.linalg.slogdet(lt.flip(x[:2, :2], 0))
    assert (sign.item(), logarithm.item()) == (-1, pytest.approx(400 * np.log(10)))
    assert [part.item() for part in lt.linalg.slogdet(lt.ones(2, 2))] == [0, -np.inf]


def test_rank_and_least_squares_of_a_deficient_matrix():
    a, b = np.array([[1.0, 2], [2, 4], [3, 6]]), np.array([1.0, 1, 2])
    solution, residuals, rank, values = lt.linalg.lstsq(lt.asarray(a), lt.asarray(b))
    expected = np.linalg.lstsq(a, b, rcond=None)[0]
    np.testing.assert_allclose(solution, expected)
    np.testing.assert_allclose(residuals, [((a @ expected - b) ** 2).sum()])
    assert lt.array_equal(values, lt.linalg.svdvals(lt.asarray(a)))
    assert (rank.item(), values[0].item()) == (1, pytest.approx(70**0.5))
    stack = lt.diag_embed(lt.asarray([[1.0, 0.1], [1.0, 0.1]]))
    assert lt.linalg.matrix_rank(stack, rtol=lt.asarray([0.05, 0.5])).tolist() == [2, 1]


@pytest.mark.parametrize("dtype", [lt.float32, lt.int32])
def test_a_line_through_many_points_keeps_its_intercept(dtype):
    t = lt.arange(20000, dtype=dtype)
    fit = lt.linalg.lstsq(lt.column_stack([t, lt.ones_like(t)]), 2 * t + 3)
    assert (fit.solution.dtype, fit.rank.item()) == (lt.float32, 2)
    np.testing.assert_allclose(fit.solution, [2, 3], rtol=1e-6)


def test_gradients_are_finite_at_the_identity_and_at_zero():
    x = lt.eye(3, requires_grad=True)
    lt.linalg.pinv(x).sum().backward()
    assert x.grad.tolist() == [[-1] * 3] * 3
    x = lt.zeros(3, requires_grad=True)
    lt.linalg.vector_norm(x).backward()
    assert x.grad.tolist() == [0] * 3


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(value):
    x = lt.stack([lt.full((2, 2), value), lt.eye(2)])
    for result in *lt.linalg.svd(x), *lt.linalg.eigh(x), lt.linalg.pinv(x):
        assert result[0].isnan().all() and result[1].isfinite().all()


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (0, 3, 3)])
def test_empty_matrices(shape):
    x = lt.ones(shape)
    u, s, vh = lt.linalg.svd(x)
    q, r = lt.linalg.qr(x, "complete")
    for basis in u, vh, q:
        assert lt.array_equal(basis.mT @ basis, lt.eye(basis.shape[-1]).expand(basis.shape))
    assert (s.size, r.shape, lt.linalg.pinv(x).shape) == (0, shape, x.mT.shape)
    assert lt.linalg.det(lt.ones(0, 0)).item() == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lt.linalg.inv(lt.ones(2, 2)), "inv: `x` is singular"),
        (lambda: lt.linalg.solve(lt.stack([lt.eye(2), lt.ones(2, 2)]), lt.ones(2)), "matrix 1 of"),
        (lambda: lt.linalg.cholesky(-lt.eye(2)), "not positive definite"),
        (lambda: lt.linalg.det(lt.ones(2, 3)), "is not square"),
        (lambda: lt.linalg.solve(lt.eye(2), lt.ones(3)), "lacks a row"),
        (lambda: lt.linalg.eigh(lt.empty(20001, 20001, device="fake")), "limit of 20000"),
    ],
)
def test_errors_name_their_cause(call, words):
    with pytest.raises(lt.linalg.LinAlgError, match=words):
        call()


def test_mixed_precision_leaves_a_factorization_alone():
    x = lt.randn(4, 4, generator=lt.Generator(0))
    with lt.autocast("cpu"):
        results = lt.linalg.pinv(x), lt.linalg.matrix_power(x, 3)
    assert lt.array_equal(results[0], lt.linalg.pinv(x)) and lt.array_equal(results[1], x @ x @ x)


def test_a_factorization_is_an_op_of_its_stream():
    with lt.Stream():
        good, bad = lt.linalg.inv(2 * lt.eye(2)), lt.linalg.inv(lt.zeros(2, 2))
        assert good.tolist() == [[0.5, 0], [0, 0.5]]
        with pytest.raises(ValueError, match="singular"):
            bad.tolist()
