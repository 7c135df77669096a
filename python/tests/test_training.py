# SPDX-License-Identifier: MIT
"""Groups, schedules, clipping and mixed precision, against PyTorch and compiled against eager."""

import copy
import pickle

import numpy as np
import pytest
import torch

import libtensor as lt

OPTIMIZERS = [
    "SGD(groups, 0.1, 0.9, weight_decay=0.1, nesterov=True, maximize=True)",
    "SGD([groups[0] | {'momentum': 0, 'nesterov': False}, groups[1]], 0.1, 0.5, nesterov=True)",
    "Adam(groups, 0.1, (0.5, 0.6), weight_decay=0.1, amsgrad=True)",
    "AdamW([groups[0], groups[1] | {'amsgrad': True, 'betas': (0, 0.5)}], 0.1, maximize=True)",
]
SCHEDULERS = [
    "LambdaLR(o, [lambda step: 1 / (step + 1), lambda step: 0.9**step])",
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [2, 5, 5], 0.5)",
    "ExponentialLR(o, 0.9)",
    "ConstantLR(o, 0.25, 4)",
    "LinearLR(o, 0.1, 0.0, 6)",
    "CosineAnnealingLR(o, 5, 0.01)",
    "OneCycleLR(o, [0.5, 0.1], 13)",
    "OneCycleLR(o, 0.5, epochs=2, steps_per_epoch=7, anneal_strategy='linear', three_phase=True)",
    "SequentialLR(o, [LinearLR(o, 0.1, total_iters=4), CosineAnnealingLR(o, 8)], [4])",
]


class Run:
    """A small job for either library, with two groups."""

    def __init__(self, lib, optimizer="AdamW(groups, 0.1)", scheduler="StepLR(o, 99)", clip=None):
        self.lib, self.clip = lib, clip
        self.model = lib.nn.Linear(3, 2, dtype=lib.float64)
        weight = lib.asarray(np.arange(6.0).reshape(2, 3))
        self.model.load_state_dict({"weight": weight, "bias": weight[:, 0]})
        groups = [{"params": self.model.weight}, {"params": [self.model.bias], "lr": 0.25}]
        self.optimizer = eval(optimizer, vars(lib.optim) | {"groups": groups})
        self.scheduler = eval(scheduler, vars(lib.optim.lr_scheduler) | {"o": self.optimizer})

    def accumulate(self, x):
        loss = (self.model(x) - 1).tanh().sum()
        loss.backward()
        return loss.detach()

    def update(self, set_to_none=True):
        norm = self.clip(self.lib.nn.utils, self.model.parameters()) if self.clip else None
        self.optimizer.step()
        self.scheduler.step()
        self.optimizer.zero_grad(set_to_none=set_to_none)
        return norm

    def step(self, x):
        self.accumulate(x)
        return self.update()

    def batch(self, number):
        return self.lib.asarray(np.sin(np.arange(12.0) + number).reshape(4, 3) / 4)

    def values(self):
        rates = self.scheduler.get_last_lr()
        return [*np.ravel(self.model.weight.tolist()), *self.model.bias.tolist(), *rates]

    def train(self, wrap=lambda step: step, steps=range(12)):
        self.wrapped = wrap(self.step)
        norms = [self.wrapped(self.batch(number)) for number in steps]
        return [*self.values(), *(norm.item() for norm in norms if norm is not None)]


def clip_norm(*arguments):
    return lambda utils, parameters: utils.clip_grad_norm_(parameters, *arguments)


JOBS = [
    *({"optimizer": optimizer} for optimizer in OPTIMIZERS),
    *({"scheduler": scheduler} for scheduler in SCHEDULERS),
    {"optimizer": "SGD(groups, 0.1, 0.9)", "scheduler": "OneCycleLR(o, 0.5, 13)"},
    *({"optimizer": "SGD(groups, 0.1)", "clip": clip_norm(2, p)} for p in (1, 2, 3, "inf")),
    {"clip": lambda utils, parameters: utils.clip_grad_value_(parameters, 0.25)},
]


