# SPDX-License-Identifier: MIT
"""Creation, views and joins against NumPy and PyTorch."""

import math

import numpy as np
import torch
from peers import FLOATS, NUMBERS, Call, against_peers

import libtensor as lt


@against_peers(peers=["numpy"])
def test_likenesses(d):
    def make(xp):
        return lambda x: (xp.zeros_like(x), xp.ones_like(x), xp.full_like(x, True))

    return Call([d.array(d.shape())], make(lt), make(np))


@against_peers(peers=["numpy"])
def test_eye(d):
    rows, columns, k = d.extent(), d.extent(), d.randint(-10, 10)

    def make(xp):
        return lambda x: xp.eye(rows, columns, k=k, dtype=x.dtype)

    return Call([d.array(())], make(lt), make(np))


@against_peers(NUMBERS, ["numpy"])
def test_arange(d):
    number = d.uniform if d.dtype in FLOATS else d.randint
    start, stop, step = number(0, 100), number(0, 100), number(1, 9) * d.choice([1, -1])
    return Call(
        [d.array(())],
        lambda x: lt.arange(start, stop, step, dtype=x.dtype),
        lambda x: np.arange(start, stop, step).astype(x.dtype),
        sums=True,
    )


@against_peers(FLOATS, ["numpy"])
def test_linspace(d):
    start, stop, count, endpoint = d.uniform(-9, 9), d.randint(-9, 9), d.extent(), d.flag()

    def make(xp):
        return lambda x: xp.linspace(start, stop, count, dtype=x.dtype, endpoint=endpoint)

    return Call([d.array(())], make(lt), make(np), sums=True)


@against_peers()
def test_triangles(d):
    k = d.randint(-5, 5)

    def make(xp):
        return lambda x: (xp.tril(x, k), xp.triu(x, k))

    return Call([d.array(d.shape(2))], make(lt), make(np), make(torch))


@against_peers()
def test_reshapes(d):
    x = d.array(d.shape())
    shape, axis = tuple(d.sample([*x.shape, 1], x.ndim + 1)), d.axis(x.ndim + 1)
    return Call(
        [x],
        lambda x: (lt.reshape(x, shape), lt.flatten(x), lt.squeeze(x), lt.unsqueeze(x, axis)),
        lambda x: (x.reshape(shape), x.ravel(), x.squeeze(), np.expand_dims(x, axis)),
        lambda x: (x.reshape(shape), x.flatten(), x.squeeze(), x.unsqueeze(axis)),
    )


@against_peers()
def test_reordered_axes(d):
    x = d.array(d.shape(1))
    order, a, b = d.sample(range(x.ndim), x.ndim), d.axis(x.ndim), d.axis(x.ndim)
    source = d.axes(x.ndim, 1)
    target = tuple(d.sample(range(x.ndim), len(source)))

    def make(xp, permute, swap):
        return lambda x: (
            permute(x, order),
            swap(x, a, b),
            xp.moveaxis(x, source, target),
            xp.flip(x, source),
        )

    return Call(
        [x],
        make(lt, lt.permute, lt.transpose),
        make(np, np.transpose, np.swapaxes),
        make(torch, torch.permute, torch.transpose),
    )


@against_peers()
def test_t(d):
    return Call([d.array(d.shape(0, 2))], lt.t, np.transpose, torch.t)


@against_peers()
def test_expand(d):
    shape = d.shape()
    calls = [
        lambda x, expand=expand: expand(x, shape)
        for expand in (lt.expand, np.broadcast_to, torch.broadcast_to)
    ]
    return Call([d.array(d.narrowed(shape))], *calls)


@against_peers()
def test_slice_and_select(d):
    x = d.array(d.shape(1, least=1))
    axes = d.axes(x.ndim, 1)
    starts, ends = ([d.randint(-10, 10) for _ in axes] for _ in range(2))
    steps = [d.choice([1, 2, -1, -3]) for _ in axes]
    position = d.axis(x.shape[axes[0]])

    def make(take):
        def call(x):
            part = x
            for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
                part = take(part, np.arange(x.shape[axis])[slice(*bounds)], axis)
            return part, take(x, np.array([position % x.shape[axes[0]]]), axes[0]).squeeze(axes[0])

        return call

    return Call(
        [x],
        lambda x: (lt.slice(x, starts, ends, axes, steps), lt.select(x, axes[0], position)),
        make(np.take),
        make(lambda x, at, axis: x.index_select(axis, torch.tensor(at.copy()))),
    )


