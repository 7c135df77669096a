# SPDX-License-Identifier: MIT
"""lt.compile() and the Python state that a function reads and sets, against eager runs."""

import collections
import contextlib
import ctypes
import dataclasses
import datetime
import enum
import functools
import itertools
import operator
import os
import random
import sys
import threading
import time
import types
import weakref

import numpy as np
import pytest

import libtensor as lt

CALLS = 4  # enough for a function to be watched, captured and run as a graph

# Each place is source text for a module of its own: what it defines, an expression that reads the
# value, and a statement that sets it to `new`. The value is 1 at first.
PLACES = {
    "global": ("v = 1", "v", "globals()['v'] = new"),
    "list item": ("scales = [1]", "scales[0]", "scales[0] = new"),
    "list length": ("items = [0]", "len(items)", "items[:] = [0] * new"),
    "nested containers": ("n = ({'a': [1]},)", "n[0]['a'][0]", "n[0]['a'][0] = new"),
    "computed key": ("d = {(1, 2): 1}", "d[1, 1 + 1]", "d[1, 2] = new"),
    "dict order": ("o = collections.OrderedDict.fromkeys(range(1, 99))", "next(iter(o))",
                   "o.move_to_end(new, last=False)"),
    "set": ("s = {1}", "max(s)", "s.clear(); s.add(new)"),
    "deque": ("q = collections.deque([1], 1)", "q[-1]", "q.append(new)"),
    "bound method": ("table = {0: 1}; get = table.get", "get(0)", "table[0] = new"),
    "attribute": ("ns = Record(a=1)", "ns.a", "ns.a = new"),
    "compared namespaces": ("nq = types.SimpleNamespace(hidden=1)\n"
                            "known = [types.SimpleNamespace(hidden=i) for i in range(9)]",
                            "known.index(nq)", "nq.hidden = new"),
    "new attribute": ("class A: gain = 1\na = A()", "a.gain", "a.gain = new"),
    "base class": ("class B: bias = 1\nclass C(B): pass\nc = C()", "c.bias", "B.bias = new"),
    "replaced __dict__": ("class D: pass\ndd = D(); dd.k = 1", "dd.k", "dd.__dict__ = {'k': new}"),
    "replaced class": ("class E: e = 1\nee = E()", "ee.e",
                       "ee.__class__ = type('F', (), {'e': new})"),
    "property": ("class P:\n _p = 1\n p = property(lambda self: self._p)\npp = P()", "pp.p",
                 "pp._p = new"),
    "slot": ("class S: __slots__ = ('__s', 't')\nss = S(); ss.t = 1", "ss.t", "ss.t = new"),
    "getattr": ("g = Record(w0=1)", "getattr(g, 'w%d' % 0)", "g.w0 = new"),
    "getattr's default": ("h = Record()", "getattr(h, 'u', 1)", "h.u = new"),
    "hasattr": ("ha = Record(b=Record())",
                "(ha.b.q if hasattr(ha.b, 'q') else 1)", "ha.b.q = new"),
    "getattr's suffix": ("gs, end = Record(y0=1), '0'", "getattr(gs, 'y' + end)",
                         "gs.y0 = new"),
    "itemgetter": ("ig = [operator.itemgetter(1)]", "ig[0](range(99))",
                   "ig[0] = operator.itemgetter(new)"),
    "format": ("fo = Record(nth=1)", "int('{0.nth}'.format(fo))", "fo.nth = new"),
    "attrgetter": ("ag = Record(z=1)", "operator.attrgetter('z')(ag)", "ag.z = new"),
    "__getattr__": ("class G(dict): __getattr__ = dict.__getitem__\ngg = G(y=1)", "gg.y",
                    "gg['y'] = new"),
    "__call__": ("class L:\n by = 1\n def __call__(self): return self.by\nlayers = [L()]",
                 "layers[0]()", "layers[0].by = new"),
    "super": ("class M:\n m = 1\n def f(self): return self.m\n"
              "class N(M):\n def f(self): return super().f()\nnn = N()", "nn.f()", "nn.m = new"),
    "replaced method": ("class R:\n def r(self): return 1\nrr = R()", "rr.r()",
                        "R.r = lambda self: new"),
    "closure": ("cl = (lambda c: lambda: c)(1)", "cl()", "cl.__closure__[0].cell_contents = new"),
    "default": ("def df(box=[1]): return box[0]", "df()", "df.__defaults__[0][0] = new"),
    "function attribute": ("def fa(): return fa.n\nfa.n = 1", "fa()", "fa.n = new"),
    "partial": ("pa = functools.partial(lambda k: k, k=1)", "pa()", "pa.keywords['k'] = new"),
    "lru_cache": ("lv = 1\n@functools.lru_cache\ndef lc(): return lv", "lc()",
                  "globals()['lv'] = new; lc.cache_clear()"),
    "decorator": ("dv = [1]\n@lt.no_grad()\ndef de(): return dv[0]", "de()", "dv[0] = new"),
    "context manager": ("cv = [1]\n@contextlib.contextmanager\ndef cm(): yield cv[0]\n"
                        "def cu():\n with cm() as got: return got", "cu()", "cv[0] = new"),
    "dataclass": ("@dataclasses.dataclass(slots=True)\nclass DC: f: int\ndc = DC(1)", "dc.f",
                  "dc.f = new"),
    "enum": ("Mode = enum.Enum('Mode', [f'm{i}' for i in range(99)]); mode = [Mode(1)]",
             "mode[0].value", "mode[0] = Mode(new)"),
    "match": ("mt = Record(j=1)\ndef ma():\n match mt:\n"
              "  case Record(j=found): return found", "ma()", "mt.j = new"),
    "module": ("mo = types.ModuleType('mo'); mo.value = 1", "mo.value", "mo.value = new"),
    "import": ("settings.level = 1\ndef im():\n from compile_settings import level\n return level",
               "im()", "settings.level = new"),
    "environment": ("os.environ['SCALE'] = '1'", "int(os.environ['SCALE'])",
                    "os.environ['SCALE'] = str(new)"),
    "tensor's values": ("tv = lt.ones(1)", "tv", "tv.copy_(new)"),
    "replaced tensor": ("rt = [lt.ones(1)]", "rt[0]", "rt[0] = lt.full(1, new)"),
    "optimizer": ("op = lt.optim.SGD([lt.ones(1).requires_grad_()], lr=1)", "op.lr", "op.lr = new"),
    "NumPy scalar": ("sc = [np.float32(1)]", "sc[0]", "sc[0] = np.float32(new)"),
}  # fmt: skip

