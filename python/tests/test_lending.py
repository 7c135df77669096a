# SPDX-License-Identifier: MIT
"""Memory that another library can reach: whatever that one does, our results stay right."""

import ctypes
import zlib

import numpy as np
import pytest

import libtensor as lt

pytestmark = pytest.mark.usefixtures("on_cpu")

READ_ONLY, IS_COPIED = 1, 2


def loan_of(x, **options):
    """The flags of a DLPack 1 loan, and whether it lies in the tensor's own memory."""
    capsule = x.__dlpack__(max_version=(1, 0), **options)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    flags, data = (ctypes.c_uint64 * 5).from_address(managed)[3:]
    return flags, data == lt.data_ptr(x)


def test_pytorch_cannot_write_to_a_read_only_mapping_or_to_bytes(torch, run_python, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    output = run_python(f"""
        import numpy as np, torch, libtensor as lt
        text = bytes([1, 2, 3])
        for source in np.load({str(tmp_path / "x.npy")!r}, mmap_mode="r"), text:
            x = lt.asarray(source)
            print(torch.from_dlpack(x).add_(1).tolist(), x.tolist(), list(map(int, source)))
    """)
    assert output.splitlines() == ["[1, 2, 3] [0, 1, 2] [0, 1, 2]", "[2, 3, 4] [1, 2, 3] [1, 2, 3]"]


def test_pytorch_gets_the_values_of_negative_strides(torch, run_python):
    output = run_python("""
        import torch, libtensor as lt
        x = lt.arange(6, device="cpu").reshape(2, 3)
        for view in lt.flip(x), x[:, ::-2], x[::-1][:1, ::2], x[::-1][:0]:
            print(torch.from_dlpack(view).tolist())
    """)
    assert output.splitlines() == ["[[5, 4, 3], [2, 1, 0]]", "[[2, 0], [5, 3]]", "[[3, 5]]", "[]"]


def test_pytorch_cannot_change_a_frozen_weight(torch):
    x, weight = lt.ones((64, 64)), lt.ones((64, 64))
    lt.freeze(weight)
    assert (x @ weight)[0, 0].item() == 64
    assert torch.from_dlpack(weight).add_(1)[0, 0] == 2
    assert ((x @ weight)[0, 0].item(), weight[0, 0].item()) == (64, 1)


def test_pytorch_cannot_change_what_a_gradient_needs(torch):
    weight, x = lt.zeros(2).requires_grad_(), lt.asarray([2.0, 3.0])
    y = lt.exp(weight * x)
    for saved in x, x[1:], y.detach(), y, weight:
        torch.from_dlpack(saved).add_(1)
    y.sum().backward()
    assert (weight.grad.tolist(), weight.tolist()) == ([2, 3], [0, 0])
    torch.from_dlpack(x).add_(1)
    assert x.tolist() == [3, 4]


def lent(values):
    x = lt.asarray(values, copy=True)
    return x, np.asarray(x)


def lent_to_pytorch(values):
    x = lt.asarray(values, copy=True)
    return x, pytest.importorskip("torch").from_dlpack(x)


def borrowed_read_only(values):
    view = values.view()
    view.flags.writeable = False
    return lt.asarray(view), values


WRITABLE = [lent, lent_to_pytorch, lambda a: (lt.asarray(a), a), lambda a: (lt.from_dlpack(a), a)]
SHARINGS = [*WRITABLE, borrowed_read_only]


@pytest.mark.parametrize("share", SHARINGS)
@pytest.mark.parametrize("key", [..., np.s_[::-1, ::-2], np.s_[:, 3], np.s_[2:4], np.s_[:0]])
def test_a_value_that_is_shared_and_then_saved_gives_the_right_gradient(share, key):
    values = np.arange(64, dtype="f4").reshape(8, 8)
    x, theirs = share(values.copy())
    weight = lt.ones(x[key].shape).requires_grad_()
    loss = lt.zeros(())
    for _ in range(3):
        loss = loss + (weight * x[key]).sum()
        theirs += 1
    loss.backward()
    assert weight.grad.tolist() == (3 * values[key] + 0 + 1 + 2).tolist()
    assert x.tolist() == (values + 3).tolist()


def test_a_shared_weight_that_many_ops_save_is_copied_once():
    weight, state = lt.asarray(np.eye(512, dtype="f4")), lt.ones((1, 512)).requires_grad_()
    before = lt.memory_stats().used_bytes
    for _ in range(50):
        state = state @ weight
    assert lt.memory_stats().used_bytes - before < 2 * weight.nbytes
    del state
    assert lt.memory_stats().used_bytes <= before


@pytest.mark.parametrize("share", SHARINGS)
def test_a_weight_that_is_shared_and_then_frozen_keeps_its_values(share):
    x, (weight, theirs) = lt.ones((64, 64)), share(np.ones((64, 64), "f4"))
    row, product = weight[0], lt.compile(lambda a: a @ weight)
    assert product(x)[0, 0].item() == 64
    lt.freeze(weight)
    assert (x @ weight)[0, 0].item() == 64
    theirs += 1
    assert product(x)[0, 0].item() == 64
    assert ((x @ weight)[0, 0].item(), weight[0, 0].item(), row[0].item()) == (64, 1, 1)
    weight = row = product = None
    assert theirs.sum() == 2 * 64 * 64


def test_a_loan_is_a_copy_only_where_it_must_be_and_says_so():
    plain, saved = lt.ones((2, 3)), lt.ones(3)
    product = saved * lt.ones(3).requires_grad_()
    for x in plain, plain.T, plain[:, ::2], plain[::-1][:1]:
        assert loan_of(x) == loan_of(x, copy=False) == (0, True)
    for x in saved, product, lt.asarray(b"abc"), lt.ones(1).expand(3):
        assert loan_of(x) == (READ_ONLY | IS_COPIED, False)
        assert loan_of(x, copy=False) == (READ_ONLY, True)
        assert loan_of(x, copy=True) == (IS_COPIED, False)
        array = np.asarray(x)
        assert (array.ctypes.data, array.flags.writeable) == (lt.data_ptr(x), False)
    assert loan_of(plain[::-1]) == (READ_ONLY | IS_COPIED, False)
    assert loan_of(plain[::-1], copy=False) == (0, True)
    with pytest.raises(BufferError, match="saved for a gradient"):
        saved.__dlpack__(copy=False)


def keep_busy():
    x = lt.ones((256, 256))
    for _ in range(100):
        x = lt.tanh(x @ x)


@pytest.mark.parametrize("share", WRITABLE)
def test_shared_memory_may_be_used_as_soon_as_an_op_on_it_has_been_queued(share):
    x, theirs = share(np.ones(4, "f4"))
    with lt.Stream():
        keep_busy()
        doubled = x * 2
        theirs += 1
        keep_busy()
        x += 10
        assert theirs.tolist() == [12] * 4
    assert doubled.tolist() == [2] * 4


def test_a_read_only_loan_sees_a_queued_write_at_once():
    weight = lt.ones(4).requires_grad_()
    watched = np.asarray(weight)
    with lt.Stream(), lt.no_grad():
        keep_busy()
        weight += 1
        assert watched.tolist() == [2] * 4


@pytest.mark.parametrize("dtype", [lt.int64, lt.int32, lt.uint8, lt.float32, lt.float64])
def test_torch_asarray_gives_the_values_or_an_error(torch, dtype):
    x = lt.arange(8, dtype=dtype).reshape(2, 4)
    try:
        values = torch.asarray(x).tolist()
    except (BufferError, RuntimeError, ValueError):
        values = torch.from_dlpack(x).tolist()
    assert values == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float32"])
def test_files_and_checksums_take_a_tensors_bytes(tmp_path, dtype):
    array = np.arange(8, dtype=dtype).reshape(2, 4)
    x = lt.asarray(array, copy=True)
    with (tmp_path / "raw").open("wb") as file:
        assert file.write(x) == file.write(x) == array.nbytes
    assert (tmp_path / "raw").read_bytes() == b"".join([x, x]) == 2 * array.tobytes()
    assert zlib.crc32(x) == zlib.crc32(array)
