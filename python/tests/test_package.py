# SPDX-License-Identifier: MIT
"""What the package adds to the library: Python's values, protocols, errors and threads."""

import contextlib
import copy
import gc
import inspect
import itertools
import operator
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from project import ROOT

import libtensor as lt


def to_numpy(x):
    return np.asarray(x.to("cpu"))


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (True, lt.bool),
        ([[1, True], [-(2**63), 2**63 - 1]], lt.int64),
        ([1, 0.5], lt.float32),
        ([], lt.float32),
        ([[], []], lt.float32),
    ],
)
def test_lists_round_trip_in_their_default_dtype(values, dtype):
    x = lt.asarray(values)
    assert (x.dtype, x.shape, x.tolist()) == (dtype, np.shape(values), values)


def test_lists_lose_no_digit_on_the_way_to_their_dtype():
    assert lt.asarray([2**64 - 1], dtype=lt.uint64).item() == 2**64 - 1
    assert lt.asarray([0.1, 10**30], dtype=lt.float64).tolist() == [0.1, 1e30]
    assert lt.asarray([-1.9, 0.5], dtype=lt.int8).tolist() == [-1, 0]
    assert lt.asarray([0.5, 0, 256], dtype=lt.bool).tolist() == [True, False, True]
    x = lt.zeros(2, dtype=lt.float64)
    x[:] = [0.1, 0.2]
    assert x.tolist() == [0.1, 0.2]
    assert lt.copy_(x, (0.3, 0.7)).tolist() == [0.3, 0.7]


def test_sequences_may_hold_tensors_and_ranges():
    assert lt.asarray([lt.arange(2), range(2, 4), (4, lt.asarray(5))]).tolist() == [
        [0, 1],
        [2, 3],
        [4, 5],
    ]


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: lt.asarray([[1], [2, 3]]), ValueError, "differ in length"),
        (lambda x: lt.asarray([[1], 2]), ValueError, "differ in length"),
        (lambda x: lt.asarray([1, [2]]), ValueError, r"asarray: .* is \[\], and .* is \[1\]"),
        (lambda x: lt.asarray(ENDLESS), ValueError, "limit of 16"),
        (lambda x: lt.asarray([300], dtype=lt.uint8), OverflowError, "300 does not fit u8"),
        (lambda x: lt.asarray([-1], dtype=lt.uint64), OverflowError, "-1 does not fit u64"),
        (lambda x: lt.asarray([2**63]), OverflowError, "does not fit i64"),
        (lambda x: lt.asarray(["1"]), TypeError, "cannot hold str"),
        (lambda x: lt.asarray(1j, dtype=lt.int8), TypeError, "cannot hold complex"),
        (lambda x: x @ x, ValueError, r"matmul: cannot multiply \[2, 3\] by \[2, 3\]"),
        (lambda x: x & x, TypeError, "bitwise_and: not defined for f32"),
        (lambda x: x + "1", TypeError, "unsupported operand"),
        (lambda x: x + 2**64, OverflowError, "64 bits"),
        (lambda x: x + x.to("fake"), RuntimeError, "the operands are on"),
        (lambda x: x[2], IndexError, "index 2 is out of range"),
        (lambda x: x[2**70], IndexError, "int"),
        (lambda x: x[0.5], TypeError, "an integer, a slice"),
        (lambda x: x.sum(axis=2), IndexError, "axis 2 is out of range"),
        (lambda x: x.sum(axis=2**32), IndexError, "out of range"),
        (lambda x: x.item(), ValueError, "6 elements"),
        (lambda x: bool(x), ValueError, "6 elements"),
        (lambda x: iter(x[0, 0]), TypeError, "0-d"),
        (lambda x: operator.index(x[0, 0]), TypeError, "integer"),
        (lambda x: operator.delitem(x, 0), TypeError, "deleted"),
        (lambda x: x.sum().backward(), RuntimeError, "gradient"),
        (lambda x: lt.add(x), TypeError, "`b` is missing"),
        (lambda x: lt.add(x, None), TypeError, "not NoneType"),
        (lambda x: lt.add(x, x, where=x), TypeError, "keyword"),
        (lambda x: lt.add_(1, x), TypeError, "to write to"),
        (lambda x: lt.sum([1]), TypeError, "expected a Tensor, not list"),
        (lambda x: lt.zeros(1 << 55), MemoryError, "memory"),
        (lambda x: lt.zeros((1,) * 17), ValueError, "limit of 16"),
        (lambda x: lt.zeros(2.0), TypeError, "an integer"),
        (lambda x: lt.zeros(2, dtype=np.str_), TypeError, "libtensor.float32"),
        (lambda x: lt.zeros(2, device=0), TypeError, "Device"),
        (lambda x: lt.zeros(2, device="tpu"), ValueError, "no device"),
        (lambda x: lt.Device("metal"), RuntimeError, "not available"),
        (lambda x: lt.Tensor(), TypeError, "cannot create"),
        (lambda x: lt.nn.max_pool2d(x[None], 1, stride=0), ValueError, "at least 1"),
        (lambda x: lt.nn.max_pool2d(x[None], (1, 1, 1)), ValueError, "3 numbers"),
    ],
)
def test_a_mistake_raises_the_usual_exception_with_its_cause(call, error, cause):
    x = lt.ones((2, 3))
    with pytest.raises(error, match=cause):
        call(x)
    assert lt.is_contiguous(x)  # no error is left over


OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_are_numpys(name):
    apply, a, b = getattr(operator, name), np.array([8, 2, 4]), np.array([2, 2, 1])
    x, y = lt.asarray(a.tolist()), lt.asarray(b.tolist())
    for ours, theirs in [((x, y), (a, b)), ((x, 2), (a, 2)), ((3, y), (3, b))]:
        assert apply(*ours).tolist() == apply(*theirs).tolist()
    in_place = getattr(operator, "i" + name.rstrip("_"), None)
    if in_place and name != "truediv":
        assert in_place(x, y) is x
        assert x.tolist() == in_place(a, b).tolist()


def test_the_other_operators_and_protocols():
    x = lt.asarray([[1, -2], [3, 4]])
    assert [(-x).tolist(), (+x).tolist(), abs(x).tolist(), (~x).tolist()] == [
        [[-1, 2], [-3, -4]],
        [[1, -2], [3, 4]],
        [[1, 2], [3, 4]],
        [[-2, 1], [-4, -5]],
    ]
    assert (len(x), 3 in x, 5 in x, operator.eq(x, None)) == (2, True, False, False)
    assert [row.tolist() for row in reversed(x)] == [[3, 4], [1, -2]]
    assert (int(x[1, 0]), float(x[0, 1]), complex(x[0, 0]), "abcde"[x[1, 1]]) == (3, -2, 1, "e")
    assert (f"{x[1, 0]:03d}", {x: 1}[x], weakref.ref(x)() is x) == ("003", 1, True)
    view = x[0]
    x @= x
    assert view.tolist() == [-5, -10]


def test_each_form_of_an_elementwise_op():
    x, out = lt.asarray([1.0, 2]), lt.empty(2)
    assert lt.add(x, 1, out=out) is out
    assert lt.mul_(out, 2) is out.sub_(x) is out
    assert (out.tolist(), x.square().tolist()) == ([3, 4], [1, 4])
    alone = lt.add(1, 0.5)
    alone += 1
    assert (alone.dtype, alone.item()) == (lt.float32, 2.5)
    assert str(inspect.signature(lt.where)) == "(a, b, c, /, *, out=None)"
    assert pickle.loads(pickle.dumps(lt.exp)) is lt.exp


