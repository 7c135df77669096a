# SPDX-License-Identifier: MIT
"""einsum, group norm, resizing and recurrent cells against PyTorch, with their gradients."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

import libtensor as lt


def check(ours, theirs, *shapes):
    draw = np.random.default_rng(0).standard_normal
    arrays = [np.asarray(draw(shape)) for shape in shapes]
    leaves = [lt.requires_grad_(lt.asarray(x, dtype=lt.float32)) for x in arrays]
    peers = [torch.tensor(x, requires_grad=True) for x in arrays]
    y, expected = ours(*leaves), theirs(*peers)
    assert y.shape == expected.shape
    assert_allclose(y.tolist(), expected.tolist(), 1e-4, 1e-5)
    grad = np.asarray(draw(y.shape))
    lt.backward(y, lt.asarray(grad, dtype=lt.float32))
    expected.backward(torch.tensor(grad))
    for leaf, peer in zip(leaves, peers, strict=True):
        assert_allclose(lt.grad(leaf).tolist(), peer.grad.tolist(), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bik", [(2, 3, 4), (2, 4, 5)]),
        ("ba", [(2, 3)]),
        ("iji->j", [(3, 2, 3)]),
        ("iii,i", [(3, 3, 3), (3,)]),
        ("...ij, ...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...,j...->j...i", [(2, 3, 4), (5, 4)]),
        ("ij,jk,kl,l->ki", [(2, 3), (3, 4), (4, 5), (5,)]),
        ("ij,ij,ij->j", [(2, 1), (1, 3), (2, 3)]),
        ("aB,,c", [(2, 3), (), (4,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    check(lambda *x: lt.einsum(equation, *x), lambda *x: torch.einsum(equation, *x), *shapes)


@pytest.mark.parametrize(
    "equation",
    ["ij", "ij,jk,k", "ij,kj", "ijk,jk", "ij,jk->z", "ij,jk->ii", "i1,jk", "ii,jk", "ij,jk-"],
)
def test_a_bad_equation_is_refused(equation):
    with pytest.raises(ValueError, match="einsum"):
        lt.einsum(equation, lt.ones((2, 3)), lt.ones((3, 4)))


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("shape", [(2, 6, 5), (1, 6, 3, 4)])
def test_group_norm(groups, shape):
    check(
        lambda x, *affine: lt.nn.group_norm(x, groups, *affine),
        lambda x, *affine: functional.group_norm(x, groups, *affine),
        *[shape, (6,), (6,)],
    )


@pytest.mark.parametrize("target", [{"size": (3, 11)}, {"size": 1}, {"scale_factor": (1.7, 0.5)}])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        *[
            {"mode": mode, **more}
            for mode in ("bilinear", "bicubic")
            for more in ({}, {"align_corners": True}, {"antialias": True})
        ],
    ],
)
def test_interpolate(target, options):
    check(
        lambda x: lt.nn.interpolate(x, **target, **options),
        lambda x: functional.interpolate(x, **target, **options),
        (2, 2, 7, 5),
    )


def test_resample_has_a_gradient_for_its_positions():
    positions = lt.requires_grad_(lt.asarray([-3, 0.25, 1.5]))
    y = lt.resample(lt.asarray([0, 4, 10]), 0, positions)
    lt.backward(lt.sum(y))
    assert (y.tolist(), lt.grad(positions).tolist()[1:]) == ([0, 1, 7], [4, 6])


def test_recurrent_cells():
    def ours(x, hidden, cell, w, r, b):
        states = lt.lstm_cell(lt.linear(x, w), hidden, cell, r, b)
        return lt.stack([*states, lt.gru_cell(lt.linear(x, w[:12]), hidden, r[:12], b[:12])])

    def theirs(x, hidden, cell, w, r, b):
        states = torch.lstm_cell(x, (hidden, cell), w, r, 0 * b, b)
        return torch.stack([*states, torch.gru_cell(x, hidden, w[:12], r[:12], 0 * b[:12], b[:12])])

    check(ours, theirs, (2, 3), (2, 4), (2, 4), (16, 3), (16, 4), (16,))
