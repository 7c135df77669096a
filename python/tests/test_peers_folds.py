# SPDX-License-Identifier: MIT
"""Reductions, scans and sorting against NumPy and PyTorch."""

import numpy as np
import torch
from peers import Call, against_peers

import libtensor as lt


def fold(d, ours, by_numpy, by_torch=None, *, least=0, small=False, sums=True):
    """PyTorch, for which no axes mean all, is given one more of extent 1."""
    x = d.array(d.shape(least=least), small=small)
    axes, keep = d.choice([None, d.axes(x.ndim), d.axes(x.ndim)]), d.flag()
    listed = [axis % x.ndim + 1 for axis in (range(x.ndim) if axes is None else axes)]

    def torch_call(x):
        result = by_torch(x[None], [0, *listed], keepdim=keep)
        return result[0] if keep else result

    return Call(
        [x],
        lambda x: ours(x, axes, keepdims=keep),
        lambda x: by_numpy(x, axes, keepdims=keep),
        torch_call,
        sums=sums,
    )


@against_peers()
def test_sum(d):
    return fold(d, lt.sum, np.sum, torch.sum)


@against_peers()
def test_mean(d):
    return fold(d, lt.mean, np.mean, torch.mean, small=True)


@against_peers()
def test_prod(d):
    x = d.array(d.shape(1))
    axis, keep = d.axis(x.ndim), d.flag()
    return Call(
        [x],
        lambda x: lt.prod(x, axis, keepdims=keep),
        lambda x: np.prod(x, axis, keepdims=keep),
        lambda x: torch.prod(x, axis, keepdim=keep),
        sums=True,
    )


@against_peers()
def test_min_and_max(d):
    calls = d.choice([(lt.min, np.min, torch.amin), (lt.max, np.max, torch.amax)])
    return fold(d, *calls, least=1, sums=False)


@against_peers()
def test_argmin_and_argmax(d):
    x = d.array(d.shape(1, least=1))
    axis = d.choice([None, d.axis(x.ndim)])
    return Call(
        [x], *(lambda x, xp=xp: (xp.argmin(x, axis), xp.argmax(x, axis)) for xp in (lt, np, torch))
    )


@against_peers()
def test_var_and_std(d):
    name, correction = d.choice(["var", "std"]), d.choice([0, 1] if d.distinct else [0, 1, 0.5, 2])
    return fold(
        d,
        lambda x, axes, keepdims: getattr(lt, name)(
            x, axes, correction=correction, keepdims=keepdims
        ),
        lambda x, axes, keepdims: getattr(np, name)(x, axes, ddof=correction, keepdims=keepdims),
        lambda x, axes, keepdim: getattr(torch, name)(
            x, axes, correction=correction, keepdim=keepdim
        ),
        least=2 * d.distinct,
        small=True,
    )


@against_peers()
def test_logsumexp(d):
    def by_numpy(x, axes, keepdims):
        return np.log(np.sum(np.exp(x.astype("float64")), axes, keepdims=keepdims))

    return fold(d, lt.logsumexp, by_numpy, torch.logsumexp, small=True)


@against_peers(peers=["numpy"])
def test_all_any_and_count_nonzero(d):
    name = d.choice(["all", "any", "count_nonzero"])
    return fold(d, getattr(lt, name), getattr(np, name))


@against_peers()
def test_cumsum_and_cumprod(d):
    x = d.array(d.shape(1))
    name, axis, initial = d.choice(["cumsum", "cumprod"]), d.axis(x.ndim), d.flag()
    first = list(x.shape)
    first[axis] = int(initial)
    if d.distinct:
        x = x * d.mask(x.shape, 0.8)

    def make(xp, cat):
        start = xp.ones if name == "cumprod" else xp.zeros
        return lambda x: getattr(xp, name)(cat([start(first, dtype=x.dtype), x], axis), axis)

    return Call(
        [x],
        lambda x: getattr(lt, name)(x, axis, include_initial=initial),
        make(np, np.concatenate),
        make(torch, torch.cat),
        sums=True,
    )


@against_peers()
def test_diff(d):
    shape = d.shape(1)
    axis, n = d.randrange(len(shape)), d.randint(1, 1 if "16" in d.dtype else 3)
    parts = [d.array((*shape[:axis], d.extent(n), *shape[axis + 1 :])) for _ in range(3)]
    names = d.sample(["prepend", "append"], d.randint(0, 2))

    def make(xp, keyword):
        return lambda x, *ends: xp.diff(
            x, n=n, **{keyword: axis}, **dict(zip(names, ends, strict=True))
        )

    operands = parts[: 1 + len(names)]
    calls = make(lt, "axis"), make(np, "axis"), make(torch, "dim")
    return Call(operands, *calls, data=len(operands), sums=True)


def stable_order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@against_peers()
def test_sort_and_argsort(d):
    x = d.array(d.shape(1))
    axis, down = d.axis(x.ndim), d.flag()

    def by_numpy(x):
        order = stable_order(x, axis, down)
        return np.take_along_axis(x, order, axis), order

    return Call(
        [x],
        lambda x: (lt.sort(x, axis, descending=down), lt.argsort(x, axis, descending=down)),
        by_numpy,
        lambda x: x.sort(stable=True, dim=axis, descending=down),
    )


@against_peers()
def test_topk(d):
    x = d.array((*d.shape(0, 2), d.randint(0, 200)))
    axis, largest = d.axis(x.ndim), d.flag()
    k = d.randint(0, min(x.shape[axis], 20))

    def by_numpy(x):
        order = np.take(stable_order(x, axis, largest), np.arange(k), axis)
        return np.take_along_axis(x, order, axis), order

    return Call(
        [x],
        lambda x: lt.topk(x, k, axis, largest=largest),
        by_numpy,
        lambda x: x.topk(k, axis, largest),
    )


@against_peers(peers=["numpy"])
def test_unique(d):
    def by_numpy(x):
        values, first, inverse, counts = np.unique(x.ravel(), True, True, True, equal_nan=False)
        inverse = inverse.reshape(x.shape)
        return values, first, inverse, counts, values, values, inverse, values, counts

    return Call(
        [d.array(d.shape())],
        lambda x: (
            *lt.unique_all(x),
            lt.unique_values(x),
            *lt.unique_inverse(x),
            *lt.unique_counts(x),
        ),
        by_numpy,
    )


@against_peers(peers=["numpy"])
def test_searchsorted_in_a_vector(d):
    line, side = d.array((d.randint(0, 40),)), d.choice(["left", "right"])
    operands = [line, d.array(d.shape()), np.argsort(line)]
    if d.flag():
        operands = [d.laid_out(np.sort(line)), operands[1]]

    def make(xp):
        return lambda line, x, sorter=None: xp.searchsorted(line, x, side=side, sorter=sorter)

    return Call(operands, make(lt), make(np), data=2)


@against_peers(peers=["torch"])
def test_searchsorted_in_many_lines(d):
    batch, side = d.shape(1, 2), d.choice(["left", "right"])
    lines = np.sort(d.array((*batch, d.extent(1))))

    def make(xp):
        return lambda lines, x: xp.searchsorted(lines, x.clone(), side=side)

    sought = np.concatenate([lines, d.array((*batch, d.extent()))], -1)
    return Call([lines.copy(), sought.copy()], make(lt), torch=make(torch), data=2)
