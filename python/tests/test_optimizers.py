# SPDX-License-Identifier: MIT
"""Optimizers' settings, and steps that fail."""

import numpy as np
import pytest

import libtensor as lt

CHANGES = [
    ("SGD", {}, "weight_decay", 0.5),
    ("SGD", {}, "momentum", 0.5),
    ("SGD", {"momentum": 0.5}, "momentum", 0),
    ("SGD", {"momentum": 0.5}, "dampening", 0.25),
    ("SGD", {"momentum": 0.5}, "nesterov", True),
    *(
        (name, {}, *change)
        for name in ("Adam", "AdamW")
        for change in [("lr", 0.5), ("weight_decay", 0.5), ("betas", (0.5, 0.75)), ("eps", 0.5)]
    ),
]


def descend(optimizer, weight, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        ((weight - 3) ** 2).sum().backward()
        optimizer.step()
    return weight.tolist()


def new(name, **settings):
    weight = lt.asarray([1.0, -2.0]).requires_grad_()
    return getattr(lt.optim, name)([weight], **{"lr": 0.125} | settings), weight


@pytest.mark.parametrize(("name", "settings", "attribute", "value"), CHANGES)
def test_setting_an_attribute_is_as_giving_it_at_the_start(name, settings, attribute, value):
    optimizer, weight = new(name, **settings)
    setattr(optimizer, attribute, value)
    assert getattr(optimizer, attribute) == value
    found = descend(optimizer, weight)
    assert found == descend(*new(name, **settings | {attribute: value}))
    assert found != descend(*new(name, **settings))


@pytest.mark.parametrize(("name", "settings", "attribute", "value"), CHANGES)
def test_a_compiled_step_follows_each_setting(name, settings, attribute, value):
    def run(wrap):
        optimizer, weight = new(name, **settings)

        @wrap
        def step():
            optimizer.zero_grad()
            ((weight - 3) ** 2).sum().backward()
            optimizer.step()

        for number in range(15):
            if number == 5:
                saved = optimizer.state_dict()
                setattr(optimizer, attribute, value)
            elif number == 10:
                optimizer.load_state_dict(saved)
            step()
        return step, weight.tolist()

    step, found = run(lt.compile)
    assert found == run(lambda function: function)[1]
    assert step.cache_info().graph_runs >= 9


def test_a_setting_takes_effect_between_steps():
    weight = lt.ones(1).requires_grad_()
    weight.grad = lt.ones(1)
    optimizer = lt.optim.SGD([weight], lr=0.25)
    with lt.Stream():
        optimizer.step()
        optimizer.weight_decay = 0.5
        optimizer.step()
        optimizer.weight_decay = 0
    assert weight.item() == 0.75 - 0.25 * (1 + 0.5 * 0.75)


@pytest.mark.parametrize(
    ("name", "attribute"), [("SGD", "betas"), ("Adam", "momentum"), ("AdamW", "learning_rate")]
)
def test_an_unknown_attribute_is_an_error(name, attribute):
    with pytest.raises(AttributeError, match=attribute):
        setattr(new(name)[0], attribute, 0.5)


@pytest.mark.parametrize(
    ("name", "attribute", "value", "message"),
    [
        ("SGD", "weight_decay", -1, "`weight_decay` is -1"),
        ("SGD", "nesterov", True, "`nesterov` needs momentum"),
        ("Adam", "betas", (0.5, 1), "`beta2` is 1"),
        ("Adam", "eps", 0, "`eps` is 0"),
        ("AdamW", "lr", float("nan"), "`lr` is nan"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(name, attribute, value, message):
    optimizer, _ = new(name)
    before = getattr(optimizer, attribute)
    with pytest.raises(ValueError, match=message):
        setattr(optimizer, attribute, value)
    assert getattr(optimizer, attribute) == before


def test_a_parameter_that_is_frozen_at_the_start_trains_once_unfrozen():
    weight = lt.ones(1).requires_grad_().requires_grad_(False)
    optimizer = lt.optim.SGD([weight], lr=0.25)
    optimizer.step()
    assert descend(optimizer, weight.requires_grad_(), 1) == [2]


def train_on(labels, name, compiled):
    """The label 7 is out of range. Only the first parameter's gradient depends on the label."""
    params = [lt.ones((1, 2)), lt.ones(3, dtype=lt.float64), *(lt.ones(2) for _ in range(40))]
    settings = {"momentum": 0.5, "dampening": 0.5} if name == "SGD" else {}
    optimizer = getattr(lt.optim, name)([x.requires_grad_() for x in params], 0.125, **settings)

    def step(label):
        optimizer.zero_grad()
        (lt.nn.cross_entropy(params[0], label) + sum((x**2).sum() for x in params[1:])).backward()
        optimizer.step()
        optimizer.zero_grad()

    step = lt.compile(step) if compiled else step
    with lt.Stream():
        for label in labels:
            step(lt.asarray([label]))
            if label == 7:
                step(lt.asarray([0]))  # it is queued behind the failure, and so fails too
                with pytest.raises(IndexError, match="index 7"):
                    lt.synchronize(params[0])
                for param in params:
                    lt.clear_failure(param)
    return [np.asarray(x).tolist() for x in (*params, *optimizer.state_dict().values())]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_a_queued_step_that_fails_leaves_everything_as_it_was(name, compiled):
    assert train_on([7, 0, 1, 7, 1], name, compiled) == train_on([0, 1, 1], name, compiled)


def test_the_state_keeps_the_first_rate_and_other_numbers_of_a_group(tmp_path):
    def halving(step):
        return 0.5**step

    optimizer, _ = new("SGD")
    optimizer.param_groups[0].update(count=2**53 + 1, scale=0.1, warm=True, name="head")
    scheduler = lt.optim.lr_scheduler.LambdaLR(optimizer, halving)
    scheduler.step()
    lt.save(tmp_path / "state.safetensors", optimizer.state_dict(prefix="a."))
    resumed, _ = new("SGD")
    resumed.load_state_dict(lt.load(tmp_path / "state.safetensors"), prefix="a.")
    group = resumed.param_groups[0]
    assert (group["count"], group["scale"], group["initial_lr"]) == (2**53 + 1, 0.1, 0.125)
    assert group["warm"] is True
    assert lt.optim.lr_scheduler.LambdaLR(resumed, halving, 1).get_last_lr() == [0.125 / 4]


def test_a_change_to_an_optimizers_lists_is_refused_and_not_ignored():
    optimizer, weight = new("SGD")
    with pytest.raises(TypeError, match="add_param_group"):
        optimizer.param_groups[0]["params"].append(lt.ones(2).requires_grad_())
    with pytest.raises(TypeError, match="add_param_group"):
        optimizer.param_groups.pop()
    assert (optimizer.param_groups[0]["params"] + [None])[0] is weight
