# SPDX-License-Identifier: MIT
"""Optimizers, with the arguments of torch.optim."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping

from . import _core
from ._core import Tensor

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]


class Optimizer:
    """Keeps its parameters, which are distinct leaves that require a gradient, alive."""

    def __init__(
        self, make: Callable[..., object], params: Iterable[Tensor], lr: float, *options: object
    ) -> None:
        if isinstance(params, Tensor):
            raise TypeError(f"{type(self).__name__}: `params` is a Tensor (put it in a list)")
        self._params = tuple(params)
        self._handle = make(self._params, lr, *options)
        self._lr = lr
        self._lock = threading.Lock()  # the library allows one thread at a time

    @property
    def lr(self) -> float:
        """The learning rate, which may be set between steps."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        with self._lock:
            _core.optimizer_set_learning_rate(self._handle, lr)
            self._lr = lr

    def step(self) -> None:
        """Updates, in place, each parameter that has a gradient."""
        with self._lock:
            _core.optimizer_step(self._handle, self._params)

    def zero_grad(self) -> None:
        """Removes the parameters' gradients."""
        with self._lock:
            _core.optimizer_zero_grad(self._handle, self._params)

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of the learning rate, the step counts and the averages, as save() takes it."""
        with self._lock:
            return _core.get_state(self._handle)[0]

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Goes on from that state. One that does not fit changes nothing."""
        with self._lock:
            _core.set_state(self._handle, state_dict)
            self._lr = float(state_dict["learning_rate"])


class SGD(Optimizer):
    """Gradient descent, with momentum if that is not 0."""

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


class Adam(Optimizer):
    """Adam. The weight decay is added to the gradient."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(_core.adam, params, lr, *betas, eps, weight_decay)


class AdamW(Optimizer):
    """Adam, with a weight decay that shrinks the parameter itself."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(_core.adamw, params, lr, *betas, eps, weight_decay)
