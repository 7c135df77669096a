# SPDX-License-Identifier: MIT
"""Factorizations and transforms are calls to the host, which a compiled function's graph holds."""

import numpy as np
import pytest

import libtensor as lt
from libtensor import fft, linalg

FUNCTIONS = {
    "solve": lambda a: linalg.solve(a, a + 1),
    "solve_triangular": lambda a: linalg.solve_triangular(a, a + 1, upper=True),
    "inv": linalg.inv,
    "matrix_power": lambda a: linalg.matrix_power(a, -2),
    "det": linalg.det,
    "slogdet": lambda a: lt.stack(tuple(linalg.slogdet(a))),
    "cholesky": linalg.cholesky,
    "qr": lambda a: lt.stack(tuple(linalg.qr(a))),
    "eigh": lambda a: linalg.eigh(a)[1] + linalg.eigvalsh(a)[:, None],
    "svd": lambda a: linalg.svd(a)[0] + linalg.svdvals(a)[:, None],
    "pinv": linalg.pinv,
    "matrix_rank": linalg.matrix_rank,
    "matrix_norm": lambda a: linalg.matrix_norm(a, ord=2),
    "fft": lambda a: lt.view_as_real(fft.ifft(fft.fft(a, n=67), n=8)),
    "rfft": lambda a: fft.irfft(fft.rfft(a), n=6),
}


def positive_definite(seed):
    a = np.random.default_rng(seed).standard_normal((2, 4, 4), np.float32)
    return lt.asarray(a @ a.transpose(0, 2, 1) + np.eye(4, dtype=np.float32))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_runs_as_a_graph_with_the_eager_bits(name):
    chosen = FUNCTIONS[name]

    def function(a):
        return chosen(a * 2) * 3

    compiled = lt.compile(function)
    for seed in range(4):
        a = positive_definite(seed)
        assert compiled(a).tolist() == function(a).tolist()
    assert compiled.cache_info().graph_runs == 3, compiled.cache_info()


def test_a_singular_matrix_fails_a_graph_once():
    calls = lt.zeros(())

    @lt.compile
    def invert(a):
        calls.add_(1)
        return linalg.inv(a)

    for _ in range(3):
        invert(lt.eye(2))
    with pytest.raises(linalg.LinAlgError, match="singular"):
        invert(lt.zeros((2, 2)))
    assert calls.item() == 4


def test_a_function_that_catches_the_error_stays_eager():
    @lt.compile
    def invert(a):
        try:
            return linalg.inv(a)
        except linalg.LinAlgError:
            return a + 5

    for _ in range(3):
        invert(lt.eye(1))
    assert "may catch an op's ValueError" in invert.cache_info().obstacle
    assert invert(lt.zeros((1, 1))).item() == 5