@pytest.mark.filterwarnings("ignore:The epoch parameter")
@pytest.mark.parametrize("job", JOBS, ids=lambda job: str([*job.values()][-1])[:30])
def test_a_job_follows_pytorch_compiles_and_resumes(job, tmp_path):
    expected = Run(lt, **job).train()
    np.testing.assert_allclose(expected, Run(torch, **job).train(), 1e-9, 1e-12)
    compiled = Run(lt, **job)
    assert compiled.train(lt.compile) == expected
    assert compiled.wrapped.cache_info()[:2] == (1, 11), compiled.wrapped.cache_info()

    first, second = Run(lt, **job), Run(lt, **job)
    first.train(steps=range(5))
    for run, call in (first, lt.save_checkpoint), (second, lt.load_checkpoint):
        call(tmp_path / "run", model=run.model, optimizer=run.optimizer, scheduler=run.scheduler)
    assert second.train(lt.compile, range(5, 12))[:10] == expected[:10]


@pytest.mark.parametrize("set_to_none", [True, False])
def test_gradients_accumulate_across_compiled_calls(set_to_none):
    def train(lib, wrap):
        run = Run(lib, scheduler="ExponentialLR(o, 0.9)", clip=clip_norm(1))
        accumulate, update, held = wrap(run.accumulate), wrap(run.update), []
        for number in range(18):
            accumulate(run.batch(number))
            if number % 3 == 2:
                update(set_to_none)
            elif number % 2:
                held.append(run.model.bias.grad)
        return run.values(), [x.tolist() for x in held], accumulate, update

    values, held, accumulate, update = train(lt, lt.compile)
    assert (values, held) == train(lt, lambda function: function)[:2]
    np.testing.assert_allclose(values, train(torch, lambda function: function)[0], 1e-9)
    assert (accumulate.cache_info().eager_runs, update.cache_info().eager_runs) == (2, 1)


def test_a_function_that_reads_the_schedule_or_steps_it_first_runs_eagerly():
    def reading(run):
        run.step(run.batch_of_ones)
        return run.scheduler.get_last_lr()[0], run.optimizer.param_groups[1]["lr"]

    def counting(run):
        run.step(run.batch_of_ones)
        return run.scheduler.last_epoch

    def peeking(run):
        run.step(run.batch_of_ones)
        return run.optimizer.lr

    def early(run):
        run.scheduler.step()
        run.step(run.batch_of_ones)

    for function in reading, counting, peeking, early:
        eager, compiled = (Run(lt, scheduler="StepLR(o, 4)") for _ in range(2))
        eager.batch_of_ones = compiled.batch_of_ones = lt.ones((1, 3), dtype=lt.float64)
        wrapped = lt.compile(function)
        assert [wrapped(compiled) for _ in range(5)] == [function(eager) for _ in range(5)]
        assert (compiled.values(), wrapped.cache_info().graph_runs) == (eager.values(), 0)


def test_a_batch_norms_momentum_is_not_taken_for_the_optimizers():
    run = Run(lt, "SGD(groups, 0.1, 0.9)", "OneCycleLR(o, 0.5, 13)")
    run.model = lt.nn.Sequential(run.model, lt.nn.BatchNorm1d(2, dtype=lt.float64))
    step = lt.compile(run.step)
    for number in range(6):
        step(run.batch(number))
    assert step.cache_info().graph_runs == 4


def test_a_group_is_like_a_dict_and_refuses_what_it_would_ignore():
    optimizer = Run(lt).optimizer
    extra = lt.ones(2).requires_grad_()
    for bad, error in [
        ({"lr": -1}, ValueError),
        ({"momentum": 0.5}, KeyError),
        ({"fused": True}, KeyError),
        ({"params": [extra, optimizer.param_groups[0]["params"][0]]}, ValueError),
    ]:
        with pytest.raises(error):
            optimizer.add_param_group({"params": extra} | bad)
    state = optimizer.state_dict()
    optimizer.add_param_group({"params": extra, "name": "extra", "eps": 0.5})
    optimizer.param_groups[2]["lr"] = 0.125
    optimizer.weight_decay = 0.75
    for each in optimizer, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer)):
        found = [(g["lr"], g["eps"], g["weight_decay"], g.get("name")) for g in each.param_groups]
        assert found[1:] == [(0.25, 1e-8, 0.75, None), (0.125, 0.5, 0.75, "extra")]
    with pytest.raises(ValueError, match="steps"):
        optimizer.load_state_dict(state)
    with pytest.raises(TypeError, match="foreach"):
        lt.optim.Adam([extra], foreach=True)
    with pytest.raises(NotImplementedError):
        lt.optim.lr_scheduler.LRScheduler(optimizer)