@against_peers()
def test_split_and_unstack(d):
    x = d.array(d.shape(1))
    axis = d.axis(x.ndim)
    cuts = sorted(d.randint(0, x.shape[axis]) for _ in range(d.randint(0, 3)))
    sizes = np.diff([0, *cuts, x.shape[axis]]).tolist()
    return Call(
        [x],
        lambda x: (*lt.split(x, sizes, axis), *lt.unstack(x, axis=axis)),
        lambda x: (*np.split(x, cuts, axis), *np.moveaxis(x, axis, 0)),
        lambda x: (*x.split(sizes, axis), *x.unbind(axis)),
    )


@against_peers(peers=["torch"])
def test_chunk(d):
    x = d.array(d.shape(1))
    count, axis = d.randint(1, 6), d.axis(x.ndim)
    return Call([x], lambda x: lt.chunk(x, count, axis), torch=lambda x: x.chunk(count, axis))


@against_peers()
def test_cat(d):
    shape = d.shape(1)
    axis = d.randrange(len(shape))
    parts = [
        d.array((*shape[:axis], d.extent(), *shape[axis + 1 :])) for _ in range(d.randint(1, 5))
    ]
    calls = [lambda *xs, cat=cat: cat(xs, axis) for cat in (lt.cat, np.concatenate, torch.cat)]
    return Call(parts, *calls, data=len(parts))


@against_peers()
def test_stack(d):
    shape = d.shape()
    axis, parts = d.axis(len(shape) + 1), [d.array(shape) for _ in range(d.randint(1, 5))]
    calls = [lambda *xs, xp=xp: xp.stack(xs, axis) for xp in (lt, np, torch)]
    return Call(parts, *calls, data=len(parts))


@against_peers()
def test_pad(d):
    x = d.array(d.shape(3, 5, least=1))
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    mode = d.choice(list(modes))
    widths = [[d.randint(0, n - (mode == "reflect")) for _ in range(2)] for n in x.shape[2:]]
    amounts = [amount for pair in reversed(widths) for amount in pair]
    return Call(
        [x],
        lambda x: lt.nn.pad(x, amounts, mode),
        lambda x: np.pad(x, [(0, 0), (0, 0), *widths], modes[mode]),
        lambda x: torch.nn.functional.pad(x, amounts, mode),
    )


@against_peers(peers=["torch"])
def test_pad_with_a_value_and_cuts(d):
    x = d.array(d.shape(1, least=3))
    amounts = [d.randint(-1, 2) for _ in range(2 * d.randint(1, x.ndim))]
    return Call(
        [x],
        lambda x: lt.nn.pad(x, amounts, value=1.5),
        torch=lambda x: torch.nn.functional.pad(x, amounts, value=1.5),
    )


@against_peers()
def test_tile(d):
    times = tuple(d.choice([0, 1, 1, 2, 2, 3]) for _ in range(d.randint(1, 4)))
    calls = [lambda x, xp=xp: xp.tile(x, times) for xp in (lt, np, torch)]
    return Call([d.array(d.shape(0, 3))], *calls)


@against_peers()
def test_repeat(d):
    x = d.array(d.shape(1))
    axis = d.choice([None, d.axis(x.ndim)])
    extent = math.prod(x.shape) if axis is None else x.shape[axis]
    times = d.indices(d.choice([(), (1,), (extent,), (extent,)]), 4, negative=False)
    calls = [
        lambda x, times, repeat=repeat: repeat(x, times, axis)
        for repeat in (lt.repeat, np.repeat, torch.repeat_interleave)
    ]
    return Call([x, times], *calls)


@against_peers()
def test_roll(d):
    x = d.array(d.shape(1))
    axes = [d.axis(x.ndim) for _ in range(d.randint(1, 3))]
    shifts = [d.randint(-20, 20) for _ in axes]
    return Call([x], *(lambda x, xp=xp: xp.roll(x, shifts, axes) for xp in (lt, np, torch)))
