# SPDX-License-Identifier: MIT
"""DLPack and the buffer protocol: no copy, and memory that goes back exactly once."""

import array
import ctypes
import gc
import hashlib
import io
import mmap
import weakref

import numpy as np
import pytest

import libtensor as lt

pytestmark = pytest.mark.usefixtures("on_cpu")

NUMBERS = [dtype.name for dtype in lt.DType if dtype not in (lt.bool, lt.bfloat16)]
LAYOUTS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[::-1, ::2],
    lambda a: a[1, 2, ...],
    lambda a: a[:0],
    lambda a: a[:, None, 1:2],
]


class Versioned:
    """A producer that is no Tensor, since Debian's NumPy and PyTorch predate DLPack 1."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def assert_shared(x, a):
    assert (x.dtype.name, x.shape, x.tolist()) == (a.dtype.name, a.shape, a.tolist())
    assert not a.size or lt.data_ptr(x) == a.ctypes.data


@pytest.mark.parametrize("dtype", ["bool", *NUMBERS])
def test_numpy_shares_memory_both_ways(dtype):
    for layout in LAYOUTS:
        a = layout(np.arange(12).reshape(3, 4).astype(dtype))
        x = lt.asarray(a, copy=False)
        assert_shared(x, a)
        assert_shared(x, np.asarray(x))
        assert_shared(x, x.numpy())
        assert_shared(lt.from_dlpack(Versioned(x), copy=False), a)
        if dtype != "bool" or np.lib.NumpyVersion(np.__version__) >= "1.25.0":
            assert_shared(lt.from_dlpack(a), a)
            if min(a.strides, default=0) >= 0:
                assert_shared(x, np.from_dlpack(x))


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
)
def test_pytorch_shares_memory_both_ways(torch, dtype):
    theirs = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype)).T[1:, ::2]
    ours = lt.asarray(theirs)
    back = torch.from_dlpack(ours)
    assert (ours.dtype.name, ours.strides) == (dtype, theirs.stride())
    assert (back.dtype, back.stride()) == (theirs.dtype, theirs.stride())
    assert ours.data_ptr() == theirs.data_ptr() == back.data_ptr()
    ours += 1
    assert theirs.tolist() == back.tolist() == [[2, 10], [3, 11], [4, 12]]


def test_pytorch_shares_a_gpus_memory_both_ways(torch):
    if not torch.cuda.is_available() or "cuda:0" not in lt.__array_namespace_info__().devices():
        pytest.skip("it needs a GPU that both PyTorch and libtensor can use")
    count = 1 << 24
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.zeros(count, device="cuda:0")
        for _ in range(200):  # still running when it is handed over
            theirs += 1
        ours = lt.from_dlpack(theirs)
        assert (ours.device, ours.data_ptr()) == ("cuda:0", theirs.data_ptr())
        assert ours.min().item() == 200
        for _ in range(200):
            ours += 1
        back = torch.from_dlpack(ours)
        assert (back.data_ptr(), back.min().item()) == (theirs.data_ptr(), 400)

    made = lt.arange(6, dtype=lt.bfloat16, device="cuda:0").reshape(2, 3).T
    assert made.__dlpack_device__() == (2, 0)
    assert lt.from_dlpack(made.__dlpack__(dl_device=(1, 0))).device == "cpu"
    with pytest.raises(BufferError, match="host memory"):
        np.asarray(made)
    borrowed = torch.from_dlpack(made)
    del made
    lt.zeros(6, device="cuda:0")
    assert borrowed.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert lt.asarray(borrowed, device="cpu").tolist() == borrowed.tolist()


@pytest.mark.parametrize("borrow", [lt.asarray, lt.from_dlpack])
def test_the_owner_lives_exactly_as_long_as_the_last_use(borrow):
    a = np.arange(4.0)
    owner, x = weakref.ref(a), borrow(a)
    leaf = lt.ones(4, dtype=lt.float64).requires_grad_()
    users = [x[1:], x * leaf, x.__dlpack__(), x.__dlpack__(max_version=(1, 0)), memoryview(x)]
    users += [np.from_dlpack(x), lt.from_dlpack(Versioned(x))]
    del a, x
    while users:
        assert owner() is not None
        users.pop()
    assert owner() is None


def test_a_long_chain_of_loans_is_freed():
    x = a = np.ones(1)
    owner = weakref.ref(a)
    for _ in range(100_000):
        x = np.asarray(lt.asarray(x))
    del a, x
    assert owner() is None


def test_a_capsule_is_used_once_and_a_refused_one_is_still_freed():
    capsule = lt.ones(2).__dlpack__()
    assert lt.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(ValueError, match="used up"):
        lt.from_dlpack(capsule)
    a = np.ones(2, np.complex64)
    owner = weakref.ref(a)
    with pytest.raises(BufferError, match="complex"):
        lt.from_dlpack(a.__dlpack__())
    assert lt.from_dlpack(a).tolist() == [1, 1]
    del a
    gc.collect()
    assert owner() is None


def test_read_only_memory_stays_so():
    a = np.arange(3.0)
    a.flags.writeable = False
    x = lt.asarray(a)
    for view in x, lt.from_dlpack(Versioned(x)), lt.asarray(b"abc"):
        with pytest.raises(RuntimeError, match="read-only"):
            view[0] = 1
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__(copy=False)
    for guarded in x, lt.ones(1).expand(3), lt.ones(3).requires_grad_():
        assert not np.asarray(guarded).flags.writeable
    copy = lt.asarray(a, copy=True)
    copy[0] = 5
    assert (a[0], copy[0].item()) == (0, 5)


def test_what_cannot_be_shared_is_copied_unless_that_is_forbidden():
    records = np.zeros(3, [("flag", "u1"), ("value", "<f4")])
    records["value"] = 1, 2, 3
    shifted = np.frombuffer(b"\0" + np.array([1, 2, 3], "<f8").tobytes(), "<f8", offset=1)
    for a in records["value"], shifted, np.array([3, 2, 1], ">i4")[::-1]:
        assert lt.asarray(a).tolist() == [1, 2, 3]
        with pytest.raises(ValueError, match="needs a copy"):
            lt.asarray(a, copy=False)
    for options in {"dtype": lt.float32}, {"device": "reference"}:
        with pytest.raises(ValueError, match="needs a copy"):
            lt.asarray(np.ones(2), copy=False, **options)


def test_dlpack_copies_a_plain_tensor_and_moves_it_only_when_asked():
    x = lt.arange(3)
    assert lt.from_dlpack(x.__dlpack__(copy=True)).data_ptr() != x.data_ptr()
    assert lt.from_dlpack(x.__dlpack__(dl_device=(1, 0), copy=False)).data_ptr() == x.data_ptr()
    assert lt.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    assert lt.from_dlpack(np.ones(2), device="reference").device == "reference"
    with pytest.raises(BufferError, match="without a copy"):
        x.__dlpack__(dl_device=(2, 0), copy=False)
    with pytest.raises(BufferError, match="fake"):
        lt.ones(2, device="fake").__dlpack__()
    with pytest.raises(BufferError, match="detach"):
        lt.ones(2).requires_grad_().__dlpack__(copy=False)


def test_a_producer_that_can_only_copy_is_told_not_to():
    class Copying:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, *, max_version=None, copy=None):
            if copy is False:
                raise BufferError("it takes a copy")
            return lt.arange(3).__dlpack__(max_version=max_version, copy=True)

    for take in lt.from_dlpack, lt.asarray:
        assert take(Copying()).tolist() == [0, 1, 2]
        with pytest.raises(BufferError, match="takes a copy"):
            take(Copying(), copy=False)


def test_a_producer_from_before_version_1_is_asked_nothing_newer():
    class Old:
        def __dlpack_device__(self):
            return 10, 0  # ROCm

        def __dlpack__(self, stream=None):
            raise BufferError("it was understood")

    with pytest.raises(BufferError, match="understood"):
        lt.from_dlpack(Old(), device="cpu", copy=False)


def test_each_kind_of_buffer_request_is_met_or_refused():
    x = lt.asarray([[1, 2], [3, 4]], dtype=lt.uint8)
    assert hashlib.md5(x).digest() == hashlib.md5(b"\1\2\3\4").digest()
    assert memoryview(x.T).tobytes() == b"\1\3\2\4"
    assert io.BytesIO(b"abcd").readinto(memoryview(x)) == 4
    assert x.tobytes() == b"abcd"
    with pytest.raises(BufferError, match="not contiguous"):
        lt.from_data(x.T, 4, lt.uint8)
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.md5(x.T)
    assert lt.wrap(x, (), lt.int32).item() == int.from_bytes(b"abcd", "little")
    with pytest.raises(BufferError, match="bfloat16"):
        np.asarray(x.to(lt.bfloat16))
    with pytest.raises(BufferError, match="host memory"):
        np.asarray(x.to("fake"))


def test_any_buffer_can_be_borrowed():
    assert lt.asarray(array.array("q", [-1, 2])).tolist() == [-1, 2]
    assert lt.asarray((ctypes.c_int16 * 2 * 2)((1, 2), (3, 4))).tolist() == [[1, 2], [3, 4]]
    grown = bytearray(b"ab")
    x = lt.asarray(grown)
    with pytest.raises(BufferError):
        grown.append(0)
    del x
    grown.append(0)


def test_wrap_shares_and_from_data_copies_plain_bytes():
    with mmap.mmap(-1, 4096) as memory:
        memory[:8] = np.array([1, 2, 3, 4], "<i2").tobytes()
        copy = lt.from_data(memory[1:5], 2, lt.uint16)
        x = lt.wrap(memory, (2,), lt.int16, offset=6, strides=(-2,))
        assert (x.tolist(), copy.tolist()) == ([4, 2], [512, 768])
        x[1] = 9
        assert memory[2] == 9
        del x
        with pytest.raises(ValueError, match="outside"):
            lt.wrap(memory, 1025, lt.float32)
    with pytest.raises(ValueError, match="8 bytes are needed"):
        lt.from_data(b"abc", 2, lt.float32)


def test_numpys_arrays_and_scalars_are_operands():
    x = lt.ones(2, dtype=lt.float16)
    for result in np.float32(2) * x, x * np.int64(2), np.full(2, 2, np.float16) * x:
        assert (type(result), result.dtype, result.tolist()) == (lt.Tensor, lt.float16, [2, 2])
    assert lt.asarray([np.float64(0.1), np.float64(2)]).tolist() == [0.1, 2]


def test_a_deleter_may_run_without_the_gil_on_any_thread_and_after_the_end(run_python):
    output = run_python("""
        import ctypes, time, weakref
        import libtensor as lt

        class Owner(bytearray):
            pass

        libc = ctypes.CDLL(None)
        get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
        get_pointer.restype = ctypes.POINTER(ctypes.c_void_p)
        USED = b"used_dltensor_versioned"

        def consume(owner):
            capsule = ctypes.py_object(lt.asarray(owner).__dlpack__(max_version=(1, 0)))
            managed = get_pointer(capsule, b"dltensor_versioned")
            ctypes.pythonapi.PyCapsule_SetName(capsule, USED)
            return ctypes.c_void_p(managed[2]), managed

        owner = Owner(8)
        alive, (deleter, managed) = weakref.ref(owner), consume(owner)
        del owner
        print(alive() is not None)
        thread = ctypes.c_ulong()
        libc.pthread_create(ctypes.byref(thread), None, deleter, managed)
        ctypes.PyDLL(None).pthread_join(thread, None)  # with the GIL held
        time.sleep(0)
        print(alive() is None)

        libc.__cxa_atexit(*consume(Owner(8)), None)
        survivor = lt.asarray(Owner(8))
    """)
    assert output.split() == ["True", "True"]