def test_a_compiled_step_trains_a_group_that_is_added_later():
    first, second = (lt.zeros(1).requires_grad_() for _ in range(2))
    optimizer = lt.optim.SGD([{"params": []}, {"params": first}, {"params": []}], 1)

    @lt.compile
    def step():
        first.grad = second.grad = None
        optimizer.step(lambda: (first + second).sum().backward())

    for number in range(8):
        if number == 4:
            optimizer.add_param_group({"params": second, "lr": 2})
        step()
    assert (first.item(), second.item()) == (-8, -8)


def test_clipping_can_refuse_a_gradient_that_is_not_finite():
    x = lt.ones(2).requires_grad_()
    x.grad = lt.asarray([1, lt.inf])
    with pytest.raises(RuntimeError, match="not finite"):
        lt.nn.utils.clip_grad_norm_(x, 1, error_if_nonfinite=True)
    assert x.grad.tolist() == [1, lt.inf]


def test_mixed_precision_has_pytorchs_dtypes_and_gradients():
    def network(nn):
        return nn.Sequential(nn.Conv1d(4, 4, 1), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 40))

    torch.manual_seed(0)
    ours, theirs = network(lt.nn), network(torch.nn)
    ours.load_state_dict(theirs.state_dict())
    x, labels = torch.randn(16, 4, 64), torch.arange(64) % 40
    results = []
    for lib, model in (lt, ours), (torch, theirs):
        with lib.autocast("cpu"):
            y = model(lib.asarray(x.numpy()))
            loss = lib.nn.functional.cross_entropy(y.flatten(0, 1), lib.asarray(labels.numpy()))
        loss.backward()
        assert (y.dtype, loss.dtype) == (lib.bfloat16, lib.float32)
        assert {p.grad.dtype for p in model.parameters()} == {lib.float32}
        results.append([np.asarray(p.grad) for p in model.parameters()])
    for found, expected in zip(*results, strict=True):  # a few roundings of 2^-9 each
        assert np.linalg.norm(found - expected) < 2**-6 * np.linalg.norm(expected)


def test_a_compiled_function_follows_the_mixed_precision_around_it():
    product, x = lt.compile(lambda x: x @ x), lt.ones((2, 2))
    for enabled in (False, True) * 3:
        with lt.autocast(dtype=lt.float16, enabled=enabled):
            assert lt.is_autocast_enabled() == enabled
            assert product(x).dtype == (lt.float16 if enabled else lt.float32)
            assert product(x.astype(lt.float64)).dtype == lt.float64
            assert lt.einsum("ij,jk", x, x).dtype == product(x).dtype
            assert lt.linalg.matrix_power(x, 2).dtype == lt.float32
    assert not lt.is_autocast_enabled()


def test_one_hot_and_multinomial():
    assert lt.nn.one_hot(lt.asarray([[2, 0]])).tolist() == [[[0, 0, 1], [1, 0, 0]]]
    with pytest.raises(IndexError, match="one_hot: index -1"):
        lt.nn.one_hot(lt.asarray([-1]), 3)
    weights, random = lt.asarray([0.0, 1, 0, 3, 4, 0]), lt.Generator(0)
    pairs = np.asarray(weights.expand(8000, 6).multinomial(2, generator=random))
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert set(pairs.ravel()) == {1, 3, 4}
    for draws in pairs[:, 0], np.asarray(lt.multinomial(weights, 8000, True, generator=random)):
        expected = np.asarray(weights) * 1000
        assert (abs(np.bincount(draws, minlength=6) - expected) <= 5 * np.sqrt(expected)).all()
    for bad, count in ([1.0, -1], 1), ([1.0, lt.nan], 1), ([0.0, 0], 1), ([1.0, 0], 2):
        with pytest.raises(IndexError, match="negative or not finite, or too few"):
            lt.multinomial(lt.asarray(bad), count)


