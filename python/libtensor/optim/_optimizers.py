# SPDX-License-Identifier: MIT
"""Optimizers, with the arguments of torch.optim."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias, TypeVar

from .. import _core, _state, _steps
from .._autograd import enable_grad
from .._core import Tensor
from .._errors import refusal
from .._exchange import asarray
from .._types import DType

Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]
Item = TypeVar("Item")

# The library's names for each of PyTorch's settings.
OPTIONS = {
    "lr": ("learning_rate",),
    "betas": ("beta1", "beta2"),
    "eps": ("epsilon",),
    **{name: (name,) for name in ("weight_decay", "momentum", "dampening")},
    **{name: (name,) for name in ("nesterov", "amsgrad", "maximize")},
}
FLAGS = {"nesterov", "amsgrad", "maximize"}

# PyTorch takes these in a group. Here they would be taken for notes, and so ignored.
LACKING = {"foreach", "fused", "capturable", "differentiable", "decoupled_weight_decay"}

# A module asks these whether it may replace a parameter.
optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()


def is_optimized(param: Tensor) -> bool:
    return any(param is other for optimizer in optimizers for other in optimizer._params)


def as_setting(key: str, numbers: list[float]) -> Any:
    return tuple(numbers) if key == "betas" else bool(numbers[0]) if key in FLAGS else numbers[0]


def write_setting(handle: object, group: int, key: str, value: Any) -> None:
    numbers = value if key == "betas" else [bool(value) if key in FLAGS else value]
    for name, number in zip(OPTIONS[key], numbers, strict=True):
        _core.optimizer_set_group_option(handle, group, name, number)


def write_settings(handle: object, group: int, settings: Mapping[str, Any]) -> None:
    """Nesterov's method restricts the other settings, so it is turned on last."""
    if "nesterov" in settings:
        write_setting(handle, group, "nesterov", False)
    for key in sorted(settings, key="nesterov".__eq__):
        write_setting(handle, group, key, settings[key])


def note_prefix(prefix: str, group: int) -> str:
    return f"{prefix}groups.{group}.notes."


def as_entry(note: Real) -> Tensor:
    if isinstance(note, Integral):
        return asarray(note if isinstance(note, bool) else int(note), device="cpu")
    return asarray(float(note), dtype=DType.float64, device="cpu")


