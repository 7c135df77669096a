# SPDX-License-Identifier: MIT
"""Seeded operands in awkward shapes and layouts, and gradients checked against PyTorch's."""

import os
import zlib

import numpy as np
import torch

import libtensor as lt

FLOATS = ["float16", "float32", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
SHAPES = [(), (0,), (3, 0, 2), (1,), (37,), (4, 5), (2, 3, 9)]


def seeded(*words):
    return np.random.default_rng(
        [int(os.environ.get("TEST_SEED", 0)), zlib.crc32(repr(words).encode())]
    )


def draw(rng, shape, dtype):
    if dtype in FLOATS:
        return np.asarray(rng.uniform(-1, 1, shape) * rng.choice([1, 4, 9], shape), dtype)
    if dtype == "bool":
        return np.asarray(rng.integers(0, 2, shape), dtype)
    info = np.iinfo(dtype)
    wide = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    return np.where(
        rng.integers(0, 2, shape), wide, rng.integers(max(info.min, -9), 9, shape, dtype)
    )


def narrowed(rng, shape):
    """A shape that broadcasts to `shape`."""
    return tuple(n if rng.integers(3) else 1 for n in shape[rng.integers(len(shape) + 1) :])


def tensor(rng, array):
    """The same values on the current device, with the axes reordered, reversed and spaced out."""
    order = [int(axis) for axis in rng.permutation(array.ndim)]
    room = lt.zeros([2 * array.shape[axis] for axis in order], dtype=getattr(lt, array.dtype.name))
    x = lt.permute(room, [order.index(axis) for axis in range(array.ndim)])
    for axis, extent in enumerate(array.shape):
        index = [slice(extent), slice(None, None, 2), slice(None, None, -2)][rng.integers(3)]
        x = x[(slice(None),) * axis + (index,)]
    x[...] = lt.asarray(array, device=x.device)
    return x


def array_of(x):
    return np.asarray(x.detach().to("cpu"))


def assert_matches(actual, expected, rtol=0.0, atol=0.0):
    if isinstance(expected, torch.Tensor):
        expected = expected.detach().numpy()
    actual = array_of(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if rtol or atol:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_like_torch(rng, ours, theirs, arrays, tolerance=None):
    """The result, and the gradient of each float operand."""
    xs = [tensor(rng, array) for array in arrays]
    ts = [torch.tensor(array) for array in arrays]
    leaves = [
        (x.requires_grad_(), t.requires_grad_())
        for x, t in zip(xs, ts, strict=True)
        if t.is_floating_point()
    ]
    result, expected = ours(*xs), theirs(*ts)
    tolerance = tolerance or {torch.float32: 2e-5, torch.float64: 1e-12}[expected.dtype]
    assert_matches(result, expected, tolerance, tolerance)
    weights = np.asarray(rng.uniform(-1, 1, tuple(expected.shape)), array_of(result).dtype)
    result.backward(tensor(rng, weights))
    expected.backward(torch.tensor(weights))
    for x, t in leaves:
        grad = lt.zeros_like(x) if x.grad is None else x.grad
        assert_matches(
            grad, torch.zeros_like(t) if t.grad is None else t.grad, tolerance, tolerance
        )
