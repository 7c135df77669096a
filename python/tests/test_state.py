# SPDX-License-Identifier: MIT
"""Stopping a job, and going on from files."""

import pytest

import libtensor as lt


def train(weight, optimizer, generator, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        ((weight - lt.randn(5, generator=generator)) ** 2).sum().backward()
        optimizer.step()


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path):
    weight, generator = lt.ones(5).requires_grad_(), lt.Generator(2**64 - 3)
    optimizer = lt.optim.Adam([weight], lr=0.25)
    train(weight, optimizer, generator, 3)
    lt.save(tmp_path / "adam", optimizer.state_dict())
    lt.save(tmp_path / "random", generator.state_dict())
    twin, twin_generator = weight.detach().clone().requires_grad_(), lt.Generator(1)
    train(weight, optimizer, generator, 3)

    twin_optimizer = lt.optim.Adam([twin])
    twin_optimizer.load_state_dict(lt.load(tmp_path / "adam"))
    twin_generator.load_state_dict(lt.load(tmp_path / "random"))
    train(twin, twin_optimizer, twin_generator, 3)
    assert twin.tolist() == weight.tolist()
    assert (twin_optimizer.lr, twin_generator.seed) == (0.25, 2**64 - 3)


def test_another_optimizers_state_is_refused():
    weight = lt.ones(5).requires_grad_()
    optimizer = lt.optim.Adam([weight], lr=0.5)
    with pytest.raises(IndexError, match=r'no tensor named "0\.mean"'):
        optimizer.load_state_dict(lt.optim.SGD([weight], momentum=0.9).state_dict())
    assert optimizer.lr == 0.5