# A function that reads one of these runs eagerly.
HIDDEN_PLACES = {
    "NumPy array": ("ar = np.ones(1)", "float(ar[0])", "ar[0] = new"),
    "bytearray": ("ba = bytearray([1])", "ba[0]", "ba[0] = new"),
    "thread-local": ("tl = threading.local(); tl.i = 1", "tl.i", "tl.i = new"),
    "weak reference": ("class W: w = 1\nww = W(); wr = weakref.ref(ww)", "wr().w", "ww.w = new"),
    "long list": ("big = [1] * 50_000", "big[-1]", "big[-1] = new"),
}

MODULES = collections, contextlib, dataclasses, enum, functools, itertools, operator, os, random
MODULES += threading, types, weakref


class Record:
    """Unlike a SimpleNamespace, it is watched only under the names that code uses."""

    def __init__(self, **attributes):
        vars(self).update(attributes)


@pytest.fixture
def load(monkeypatch):
    """Runs source text as a module."""
    settings = types.ModuleType("compile_settings")
    monkeypatch.setitem(sys.modules, settings.__name__, settings)
    monkeypatch.setenv("SCALE", "1")

    def load(*lines):
        names = {module.__name__: module for module in MODULES}
        names |= {"__name__": __name__, "lt": lt, "np": np, "settings": settings, "Record": Record}
        exec("\n".join(lines), names)
        return names

    return load


