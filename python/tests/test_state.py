# SPDX-License-Identifier: MIT
"""Stopping a job, and going on from files."""

import copy
import pickle

import numpy as np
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


OPTIMIZERS = {
    "SGD": lambda params: lt.optim.SGD(params, 0.25, 0.5, dampening=0.25, weight_decay=0.125),
    "Adam": lambda params: lt.optim.Adam(params, 0.25, (0.5, 0.75), 0.125, weight_decay=0.5),
    "AdamW": lambda params: lt.optim.AdamW(params, 0.25, (0.75, 0.5), 0.25, weight_decay=0.125),
}
COPIERS = {"deepcopy": copy.deepcopy, "pickle": lambda value: pickle.loads(pickle.dumps(value))}


def values(state):
    return {name: tensor.tolist() for name, tensor in state.items()}


def trained(name, seed, steps=3):
    weight = lt.ones(5).requires_grad_()
    optimizer = OPTIMIZERS[name]([weight])
    train(weight, optimizer, lt.Generator(seed), steps)
    return weight, optimizer


@pytest.mark.parametrize(
    ("saved", "own"), [(a, b) for a in OPTIMIZERS for b in OPTIMIZERS if a != b]
)
def test_another_algorithms_state_is_refused_by_name(saved, own, tmp_path):
    lt.save(tmp_path / "state", trained(saved, 1)[1].state_dict())
    _, optimizer = trained(own, 2)
    before = values(optimizer.state_dict())
    with pytest.raises(ValueError, match=f"that of {saved}, and this optimizer is {own}$"):
        optimizer.load_state_dict(lt.load(tmp_path / "state"))
    assert values(optimizer.state_dict()) == before


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_state_brings_its_settings(name):
    weight, optimizer = trained(name, 1)
    twin = weight.detach().clone().requires_grad_()
    twin_optimizer = getattr(lt.optim, name)([twin])
    twin_optimizer.load_state_dict(optimizer.state_dict())
    train(weight, optimizer, lt.Generator(2), 3)
    train(twin, twin_optimizer, lt.Generator(2), 3)
    assert twin.tolist() == weight.tolist()
    assert twin_optimizer.weight_decay == optimizer.weight_decay


PAIRS = {
    "twins": lambda: (trained("Adam", 1)[1], trained("Adam", 2)[1]),
    "two algorithms": lambda: (trained("Adam", 1)[1], trained("SGD", 2)[1]),
    "generators": lambda: (lt.Generator(1), lt.Generator(2)),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_two_states_under_the_same_names_are_refused(pair, tmp_path):
    first, second = PAIRS[pair]()
    merged = {"epochs": 1, **first.state_dict(), **second.state_dict()}
    with pytest.raises(ValueError, match=r"has replaced another.*`prefix`"):
        lt.save(tmp_path / "job", merged)
    assert not (tmp_path / "job").exists()
    with pytest.raises(ValueError, match="has replaced another's"):
        first.load_state_dict(merged)


@pytest.mark.parametrize("pair", PAIRS)
def test_two_states_with_prefixes_each_come_back(pair, tmp_path):
    first, second = PAIRS[pair]()
    lt.save(tmp_path / "job", first.state_dict(prefix="a.") | second.state_dict(prefix="b."))
    for prefix, original in ("a.", first), ("b.", second):
        if pair == "generators":
            fresh = lt.Generator(3)
        else:
            fresh = type(original)([lt.ones(5).requires_grad_()])
        fresh.load_state_dict(lt.load(tmp_path / "job"), prefix=prefix)
        assert values(fresh.state_dict()) == values(original.state_dict())


def test_a_state_may_be_brought_up_to_date_or_converted(tmp_path):
    weight, optimizer = trained("Adam", 1)
    state = optimizer.state_dict()
    train(weight, optimizer, lt.Generator(2), 1)
    state.update(optimizer.state_dict())
    lt.save(tmp_path / "updated", state)
    lt.save(tmp_path / "cloned", {name: tensor.clone() for name, tensor in state.items()})
    for file in tmp_path.iterdir():
        assert lt.load(file)["steps"].tolist() == [4]


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_copy_of_a_job_goes_on_as_the_original_does(copier, name):
    weight, frozen = lt.ones(5).requires_grad_(), lt.ones(2).requires_grad_()
    optimizer, generator = OPTIMIZERS[name]([weight, frozen]), lt.Generator()
    frozen.requires_grad_(False)
    optimizer.weight_decay = 0.0625
    train(weight, optimizer, generator, 3)
    job = weight, frozen, optimizer, generator
    outcomes = []
    for weight, frozen, optimizer, generator in job, COPIERS[copier](job):
        assert not frozen.requires_grad
        optimizer.step()  # with the gradient that the last step left
        train(weight, optimizer, generator, 2)
        frozen.requires_grad_().sum().backward()
        optimizer.step()
        outcomes.append((weight.tolist(), frozen.tolist(), values(optimizer.state_dict())))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][2]["steps"] == [7, 1]


class Scheduled(lt.optim.SGD):
    def __init__(self, params, schedule):
        super().__init__(params)
        self.schedule = schedule


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_of_a_subclass_keeps_its_attributes(copier):
    twin = COPIERS[copier](Scheduled([lt.ones(1).requires_grad_()], [1, 2]))
    assert (type(twin), twin.schedule) == (Scheduled, [1, 2])


def test_a_state_is_read_from_among_entries_of_any_type():
    drawn, fresh = lt.Generator(7), lt.Generator(0)
    others = {3: lt.ones(1), "spectrum": np.zeros(2, "c8"), "day": np.datetime64("2020"), "n": None}
    fresh.load_state_dict(others | drawn.state_dict())
    assert lt.rand(3, generator=fresh).tolist() == lt.rand(3, generator=drawn).tolist()
