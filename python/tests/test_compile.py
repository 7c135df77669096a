# SPDX-License-Identifier: MIT
"""lt.compile(): its graphs, arguments, results and gradients, against the function run eagerly."""

import contextlib
import copy
import cProfile
import dataclasses
import pickle
import pstats
import sys
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import libtensor as lt

CALLS = 5  # enough for a function to be watched, captured and run as a graph


def chain(a, b, c):
    return lt.tanh(a * b + c) * a + 1


def eagerly(function):
    return function


def test_a_chain_becomes_one_command_with_the_same_bits(tmp_path):
    compiled = lt.compile(chain)
    for _ in range(CALLS):
        inputs = [lt.randn(5, 7), lt.randn(5, 7), lt.randn(7)]
        assert compiled(*inputs).tobytes() == chain(*inputs).tobytes()
    assert compiled.cache_info() == (1, CALLS - 1, 1, None)
    assert compiled.info(*inputs)[:4] == (3, 1, 5, 1)
    compiled.save_dot(tmp_path / "chain.dot", *inputs)
    assert (tmp_path / "chain.dot").read_text().startswith("digraph")
    assert compiled.__name__ == "chain"


def test_it_captures_once_for_each_kind_of_arguments_and_forgets_the_oldest():
    scaled = lt.compile(lambda x, by=1: x * by, cache_size=7)
    x = lt.ones(2, dtype=lt.int32)
    others = [(x[:1], 1), (x.astype(lt.int8), 1), (x.to_device("reference"), 1)]
    kinds = [(x, 1), (x, 1.0), (x, 0.0), (x, -0.0), *others]
    for operand, by in kinds * 3:
        assert scaled(operand, by=by).tobytes() == (operand * by).tobytes()
    assert scaled.cache_info() == (7, 14, 7, None)
    for by, captures in (2, 7), (2, 8), (2, 8), (1, 8), (1, 9):
        scaled(x, by=by)
        assert scaled.cache_info().captures == captures
    scaled.cache_clear()
    scaled(x, by=1)
    assert scaled.cache_info() == (0, 0, 1, None)


@pytest.mark.parametrize(
    "view",
    [
        lambda b: b.T,
        lambda b: b.T[:, ::2],
        lambda b: lt.flip(b.T),
        lambda b: b.T[:1].expand(257, 65),
    ],
)
def test_a_strided_argument_gives_the_same_bits_without_a_copy(view):
    compiled = lt.compile(lambda a, b: a @ b)
    for _ in range(CALLS):
        a, b = lt.randn(7, 257), view(lt.randn(65, 257))
        assert compiled(a, b).tobytes() == (a @ b).tobytes()

    def allocations_of(function):
        before = lt.memory_stats().allocations
        function(a, b)
        return lt.memory_stats().allocations - before

    assert allocations_of(compiled) <= allocations_of(lt.matmul)
    assert compiled.cache_info().graph_runs == CALLS


def test_repeat_by_a_number_is_captured():
    compiled = lt.compile(lambda x: lt.repeat(x, 2, axis=0))
    for n in range(CALLS):
        assert compiled(lt.asarray([n, 9])).tolist() == [n, n, 9, 9]
    assert compiled.cache_info().graph_runs == CALLS - 1


def test_arguments_and_results_may_be_nested():
    pair = namedtuple("pair", "low high")

    @lt.compile
    def function(items, named):
        total = lt.asarray([10, 20])
        total += items.low + named["x"] * np.int64(100)
        return OrderedDict(
            twice=[total, total], pair=pair(total[0] + 0, items.low), rest=(None, 2.5)
        )

    for n in range(CALLS):
        low = lt.full(2, n)
        result = function(pair(low, "text"), {"x": lt.asarray([0, 1])})
        assert result["twice"][0] is result["twice"][1]
        assert result["twice"][0].tolist() == [10 + n, 120 + n]
        assert (result["pair"].low.item(), result["rest"]) == (10 + n, (None, 2.5))
        assert result["pair"].high is low
    assert function.cache_info().graph_runs == CALLS - 1


def test_a_result_keeps_its_order_in_memory():
    def function(x):
        return (x + 1).permute(2, 0, 1)

    compiled = lt.compile(function)
    for _ in range(CALLS):
        x = lt.randn(2, 3, 4)
        result, expected = compiled(x), function(x)
        assert (result.strides, result.tolist()) == (expected.strides, expected.tolist())
    assert compiled.cache_info().graph_runs == CALLS - 1