@pytest.mark.parametrize("place", PLACES | HIDDEN_PLACES)
def test_it_follows_a_value_that_changes_between_calls(load, place):
    define, read, write = (PLACES | HIDDEN_PLACES)[place]
    module = load(define, f"def function(x): return x * {read}", f"def change(new): {write}")
    compiled = lt.compile(module["function"])
    for value in 1, 2, 3:
        if value > 1:
            module["change"](value)
        assert [compiled(lt.ones(1)).item() for _ in range(CALLS)] == [value] * CALLS
    info = compiled.cache_info()
    assert info.graph_runs >= 6 if place in PLACES else (info.obstacle and not info.graph_runs)


@pytest.mark.parametrize("place", PLACES.keys() - {"tensor's values", "replaced tensor"})
def test_a_value_that_it_sets_is_set_at_each_call(load, place):
    define, read, write = PLACES[place]
    module = load(
        define,
        f"def change(new): {write}",
        f"def function(x):\n change(int({read}) + 1)\n return x * {read}",
    )
    compiled = lt.compile(module["function"])
    assert [compiled(lt.ones(1)).item() for _ in range(CALLS)] == list(range(2, CALLS + 2))


@pytest.mark.parametrize("seed", range(25))
def test_any_changes_between_and_within_calls_give_the_eager_results(load, seed):
    seed += 1000 * int(os.environ.get("TEST_SEED", "0"))

    def history(wrap):
        draw = random.Random(seed)
        places = draw.sample(list(PLACES.values()), 4)
        reads = [read for _, read, _ in places]
        module = load(
            *(define for define, _, _ in places),
            *(f"def change{i}(new): {write}" for i, (_, _, write) in enumerate(places)),
            "weights = [lt.ones(3).requires_grad_() for _ in range(2)]",
            "trainer = lt.optim.SGD(weights, lr=1e-5, momentum=0.5)",
            "anchor, total, noise = lt.ones(1).requires_grad_(), lt.zeros(3), lt.Generator(1)",
            "def step(x, sets):",
            " trainer.zero_grad(); anchor.grad = None",
            f" y = (x * weights[0] * {reads[0]} + {reads[1]}) * weights[1] - {reads[2]}",
            " y = y + lt.rand(3, generator=noise) + anchor",
            " if sets: change3(sets)",
            f" (y * {reads[3]}).sum().backward()",
            " trainer.step(); total.add_(y.detach())",
            " return y",
        )
        step, weights, seen = wrap(module["step"]), module["weights"], []
        changes = [
            lambda: module[f"change{draw.randrange(4)}"](draw.randint(1, 4)),
            lambda: draw.choice(weights).requires_grad_(draw.random() < 0.6),
            lambda: setattr(module["trainer"], "lr", draw.random() * 1e-5),
            lambda: module["trainer"].zero_grad(),
            lambda: module["noise"].manual_seed(draw.randrange(3)),
        ]
        for _ in range(60):
            if draw.random() < 0.25:
                draw.choice(changes)()
            x = lt.full(6, draw.random())[:: draw.choice([2, 2, 2, -2])]
            y = step(x, draw.randint(1, 4) if draw.random() < 0.1 else 0)
            tensors = y, module["total"], *weights, *(weight.grad for weight in weights)
            seen.append([tensor if tensor is None else tensor.tobytes() for tensor in tensors])
        return seen, step

    seen, step = history(lt.compile)
    assert seen == history(lambda function: function)[0]
    assert step.cache_info().graph_runs > 0


def test_a_running_average_runs():
    model = types.SimpleNamespace(ema=lt.zeros(1))

    @lt.compile
    def update(x):
        model.ema = 0.9 * model.ema + 0.1 * x
        return model.ema

    assert [update(lt.ones(1)).item() for _ in range(3)] == pytest.approx([0.1, 0.19, 0.271])
    assert update.cache_info().obstacle == "it changes `model.ema`"


def test_a_cache_fills():
    state = types.SimpleNamespace(cache=lt.zeros(CALLS), pos=0)

    @lt.compile
    def append(x):
        state.cache[state.pos] = x
        state.pos += 1

    for n in range(CALLS):
        append(lt.asarray(n + 1.0))
    assert (state.cache.tolist(), state.pos) == (list(range(1, CALLS + 1)), CALLS)


