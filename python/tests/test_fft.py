# SPDX-License-Identifier: MIT
"""Fourier transforms against NumPy, and their gradients against PyTorch."""

import numpy as np
import pytest

import libtensor as lt

# These lengths take one matrix, several, and a convolution for their large prime factors.
LENGTHS = [1, 2, 7, 64, 67, 134, 360, 4100]


def signal(shape, dtype):
    parts = np.random.default_rng(0).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)


def ours(x):
    return lt.asarray(x, device=lt.current_device())


def assert_close(actual, expected, dtype):
    is_wide = dtype in ("float64", "complex128")
    kind = "complex" if np.iscomplexobj(expected) else "float"
    assert actual.dtype.name == f"{kind}{(64 if is_wide else 32) * (1 + (kind == 'complex'))}"
    assert actual.shape == expected.shape
    error = np.linalg.norm(np.array(actual.tolist()) - expected)
    assert error <= 16 * np.finfo(dtype).eps * np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", ["complex64", "complex128", "float32", "float64"])
@pytest.mark.parametrize("length", LENGTHS)
def test_every_length_and_direction(length, dtype):
    x = signal((length, 3), dtype)
    for name in ["fft", "ifft", *(["irfft", "hfft"] if "complex" in dtype else ["rfft", "ihfft"])]:
        for n, norm in (length + 1, "backward"), (length, "ortho"), (length // 2 + 1, "forward"):
            actual = getattr(lt.fft, name)(ours(x), n=n, axis=0, norm=norm)
            assert_close(actual, getattr(np.fft, name)(x, n, 0, norm), dtype)


@pytest.mark.parametrize(
    "name", [f"{kind}fft{axes}" for kind in ("", "i", "r", "ir") for axes in "n2"]
)
@pytest.mark.parametrize("options", [{}, {"axes": (2, 0)}, {"s": (3, 7), "axes": (0, -1)}])
def test_several_axes(name, options):
    dtype = "float32" if name.startswith("r") else "complex64"
    x = signal((4, 5, 6), dtype)
    actual = getattr(lt.fft, name)(ours(x), **options)
    assert_close(actual, getattr(np.fft, name)(x, **options), dtype)


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies_and_shifts(n):
    for name in "fftfreq", "rfftfreq":
        expected = getattr(np.fft, name)(n, 0.25)
        assert getattr(lt.fft, name)(n, d=0.25).tolist() == pytest.approx(expected.tolist())
    x = signal((n, 5), "complex64")
    for name in "fftshift", "ifftshift":
        for axes in None, 0:
            expected = getattr(np.fft, name)(x, axes)
            assert getattr(lt.fft, name)(ours(x), axes=axes).tolist() == expected.tolist()


@pytest.mark.parametrize("length", [8, 9, 67])
def test_gradients_pass_through_a_filter_and_a_spectrum(torch, length):
    def gradient(library, x):
        spectrum = library.fft.rfft(x)
        filtered = library.fft.irfft(spectrum * spectrum, n=length, norm="ortho")
        ((filtered * x).sum() + library.fft.ifft(spectrum, dim=0).abs().sum()).backward()
        return x.grad

    x = signal((2, length), "float32")
    expected = gradient(torch, torch.tensor(x, dtype=torch.float64, requires_grad=True))
    assert_close(gradient(lt, ours(x).requires_grad_()), expected.numpy(), "float32")


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: lt.fft.fft(lt.ones(4), n=0), ValueError, "length 0"),
        (lambda: lt.fft.fft(lt.ones(0)), ValueError, "comes to 0"),
        (lambda: lt.fft.fft(lt.ones(4), axis=1), IndexError, "axis"),
        (lambda: lt.fft.rfft(lt.ones(4) * 1j), TypeError, "ComplexTensor"),
        (lambda: lt.fft.fft(lt.ones(4), norm="unitary"), ValueError, "`norm` is one of"),
    ],
)
def test_errors_name_their_cause(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
