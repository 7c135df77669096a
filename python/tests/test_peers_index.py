# SPDX-License-Identifier: MIT
"""Indexing against NumPy and PyTorch."""

import operator

import numpy as np
import torch
from peers import Call, against_peers

import libtensor as lt


def draw_key(d, shape):
    """Entries of every kind. Index arrays broadcast, and a mask has as many places as they."""
    picked = d.shape(0, 2)
    count = picked[-1] if picked else 1
    entries, axis, has_ellipsis = [], 0, False
    while axis < len(shape) or (not entries and d.flag()):
        kind = d.choice(["integer", "slice", "slice", "array", "array", "mask", "other"])
        extents = shape[axis : axis + d.choice([0, 1, 1, 2])]
        if kind == "other" or axis == len(shape):
            is_ellipsis = not has_ellipsis and d.flag()
            entries.append(... if is_ellipsis else None)
            has_ellipsis |= is_ellipsis
            axis += len(extents) * is_ellipsis
        elif kind == "mask" and np.prod(extents) >= count:
            places = d.arrays.permutation(int(np.prod(extents))) < count
            entries.append(d.laid_out(places.reshape(extents)))
            axis += len(extents)
        elif kind in ("integer", "array") and shape[axis]:
            array = d.indices(d.narrowed(picked), shape[axis])
            entries.append(array if kind == "array" else d.axis(shape[axis]))
            axis += 1
        else:
            ends = [d.choice([None, None, d.randint(-9, 9)]) for _ in range(2)]
            entries.append(slice(*ends, d.choice([None, 1, 2, -1, -2])))
            axis += 1
        if not has_ellipsis and d.random() < 0.1:
            break
    return tuple(entries)


def our_key(key):
    return tuple(lt.asarray(it) if isinstance(it, np.ndarray) else it for it in key)


def positions(shape, key):
    """PyTorch's entries differ from NumPy's, so it is given the places that NumPy picks."""
    return np.array(np.arange(int(np.prod(shape))).reshape(shape)[key])


@against_peers()
def test_index(d):
    x = d.array(d.shape())
    key = draw_key(d, x.shape)
    return Call(
        [x],
        lambda x: (x[our_key(key)], lt.index(x, our_key(key))),
        lambda x: (x[key], x[key]),
        lambda x: [x.flatten()[torch.tensor(positions(x.shape, key))]] * 2,
    )


def put_by_numpy(x, key, value, accumulate):
    where = positions(x.shape, key)
    result, values = x.flatten(), np.broadcast_to(value, where.shape).ravel()
    if accumulate:
        np.add.at(result, where.ravel(), values)
    else:
        result[where.ravel()] = values
    return result.reshape(x.shape)


def put_by_torch(x, key, value, accumulate):
    """Which of several values for one place stays is not defined, so only the last is given."""
    where = positions(x.shape, key)
    values, where = value.broadcast_to(where.shape).flatten(), where.ravel()
    if not accumulate:
        last = len(where) - 1 - np.unique(where[::-1], return_index=True)[1]
        values, where = values[torch.tensor(last)], where[last]
    return x.flatten().index_put((torch.tensor(where),), values, accumulate).reshape(x.shape)


@against_peers()
def test_index_put(d):
    x = d.array(d.shape())
    key, accumulate = draw_key(d, x.shape), d.flag()

    def ours(x, value):
        target = lt.flip(lt.flip(x).clone())
        if accumulate:
            lt.index_put_(target, our_key(key), value, True)
        else:
            operator.setitem(target, our_key(key), value)
        return target, lt.index_put(x, our_key(key), value, accumulate)

    return Call(
        [x, d.array(d.narrowed(np.shape(x[key])))],
        ours,
        lambda x, value: [put_by_numpy(x, key, value, accumulate)] * 2,
        lambda x, value: [put_by_torch(x, key, value, accumulate)] * 2,
        data=2,
        sums=accumulate,
    )