def test_indices_may_be_anything_that_numpy_takes():
    a = np.arange(24).reshape(2, 3, 4)
    x = lt.arange(24).reshape(2, 3, 4)
    for key in [
        np.int8(1),
        True,
        np.True_,
        (),
        [],
        (0, (1, 2)),
        [True, False],
        (..., np.array([3, 0], np.uint8)),
        (slice(None, None, -1), None, slice(-(2**70), 2**70, 2)),
    ]:
        assert np.array_equal(to_numpy(x[key]), a[key])


def test_a_mask_without_elements_fits_any_axis():
    x, mask = lt.ones((2, 3)).requires_grad_() * 1, lt.zeros((2, 0), dtype=lt.bool)
    x[mask] = 5
    assert (x[mask].shape, x[mask[0]].shape, x.sum().item()) == ((0,), (0, 3), 6)
    x[mask].sum().backward()


def test_a_tensor_prints_its_values_and_what_is_unusual():
    def text(values, device="cpu", **options):
        return repr(lt.asarray(values, device=device, **options))

    assert text(0.1) == "Tensor(0.1, dtype=float32)"
    assert text([[1, -20], [3, 4]]) == "Tensor([[  1, -20],\n        [  3,   4]], dtype=int64)"
    assert text([[]]) == "Tensor([], shape=(1, 0), dtype=float32)"
    assert text([1], "fake") == "Tensor(..., shape=(1,), dtype=int64, device='fake')"
    assert text([1] * 2000) == "Tensor([1, 1, 1, ..., 1, 1, 1], shape=(2000,), dtype=int64)"
    assert "requires_grad=True" in repr(lt.ones(1).requires_grad_())
    assert "encoding='affine_i8'" in repr(lt.quantize(lt.ones(1), 0.5))
    assert lt.to_string(lt.arange(2)) == "i64 [2] {0, 1}"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickle_and_copy_keep_the_values_and_the_rest(duplicate):
    x = lt.asarray([[1, 2], [3, 4]], dtype=lt.bfloat16, device="reference").T.requires_grad_()
    y, dtype, device = duplicate((x, x.dtype, x.device))
    assert (y.tolist(), y.requires_grad, lt.is_alias_of(x, y)) == (x.tolist(), True, False)
    assert (y.dtype, y.device) == (dtype, device) == (lt.bfloat16, "reference")
    assert duplicate(lt.quantize(lt.ones(2), 0.25, 3)).dequantize().tolist() == [1, 1]
    assert duplicate(lt.TensorDict({"x": x}, {"k": "v"})).metadata == {"k": "v"}


def test_dtypes_know_their_limits_and_kinds():
    for dtype in set(lt.DType) - {lt.bool, lt.bfloat16}:
        is_float = lt.isdtype(dtype, "real floating")
        ours = lt.finfo(dtype) if is_float else lt.iinfo(dtype)
        theirs = np.finfo(dtype.name) if is_float else np.iinfo(dtype.name)
        for field in ["bits", "min", "max"] + ["eps", "smallest_normal"] * is_float:
            assert getattr(ours, field) == getattr(theirs, field)
    assert lt.finfo(lt.bfloat16).max == lt.from_data(b"\x7f\x7f", (), lt.bfloat16).item()
    assert lt.isdtype(lt.uint16, ("bool", "unsigned integer"))
    assert lt.promote(lt.uint8, lt.int8) is lt.result_type(lt.int16, 1, True) is lt.int16
    assert lt.result_type(lt.uint64, lt.int8, lt.ones(1, dtype=lt.float16), 0.5) is lt.float16
    assert lt.result_type(lt.uint32, 0.5) is lt.float32
    assert lt.can_cast(lt.uint32, lt.int64)
    assert not any(lt.can_cast(lt.int32, to) for to in (lt.uint64, lt.int16, lt.float64))