def test_numpy_buffers_are_as_in_eager_code():
    buffer = np.zeros(1, "f")

    def add_to_zeros(x):
        z = lt.asarray(np.zeros(1, "f"))
        z += x
        return z

    def refill(x):
        for value in 1, 2:
            buffer[0] = value
            x = x * 10 + lt.asarray(buffer)
        return x

    for function, expected in (add_to_zeros, 1), (refill, 112):
        compiled = lt.compile(function)
        assert [compiled(lt.ones(1)).item() for _ in range(CALLS)] == [expected] * CALLS


@pytest.mark.parametrize(
    ("define", "expression"),
    [
        ("random.seed(1)", "random.random()"),
        ("np.random.seed(1)", "np.random.rand()"),
        ("counter = itertools.count()", "next(counter)"),
        ("draw = functools.partial(random.Random(1).random)", "draw()"),
        ("draw = random.seed(1) or random.getrandbits", "sum(map(draw, [9]))"),
        ("draw = random.seed(1) or random.getrandbits", "max([8, 9], key=draw)"),
        ("batches = iter([1, 2, 3, 4])", "next(batches)"),
    ],
)
def test_a_source_outside_python_is_drawn_from_at_each_call(load, define, expression):
    def values(wrap):
        function = wrap(load(define, f"def function(x): return x + {expression}")["function"])
        return [function(lt.zeros(1)).item() for _ in range(CALLS)]

    assert values(lt.compile) == values(lambda function: function)


def test_it_prints_at_each_call(capsys):
    for compiled in lt.compile(lambda text: print(text)), lt.compile(print):
        for _ in range(CALLS):
            compiled("hello")
        assert capsys.readouterr().out == "hello\n" * CALLS


def test_what_it_does_not_read_causes_no_capture(monkeypatch):
    state = Record(sum=0, scale=2.0, unused=np.zeros(1))
    compiled = lt.compile(lambda x: x.sum() * x.shape[0] * state.scale)
    for n in range(CALLS):
        state.sum, state.scale, state.unused = n, float("2"), np.zeros(1)
        monkeypatch.setitem(globals(), "shape", n)
        assert compiled(lt.ones(2)).item() == 8
    assert compiled.cache_info() == (1, CALLS - 1, 1, None)


def test_state_that_is_made_at_the_first_call_delays_the_capture_by_one():
    class Layer:
        @functools.cached_property
        def table(self):
            return lt.arange(3)

    layer = Layer()
    compiled = lt.compile(lambda x: x + layer.table)
    assert [compiled(lt.ones(3)).tolist() for _ in range(CALLS)] == [[1, 2, 3]] * CALLS
    assert compiled.cache_info()[:3] == (1, CALLS - 2, 2)


def test_a_function_that_never_settles_is_seldom_watched(monkeypatch):
    calls, hooks, setprofile = [], [], sys.setprofile
    compiled = lt.compile(lambda: calls.append(1))
    for _ in range(100):
        compiled()
    monkeypatch.setattr(sys, "setprofile", lambda hook: (hooks.append(hook), setprofile(hook)))
    for _ in range(1000):
        compiled()
    assert len(calls) == 1100
    assert 0 < len(set(hooks) - {None}) < 10


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("m.ema = m.ema + x", "m.ema"),
        ("m.fresh = x", "m.fresh"),
        ("m.items.append(x)", "m.items"),
        ("m.table[len(m.table)] = x", "m.table"),
        ("global count; count += 1", "count"),
    ],
)
def test_info_names_what_a_function_changes_and_puts_it_back(load, statement, name):
    module = load(
        "m, count = types.SimpleNamespace(ema=0, items=[1], table={0: 2}), 0",
        f"def function(x): {statement}",
    )
    with pytest.raises(RuntimeError, match=f"it changes `{name}`"):
        lt.compile(module["function"]).info(lt.ones(1))
    assert (vars(module["m"]), module["count"]) == ({"ema": 0, "items": [1], "table": {0: 2}}, 0)


