# SPDX-License-Identifier: MIT
"""A line that is typed for PyTorch or for NumPy gives their result, or says what to write."""

import pickle

import numpy as np
import pytest

import libtensor as lt

pytestmark = pytest.mark.usefixtures("on_cpu")

X = np.array([[3, -1, 2], [0, 5, 4]], "f4")
PYTORCH = """
    x.sum(dim=0); x.sum(dim=(0, 1), keepdim=True); x.mean(dim=-1, keepdim=True); x.prod(dim=1)
    x.argmax(dim=1); x.amax(dim=0); x.amin(1, True); x.cumsum(dim=1); x.softmax(dim=-1)
    x.any(dim=0); x.logsumexp(dim=1); x.unsqueeze(dim=1).squeeze(dim=1); x.flip(dims=[1])
    x.roll(shifts=1, dims=1); x.topk(2, dim=1)[1]; x.topk(2, 1, False, True)[0]; x.argsort(dim=1)
    x.chunk(2, dim=1)[0]; x.split(2, dim=1)[1]; x.unbind(dim=1)[2]; xp.cat([x, x], dim=1)
    xp.stack([x, x], dim=-1); xp.tril(x, diagonal=-1); x.count_nonzero(dim=0)
    x.nonzero(as_tuple=True)[1]; x.nansum(dim=0); xp.zeros(2, 8); xp.ones(2, 3, dtype=xp.long)
    xp.empty(2, 0, 3); xp.zeros(size=(2, 1)); xp.full(size=(2,), fill_value=1.5)
    xp.tensor([[1, 2]]); xp.tensor([1], dtype=xp.float); xp.as_tensor([1.5])
    xp.linspace(0, 1, steps=3); xp.logspace(0, 2, steps=3); xp.arange(1, end=4)
    xp.zeros(2, dtype=float); xp.ones(2, dtype=bool); x.to(i); x.type(xp.double); x.type_as(i)
    x.float(); x.double(); x.half(); x.long(); x.int(); x.short(); x.bool(); x.abs().byte(); x.cpu()
    x.bfloat16().float(); x.to("cpu", non_blocking=True); x.zero_(); x.fill_(2); x.data.mul_(2)
    x.size(0); tuple(x.size()); x.dim(); x.nelement(); x.element_size(); x.stride(); x.stride(0)
    x.is_floating_point(); x.is_complex(); xp.is_tensor(x); xp.allclose(x, x + 1e-9); x.allclose(-x)
    x.new_zeros(2, 1); x.new_ones((2,)); i.new_full((2,), 7); x.new_tensor([1]); x.new_empty(0)
    x.T.reshape_as(x); x.view_as(x.T); i[:1].expand_as(x); x.tile(2, 1); x.narrow(1, 1, 2)
    x.index_select(1, i); x.index_select(dim=1, index=i); x.index_add(1, i, x)
    x.index_add_(1, i, -x); x.repeat_interleave(2, dim=0); x.view(6).unflatten(0, (3, -1))
    x.movedim(0, 1); x.swapaxes(0, 1); x.mm(x.T); xp.bmm(x[None], x.T[None]); x.mv(x[0])
    x[0].dot(x[1]); x.norm(); x.norm(p=1, dim=0); x.diag(); xp.diag(x[0], diagonal=-1)
    x.diagonal(1); x.trace(); xp.diag_embed(x); x.ravel(); (x / 0).nan_to_num()
    xp.nan_to_num(x / 0, 1, 2, 3); i.unique(return_counts=True)[1]; xp.cov(x)
    xp.unique(i, return_inverse=True)[1]; x.quantile(0.3, dim=1); xp.corrcoef(x); xp.isin(x, i)
    xp.linalg.norm(x, dim=1, keepdim=True); xp.bincount(i); xp.bernoulli(x.sign().abs())
    xp.normal(x, 0.0); xp.normal(1.0, 0.0, size=(2,)); x.uniform_(2, 2); x.normal_(mean=1, std=0)
    xp.randn_like(x) * 0; xp.rand_like(x) < 1; xp.randint(1, (2, 2)); xp.randint(3, 4, size=(2,))
    xp.rand(size=(2,)) < 1; xp.randn(2, requires_grad=True).is_leaf; xp.eye(2, requires_grad=True)
    xp.zeros(2, 1, requires_grad=True); xp.tensor([1.0], requires_grad=True)
    xp.ones_like(x, requires_grad=True); xp.linspace(0, 1, 2, requires_grad=True)
    xp.addmm(x[:, :2], x, x.T, beta=2, alpha=-1); xp.addmm(x[:, :2] / 0, x, x.T, beta=0)
    xp.kron(x, x[0]); xp.bucketize(x, x.new_tensor([0, 3])); xp.tensor_split(x, 2, dim=1)[1]
    xp.bucketize(x, x.new_tensor([0, 3]), right=True); xp.det(x @ x.T); xp.linalg.cond(x)
    x.fill_diagonal_(7); x.addcmul_(x, x, value=2); x.addcdiv_(x, x + 2, value=2); x.device.type
    xp.finfo(x.dtype).tiny; xp.unique(i, sorted=True)
    """