def test_a_device_is_a_name_or_an_object():
    x = lt.ones(2, device=lt.Device("reference"))
    assert x.device == "reference" == lt.device_of(lt.zeros(1, device=x.device))
    assert x.to_device("reference") is x is lt.asarray(x) is lt.astype(x, x.dtype, copy=False)
    assert lt.to(x, "cpu", lt.int8).dtype is lt.int8
    assert lt.is_pinned(lt.zeros(2, device=lt.PinnedFor("cpu")))
    assert lt.is_pinned(lt.asarray(x, device=lt.PinnedFor("cpu"), copy=True))
    assert lt.realize(x) is x
    assert not lt.is_lazy(x)
    lt.synchronize(x)
    lt.synchronize()
    info = x.__array_namespace__().__array_namespace_info__()
    assert info.default_device() == lt.current_device() in info.devices()
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    with pytest.raises(RuntimeError, match="no native handle"):
        lt.stream_handle("cpu")


def test_the_cpu_and_its_allocator_can_be_asked():
    assert lt.cpu_isa() in ("avx512", "avx2", "neon", "generic")
    assert min(lt.cpu_threads(), lt.cpu_nodes()) >= 1
    before = lt.memory_stats()
    x = lt.empty(1 << 20, dtype=lt.uint8, device="cpu")
    assert lt.memory_stats().used_bytes >= before.used_bytes + x.nbytes
    del x
    lt.memory_set_cache_limit("cpu", before.cache_limit_bytes)
    lt.memory_trim()
    assert lt.memory_stats().cached_bytes == 0


def test_a_diagonal_may_be_any_integer():
    assert lt.eye(1, k=2**70).item() == lt.tril(lt.ones((1, 1)), k=-(2**70)).item() == 0


def test_what_a_tensor_is_can_be_asked():
    x = lt.zeros((2, 3))
    facts = lt.shape_tensor(x), lt.dim_tensor(x, -1), lt.ndim_tensor(x), lt.numel_tensor(x)
    assert [fact.tolist() for fact in facts] == [[2, 3], 3, 2, 6]
    assert (lt.is_unique(x), lt.is_same(x, x), lt.is_fake(x)) == (True, True, False)
    view = lt.matrix_transpose(x)
    assert (lt.is_unique(x), lt.is_same(x, view), view.strides) == (False, False, (1, 3))
    fake = lt.empty_like(view, dtype=lt.int8, device="fake")
    assert (lt.is_fake(fake), fake.shape, fake.dtype) == (True, (3, 2), lt.int8)


def test_reserved_memory_may_be_larger_than_the_machines():
    cache = lt.empty_reserved(1 << 40, dtype=lt.uint8, device="cpu")
    cache[-1] = 7
    assert cache[-1].item() == 7


def test_the_small_wrappers_pass_their_arguments_on():
    x = lt.asarray([-1.5, 0.5, 2.5])
    assert (lt.cast(x, lt.int8).tolist(), lt.imag(x).tolist()) == ([-1, 0, 2], [0, 0, 0])
    assert lt.clamp_(x, max=1) is x
    assert x.tolist() == [-1.5, 0.5, 1]
    order = lt.randperm(50, generator=lt.Generator(1)).tolist()
    assert order != sorted(order) == list(range(50))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_and_its_gradient_are_pytorchs(name):
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    for shape, axis in [((9,), 0), ((3, 17), -1), ((3, 4, 5), 1), ((2, 0), 0), ((), 0)]:
        values, weights = (np.asarray(rng.normal(0, 5, shape)).T for _ in range(2))
        ours = lt.asarray(values, device=lt.current_device()).requires_grad_()
        theirs = torch.tensor(values, requires_grad=True)
        result, expected = getattr(lt.nn, name)(ours, axis), getattr(torch, name)(theirs, axis)
        result.backward(lt.asarray(weights, device=ours.device))
        expected.backward(torch.tensor(weights))
        assert not shape or getattr(lt, name)(ours, axis=axis).tolist() == result.tolist()
        np.testing.assert_allclose(to_numpy(result), expected.detach(), 1e-13, 1e-14)
        np.testing.assert_allclose(to_numpy(ours.grad), theirs.grad, 1e-12, 1e-13)


