# SPDX-License-Identifier: MIT
"""What a user of NumPy writes without thinking gives NumPy's result, or an error by name."""

import re
from collections import deque

import numpy as np
import pytest

import libtensor as lt

pytestmark = pytest.mark.usefixtures("on_cpu")

CALLS = [
    *(np.sum, np.prod, np.mean, np.std, np.var, np.min, np.max, np.all, np.any, np.ptp),
    *(np.argmin, np.argmax, np.cumsum, np.cumprod, np.sort, np.argsort, np.median, np.nanmean),
]


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": -1}])
def test_numpys_folds_take_a_tensor(function, options):
    a = np.array([[3, 1, 2], [0, 5, 4]], "i4")
    result, expected = function(lt.asarray(a), **options), function(a, **options)
    assert (result.dtype, result.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.std(x, ddof=1),
        lambda x: np.sum(x, dtype="f8", keepdims=True, initial=1, where=x > 1),
        lambda x: np.mean(a=x, axis=(0, 1)),
        lambda x: np.max(x, axis=0, out=np.empty(3, "f4")),
        lambda x: np.clip(x, 1, 3),
        lambda x: np.squeeze(x[None]),
        lambda x: np.take(x, [7], mode="wrap"),
        lambda x: np.block([[x, x], [x, np.ones((2, 3), "f4")]]),
        lambda x: np.concatenate(deque([x, x])),
    ],
)
def test_numpys_other_functions_and_options_take_a_tensor(call):
    a = np.array([[3, 1, 2], [0, 5, 4]], "f4")
    result, expected = call(lt.asarray(a, copy=True).requires_grad_()), call(a)
    assert (type(result), result.dtype) == (type(expected), expected.dtype)
    assert result.tolist() == expected.tolist()


def test_numpy_tells_the_shape_of_a_tensor_that_it_cannot_read():
    x = lt.ones((2, 3), dtype=lt.bfloat16, device="fake")
    assert (np.shape(x), np.ndim(x), np.size(x)) == ((2, 3), 2, 6)


@pytest.mark.parametrize("value", [np.datetime64("2020-01-01"), np.timedelta64(5, "ns")])
def test_dates_and_durations_are_refused_by_name(value):
    x = lt.arange(8)
    for use in lt.asarray, lt.sum, lambda v: x + v, lambda v: lt.asarray([v]), lambda v: x[v]:
        for given in value, np.array([value, value]):
            with pytest.raises(TypeError, match=re.escape(str(value.dtype))):
                use(given)


def test_from_dlpack_copies_what_it_cannot_share():
    shifted = np.frombuffer(bytearray(49), "<f8", offset=1).reshape(2, 3)
    shifted[:] = [[1, 2, 3], [4, 5, 6]]
    records = np.zeros(3, [("flag", "u1"), ("value", "<f4")])
    records["value"] = 1, 2, 3
    for a in (
        shifted,
        shifted.T[::-2],
        shifted[1, 1, ...],
        records["value"],
        np.arange(3, dtype=">i4"),
    ):
        for copy in True, None:
            x = lt.from_dlpack(a, copy=copy)
            assert (x.dtype.name, x.tolist()) == (a.dtype.name, a.tolist())
        with pytest.raises((BufferError, TypeError)):
            lt.from_dlpack(a, copy=False)


@pytest.mark.parametrize(
    "key",
    [
        (range(2), [2, 0]),
        range(1, -1, -1),
        (..., range(0, 3, 2)),
        range(0),
        (deque([1, 0]), 1),
        [range(2)],
    ],
)
def test_any_sequence_is_an_index(key):
    a, x = np.arange(6).reshape(2, 3), lt.arange(6).reshape(2, 3)
    assert (x[key].shape, x[key].tolist()) == (a[key].shape, a[key].tolist())
    a[key] = x[key] = -1
    assert x.tolist() == a.tolist()


def test_take_and_subscripts_accept_ranges_and_pytorchs_tensors():
    x = lt.arange(6) * 10
    assert lt.take(x, range(1, 3)).tolist() == [10, 20]
    torch = pytest.importorskip("torch")
    for key, expected in ([5, 0], [50, 0]), ([5], [50]), (5, 50):
        assert x[torch.tensor(key)].tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "values", "low", "high", "expected"),
    [
        (lt.uint8, [0, 7, 255], 0, 300, [0, 7, 255]),
        (lt.uint8, [0, 7, 255], -5, 9, [0, 7, 9]),
        (lt.uint8, [0, 7, 255], -5, 300, [0, 7, 255]),
        (lt.uint8, [0, 7, 255], np.int64(5), np.int64(300), [5, 7, 255]),
        (lt.int8, [-128, 0, 127], -1000, None, [-128, 0, 127]),
        (lt.int64, [-(2**63), 9], -(10**30), 5, [-(2**63), 5]),
        (lt.uint64, [0, 2**64 - 1], 1, 10**30, [1, 2**64 - 1]),
    ],
)
def test_a_bound_that_is_looser_than_the_dtype_clips_nothing(dtype, values, low, high, expected):
    x = lt.asarray(values, dtype=dtype)
    out = lt.zeros_like(x)
    lt.clip(x, low, high, out=out)
    for result in lt.clip(x, low, high), x.clip(low, high), lt.clip(x.numpy(), low, high), out:
        assert (result.dtype, result.tolist()) == (dtype, expected)


def test_a_bound_that_no_element_could_meet_is_an_error():
    for low, high in (300, 400), (-9, -5):
        with pytest.raises(TypeError, match="fit"):
            lt.clip(lt.ones(2, dtype=lt.uint8), low, high)


@pytest.mark.parametrize("device", lt.__array_namespace_info__().devices())
def test_an_index_is_checked_even_if_the_result_is_empty(device):
    lt.use_device(device)
    table = lt.ones((3, 0)).requires_grad_()
    for pick, bad in [
        (lambda index: lt.take(table, index, axis=0), 3),
        (lambda index: lt.take(table.T, index, axis=1), -4),
        (lambda index: lt.nn.embedding(index, table), 3),
        (lambda index: lt.nn.embedding(index, table), -1),
        (lambda index: lt.take(table[:, :0][:0], index[1:], axis=0), 0),
        (lambda index: table[index], 3),
        (lambda index: table.T[:, index], -4),
        (lambda index: lt.ones((3, 2))[index, :0], 3),
        (lambda index: lt.ones((9, 3, 0))[index, index], 3),
        (lambda index: lt.ones((3, 9, 4))[index, index, :0], 3),
        (lambda index: lt.nn.embedding(index, table, padding_idx=0), 3),
    ]:
        with pytest.raises(IndexError, match=f"index {bad} "):
            pick(lt.asarray([0, bad])).tolist()
        with lt.Stream(device), pytest.raises(IndexError, match=f"index {bad} "):
            pick(lt.asarray([0, bad])).tolist()
    rows = lt.nn.embedding(lt.asarray([[2, 0]]), table)
    rows.sum().backward()
    assert (rows.shape, table.grad.shape) == ((1, 2, 0), (3, 0))