def test_a_capture_that_fails_midway_leaves_no_trace(run_python):
    program = """
        import types, libtensor as lt
        model = types.SimpleNamespace(training=True, errors=0)
        counts = lt.asarray([1])

        @lt.compile
        def evaluate(x):
            was, model.training = model.training, False
            y = lt.repeat(x, counts)
            model.training = was
            return y

        @lt.compile
        def count_errors(x):
            try:
                return lt.repeat(x, counts)
            except RuntimeError:
                model.errors += 1

        for function in evaluate, count_errors:
            print([function(lt.ones(1)).item() for _ in range(4)], model.training, model.errors)
    """
    assert run_python(program) == "[1.0, 1.0, 1.0, 1.0] True 0\n" * 2


def test_selecting_by_a_mask_is_never_tried_in_a_capture(capsys):
    @lt.compile
    def select(x):
        try:
            return x[x > 0]
        except RuntimeError as error:
            print(error)

    assert [select(lt.ones(1)).item() for _ in range(CALLS)] == [1] * CALLS
    assert not capsys.readouterr().out


def test_a_function_of_an_extension_whose_self_is_a_capsule_is_called_each_time():
    """pybind11 makes such functions. This one is time.perf_counter_ns() with another `self`."""
    new_function = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )(("PyCFunction_NewEx", ctypes.pythonapi))
    definition = ctypes.c_void_p.from_address(id(time.perf_counter_ns) + object.__basicsize__)
    clock = new_function(definition, datetime.datetime_CAPI, None)
    compiled = lt.compile(lambda: clock())
    assert len({compiled() for _ in range(CALLS)}) == CALLS


@pytest.mark.parametrize(
    "expression",
    [
        "getattr(self.config, 'scale', 2)",
        "(1 if hasattr(self, 'bias') else 2)",
        "x.dtype.itemsize // 2",
        "lt.finfo(x.dtype).bits // 16",
        "lt.randint(2, 3, generator=self.gen)",
    ],
)
def test_a_trainers_other_attributes_do_not_keep_its_step_from_a_graph(load, expression):
    trainer = load(
        "class Trainer:",
        " def __init__(self):",
        "  self.config, self.gen = Record(), lt.Generator(1)",
        "  self.images, self.history = np.zeros(1), []",
        " @lt.compile",
        " @lt.no_grad()",
        f" def step(self, x): return x * ({expression})",
    )["Trainer"]()
    for _ in range(CALLS):
        trainer.history.append(trainer.step(lt.ones(1)).item())
    assert trainer.history == [2] * CALLS
    assert trainer.step.cache_info() == (1, CALLS - 1, 1, None)


def test_the_obstacle_says_what_is_new_at_each_call():
    state = types.SimpleNamespace(step=0)
    reads = lt.compile(lambda x: x * state.step)
    takes = lt.compile(lambda batch: batch.x * 2)
    for state.step in range(CALLS):
        reads(lt.ones(1))
    for batch in [types.SimpleNamespace(x=lt.ones(1)) for _ in range(CALLS)]:
        takes(batch)
    assert reads.cache_info().obstacle == "`state.step` changes between calls"
    assert takes.cache_info().obstacle.startswith("an argument is a new object")


def test_a_call_from_a_debugger_is_not_taken_for_a_pure_one():
    calls = []
    compiled = lt.compile(lambda: calls.append(1))

    def debugger(frame, event, argument):  # no hook is called within another
        for _ in range(CALLS):
            compiled()

    previous = sys.gettrace()
    sys.settrace(debugger)
    (lambda: None)()  # this call has the interpreter run the debugger
    sys.settrace(previous)
    assert len(calls) == CALLS


def test_a_function_may_read_the_stride_of_an_axis_of_one_element():
    scaled = lt.compile(lambda x: x * x.strides[0])
    for x in [lt.ones((1, 3))] * 3 + [lt.ones((3, 1)).T]:
        assert scaled(x).tolist() == [[x.strides[0]] * 3]
    assert scaled.cache_info().graph_runs