def test_a_result_that_is_a_view_stays_one():
    table = lt.zeros(4)
    compiled = lt.compile(lambda x: (x[1:], table[:2]))
    for n in range(CALLS):
        x = lt.zeros(3)
        for view in compiled(x):
            view += 1
        assert (x.tolist(), table.tolist()) == ([0, 1, 1], [n + 1, n + 1, 0, 0])


def test_arguments_that_share_memory_see_each_others_writes():
    def function(a, b):
        a += 1
        return b * 2

    compiled = lt.compile(function)
    for _ in range(CALLS):
        assert compiled(lt.zeros(2), lt.zeros(2)).tolist() == [0, 0]
        x = lt.zeros(3)
        assert compiled(x[:2], x[1:]).tolist() == [2, 0]
        assert compiled(x, x).tolist() == [4, 4, 2]
    assert compiled.cache_info().captures == 2


def test_an_argument_may_be_a_tensor_that_the_function_knows():
    special = lt.ones(1)
    compiled = lt.compile(lambda x: x * (2 if x is special else 3))
    for x, expected in [(lt.ones(1), 3)] * CALLS + [(special, 2)] * CALLS:
        assert compiled(x).item() == expected


def test_a_list_that_it_is_given_and_changes_is_changed():
    @lt.compile
    def function(items):
        items[0] = items[0] + 1

    items = [lt.zeros(1)]
    for _ in range(CALLS):
        function(items)
    assert items[0].item() == CALLS


def test_it_writes_in_place_nests_and_serves_as_a_method():
    negate = lt.compile(lt.neg)

    class Counter:
        total = lt.zeros(1)

        @lt.compile
        def add(self, x):
            self.total += negate(x.mul_(2))

    counter, x = Counter(), lt.ones(1)
    assert [counter.add(x) for _ in range(4)] == [None] * 4
    assert (x.item(), counter.total.item()) == (16, -30)
    assert Counter.add.cache_info().graph_runs == 2


def train(wrap):
    generator = lt.Generator(3)
    weight = lt.randn(4, 3, generator=generator).requires_grad_()
    optimizer = lt.optim.Adam([weight], lr=0.1)

    @wrap
    def step(x, labels):
        optimizer.zero_grad()
        logits = lt.nn.dropout(x, 0.25, generator=generator) @ weight
        loss = lt.nn.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return loss, logits, weight.grad

    results = []
    for rows in 8, 8, 8, 5, 8, 5, 5:
        optimizer.lr *= 0.9
        results += step(lt.randn(rows, 4, generator=generator), lt.arange(rows) % 3)
        results.append(weight.grad)
    return [x.tobytes() for x in (*results, weight)], step


def test_a_training_step_gives_the_eager_bits_and_gradients():
    eager, _ = train(eagerly)
    bits, step = train(lt.compile)
    assert (bits, step.cache_info()) == (eager, (2, 4, 3, None))
    with lt.Stream():
        assert train(lt.compile)[0] == eager


def sgd_step(weight, **settings):
    other = lt.ones(1).requires_grad_()
    optimizer = lt.optim.SGD([weight, other], **settings)

    @lt.compile
    def step():
        optimizer.zero_grad()
        (weight + other).sum().backward()
        optimizer.step()

    return step, optimizer


def test_freezing_a_parameter_stops_its_training_and_unfreezing_starts_it():
    weight = lt.ones(1).requires_grad_()
    step, _ = sgd_step(weight, lr=0.25)
    expected = 1
    for is_trained, calls in (True, 1), (False, 1), (True, CALLS), (False, CALLS), (True, CALLS):
        weight.requires_grad_(is_trained)
        for _ in range(calls):
            step()
            expected -= 0.25 * is_trained
            assert weight.item() == expected
    assert step.cache_info().captures == 2


def test_a_setting_of_the_optimizer_reaches_its_compiled_step():
    weight = lt.ones(1).requires_grad_()
    step, optimizer = sgd_step(weight, lr=0.5)
    expected = 1
    for decay in 0, 1, 0.5:
        optimizer.weight_decay = decay
        for _ in range(CALLS):
            step()
            expected -= 0.5 * (1 + decay * expected)
            assert weight.item() == expected
    assert step.cache_info().captures == 3


