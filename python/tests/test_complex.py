# SPDX-License-Identifier: MIT
"""Complex numbers against NumPy. An op either has them right, or refuses them."""

import pickle

import numpy as np
import pytest

import libtensor as lt

pytestmark = pytest.mark.usefixtures("on_cpu")

Z = np.array([[1 + 2j, -3 + 0.5j, 0.25 - 1j], [2j, -1, 4 - 4j]], "c8")
X = np.array([2, -1, 0.5], "f4")
EXPRESSIONS = """
    z + x; x - z; z * x; x * 2j; 1j - x; z * z; z / x; x / z; z / z[::-1]; z / 2j; -z; +z; z ** 2
    z @ z.T; z @ x; x @ z.T; abs(z); z == z[0]; z != 2j; z[:, [2, 0]]; z[z.real > 0]; z.real; x.imag
    z.conj(); z.sum(); z.mean(axis=0); z.cumsum(axis=1); z.reshape(3, 2); z.ravel()
    z.astype("complex128"); xp.exp(1j * x); xp.log(z); xp.sqrt(z); xp.square(z); xp.reciprocal(z)
    xp.angle(z); xp.conj(z); xp.real(z); xp.imag(z); xp.multiply(z, x); xp.concatenate([z, x[None]])
    xp.stack([z, z], axis=1); xp.where(x > 0, z, 1); xp.roll(z, 1); xp.tile(z, (2, 1))
    xp.outer(z[0], z[1]); xp.isnan(z); xp.isinf(z); xp.isfinite(z); xp.isclose(z, z[0] + 1e-7)
    xp.zeros_like(z); xp.ones_like(z); xp.full_like(z, 1j); xp.zeros(2, dtype=xp.complex128)
    xp.eye(2, dtype=xp.complex64); xp.linalg.norm(z); xp.trace(z); xp.asarray([z[0], x])
    xp.asarray(x, dtype=xp.complex64); xp.nan_to_num(z * xp.nan); xp.cov(z).astype(z.dtype)
    z**-3; z**1.5; z**0; xp.sqrt(-z); xp.sqrt(z * 0)
    """


@pytest.mark.parametrize("expression", EXPRESSIONS.replace("\n", ";").strip("; ").split(";"))
def test_as_in_numpy(expression):
    expected = np.asarray(eval(expression, {"xp": np, "z": Z, "x": X}))
    actual = eval(expression, {"xp": lt, "z": lt.tensor(Z), "x": lt.tensor(X)})
    assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-6, atol=1e-6)


def test_pythons_numbers():
    z = lt.asarray([[1, 2j]])
    assert (z.dtype, z.tolist(), complex(z[0, 1]), len(z)) == (lt.complex64, [[1, 2j]], 2j, 1)
    assert lt.asarray([0.1j], dtype=lt.complex128).item() == 0.1j
    assert lt.full(2, 1 + 1j).tolist() == [1 + 1j] * 2
    assert lt.linalg.vecdot(z, z).tolist() == [5]


def test_memory_is_shared_with_an_array_and_with_pairs():
    array = Z.copy()
    z = lt.asarray(array)
    z[0] = 1j
    z *= 2
    assert array[:, 0].tolist() == [2j, 4j]
    pairs = lt.view_as_real(z)
    lt.view_as_complex(pairs)[1, 0] = 7
    assert pairs[1, 0].tolist() == [7, 0]


def test_a_write_reaches_no_operand_and_reads_its_source_whole():
    x, z = lt.ones(1), lt.asarray([1 + 2j])
    for result in z.conj(), lt.complex(x, x), x.to(lt.complex64), x + 0j:
        result *= 3
    assert (x.item(), z.item()) == (1, 1 + 2j)
    z[...] = lt.ComplexTensor(z.imag, z.real)
    assert z.item() == 2 + 1j


def test_parts_and_polar_form():
    assert lt.complex(lt.ones(2), lt.asarray(2)).tolist() == [1 + 2j] * 2
    assert lt.polar(lt.asarray(2.0), lt.asarray(np.pi / 2)).item() == pytest.approx(2j, abs=1e-6)


def test_exchange(torch):
    z = lt.asarray(torch.tensor(Z))
    assert torch.from_dlpack(z).tolist() == z.numpy().tolist() == Z.tolist()
    assert pickle.loads(pickle.dumps(z)).tolist() == Z.tolist()
    assert "imag=Tensor([[ 2.0,  0.5, -1.0]," in repr(z)


def test_dtypes():
    assert (
        lt.result_type(lt.float64, lt.complex64) is lt.result_type(lt.float64, 1j) is lt.complex128
    )
    assert lt.can_cast(lt.float32, lt.complex64) and not lt.can_cast(lt.complex64, lt.float64)
    assert lt.isdtype(lt.complex64, "numeric") and lt.finfo(lt.complex128).bits == 64
    assert (lt.complex64.itemsize, lt.complex64.parts) == (8, lt.float32)


@pytest.mark.parametrize(
    "call",
    [
        *(
            lt.sin,
            lt.max,
            lt.sort,
            lt.linalg.inv,
            float,
            lambda z: z < 1,
            lambda z: z.to(lt.float32),
        ),
        lambda z: lt.asarray([1j], dtype=lt.float32),
        lambda z: lt.sum(z, dtype=lt.float32),
        lambda z: lt.linalg.lstsq(z.real, z),
        lambda z: lt.zeros(2, 3).copy_(z),
        lambda z: lt.zeros(2, 3).add_(z),
        lambda z: lt.add(z, z, out=lt.zeros(2, 3)),
    ],
)
def test_no_imaginary_part_is_dropped_in_silence(call):
    with pytest.raises(TypeError):
        call(lt.asarray(Z))


def test_whole_powers_and_roots_of_negative_numbers_are_exact():
    assert (lt.tensor([1j, 1 + 1j]) ** 2).tolist() == [-1, 2j]
    assert lt.sqrt(lt.tensor([-4 + 0j, complex(-4, -0.0), 3 + 4j])).tolist() == [2j, -2j, 2 + 1j]


@pytest.mark.parametrize("value", [2j, -4 + 0j, 4 + 0j, -3 - 4j])
def test_a_roots_gradient_on_and_off_the_axes(value):
    pair = lt.tensor([value.real, value.imag], requires_grad=True)
    lt.sqrt(lt.view_as_complex(pair)).real.backward()
    slope = 0.5 / value**0.5
    np.testing.assert_allclose(pair.grad, [slope.real, -slope.imag], atol=1e-6)


def test_tensor_leaves_the_history_behind():
    assert not lt.tensor(lt.ones(1, requires_grad=True) * 1j).requires_grad