def test_shapes_without_a_tensor():
    assert lt.shape_broadcast((2, 1), 3, ()) == lt.broadcast_shapes((2, 3)) == (2, 3)
    assert lt.shape_matmul((5, 2, 3), (3,)) == (5, 2)
    assert (lt.shape_strides((2, 3, 4)), lt.shape_numel((2, 3))) == ((12, 4, 1), 6)
    assert lt.shape_equal([2], 2)
    with pytest.raises(ValueError, match="-1"):
        lt.shape_validate((2, -1))


def test_gradients_and_the_modes_of_recording():
    x = lt.asarray([1.0, 2]).requires_grad_()
    assert x.grad is None
    y = x * x
    y.backward(lt.ones(2), retain_graph=True)
    lt.backward(y.sum())
    assert lt.grad(x).tolist() == [4, 8]
    with lt.no_grad():
        x -= x.grad
        with lt.enable_grad():
            assert lt.requires_grad(x * 2)
        assert not (x * 2).requires_grad
        assert ThreadPoolExecutor(1).submit(lt.is_grad_enabled).result()
    with pytest.raises(ZeroDivisionError), lt.set_grad_enabled(False):
        operator.truediv(1, 0)
    assert lt.is_grad_enabled()
    assert not lt.no_grad()(lambda: x * 2)().requires_grad
    lt.set_grad(x, lt.ones(2))
    assert (x.tolist(), x.grad.tolist()) == ([-3, -6], [1, 1])
    x.grad = None
    x.requires_grad = False
    assert (x.grad, x.requires_grad) == (None, False)


def test_a_seed_repeats_itself():
    lt.manual_seed(7)
    assert lt.default_generator.seed == 7
    first = lt.rand(2, 3).tolist()
    assert lt.rand((2, 3), generator=lt.Generator(7)).tolist() == first != lt.rand(2, 3).tolist()


def test_no_path_leaks_an_object_or_a_byte(tmp_path):
    x, a, path = lt.ones((2, 3), device="cpu"), np.ones(3, np.float32), tmp_path / "w"
    lt.save(path, {"x": x}, metadata={"k": "v"})
    calls = [
        lambda: (x + 1.5, 2 - x, x * a, x * a[0], x == "", lt.exp(1), x.tolist(), x.tobytes()),
        lambda: (x[0, [1]], x[x > 0], lt.cat([x, x]), x.split(1), x.topk(1), x.shape, x.dtype),
        lambda: (lt.asarray([[1, 2]]), lt.from_dlpack(a), np.asarray(x), x.__dlpack__()),
        lambda: (lt.load(path), lt.Generator(1), operator.setitem(x, 0, 1), pickle.dumps(x)),
        lambda: lt.cat([x, a, None]),
        lambda: lt.where(x, a, None),
        lambda: lt.split(x, [5]),
        lambda: lt.asarray([1, 2**70]),
        lambda: lt.wrap(a, 9, lt.float32),
        lambda: lt.save(path, {"x": x}, metadata={"k": 1}),
        lambda: lt.load_npy(tmp_path),
    ]

    def counts_after(rounds):
        for call in calls * rounds:
            with contextlib.suppress(TypeError, ValueError, OverflowError, OSError):
                call()
        gc.collect()
        # The type cache holds the names that C has looked up. Python 3.13 renamed the call.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        watched = x, a, lt.Tensor, lt.float32, NotImplemented
        return [*map(sys.getrefcount, watched), lt.memory_stats().used_bytes]

    tracemalloc.start()
    try:
        counts_after(20)  # a free-threaded Python 3.13 enlarges a buffer at its second collection
        before, traced = counts_after(20), tracemalloc.get_traced_memory()[0]
        assert counts_after(200) == before
        assert tracemalloc.get_traced_memory()[0] - traced < 200 * 16
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("op", [lt.exp, lambda x: x @ x])
def test_a_large_op_lets_other_threads_run(op, keep_gil):
    x, go, ran = lt.ones((300, 300)), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    try:
        other.start()
        go.set()
        for _ in itertools.takewhile(lambda _: not ran, range(20_000)):
            op(x)
        assert ran
    finally:
        other.join()