def test_gradients_accumulate_over_calls():
    weight = lt.ones(1).requires_grad_()
    accumulate = lt.compile(lambda x: (weight * x).sum().backward())
    for _ in range(3):
        weight.grad = None
        for n in range(1, CALLS):
            accumulate(lt.full(1, 2.0))
            assert weight.grad.item() == 2 * n
    assert accumulate.cache_info().eager_runs == 2


def test_a_step_alone_uses_the_gradient_of_its_call():
    weight = lt.zeros(1).requires_grad_()
    step = lt.compile(lt.optim.SGD([weight], lr=1).step)
    for n in range(CALLS):
        weight.grad = lt.full(1, float(n))
        step()
    assert weight.item() == -sum(range(CALLS))


@pytest.mark.parametrize("trains_another", [False, True])
def test_a_gradient_passes_through_it(trains_another):
    weight, other = lt.full(1, 3.0).requires_grad_(), lt.ones(1).requires_grad_()

    @lt.compile
    def forward(x):
        if trains_another:
            other.grad = None
            other.sum().backward()
        return x * weight

    for n in range(CALLS):
        weight.grad, x = None, lt.full(1, float(n)).requires_grad_(not trains_another)
        forward(x).sum().backward()
        assert weight.grad.item() == n
        assert trains_another or x.grad.item() == 3
    assert "a gradient can pass through its result" in forward.cache_info().obstacle


def test_a_function_that_records_nothing_is_captured_whatever_requires_a_gradient():
    weight = lt.full(1, 3.0).requires_grad_()
    forward = lt.compile(lt.no_grad()(lambda x: x * weight))
    for n in range(CALLS):
        assert forward(lt.full(1, float(n)).requires_grad_()).item() == 3 * n
    assert forward.cache_info() == (1, CALLS - 1, 1, None)


def test_info_captures_a_step_without_taking_it():
    weight = lt.ones(1).requires_grad_()
    step, _ = sgd_step(weight, lr=0.25)
    weight.grad = lt.full(1, 7.0)
    assert step.info().commands > 0
    assert (weight.item(), weight.grad.item()) == (1, 7)
    step()
    assert (weight.item(), weight.grad.item(), step.cache_info().graph_runs) == (0.75, 1, 1)


def test_threads_share_it():
    compiled = lt.compile(lambda x: lt.sum(x * 2))

    def on_own_stream(n):
        with lt.Stream():
            return [compiled(lt.full(n % 3 + 1, n)).item() for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(on_own_stream, range(8)))
    assert answers == [[2 * n * (n % 3 + 1)] * 20 for n in range(8)]
    assert compiled.cache_info().graph_runs > 0


def swallows_an_error(x):
    try:
        return lt.take(lt.arange(2), x.astype(lt.int64))
    except IndexError:
        return x


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (lambda x: x if x.sum() > 3 else -x, "reads a tensor's values"),
        (lambda x: lt.asarray(np.asarray(x) + 1), "lends a tensor's memory"),
        (lambda x: x + lt.asarray(bytearray(2)), "borrows an array's memory"),
        (lambda x: x + lt.rand(2, generator=lt.Generator(1)), "calls `generator_new`"),
        (lambda x: x[x > 1], "to select by a mask"),
        (swallows_an_error, "catches an op's error"),
    ],
)
def test_what_no_graph_can_do_runs_eagerly_and_is_named(function, obstacle):
    compiled = lt.compile(function)
    for n in range(2, 2 + CALLS):
        for x in lt.full(2, float(n)), lt.full(2, float(n)):
            assert compiled(x).tolist() == function(x).tolist()
    assert obstacle in compiled.cache_info().obstacle
    assert compiled(lt.ones(2)).tolist() == function(lt.ones(2)).tolist()


def test_a_result_may_be_any_object():
    compiled = lt.compile(lambda x: SimpleNamespace(y=x + 1))
    assert [compiled(lt.full(1, n)).y.item() for n in range(CALLS)] == list(range(1, CALLS + 1))
    with pytest.raises(RuntimeError, match=r"returns a types\.SimpleNamespace"):
        compiled.info(lt.ones(1))


@pytest.mark.unprofiled
def test_an_exception_cancels_the_capture():
    compiled = lt.compile(lambda x: (x + 1).missing)
    for call in compiled, compiled.info, compiled:
        with pytest.raises(AttributeError, match="missing"):
            call(lt.ones(2))
        assert (lt.is_capturing(), sys.getprofile()) == (False, None)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match=r"ndarray.*lt\.asarray"):
        lt.compile(lt.neg)(np.ones(2))
    with pytest.raises(ValueError, match="cache_size"):
        lt.compile(lt.neg, cache_size=0)


