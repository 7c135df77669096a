# SPDX-License-Identifier: MIT
"""The small functions that no larger comparison with a peer reaches."""

import numpy as np
import pytest

import libtensor as lt


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("sizes", [(3,), (2, 3), (2, 3, 4)])
def test_meshgrid_is_numpys(sizes, indexing):
    vectors = [np.arange(size) + 10 * size for size in sizes]
    ours = lt.meshgrid(*map(lt.asarray, vectors), indexing=indexing)
    theirs = np.meshgrid(*vectors, indexing=indexing)
    assert [x.tolist() for x in ours] == [array.tolist() for array in theirs]


def test_broadcasting_is_numpys():
    a, b = np.arange(3), np.arange(2).reshape(2, 1)
    ours = lt.broadcast_arrays(lt.asarray(a), lt.asarray(b))
    assert [x.tolist() for x in ours] == [array.tolist() for array in np.broadcast_arrays(a, b)]
    assert lt.broadcast_to(lt.asarray(b), (2, 3)).tolist() == [[0, 0, 0], [1, 1, 1]]
    with pytest.raises(ValueError, match="-1"):
        lt.broadcast_to(lt.asarray(b), (-1, 3))


def test_a_real_tensor_is_its_own_real_part_and_conjugate():
    x = lt.asarray([[1.0, -2.0, 3.0]])
    assert lt.real(x).tolist() == lt.conj(x).tolist() == [[1, -2, 3]]
    assert lt.is_alias_of(lt.real(x), x)
    assert lt.numel(x) == x.numel() == 3


def test_threefry_gives_its_published_answer():
    counter = lt.asarray([0x85A308D3243F6A88], dtype=lt.uint64)
    key = lt.asarray([0x0370734413198A2E], dtype=lt.uint64)
    assert lt.threefry(counter, key).tolist() == [0x483DF7A0C4923A9C]
    lt.threefry_(counter, key)
    assert counter.tolist() == [0x483DF7A0C4923A9C]


def test_pinning_keeps_the_values(on_cpu):
    x = lt.arange(4)
    for pinned in lt.pin_memory(x), x.pin_memory("cpu"):
        assert (pinned.tolist(), pinned.is_pinned(), x.is_pinned()) == ([0, 1, 2, 3], True, False)


def test_tf32_does_not_change_a_product_on_the_cpu(on_cpu):
    x = lt.full((8, 8), 1 + 2**-20)
    lt.allow_tf32("cpu")
    try:
        assert (x @ lt.eye(8)).tolist() == x.tolist()
    finally:
        lt.allow_tf32("cpu", False)


def test_only_a_device_that_exists_has_a_description():
    assert lt.device_description("cpu") != lt.device_description("reference")
    with pytest.raises(ValueError, match="abacus"):
        lt.device_description("abacus")
