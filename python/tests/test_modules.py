# SPDX-License-Identifier: MIT
"""Modules, hooks, the program's own gradients and checkpoints, eager and compiled."""

import copy
import gc
import pickle
import weakref
from operator import attrgetter

import numpy as np
import pytest

import libtensor as lt
from libtensor import nn

checkpoint = lt.utils.checkpoint.checkpoint


class Network(nn.Module):
    def __init__(self, recomputes=False):
        super().__init__()
        self.recomputes = recomputes
        self.first = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        self.blocks = nn.ModuleList([nn.Sequential(nn.Dropout(), nn.Linear(4, 4), nn.Tanh())] * 2)
        self.parts = nn.ModuleDict({"head": nn.Linear(4, 4, bias=False)})
        self.parts["head"].weight = self.first[0].weight
        self.gain = nn.Parameter(lt.ones(4))
        self.register_buffer("offset", lt.ones(4), persistent=False)

    def forward(self, x):
        x = self.first(x) * self.gain + self.offset
        for block in self.blocks:
            x = x + (checkpoint(block, x, use_reentrant=False) if self.recomputes else block(x))
        return self.parts["head"](x)


def test_members_are_listed_once_and_saved_under_each_name():
    model = Network().requires_grad_(False)
    shared = ["first.0.weight", "first.0.bias", "first.1.weight", "first.1.bias"]
    names = ["gain", *shared, "blocks.0.1.weight", "blocks.0.1.bias"]
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        lt.optim.SGD(each.parameters())
        each.to(lt.float64)
        assert list(dict(each.named_parameters())) == names
        assert all(isinstance(x, nn.Parameter) and x.dtype == lt.float64 for x in each.parameters())
        assert each.parts.head.weight is each.first[0].weight
        assert each.first[1].num_batches_tracked.dtype == lt.int64
    assert {"parts.head.weight", "blocks.1.1.bias", "first.1.running_var"} <= {*model.state_dict()}
    assert "offset" not in model.state_dict()
    assert (len([*model.buffers()]), len([*model.children()]), len([*model.modules()])) == (
        4,
        3,
        11,
    )
    assert [*model.parts.items()] == [*zip(model.parts.keys(), model.parts.values(), strict=True)]
    assert "(head): Linear(in_features=4, out_features=4)" in repr(model)
    kinds = []
    model.first.apply(lambda module: kinds.append(type(module)))
    assert kinds == [nn.Linear, nn.BatchNorm1d, nn.Sequential]