def test_one_autocast_object_serves_every_step_of_a_compiled_function():
    mixed, layer, x = lt.autocast("cpu"), lt.nn.Linear(2, 2), lt.ones(2)

    @lt.compile
    @lt.no_grad()
    def forward(x):
        with mixed, mixed:
            return layer(x)

    assert [forward(x).dtype for _ in range(3)] == [lt.bfloat16] * 3
    assert forward.cache_info().graph_runs == 2 and layer(x).dtype is lt.float32


def test_a_decorated_generator_has_its_mode_and_its_caller_has_not():
    ends = []

    @lt.no_grad()
    def generate():
        try:
            sent = yield lt.is_grad_enabled()
            yield sent, lt.is_grad_enabled()
        finally:
            ends.append(lt.is_grad_enabled())

    generator = generate()
    assert next(generator) is False and lt.is_grad_enabled()
    assert generator.send(7) == (7, False)
    generator.close()
    assert len(list(generate())) == 2 and ends == [False, False] and lt.is_grad_enabled()


@pytest.mark.parametrize("accumulates", [False, True])
def test_a_step_with_more_gradients_than_a_graph_has_outputs_is_still_a_graph(accumulates):
    def train(wrap):
        lt.manual_seed(0)
        shapes = [(), (3,), (2, 3), (2, 2, 3)] * 70
        weights = [lt.randn(shape).requires_grad_() for shape in shapes]
        weights += [lt.randn(3, 2).T.requires_grad_(), lt.randn((), dtype=lt.float64)]
        optimizer = lt.optim.SGD([weight.requires_grad_() for weight in weights], 0.1)

        @wrap
        def learn(x):
            if not accumulates:
                optimizer.zero_grad()
            sum((weight * x).sin().sum() for weight in weights).backward()

        @wrap
        def update():
            lt.nn.utils.clip_grad_norm_(weights, 1)
            optimizer.step()

        held = []
        for step in range(9):
            learn(lt.randn(3))
            if step % 3 == 2:
                update()
            held += [weight.grad for weight in weights]
            if step % 3 == 2:
                optimizer.zero_grad()
        return [(x.tolist(), x.strides) for x in weights + held], learn, update

    found, learn, update = train(lt.compile)
    assert found == train(lambda function: function)[0]
    assert learn.cache_info().graph_runs == 7 and update.cache_info().graph_runs == 2


@pytest.mark.parametrize(
    "settings", ["'min', 0.5, 1, 0.1, cooldown=2", "'max', 0.5, 0, 0.3, 'abs', 0, [0.02, 0], 0.01"]
)
def test_a_plateau_lowers_the_rates_as_in_pytorch_and_across_a_stop(settings, tmp_path):
    ours, theirs = (Run(lib, scheduler=f"ReduceLROnPlateau(o, {settings})") for lib in (lt, torch))
    for metric in [4, 3.8, 3.7, 3, 4.2, float("nan"), 5, 2.9, 2.8, 2.6, 3, 3, 3, 3]:
        lt.save_checkpoint(tmp_path / "run", optimizer=ours.optimizer, scheduler=ours.scheduler)
        ours = Run(lt, scheduler="ReduceLROnPlateau(o)")
        lt.load_checkpoint(tmp_path / "run", optimizer=ours.optimizer, scheduler=ours.scheduler)
        ours.scheduler.step(lt.asarray(metric))
        theirs.scheduler.step(metric)
        assert ours.scheduler.get_last_lr() == [
            each["lr"] for each in theirs.optimizer.param_groups
        ]
    assert ours.scheduler.get_last_lr()[1] < 0.1