NUMPY = """
    xp.array([1, 2], dtype=np.int16); xp.array([1], np.float64); xp.zeros((2, 3), np.uint8)
    xp.ones(2, dtype="float64"); xp.zeros(2, dtype=np.dtype("i4")); xp.arange(3, dtype=int)
    x.astype(np.int32); x.astype(bool); x.sum(axis=0, dtype=np.float64); xp.asarray(x, dtype=float)
    xp.finfo(np.float16).eps; xp.iinfo(np.int8).min; x.copy(); x.itemsize; x.real
    x.repeat(2, axis=1); x.std(axis=0, ddof=1); xp.var(x, ddof=1); xp.clip(x, a_min=0, a_max=3)
    xp.concatenate([x, x]); xp.hstack([x, x]); xp.hstack([i, i]); xp.vstack([x, x[0]])
    xp.column_stack([x[0], x[1]]); xp.atleast_1d(1); xp.atleast_2d(i); xp.flatnonzero(x)
    xp.array_equal(i, [2, 0, 2]); xp.power(x, 2); xp.array_equal(x, x.T); xp.mod(i, 2)
    xp.absolute(x); xp.arctan2(x, 1); xp.dot(x, x.T); xp.diag(i, 1); xp.ptp(x, axis=0); xp.median(x)
    xp.percentile(x, 25, axis=1).astype("float32"); xp.average(x)
    xp.average(x, axis=0, weights=x[:, 2]); xp.average(x, weights=x * x)
    xp.isin(i, [0], invert=True); xp.unique(i)
    xp.unique(i, return_index=True, return_counts=True)[1]; xp.allclose(i, [2, 0, 2])
    xp.corrcoef(x[0], x[1]).astype("float32"); xp.cov(x, rowvar=False, ddof=0).astype("float32")
    xp.cov(x[0], x[1], rowvar=False).astype("float32"); xp.append(x, x[0]); xp.append(i, 5)
    xp.append(x, x, axis=1); xp.array_split(x, [1, -1], 1)[1]; xp.array_split(i, 5)[3]; xp.copy(x)
    xp.fliplr(x); xp.flipud(x); xp.deg2rad(x); xp.rad2deg(x); xp.digitize(x, [0, 3])
    xp.digitize(x, [0, 3], right=True); xp.stack(xp.unravel_index(i + 3, (2, 3))); xp.kron(x, x.T)
    xp.nanpercentile(xp.where(x > 0, x, xp.nan), 25).astype("float32"); xp.linalg.pinv(x, rcond=0.9)
    xp.asarray([1], float); xp.full((2,), 1, np.int8); xp.linalg.cond(x * 0)
    """


def lines_of(text):
    return [line.strip() for line in text.replace("\n", ";").split(";") if line.strip()]


def assert_same(line, peer, make):
    actual, expected = (
        eval(line, {"xp": xp, "np": np, "x": new(X), "i": new([2, 0, 2])})
        for xp, new in ((lt, lt.tensor), (peer, make))
    )
    if not isinstance(actual, lt.Tensor):
        assert actual == expected
        return
    assert actual.requires_grad == getattr(expected, "requires_grad", False)
    expected = np.asarray(expected.detach() if hasattr(expected, "detach") else expected)
    assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
    np.testing.assert_allclose(actual.detach(), expected, rtol=1e-6)


@pytest.mark.parametrize("line", lines_of(PYTORCH))
def test_as_in_pytorch(torch, line):
    assert_same(line, torch, torch.tensor)


