# SPDX-License-Identifier: MIT
"""
Seeded comparisons with NumPy and PyTorch, for the ops that create, move and fold elements.

A case draws operands and gives the call in each library. `against_peers` makes it a test of the
values, over all dtypes against NumPy, and of the values and gradients against PyTorch.
"""

import os
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import libtensor as lt

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = INTEGERS + FLOATS
DTYPES = ["bool", *NUMBERS]
EPSILON = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 2**-52}
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan]
ROUNDS = int(os.environ.get("TEST_ROUNDS", "40"))


class Draw(random.Random):
    """The random choices of one round. NumPy holds bfloat16 as float32."""

    def __init__(self, seed, dtypes, distinct):
        super().__init__(seed)
        self.dtype = self.choice(dtypes)
        self.distinct = distinct
        self.arrays = np.random.default_rng(self.getrandbits(64))

    def flag(self):
        return self.random() < 0.5

    def extent(self, least=0):
        return max(least, self.choice([0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 9]))

    def shape(self, min_rank=0, max_rank=4, least=0):
        return tuple(self.extent(least) for _ in range(self.randint(min_rank, max_rank)))

    def narrowed(self, shape):
        """One that broadcasts to `shape`."""
        return tuple(self.choice([1, n, n]) for n in shape[self.randint(0, len(shape)) :])

    def axis(self, ndim):
        return self.randrange(-ndim, ndim)

    def axes(self, ndim, least=0):
        chosen = self.sample(range(ndim), self.randint(least, ndim))
        return tuple(axis - ndim * self.flag() for axis in chosen)

    def array(self, shape, *, small=False, special=True):
        """With ties, broadcast axes and special values, unless a gradient needs it distinct."""
        if not self.distinct and self.random() < 0.15:
            return np.broadcast_to(self.values(self.narrowed(shape), small, special), shape)
        return self.laid_out(self.values(shape, small, special))

    def values(self, shape, small, special):
        if self.dtype not in FLOATS:
            whole = self.arrays.integers(-(2**63), 2**63, shape)
            if self.dtype == "bool" or small or self.flag():
                whole = whole % (2 if self.dtype == "bool" else 5)
            return np.asarray(whole).astype(self.dtype)
        real = self.arrays.uniform(-2, 2, shape)
        if not self.distinct and self.flag():
            real = np.round(real)
        if special and not self.distinct and self.flag():
            real = np.where(self.mask(shape, 0.1), self.arrays.choice(SPECIAL, shape), real)
        return rounded(real, self.dtype)

    def mask(self, shape, share=0.5):
        return self.laid_out(np.asarray(self.arrays.random(shape) < share))

    def indices(self, shape, extent, *, negative=True):
        drawn = self.arrays.integers(-extent * negative, max(extent, 1), shape)
        return self.laid_out(np.asarray(drawn, self.choice(["int32", "int64"])))

    def laid_out(self, array):
        """The same values, often with axes reordered, reversed and spaced out."""
        if not array.ndim or self.random() < 0.3:
            return array
        order = self.sample(range(array.ndim), array.ndim)
        steps = [self.choice([1, 1, -1, 2]) for _ in order]
        room = np.ones([array.shape[i] * abs(steps[i]) for i in order], array.dtype)
        result = room.transpose(np.argsort(order))[tuple(slice(None, None, n) for n in steps)]
        result[...] = array
        return result


def rounded(array, dtype):
    if dtype == "bfloat16":
        return torch.tensor(np.array(array)).bfloat16().float().numpy()
    return np.asarray(array).astype(dtype)


@dataclass
class Call:
    """Of the operands, the first `data` have the drawn dtype; any others are indices or masks."""

    operands: list
    ours: Callable
    numpy: Callable | None = None
    torch: Callable | None = None
    data: int = 1
    sums: bool = False  # whether results depend on the order of rounding


def to_ours(call, dtype):
    tensors = [lt.asarray(operand) for operand in call.operands]
    return [x.to(getattr(lt, dtype)) for x in tensors[: call.data]] + tensors[call.data :]


def widened(array):
    return array.astype("float64") if array.dtype.kind == "f" else array


def to_torch(array, is_data):
    is_index = not is_data and array.dtype != bool
    return torch.tensor(np.array(widened(array), "int64" if is_index else None, order="C"))


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def assert_matches(actual, expected, dtype, sums):
    """A float result has the operands' dtype, or float32 if they are not floats."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind != "f":
        assert actual.dtype == getattr(lt, expected.dtype.name)
        np.testing.assert_array_equal(np.asarray(actual), expected)
        return
    dtype = dtype if dtype in FLOATS else "float32"
    assert actual.dtype == getattr(lt, dtype)
    values, expected = np.asarray(actual.detach().to(lt.float64)), widened(rounded(expected, dtype))
    # Sums are taken in at least float32, of up to some thousand terms, and then rounded once.
    summing = 256 * min(EPSILON[dtype], EPSILON["float32"]) * sums
    np.testing.assert_allclose(values, expected, rtol=summing + EPSILON[dtype] * sums, atol=summing)


def check_against_numpy(call, draw):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        expected = listed(call.numpy(*map(widened, call.operands)))
        for pair in zip(listed(call.ours(*to_ours(call, draw.dtype))), expected, strict=True):
            assert_matches(*pair, draw.dtype, call.sums)


def check_against_torch(call, draw):
    ours = to_ours(call, draw.dtype)
    theirs = [to_torch(x, i < call.data) for i, x in enumerate(call.operands)]
    # PyTorch warns of the strides that NumPy gives an empty array.
    theirs = [x if x.numel() else x.new_empty(x.shape) for x in theirs]
    leaves = [(ours[i].requires_grad_(), theirs[i].requires_grad_()) for i in range(call.data)]
    results = zip(listed(call.ours(*ours)), listed(call.torch(*theirs)), strict=True)
    for actual, expected in results:
        assert_matches(actual, expected.detach().numpy(), draw.dtype, call.sums)
        if expected.requires_grad:
            grad = draw.array(tuple(expected.shape))
            actual.backward(lt.asarray(grad), retain_graph=True)
            expected.backward(to_torch(grad, True), retain_graph=True)
    for leaf, peer in leaves:
        if peer.grad is not None:
            assert_matches(leaf.grad, peer.grad.numpy(), draw.dtype, True)


def against_peers(dtypes=DTYPES, peers=("numpy", "torch")):
    def decorate(case):
        @pytest.mark.parametrize("peer", peers)
        def test(peer):
            for number in range(ROUNDS):
                seed = f"{case.__name__} {os.environ.get('TEST_SEED', 0)} {number}"
                is_numpy = peer == "numpy"
                draw = Draw(seed, dtypes if is_numpy else ["float32", "float64"], not is_numpy)
                call = case(draw)
                try:
                    (check_against_numpy if is_numpy else check_against_torch)(call, draw)
                except Exception as error:
                    error.add_note(f"round {number}: {draw.dtype}, {call.operands}")
                    raise

        return test

    return decorate