class FixedList(list[Item]):
    """A copy of an optimizer's list. It refuses changes, since the optimizer would not see them."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("an optimizer's lists cannot be changed (use add_param_group())")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return list, (list(self),)


class ParamGroup(MutableMapping[str, Any]):
    """One group's "params" and settings. Any other key holds a note of the program's own."""

    def __init__(self, optimizer: Optimizer, number: int) -> None:
        self._optimizer, self._number = optimizer, number
        self._params, self._notes = optimizer._groups[number]

    def __getitem__(self, key: str) -> Any:
        # The call is impure, so a compiled function that reads any key runs eagerly.
        handle, names = (
            self._optimizer._handle,
            OPTIONS[key if key in self._optimizer.defaults else "lr"],
        )
        numbers = [_core.optimizer_group_option(handle, self._number, name) for name in names]
        if key in self._optimizer.defaults:
            return as_setting(key, numbers)
        return FixedList(self._params) if key == "params" else self._notes[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self._optimizer.defaults:
            self._optimizer._set([self], key, value)
        else:
            self._optimizer._check_note(key)
            self._notes[key] = value

    def __delitem__(self, key: str) -> None:
        self._optimizer._check_note(key)
        del self._notes[key]

    def __iter__(self) -> Iterator[str]:
        return iter(("params", *self._optimizer.defaults, *self._notes))

    def __len__(self) -> int:
        return 1 + len(self._optimizer.defaults) + len(self._notes)

    def __repr__(self) -> str:
        return repr({**self, "params": f"<{len(self._params)} tensors>"})


class unwatched_property(property):
    """
    lt.compile watches a plain property wherever its name occurs. A batch norm's `momentum` would
    then have it watch an optimizer's, which a scheduler may change at every step.
    """


def setting(key: str, doc: str) -> Any:
    """An attribute that reads the first group's setting, and sets every group's."""

    def read(self: Optimizer) -> Any:
        _steps.note_read(self, key)
        return as_setting(
            key, [_core.optimizer_option(self._handle, name) for name in OPTIONS[key]]
        )

    def write(self: Optimizer, value: Any) -> None:
        self._set(self.param_groups, key, value)

    read.__code__, write.__code__ = (f.__code__.replace(co_name=key) for f in (read, write))
    return unwatched_property(read, write, doc=doc)


class Optimizer:
    """
    The base of the optimizers. It keeps its parameters alive. They must be distinct leaves that
    require a gradient, or did before. They may come in groups: dicts with "params", and with any
    settings that differ from the constructor's.

    Each setting is an attribute, and a key of each of `param_groups`. It may be set between steps.
    """

    # With slots, setting a misspelt attribute is an error.
    __slots__ = (
        "__weakref__",
        "_groups",
        "_handle",
        "_lock",
        "_owner",
        "_params",
        "_revision",
        "defaults",
    )

    _handle: object

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise refusal(TypeError, "`params` is a Tensor (put it in a list)")
        self.defaults = defaults
        self._params: tuple[Tensor, ...] = ()
        self._groups: list[tuple[tuple[Tensor, ...], dict[str, Any]]] = []
        # A graph holds most settings fixed, so lt.compile watches this count of changes.
        self._revision = 0
        self._owner = _state.Owner("optimizer", "steps")
        # The library allows one thread at a time. The lock is reentrant because a signal's handler
        # may save a checkpoint on the thread that holds it, just as a call returns.
        self._lock = threading.RLock()
        items: list[Any] = list(params)
        for group in items if items and isinstance(items[0], Mapping) else [{"params": items}]:
            self.add_param_group(group)
        if not self._params:
            raise refusal(ValueError, "there are no parameters; check `params`")
        optimizers.add(self)

    def _new_handle(self, params: tuple[Tensor, ...], settings: Mapping[str, Any]) -> object:
        raise refusal(NotImplementedError, "an optimizer derives from SGD, Adam or AdamW")

    def _check_note(self, key: str) -> None:
        if key == "params" or key in OPTIONS or key in LACKING:
            raise refusal(KeyError, f"a group of {type(self).__name__} cannot take or lose {key!r}")

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Adds parameters that have settings of their own. A bad group changes nothing."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise refusal(TypeError, 'a group is a dict with the key "params"')
        notes = dict(param_group)
        given = notes.pop("params")
        if isinstance(given, set):
            raise refusal(TypeError, "`params` is a set, whose order a saved state cannot rely on")
        params = (given,) if isinstance(given, Tensor) else tuple(given)
        settings = {key: notes.pop(key, default) for key, default in self.defaults.items()}
        for key in notes:
            self._check_note(key)
        with self._lock:
            # A later group's settings are first tried on an optimizer of their own. The library
            # has no empty group, so a tensor without elements stands in for no parameters.
            nothing = (_core.zeros(0).requires_grad_(),)
            handle = self._new_handle(nothing if self._groups else params or nothing, settings)
            write_settings(handle, 0, settings)
            if self._groups:
                _core.optimizer_add_group(self._handle, params or nothing)
                write_settings(self._handle, len(self._groups), settings)
            else:
                self._handle = handle
            self._groups.append((params, notes))
            self._params += params

    @unwatched_property
    def param_groups(self) -> list[ParamGroup]:
        """The groups, each like a dict. Setting one of its keys takes effect at once."""
        return FixedList([ParamGroup(self, number) for number in range(len(self._groups))])

    def _set(self, groups: list[ParamGroup], key: str, value: Any) -> None:
        def fixed_part(setting: Any) -> object:
            """A graph takes the learning rate, the first beta and the momentum at each run."""
            if key in ("lr", "betas", "momentum"):
                return setting[1] if key == "betas" else key == "momentum" and setting != 0
            return setting

        with self._lock:
            olds = [group[key] for group in groups]
            try:
                for group in groups:
                    write_setting(self._handle, group._number, key, value)
            except Exception:
                for group, old in zip(groups, olds, strict=True):
                    write_setting(self._handle, group._number, key, old)
                raise
            self._revision += any(fixed_part(old) != fixed_part(groups[0][key]) for old in olds)

    lr = setting("lr", "The learning rate.")
    weight_decay = setting("weight_decay", "How strongly a step draws the parameters towards zero.")
    maximize = setting("maximize", "Whether a step goes up the gradient.")

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Updates each parameter that has a gradient, in place. It first calls any `closure`."""
        loss = None if closure is None else enable_grad()(closure)()
        _steps.note_step(self)
        with self._lock:
            _core.optimizer_step(self._handle, self._params)
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Removes the parameters' gradients, or else replaces them with zeros."""
        with self._lock:
            if set_to_none:
                _core.optimizer_zero_grad(self._handle, self._params)
                return
            for param in self._params:
                _core.zero_grad(param)

    def state_dict(self, *, prefix: str = "") -> dict[str, Tensor]:
        """
        A copy of its algorithm's name, settings, step counts and averages, as save() takes it.
        It also has the groups' notes that are numbers, such as a scheduler's "initial_lr".

        The names start with `prefix`. Each optimizer in one checkpoint needs its own.
        """
        with self._lock:
            return _state.get_state(self._handle, self._owner, prefix) | {
                f"{note_prefix(prefix, number)}{key}": as_entry(note)
                for number, (_, notes) in enumerate(self._groups)
                for key, note in notes.items()
                if isinstance(key, str) and isinstance(note, Real)
            }

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *, prefix: str = "") -> None:
        """Continues from that state, with its settings. A state that is refused changes nothing."""
        with self._lock:
            _state.set_state(self._handle, state_dict, prefix)
            self._revision += 1
            for number, (_, notes) in enumerate(self._groups):
                start = note_prefix(prefix, number)
                for name in state_dict:
                    if name.startswith(start):
                        notes[name.removeprefix(start)] = state_dict[name].tolist()

    def __getstate__(self) -> tuple[object, ...]:
        # A tensor's pickle leaves out its gradient, which the next step may need.
        grads = [param.grad for param in self._params]
        return self.defaults, self._groups, grads, self.state_dict(), getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        defaults, groups, grads, state_dict, attributes = state
        params = [param for own, _ in groups for param in own]
        frozen = [param.requires_grad_() for param in params if not param.requires_grad]
        Optimizer.__init__(self, [{"params": own, **notes} for own, notes in groups], defaults)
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
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        numbers = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
        }
        super().__init__(params, numbers | {"nesterov": nesterov, "maximize": maximize})

    def _new_handle(self, params: tuple[Tensor, ...], settings: Mapping[str, Any]) -> object:
        keys = "lr", "momentum", "dampening", "weight_decay", "nesterov"
        return _core.sgd(params, *(settings[key] for key in keys))

    momentum = setting("momentum", "How much of the velocity a step keeps. From 0, it starts anew.")
    dampening = setting("dampening", "How much of the gradient is left out of the velocity.")
    nesterov = setting("nesterov", "Whether the momentum is Nesterov's.")


def adam_arguments(settings: Mapping[str, Any]) -> tuple[float, float, float, float, float]:
    beta1, beta2 = settings["betas"]
    return settings["lr"], beta1, beta2, settings["eps"], settings["weight_decay"]


class AdamSettings(Optimizer):
    """The settings that Adam and AdamW share."""

    __slots__ = ()

    betas = setting("betas", "How much a step keeps of the gradient's average, and its square's.")
    eps = setting("eps", "What is added to the denominator.")
    amsgrad = setting("amsgrad", "Whether a step divides by the largest average square so far.")


class Adam(AdamSettings):
    """Adam. The weight decay is added to the gradient."""

    __slots__ = ()

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, numbers | {"amsgrad": amsgrad, "maximize": maximize})

    def _new_handle(self, params: tuple[Tensor, ...], settings: Mapping[str, Any]) -> object:
        return _core.adam(params, *adam_arguments(settings))


class AdamW(AdamSettings):
    """Adam, with a weight decay that shrinks the parameter itself."""

    __slots__ = ()

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, numbers | {"amsgrad": amsgrad, "maximize": maximize})

    def _new_handle(self, params: tuple[Tensor, ...], settings: Mapping[str, Any]) -> object:
        return _core.adamw(params, *adam_arguments(settings))