def test_threads_share_a_leaf_while_one_reads_and_drops_its_gradient():
    weight = lt.ones(20_000).requires_grad_()

    def train(_):
        for _ in range(100):
            (
                weight * lt.asarray(np.ones(20_000, np.float32), device=weight.device)
            ).sum().backward()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(train, range(3)))
        assert weight.grad.min().item() == weight.grad.max().item() == 300
        jobs = [pool.submit(train, n) for n in range(2)]
        while not all(job.done() for job in jobs):
            grad, weight.grad = weight.grad, None
            assert grad is None or grad.min().item() == grad.max().item() >= 1
        assert [job.result() for job in jobs] == [None, None]


@pytest.mark.parametrize(
    "change",
    [
        lambda x, leaf: x.mul_(leaf),
        lambda x, leaf: lt.neg(leaf, out=x),
        lambda x, leaf: x.copy_(leaf),
        lambda x, leaf: x.__setitem__(..., leaf),
        lambda x, leaf: lt.add_n([x, leaf], out=x),
        lambda x, leaf: x.requires_grad_(),
    ],
)
def test_history_cannot_change_under_another_threads_call(change):
    x, leaf = lt.ones(2), lt.ones(2).requires_grad_()

    class Axis:
        def __index__(self):  # runs while sum() is using `x`
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(lambda: (x + x).tolist()).result() == [2, 2]
                with pytest.raises(RuntimeError, match="another thread is using"):
                    pool.submit(change, x, leaf).result()
            return 0

    assert lt.sum(x, Axis()).item() == 2
    change(x, leaf)
    assert x.requires_grad


def test_an_optimizer_steps_while_another_thread_removes_gradients():
    weights = [lt.ones(20_000).requires_grad_() for _ in range(8)]
    optimizer, zeros = lt.optim.Adam(weights), lt.zeros(20_000)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(lambda: [optimizer.step() for _ in range(200)])
        while not job.done():
            for grad, weight in itertools.product((zeros, None), weights):
                weight.grad = grad
        job.result()
    assert all((weight == 1).all() for weight in weights)


def test_a_write_to_a_copy_of_an_array_is_refused():
    with pytest.raises(TypeError, match="a Tensor to write to"):
        lt.copy_(np.zeros(2, ">f4"), 1)


def test_to_and_chunk_name_a_bad_argument():
    with pytest.raises(TypeError, match="a dtype or a device, not int"):
        lt.ones(1).to(8)
    with pytest.raises(ValueError, match="`chunks` is -1"):
        lt.ones(1).chunk(-1)


def test_a_count_of_bytes_is_any_integer_that_is_not_negative():
    assert lt.wrap(b"ab", 1, lt.uint8, offset=np.int64(1)).item() == ord("b")
    with pytest.raises(ValueError, match="wrap: -1 is negative"):
        lt.wrap(b"ab", 1, lt.uint8, offset=-1)


def test_a_forked_child_and_an_exit_in_the_middle_of_work_go_well(run_python):
    output = run_python("""
        import os, sys, threading, warnings
        import libtensor as lt

        warnings.simplefilter("ignore", DeprecationWarning)  # about fork() among threads
        lt.use_device("cpu")
        x = lt.ones((300, 300))
        x @ x
        if not os.fork():
            os._exit((x @ x)[0, 0].item() != 300)
        print(os.wait()[1], "numpy" in sys.modules)

        def work():
            while True:
                lt.asarray(bytearray(1 << 16)) + 1

        threading.Thread(target=work, daemon=True).start()
        x @ x
    """)
    assert output.split() == ["0", "False"]


MANUAL = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("python", "training"))
EXAMPLES = [part.split("```")[0] for part in MANUAL.split("```python\n")[1:]]


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_example_prints_what_it_says(example, run_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_python(example) == example.rsplit("# ")[-1]
