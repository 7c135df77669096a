# SPDX-License-Identifier: MIT
"""
Schedules for the learning rate, with the arguments of torch.optim.lr_scheduler. Call step() after
the optimizer's, inside a compiled function or outside it.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, SupportsFloat

from .. import _core, _steps
from .._errors import refusal
from ._optimizers import Optimizer

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

LINEAR, COSINE = range(2)  # the library's lt_curve


def _along(curve: int, step: int, steps: float, first: float, last: float) -> float:
    """The value at `step` of a curve that reaches `last` after `steps`, and stays there."""
    return _core.schedule_at(step, curve, curve, steps, 0, first, last, 0, 0)


def _check(name: str, value: object, is_valid: bool, wanted: str) -> None:
    if not is_valid:
        raise refusal(ValueError, f"`{name}` is {value}, and must be {wanted}")


def _for_each_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise refusal(ValueError, f"`{name}` has {len(values)} items, for {count} group(s)")
    return values


class LRScheduler:
    """
    The base of the schedulers. A subclass defines get_lr(), which gives each group's rate at step
    `last_epoch`. Most build on a group's present rate, so several schedulers multiply.
    """

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise refusal(TypeError, f"expected an Optimizer, not {type(optimizer).__name__}")
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise refusal(KeyError, '`last_epoch` needs an "initial_lr" in each group')
            group.setdefault("initial_lr", group["lr"])
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._advance()

    def get_lr(self) -> list[float]:
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        """Each group's present rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def _scaled(self, factor: float) -> list[float]:
        return [lr * factor for lr in self.get_last_lr()]

    def _advance(self) -> None:
        self.last_epoch += 1
        for group, lr in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = lr

    def _restart(self) -> None:
        """Starts from the first step, and from the rates that the groups first had."""
        for group, lr in zip(self.optimizer.param_groups, self.base_lrs, strict=True):
            group["lr"] = lr
        self.last_epoch = -1
        self._advance()

    def step(self) -> None:
        """Goes on to the next step's rates."""
        _steps.after_step(self.optimizer, self._advance)

    def state_dict(self) -> dict[str, Any]:
        """Its settings and its place. The rates themselves are part of the optimizer's state."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("optimizer", "lr_lambdas", "_schedulers")
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a state that the same kind of scheduler gave."""
        if differing := state_dict.keys() ^ LRScheduler.state_dict(self).keys():
            raise refusal(
                ValueError,
                f"the state is not that of {type(self).__name__}: see {sorted(differing)}",
            )
        vars(self).update(state_dict)


class LambdaLR(LRScheduler):
    """Each group's first rate times lr_lambda(step). There may be a function for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _for_each_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [lr * factor(self.last_epoch) for lr, factor in pairs]


class StepLR(LRScheduler):
    """Multiplies the rates by `gamma` after every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _check("step_size", step_size, step_size > 0, "above 0")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if is_due else 1)


class ExponentialLR(StepLR):
    """Multiplies the rates by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class MultiStepLR(LRScheduler):
    """Multiplies the rates by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.count(self.last_epoch))


class ConstantLR(LRScheduler):
    """Multiplies the rates by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _check("factor", factor, 0 < factor <= 1, "in (0, 1]")
        _check("total_iters", total_iters, total_iters > 0, "above 0")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(
            {0: self.factor, self.total_iters: 1 / self.factor}.get(self.last_epoch, 1)
        )


class LinearLR(LRScheduler):
    """A factor that goes along a line for `total_iters` steps: by default, a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _check("start_factor", start_factor, 0 < start_factor <= 1, "in (0, 1]")
        _check("end_factor", end_factor, 0 <= end_factor <= 1, "in [0, 1]")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, step: int) -> float:
        return (
            1
            if step < 0
            else _along(LINEAR, step, self.total_iters, self.start_factor, self.end_factor)
        )

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_iters:
            return self.get_last_lr()
        return self._scaled(self._factor_at(self.last_epoch) / self._factor_at(self.last_epoch - 1))


