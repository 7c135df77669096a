# SPDX-License-Identifier: MIT
"""Generators across fork()."""

import json

import pytest

import libtensor as lt

WORKERS = """
import json, multiprocessing
import libtensor as lt
{setup}
def work(results):
    results.put(draw().tolist())
context = multiprocessing.get_context("fork")
results, drawn = context.SimpleQueue(), []
for _ in range(4):
    worker = context.Process(target=work, args=[results])
    worker.start()
    drawn.append(results.get())
    worker.join()
print(json.dumps([*drawn, draw().tolist()]))
"""


@pytest.fixture
def draws(run_python, monkeypatch):
    """Gives what draw() returns in four forked workers, and then in their parent."""
    monkeypatch.setenv("PYTHONWARNINGS", "ignore::DeprecationWarning")
    return lambda setup: [tuple(x) for x in json.loads(run_python(WORKERS.format(setup=setup)))]


@pytest.mark.parametrize(
    "setup",
    [
        "draw = lambda: lt.randn(3)",
        "own = lt.Generator(); draw = lambda: lt.randn(3, generator=own)",
        "draw = lt.compile(lambda: lt.randn(3)); draw()",
    ],
)
def test_forked_workers_with_no_seed_draw_different_numbers(draws, setup):
    assert len({*draws(setup), *draws(setup)}) == 10


def test_after_manual_seed_workers_differ_and_every_run_is_alike(draws):
    setup = "lt.manual_seed({}); draw = lambda: lt.randn(3)"
    first = draws(setup.format(1))
    assert first == draws(setup.format(1))
    assert len({*first, *draws(setup.format(2))}) == 10
    assert list(first[-1]) == lt.randn(3, generator=lt.Generator(1)).tolist()


def test_a_generator_with_a_seed_of_its_own_goes_on_in_a_child(draws):
    expected = tuple(lt.randn(3, generator=lt.Generator(1)).tolist())
    assert set(draws("own = lt.Generator(1); draw = lambda: lt.randn(3, generator=own)")) == {
        expected
    }


def test_setting_the_seed_takes_effect_and_an_unknown_attribute_is_an_error():
    generator = lt.Generator(1)
    generator.seed = 2
    assert (
        lt.rand(3, generator=generator).tolist() == lt.rand(3, generator=lt.Generator(2)).tolist()
    )
    with pytest.raises(AttributeError, match="counter"):
        generator.counter = 0