def test_mistakes_are_errors_and_change_nothing():
    model = Network()
    before = {name: x.tolist() for name, x in model.state_dict().items()}
    zeros = {name: lt.zeros_like(x) for name, x in model.state_dict().items()}
    for state, message in [
        (zeros | {"gain": lt.ones(3)}, r"`gain` is \(3,\), not \(4,\)"),
        (zeros | {"other": lt.ones(3)}, "has no .'other"),
        ({"gain": zeros["gain"]}, "lacks .'first.0.weight"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state)
    with pytest.raises(TypeError, match="`gain` must be a Parameter"):
        model.gain = lt.ones(4)
    with pytest.raises(TypeError, match="sparse"):
        nn.Embedding(2, 2, sparse=True)
    with pytest.raises(ValueError, match=r"^linear: `input`"):
        model(lt.ones((2, 3)))
    optimizer = lt.optim.SGD(model.parameters())
    with pytest.raises(RuntimeError, match="an optimizer holds `gain`"):
        model.to(lt.float64)
    assert optimizer.param_groups[0]["params"][0] is model.gain
    assert before == {name: x.tolist() for name, x in model.state_dict().items()}
    assert model.load_state_dict({"x": 0}, strict=False).unexpected_keys == ["x"]


def start(recomputes=False):
    lt.manual_seed(0)
    model = Network(recomputes)
    optimizer = lt.optim.AdamW(model.parameters(), 0.1)

    def step(x):
        model.parts.train(model.training)
        model.zero_grad()
        loss = model(x).tanh().sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return model, optimizer, step


def values_of(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


CHANGES = {
    "eval": lambda model: model.eval(),
    "freeze": lambda model: model.first[1].requires_grad_(False),
    "setting": lambda model: setattr(model.blocks[0][0], "p", 0.25),
    "buffer": lambda model: setattr(model, "offset", lt.zeros(4)),
    "layer": lambda model: model.first.append(nn.ReLU()),
    "forward hook": lambda model: model.first.register_forward_hook(lambda m, x, y: y * 2),
    "pre-hook": lambda model: model.first.register_forward_pre_hook(lambda m, x: -x[0]),
    "gradient hook": lambda model: model.gain.register_hook(lambda grad: -grad),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_compiled_step_follows_each_change_to_its_model(change):
    def train(wrap, changes=True):
        model, _, step = start()
        step, handle, losses = wrap(step), None, []
        for number in range(15):
            if number == 5 and changes:
                handle = CHANGES[change](model)
            elif number == 10 and hasattr(handle, "remove"):
                handle.remove()
            losses.append(step(lt.randn(8, 4)).item())
        return (losses, values_of(model)), step

    found, step = train(lt.compile)
    assert found == train(lambda step: step)[0]
    assert found != train(lambda step: step, changes=False)[0]
    assert step.cache_info().graph_runs >= 10, step.cache_info()


def test_a_hook_with_an_effect_runs_at_every_compiled_call():
    for register in "first.register_forward_hook", "gain.register_hook":
        model, _, step = start()
        step, calls = lt.compile(step), []
        for number in range(8):
            if number == 4:
                attrgetter(register)(model)(lambda *arguments, calls=calls: calls.append(1))
            step(lt.ones((2, 4)))
        assert len(calls) == 4


@pytest.mark.parametrize("wrap", [lambda step: step, lt.compile])
def test_recomputation_gives_the_same_bits_with_dropout(wrap):
    results = []
    for recomputes in False, True:
        model, _, step = start(recomputes)
        step = wrap(step)
        results.append(([step(lt.randn(8, 4)).item() for _ in range(6)], values_of(model)))
    assert results[0] == results[1]
    assert wrap is not lt.compile or step.cache_info().graph_runs == 4


@pytest.mark.usefixtures("on_cpu")
def test_recomputation_keeps_no_values_and_notices_a_change():
    x, depth = lt.ones(1 << 16).requires_grad_(), 8

    def chain(y):
        for _ in range(depth):
            y = y.sin()
        return y.sum()

    before = lt.memory_stats().used_bytes
    loss = checkpoint(chain, x)
    assert lt.memory_stats().used_bytes - before < x.nbytes
    depth = 7
    with pytest.raises(RuntimeError, match="has not run the same ops"):
        loss.backward()
    loss = checkpoint(lambda: chain(x))
    x.detach().add_(1)
    with pytest.raises(RuntimeError, match="written in place"):
        loss.backward()


class Scaled(lt.autograd.Function):
    """Returns x * y * factor, with a slope for `x` that is twice the true one, and the signs."""

    @staticmethod
    def forward(ctx, x, factor, y):
        ctx.save_for_backward(x, None, y)
        ctx.factor, signs = factor, x.sign()
        ctx.mark_non_differentiable(signs)
        return x * y * factor, signs, x + 0

    @staticmethod
    def backward(ctx, grad, _, unused):
        x, _, y = ctx.saved_tensors
        of_y = grad * x * ctx.factor if ctx.needs_input_grad[2] else None
        return grad.mul_(2) * y * ctx.factor + unused, None, of_y


class Reversed(lt.autograd.Function):
    @staticmethod
    def forward(x, answer):
        return x

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.set_materialize_grads(False)
        ctx.answer = inputs[1]

    @staticmethod
    def backward(ctx, grad):
        return ctx.answer(grad)


@pytest.mark.parametrize("wrap", [lambda step: step, lt.compile])
def test_a_function_has_the_gradient_that_it_gives(wrap):
    x, y = lt.asarray([1.0, -2]).requires_grad_(), lt.asarray(5.0).requires_grad_()

    @wrap
    def step():
        x.grad = y.grad = None
        product, signs, _ = Scaled.apply(x, 3, y)
        product.register_hook(lambda grad: grad * 10)
        Reversed.apply(product, lambda grad: (-grad, None)).sum().backward()
        return signs

    for _ in range(4):
        assert not step().requires_grad
        assert (x.grad.tolist(), y.grad.item()) == ([-300, -300], 30)
    assert wrap is not lt.compile or step.cache_info().graph_runs == 2


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (lambda grad: 1 / 0, ZeroDivisionError, "division"),
        (lambda grad: grad, RuntimeError, "1 gradients for 2 arguments"),
        (lambda grad: (grad[:1], None), ValueError, r"Reversed gave a gradient \[1\] for input 0"),
        (lambda grad: (1.0, None), TypeError, "a Tensor or None"),
    ],
)
def test_a_bad_backward_is_an_error(answer, error, message):
    x = lt.ones(2).requires_grad_()
    with pytest.raises(error, match=message):
        Reversed.apply(x, answer).sum().backward()
    assert x.grad is None


def test_the_tape_lets_go_of_a_function_with_its_results():
    def answer(grad):
        return grad, None

    result, watched = Reversed.apply(lt.ones(2).requires_grad_(), answer), weakref.ref(answer)
    del answer
    gc.collect()
    assert watched()
    del result
    assert not watched()


def test_a_hook_sees_a_whole_gradient_also_of_a_view():
    x, seen = lt.ones(3).requires_grad_(), []
    view = x[1:]
    early = view[0] * 2
    with view.register_hook(lambda grad: seen.append(grad.tolist())):
        (early + view[1] * 3).backward()
    alone = x[1:]
    alone.register_hook(lambda grad: grad * 10)
    (alone[0] + x[0]).backward()
    assert (seen, x.grad.tolist()) == ([[2, 3]], [1, 12, 3])


def test_a_resumed_run_has_the_bits_of_one_that_never_stopped(tmp_path):
    path, notes = (
        tmp_path / "run.safetensors",
        {"best": (0.1, lt.inf), 3: [None, "text", np.int64(4)]},
    )
    results = []
    for resumes in False, True:
        model, optimizer, step = start()
        data, step = lt.Generator(1), lt.compile(step)
        parts = {"model": model, "optimizer": optimizer, "data": data}
        saved = lt.load_checkpoint(path, **parts) if resumes else {"step": 0, "notes": notes}
        assert saved["notes"] == notes
        for number in range(saved["step"], 10):
            if number == 5:
                lt.save_checkpoint(path, **parts, step=number, notes=notes)
            step(lt.randn(8, 4, generator=data))
        results.append(values_of(model))
    assert results[0] == results[1]
    assert lt.load(path)["model.gain"].shape == (4,)
    with pytest.raises(ValueError, match="no state of `critic`"):
        lt.load_checkpoint(path, critic=model)
    with pytest.raises(TypeError, match=r"`notes\.0` is a ndarray"):
        lt.save_checkpoint(path, notes=[np.ones(2)])
    lt.save(path, model.state_dict())
    with pytest.raises(ValueError, match="not written by save_checkpoint"):
        lt.load_checkpoint(path)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_parameter_is_trained_too(duplicate):
    layer = nn.Linear(2, 2)
    layer.extra, layer.plain = duplicate(layer.bias), duplicate(layer.bias.detach())
    assert list(layer.state_dict()) == ["weight", "bias", "extra"]


def test_a_parameter_list_trains_and_is_cast_with_its_model():
    shared = nn.Parameter(lt.ones(2))
    model = nn.ModuleDict({"gains": nn.ParameterList([shared, lt.zeros(2)])})
    assert model.float().cpu()["gains"][0] is shared
    sum(model["gains"]).sum().backward()
    assert [gain.grad.tolist() for gain in model.parameters()] == [[1, 1], [1, 1]]
    for cast, dtype in ("double", lt.float64), ("half", lt.float16), ("bfloat16", lt.bfloat16):
        state = getattr(model, cast)().state_dict()
        assert {key: x.dtype for key, x in state.items()} == {"gains.0": dtype, "gains.1": dtype}


@pytest.mark.parametrize("method", ["get_extra_state", "_save_to_state_dict", "state_dict"])
def test_a_state_that_would_be_left_out_is_an_error(method):
    layer = type("Counter", (nn.Module,), {method: lambda self, *args: {"count": 1}})()
    with pytest.raises(NotImplementedError, match=f"Counter.{method}"):
        nn.Sequential(layer).state_dict()


def test_a_checkpoint_keeps_its_own_keywords_from_the_block():
    assert checkpoint(dict, preserve_rng_state=True, use_reentrant=False, gain=2) == {"gain": 2}
    with pytest.raises(ValueError, match="preserve_rng_state"):
        checkpoint(dict, preserve_rng_state=False)