@against_peers(peers=["torch"])
def test_assignments_build_a_result_row_by_row(d):
    def make(xp):
        def call(w):
            out = xp.zeros((3, *w.shape), dtype=w.dtype)
            for i in range(3):
                out[i] = xp.sin(w * i)
                out[0] += w
            out[1:] *= 2
            return out

        return call

    return Call([d.array(d.shape())], make(lt), torch=make(torch), sums=True)


@against_peers()
def test_take(d):
    x = d.array(d.shape(1, 3, least=1))
    axis = d.randrange(x.ndim)
    return Call(
        [x, d.indices(d.shape(0, 2), x.shape[axis])],
        lambda x, index: lt.take(x, index, axis),
        lambda x, index: np.take(x, index, axis),
        lambda x, index: x[(*[slice(None)] * axis, index)],
    )


def draw_along(d, others):
    x = d.array(d.shape(1, least=1))
    axis = d.randrange(x.ndim)
    shape = [d.extent() if i == axis else others(n) for i, n in enumerate(x.shape)]
    return x, axis, d.indices(shape, x.shape[axis])


@against_peers()
def test_take_along_axis(d):
    x, axis, index = draw_along(d, lambda n: d.extent() if n == 1 else d.choice([1, n]))
    return Call(
        [x, index],
        lambda x, index: lt.take_along_axis(x, index, axis),
        lambda x, index: np.take_along_axis(x, index, axis),
        lambda x, index: torch.take_along_dim(x, index % x.shape[axis], axis),
    )


def key_along(index, axis):
    key = list(np.indices(index.shape, sparse=True))
    key[axis] = np.asarray(index)
    return tuple(key)


@against_peers()
def test_gather(d):
    x, axis, index = draw_along(d, lambda n: d.randint(0, n))
    return Call(
        [x, index],
        lambda x, index: lt.gather(x, axis, index),
        lambda x, index: x[key_along(index, axis)],
        lambda x, index: x.gather(axis, index % x.shape[axis]),
    )


@against_peers()
def test_scatter(d):
    x, axis, index = draw_along(d, lambda n: d.randint(0, n))
    source, adds = d.array([n + d.randint(0, 1) for n in index.shape]), d.flag()
    new, in_place = (lt.scatter_add, lt.scatter_add_) if adds else (lt.scatter, lt.scatter_)
    used, key = tuple(map(slice, index.shape)), key_along(index, axis)
    return Call(
        [x, source, index],
        lambda x, source, at: (new(x, axis, at, source), in_place(x.clone(), axis, at, source)),
        lambda x, source, _: [put_by_numpy(x, key, source[used], adds)] * 2,
        lambda x, source, _: [put_by_torch(x, key, source[used], adds)] * 2,
        data=2,
        sums=adds,
    )


@against_peers()
def test_embedding(d):
    weight = d.array((d.extent(1), d.extent()))
    padding = d.choice([None, d.axis(len(weight))])
    return Call(
        [weight, d.indices(d.shape(0, 3), len(weight), negative=False)],
        lambda weight, index: lt.nn.embedding(index, weight, padding),
        lambda weight, index: weight[index],
        lambda weight, index: torch.nn.functional.embedding(index, weight, padding),
    )


@against_peers()
def test_masked_select(d):
    shape = d.shape()
    return Call(
        [d.array(d.narrowed(shape)), d.mask(d.narrowed(shape))],
        lt.masked_select,
        lambda x, mask: operator.getitem(*np.broadcast_arrays(x, mask)),
        torch.masked_select,
    )


@against_peers()
def test_nonzero(d):
    return Call(
        [d.array(d.shape(1))],
        lambda x: (lt.argwhere(x), *lt.nonzero(x)),
        lambda x: (np.argwhere(x), *np.nonzero(x)),
        lambda x: (x.nonzero(), *x.nonzero(as_tuple=True)),
    )