class CosineAnnealingLR(LRScheduler):
    """Falls to `eta_min` along half a cosine of `T_max` steps, and then rises the same way."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _check("T_max", T_max, T_max > 0, "above 0")
        self.T_max, self.eta_min = T_max, eta_min
        self._first_epoch = last_epoch + 1
        super().__init__(optimizer, last_epoch)

    def _height_at(self, step: int) -> float:
        return _along(COSINE, abs(step % (2 * self.T_max) - self.T_max), self.T_max, 0, 1)

    def get_lr(self) -> list[float]:
        height, before = self._height_at(self.last_epoch), self._height_at(self.last_epoch - 1)
        if self.last_epoch == 0:
            return self.get_last_lr()
        if before == 0 or self.last_epoch == self._first_epoch:
            return [self.eta_min + (lr - self.eta_min) * height for lr in self.base_lrs]
        return [self.eta_min + (lr - self.eta_min) * height / before for lr in self.get_last_lr()]


class OneCycleLR(LRScheduler):
    """
    Rises to `max_lr` and then falls far below where it started. With `cycle_momentum`, the momentum
    or Adam's first beta does the reverse.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        _check(
            "total_steps",
            total,
            total > 0,
            "above 0, or follow from `epochs` and `steps_per_epoch`",
        )
        _check("pct_start", pct_start, 0 <= pct_start <= 1, "in [0, 1]")
        if anneal_strategy not in ("cos", "linear"):
            raise refusal(
                ValueError, f"`anneal_strategy` is {anneal_strategy!r}, not cos or linear"
            )
        peaks = _for_each_group(optimizer, "max_lr", max_lr)
        highs = _for_each_group(optimizer, "max_momentum", max_momentum)
        lows = _for_each_group(optimizer, "base_momentum", base_momentum)
        starts = [peak / div_factor for peak in peaks]
        rise = pct_start * total - 1
        self.total_steps, self.cycle_momentum = total, cycle_momentum
        self._curve = COSINE if anneal_strategy == "cos" else LINEAR
        # The phases meet at these steps, where each group has these rates and momenta.
        self._knots = [0, rise, *[2 * rise] * three_phase, total - 1]
        self._rates = [
            [start, peak, *[start] * three_phase, start / final_div_factor]
            for start, peak in zip(starts, peaks, strict=True)
        ]
        self._momenta = [[high, low, high, high] for high, low in zip(highs, lows, strict=True)]
        for group, start in zip(optimizer.param_groups, starts, strict=True):
            group["initial_lr"] = start
        super().__init__(optimizer, last_epoch)

    def _now(self, values: list[float]) -> float:
        knots, last = self._knots, len(self._knots) - 2
        phase = next((i for i in range(last) if self.last_epoch <= knots[i + 1]), last)
        first, second = values[phase : phase + 2]
        start, end = knots[phase : phase + 2]
        # The library counts whole steps, and a phase may begin between two. So the phase is the
        # decay of a schedule that is two steps ahead, since `start` can be as low as -2.
        return _core.schedule_at(
            self.last_epoch + 2, LINEAR, self._curve, start + 2, end - start, 0, first, second, 0
        )

    def get_lr(self) -> list[float]:
        return list(map(self._now, self._rates))

    def _advance(self) -> None:
        if self.last_epoch >= self.total_steps:
            raise refusal(ValueError, f"the cycle has only {self.total_steps} steps")
        super()._advance()
        for group, momenta in zip(self.optimizer.param_groups, self._momenta, strict=True):
            if self.cycle_momentum and "betas" in group:
                group["betas"] = self._now(momenta), group["betas"][1]
            elif self.cycle_momentum:
                group["momentum"] = self._now(momenta)


class ReduceLROnPlateau(LRScheduler):
    """
    Multiplies the rates by `factor` when a metric has not improved for more than `patience` steps.
    It then ignores `cooldown` steps. A change of at most `eps` is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        _check("factor", factor, 0 <= factor < 1, "in [0, 1)")
        _check("mode", mode, mode in ("min", "max"), "min or max")
        _check("threshold_mode", threshold_mode, threshold_mode in ("rel", "abs"), "rel or abs")
        super().__init__(optimizer)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.eps = threshold, threshold_mode, eps
        self.min_lrs = _for_each_group(optimizer, "min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def _is_improvement(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < bar if self.mode == "min" else metric > bar

    def _judge(self, metric: float) -> None:
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_improvement(metric):
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs <= self.patience:
            return
        self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        for group, least in zip(self.optimizer.param_groups, self.min_lrs, strict=True):
            lr = max(group["lr"] * self.factor, least)
            if group["lr"] - lr > self.eps:
                group["lr"] = lr

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Takes the metric's next value, such as an epoch's validation loss."""
        _steps.after_step(self.optimizer, functools.partial(self._judge, float(metrics)))


class SequentialLR(LRScheduler):
    """One scheduler after another. Each takes over at its milestone, from its own first step."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise refusal(ValueError, "there must be one milestone between each two schedulers")
        if any(scheduler.optimizer is not optimizer for scheduler in schedulers):
            raise refusal(ValueError, "one of the `schedulers` belongs to another optimizer")
        if any(isinstance(scheduler, ReduceLROnPlateau) for scheduler in schedulers):
            raise refusal(ValueError, "ReduceLROnPlateau needs a metric, and must be stepped alone")
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        super().__init__(optimizer)

    def _advance(self) -> None:
        self.last_epoch += 1
        scheduler = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in (0, *self._milestones):
            scheduler._restart()
        else:
            scheduler._advance()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "_schedulers": [each.state_dict() for each in self._schedulers]
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        own = dict(state_dict)
        states = own.pop("_schedulers", [])
        super().load_state_dict(own)
        for scheduler, state in zip(self._schedulers, states, strict=True):
            scheduler.load_state_dict(state)