def test_seeding_reaches_a_graph():
    compiled = lt.compile(lambda: lt.rand(4))
    draws = []
    for function in compiled, compiled, lambda: lt.rand(4):
        lt.manual_seed(5)
        draws.append([function().tolist() for _ in range(CALLS)])
    assert draws[0] == draws[1] == draws[2]
    assert compiled.cache_info().captures == 2


def test_a_tensor_prints_without_its_values_in_a_capture():
    def function(x):
        if lt.is_capturing():
            raise LookupError(repr(x))

    with pytest.raises(LookupError, match=r"^Tensor\(\.\.\., shape=\(2,\), dtype=float32"):
        lt.compile(function).info(lt.ones(2))


@pytest.mark.unprofiled
def test_a_profiler_goes_on_working():
    def afterwards():
        pass

    compiled = lt.compile(chain)
    with cProfile.Profile() as profile:
        for _ in range(CALLS):
            compiled(lt.ones(1), lt.ones(1), lt.ones(1))
        afterwards()
    assert "afterwards" in pstats.Stats(profile).get_stats_profile().func_profiles
    assert compiled.cache_info().captures == 1


class Scaler:
    def __init__(self):
        self.weight = lt.ones(1)
        self.run = lt.compile(self.forward)

    def forward(self, x):
        return x * self.weight


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_a_model_uses_its_own_weights(clone):
    model = Scaler()
    assert [model.run(lt.ones(1)).item() for _ in range(CALLS)] == [1] * CALLS
    target = clone(model)
    target.weight *= 2
    for _ in range(CALLS):
        assert (model.run(lt.ones(1)).item(), target.run(lt.ones(1)).item()) == (1, 2)
    assert target.run.cache_info().graph_runs == CALLS - 1


@lt.compile
def doubled(x):
    return x * 2


def test_a_decorated_function_is_pickled_by_its_name():
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def test_as_a_class_attribute_it_is_given_self_only_if_the_function_would_be():
    class Model:
        layer = lt.compile(Scaler().forward)
        negate = lt.compile(lt.neg)

    assert Model().negate(Model().layer(lt.ones(1))).item() == -1


def test_a_list_that_it_is_given_and_returns_is_the_same_list():
    compiled = lt.compile(lambda x, cache: (x + cache[0], cache))
    for n in range(CALLS):
        cache = [lt.full(1, n)]
        total, returned = compiled(lt.ones(1), cache)
        assert (total.item(), returned is cache) == (n + 1, True)
    assert compiled.cache_info().graph_runs == CALLS - 1


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_a_result_may_be_a_dataclass(options):
    @dataclasses.dataclass(**options)
    class Output:
        logits: lt.Tensor
        layers: int = 2

        def __post_init__(self):
            object.__setattr__(self, "logits", self.logits * 2)

    compiled = lt.compile(lambda x: Output(x + 1))
    results = [compiled(lt.full(1, n)) for n in range(CALLS)]
    assert [(type(y), y.logits.item(), y.layers) for y in results] == [
        (Output, 2 * n + 2, 2) for n in range(CALLS)
    ]
    assert compiled.cache_info().graph_runs == CALLS - 1


def look_up_or_default(table, index):
    try:
        return lt.take(table, index)
    except Exception:
        return index * 0


def look_up_or_suppress(table, index):
    with contextlib.suppress(IndexError):
        return table[index]
    return index * 0


@pytest.mark.parametrize("function", [look_up_or_default, look_up_or_suppress])
def test_its_handler_gets_an_index_error_after_many_good_calls(function):
    compiled, table = lt.compile(function), lt.arange(1, CALLS + 1)
    found = [compiled(table, lt.asarray([n])).item() for n in range(CALLS + 1)]
    assert found == [*range(1, CALLS + 1), 0]


def test_a_step_with_a_bad_index_leaves_no_gradient(on_cpu):
    weight = lt.ones(CALLS).requires_grad_()

    @lt.compile
    def step(index):
        weight.grad = None
        weight[index].sum().backward()

    for n in range(CALLS):
        step(lt.asarray([n]))
    with pytest.raises(IndexError):
        step(lt.asarray([CALLS]))
    assert (weight.grad, step.cache_info().captures) == (None, 1)