@pytest.mark.parametrize("line", lines_of(NUMPY))
def test_as_in_numpy(line):
    assert_same(line, np, np.array)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x.max(dim=1)", r"write max\(axis=\) for the values, and argmax"),
        ("lt.min(x, 1, keepdim=True)", r"write min\(axis=\)"),
        ("lt.max(x.long(), lt.tensor(0))", r"write maximum\(\)"),
        ("x.min(lt.tensor([0, 1]))", r"or minimum\(\)"),
        ("x[:, :2].inverse()", r"write linalg.inv\(\)"),
        ("lt.inverse(lt.ones(3, 2, 2))", r"write linalg.inv\(\)"),
        ("x.type()", "missing"),
        ("x.sort(dim=1)", "argsort"),
        ("x.std(dim=0)", "correction=1"),
        ("x.var(unbiased=False)", "divides by n - 1"),
        ("x.median(dim=0)", 'method="lower"'),
        ("x.nonzero(as_tuple=False)", "argwhere"),
        ("x.repeat(2, 1)", r"write tile\(\)"),
        ("x.mean(axis=0, dim=1)", "two names"),
        ("x.sum(dim=1, axis=0)", "two names"),
        ("x.astype(np.dtype('>f4'))", "expected a dtype"),
        ("lt.zeros(2, dtype=np.longdouble)", "expected a dtype"),
    ],
)
def test_another_meaning_is_never_taken_in_silence(line, words):
    with pytest.raises(TypeError, match=words):
        eval(line, {"lt": lt, "np": np, "x": lt.tensor(X)})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("lt.digitize(x, [3, 0])", "do not ascend"),
        ("lt.unravel_index(6, x.shape)", "do not all lie"),
        ("lt.unravel_index(x, x.shape)", "must be integers"),
        ("lt.array_split(x, 0)", "at least 1"),
        ("x[None].fill_diagonal_(0)", "not that of a matrix"),
        ("lt.linalg.pinv(x, 0.1, rtol=0.1)", "two names"),
    ],
)
def test_a_bad_argument_is_named(line, words):
    with pytest.raises((IndexError, TypeError, ValueError), match=words):
        eval(line, {"lt": lt, "x": lt.tensor(X)})


def test_an_update_through_data_changes_the_leaf_and_not_its_history():
    weight = lt.ones(2, requires_grad=True)
    weight.data -= 0.25
    assert weight.is_leaf and weight.requires_grad and weight.tolist() == [0.75] * 2
    kept = weight.data
    for other in lt.zeros(2), weight.data[:1], weight.data[::-1]:
        with pytest.raises(TypeError, match=r"write x.data.copy_\(y\)"):
            weight.data = other
    assert kept.tolist() == [0.75] * 2


def test_tensor_copies_and_a_size_is_a_number():
    array = X.copy()
    lt.tensor(array).zero_()
    assert array.any() and pickle.loads(pickle.dumps(lt.from_numpy(array).size)) == 6


def test_the_spellings_compile():
    step = lt.compile(lambda x: x.float().sum(dim=0, keepdim=True) + lt.ones(x.size(0), 1))
    assert [step(lt.tensor(X)).tolist() for _ in range(3)] == [[[4, 5, 7]] * 2] * 3
    assert step.cache_info().graph_runs == 2


def test_a_star_import_hides_no_type_of_pythons():
    names = {}
    exec("from libtensor import *", names)
    assert "zeros" in names and not {"int", "float", "complex", "copy"} & set(names)


def test_a_limit_on_the_threads_leaves_the_others_asleep(run_python):
    program = """
        import os, time
        os.environ["LT_NUM_THREADS"] = "3"
        import libtensor as lt

        x = lt.randn(512, 512)
        expected = (x @ x).tolist()
        lt.set_num_threads(1)
        time.sleep(0.1)
        before = time.process_time() - time.thread_time()
        same = all((x @ x).tolist() == expected for _ in range(5))
        print(lt.get_num_threads(), same, time.process_time() - time.thread_time() - before < 1e-3)
        lt.set_num_threads(64)
        print(lt.get_num_threads(), (x @ x).tolist() == expected)
        """
    assert run_python(program).split() == ["1", "True", "True", "3", "True"]
