# SPDX-License-Identifier: MIT
"""lt.compile(), against the same function run eagerly."""

import gc
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import libtensor as lt


def chain(a, b, c):
    return lt.tanh(a * b + c) * a + 1


def test_a_chain_becomes_one_command_with_the_same_bits(tmp_path):
    compiled = lt.compile(chain)
    for _ in range(2):
        inputs = [lt.randn(5, 7), lt.randn(7, 5).T, lt.randn(7)]
        assert compiled(*inputs).tobytes() == chain(*inputs).tobytes()
    assert compiled.info(*inputs)[:4] == (3, 1, 5, 1)
    compiled.save_dot(tmp_path / "chain.dot", *inputs)
    assert (tmp_path / "chain.dot").read_text().startswith("digraph")
    assert compiled.__name__ == "chain"


def test_it_captures_once_for_each_kind_of_arguments_and_forgets_the_oldest():
    captures = []

    @lt.compile(cache_size=7)
    def scaled(x, by=1):
        captures.append(lt.is_capturing())
        return x * by

    x = lt.ones(2, dtype=lt.int32)
    others = [(x[:1], 1), (x.astype(lt.int8), 1), (x.to_device("reference"), 1)]
    kinds = [(x, 1), (x, 1.0), (x, 0.0), (x, -0.0), *others]
    for operand, by in kinds * 2:
        assert scaled(operand, by=by).tobytes() == (operand * by).tobytes()
    assert captures == [True] * 7
    for by, count in (2, 8), (2, 8), (1, 9):
        scaled(x, by=by)
        assert len(captures) == count
    scaled.cache_clear()
    scaled(x, by=1)
    assert len(captures) == 10


def test_arguments_and_results_may_be_nested():
    pair = namedtuple("pair", "low high")

    @lt.compile
    def function(items, named):
        total = items[0] + named["x"] + lt.asarray([10, 20]) + np.array([100, 200])
        return {"twice": [total, total], "pair": pair(total[0], items[0]), "rest": (None, 2.5)}

    for n in 1, 2:
        result = function([lt.full(2, n)], {"x": lt.asarray([0, 1])})
        assert [x.tolist() for x in result["twice"]] == [[110 + n, 221 + n]] * 2
        assert (result["pair"].low.item(), result["pair"].high.tolist()) == (110 + n, [n, n])
        assert result["rest"] == (None, 2.5)


def test_it_writes_in_place_nests_and_serves_as_a_method():
    class Counter:
        total = lt.zeros(1)

        @lt.compile
        def add(self, x):
            self.total += lt.compile(lt.neg)(x.mul_(2))

    counter, x = Counter(), lt.ones(1)
    assert [counter.add(x), counter.add(x)] == [None, None]
    assert (x.item(), counter.total.item()) == (4, -6)


def train(wrap):
    generator = lt.Generator(3)
    weight = lt.randn(4, 3, generator=generator).requires_grad_()
    optimizer = lt.optim.Adam([weight], lr=0.1)

    @wrap
    def step(x, labels):
        optimizer.zero_grad()
        loss = lt.nn.cross_entropy(lt.nn.dropout(x, 0.25, generator=generator) @ weight, labels)
        loss.backward()
        optimizer.step()
        return loss, weight.grad

    results = []
    for rows in 8, 8, 5, 8, 5:
        optimizer.lr *= 0.9
        results += step(lt.randn(rows, 4, generator=generator), lt.arange(rows) % 3)
    return [x.tobytes() for x in (*results, weight)]


def test_a_training_step_gives_the_eager_bits():
    eager = train(lambda function: function)
    assert train(lt.compile) == eager
    with lt.Stream():
        assert train(lt.compile) == eager


def test_threads_share_it():
    compiled = lt.compile(lambda x: lt.sum(x * 2))

    def on_own_stream(n):
        with lt.Stream():
            return [compiled(lt.full(n % 3 + 1, n)).item() for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(on_own_stream, range(8)))
    assert answers == [[2 * n * (n % 3 + 1)] * 20 for n in range(8)]


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda x: (x + 1).missing, AttributeError, "missing"),
        (lambda x: x if x.sum() else -x, RuntimeError, "in a capture"),
        (memoryview, BufferError, "in a capture|host memory"),
        (lambda x: x + np.ones(2, ">f4"), RuntimeError, "in a capture"),
        (lambda x: lt.Generator(1), RuntimeError, "cannot seed"),
        (lambda x: {x}, TypeError, "returned a set"),
    ],
)
def test_an_exception_cancels_the_capture(function, error, text):
    with pytest.raises(error, match=text):
        lt.compile(function)(lt.ones(2))
    assert not lt.is_capturing()
    assert (lt.ones(2) + 1).tolist() == [2, 2]


def test_a_tensor_that_escapes_has_no_values():
    kept = []
    lt.compile(lambda x: kept.append(x + 1))(lt.ones(2))
    gc.collect()
    assert kept[0].shape == (2,)
    with pytest.raises(RuntimeError, match="made in a capture"):
        kept[0].tolist()


def test_arguments_that_cannot_be_captured_are_refused():
    with pytest.raises(TypeError, match="cannot be hashed"):
        lt.compile(lt.neg)(np.ones(2))
    with pytest.raises(RuntimeError, match="requires a gradient"):
        lt.compile(lt.neg)(lt.ones(2).requires_grad_())
    with pytest.raises(ValueError, match="cache_size"):
        lt.compile(lt.neg, cache_size=0)


SHIFT = 0


def test_it_captures_again_when_what_it_names_has_changed(monkeypatch):
    class Model:
        gain = 1

        def __init__(self):
            self.weight, self.unused = lt.ones(1), 0

        def apply(self, x):
            return x * self.weight * self.gain

    def function(model, x):
        nonlocal captures
        captures += lt.is_capturing()
        return model.apply(x) * scale * config["by"] + SHIFT

    def check(expected_captures):
        for _ in range(2):
            assert compiled(model, x).item() == function(model, x).item()
        assert captures == expected_captures

    compiled, model, x = lt.compile(function), Model(), lt.ones(1)
    captures, scale, config = 0, 2.0, {"by": 1}
    check(1)
    scale, model.unused = float("2"), 1
    check(1)
    scale = 3.0
    check(2)
    config["by"] = 5
    check(3)
    model.weight = lt.full(1, 7.0)
    check(4)
    Model.gain = 11
    check(5)
    model.gain = 13
    check(6)
    monkeypatch.setitem(globals(), "SHIFT", 1)
    check(7)


def test_a_name_that_is_used_in_another_way_causes_no_capture(monkeypatch):
    state, captures = SimpleNamespace(sum=0, entries={"sum": 0, "shape": 0}), []

    @lt.compile
    def function(x):
        captures.append(state.entries)
        return x.sum() * x.shape[0]

    for n in range(3):
        state.sum = state.entries["sum"] = state.entries["shape"] = n
        monkeypatch.setitem(globals(), "shape", n)
        assert function(lt.ones(2)).item() == 4
    assert len(captures) == 1


def test_seeding_reaches_a_graph():
    compiled = lt.compile(lambda: lt.rand(4))
    draws = []
    for function in compiled, compiled, lambda: lt.rand(4):
        lt.manual_seed(5)
        draws.append([function().tolist(), function().tolist()])
    assert draws[0] == draws[1] == draws[2]


def test_a_tensor_prints_without_its_values_in_a_capture():
    assert lt.compile(repr)(lt.ones(2)).startswith("Tensor(..., shape=(2,), dtype=float32")
