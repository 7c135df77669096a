# SPDX-License-Identifier: MIT
"""Optimizers, with the arguments of torch.optim."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _core, _state
from ._core import Tensor
from ._errors import refusal

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]


class Optimizer:
    """
    The base of the optimizers. It keeps its parameters alive. They must be distinct leaves that
    require a gradient, or did before.

    Each of its constructor's settings is an attribute, which may be set between steps.
    """

    # With slots, setting a misspelt attribute is an error.
    __slots__ = ("__weakref__", "_handle", "_lock", "_owner", "_params", "_recipe", "_revision")

    def __init__(
        self, make: Callable[..., object], params: Iterable[Tensor], lr: float, *options: object
    ) -> None:
        if isinstance(params, Tensor):
            raise refusal(TypeError, "`params` is a Tensor (put it in a list)")
        self._params = tuple(params)
        self._handle = make(self._params, lr, *options)
        self._recipe = make, lr, options
        # A graph holds every setting but `lr` fixed, so lt.compile watches this count of changes.
        self._revision = 0
        self._owner = _state.Owner("optimizer", "steps")
        # The library allows one thread at a time. The lock is reentrant because a signal's handler
        # may save a checkpoint on the thread that holds it, just as a call returns.
        self._lock = threading.RLock()

    def _get(self, name: str) -> float:
        return _core.optimizer_option(self._handle, name)

    def _set(self, name: str, value: float) -> None:
        with self._lock:
            old = self._get(name)
            _core.optimizer_set_option(self._handle, name, value)
            self._revision += self._get(name) != old

    @property
    def lr(self) -> float:
        """The learning rate."""
        return self._get("learning_rate")

    @lr.setter
    def lr(self, lr: float) -> None:
        with self._lock:
            _core.optimizer_set_learning_rate(self._handle, lr)

    @property
    def weight_decay(self) -> float:
        """How strongly each step draws the parameters towards zero."""
        return self._get("weight_decay")

    @weight_decay.setter
    def weight_decay(self, weight_decay: float) -> None:
        self._set("weight_decay", weight_decay)

    def step(self) -> None:
        """Updates, in place, each parameter that has a gradient."""
        with self._lock:
            _core.optimizer_step(self._handle, self._params)

    def zero_grad(self) -> None:
        """Removes the parameters' gradients."""
        with self._lock:
            _core.optimizer_zero_grad(self._handle, self._params)

    def state_dict(self, *, prefix: str = "") -> dict[str, Tensor]:
        """
        A copy of its algorithm's name, settings, step counts and averages, as save() takes it.

        The names start with `prefix`. Each optimizer in one checkpoint needs its own.
        """
        with self._lock:
            return _state.get_state(self._handle, self._owner, prefix)

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *, prefix: str = "") -> None:
        """Continues from that state, with its settings. A state that is refused changes nothing."""
        with self._lock:
            _state.set_state(self._handle, state_dict, prefix)
            self._revision += 1

    def __getstate__(self) -> tuple[object, ...]:
        # A tensor's pickle leaves out its gradient, which the next step may need.
        grads = [param.grad for param in self._params]
        return self._recipe, self._params, grads, self.state_dict(), getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (make, lr, options), params, grads, state_dict, attributes = state
        frozen = [param.requires_grad_() for param in params if not param.requires_grad]
        Optimizer.__init__(self, make, params, lr, *options)
        self.load_state_dict(state_dict)
        for param, grad in zip(params, grads, strict=True):
            param.grad = grad
        for param in frozen:
            param.requires_grad_(False)
        for name, value in attributes.items():
            setattr(self, name, value)


class SGD(Optimizer):
    """Gradient descent, with momentum if that is not 0."""

    __slots__ = ()

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(_core.sgd, params, lr, momentum, dampening, weight_decay, nesterov)

    @property
    def momentum(self) -> float:
        """How much of the velocity each step keeps. If it was 0, the velocity starts at zero."""
        return self._get("momentum")

    @momentum.setter
    def momentum(self, momentum: float) -> None:
        self._set("momentum", momentum)

    @property
    def dampening(self) -> float:
        """How much of the gradient is left out of the velocity."""
        return self._get("dampening")

    @dampening.setter
    def dampening(self, dampening: float) -> None:
        self._set("dampening", dampening)

    @property
    def nesterov(self) -> bool:
        """Whether the momentum is Nesterov's."""
        return bool(self._get("nesterov"))

    @nesterov.setter
    def nesterov(self, nesterov: bool) -> None:
        self._set("nesterov", float(bool(nesterov)))


class _AdamSettings(Optimizer):
    """The settings that Adam and AdamW share."""

    __slots__ = ()

    @property
    def betas(self) -> tuple[float, float]:
        """How much of the gradient's average, and of its square's, each step keeps."""
        return self._get("beta1"), self._get("beta2")

    @betas.setter
    def betas(self, betas: tuple[float, float]) -> None:
        (beta1, beta2), old_beta1 = betas, self._get("beta1")
        self._set("beta1", beta1)
        try:
            self._set("beta2", beta2)
        except Exception:
            self._set("beta1", old_beta1)
            raise

    @property
    def eps(self) -> float:
        """What is added to the denominator."""
        return self._get("epsilon")

    @eps.setter
    def eps(self, eps: float) -> None:
        self._set("epsilon", eps)


class Adam(_AdamSettings):
    """Adam. The weight decay is added to the gradient."""

    __slots__ = ()

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(_core.adam, params, lr, *betas, eps, weight_decay)


class AdamW(_AdamSettings):
    """Adam, with a weight decay that shrinks the parameter itself."""

    __slots__ = ()

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(_core.adamw, params, lr, *betas, eps, weight_decay)
