# SPDX-License-Identifier: MIT
"""The base of the layers, and their parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .. import _core
from .._autograd import no_grad
from .._core import Tensor
from .._create import to
from .._dtypes import isdtype
from .._exchange import asarray
from .._hooks import Hooks, RemovableHandle
from .._idioms import is_floating_point
from .._parameter import Parameter
from .._types import DType
from ..optim._optimizers import is_optimized

__all__ = ["Module", "Parameter"]


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """
    A part of a model. A subclass calls __init__() first, and defines forward(). Each parameter and
    each module that is set as an attribute becomes a member.
    """

    forward: Callable[..., Any]

    # A member is also an ordinary attribute, so that reading it runs no code.
    _parameters: dict[str, Tensor | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _unsaved_buffers: set[str]
    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks

    def __init__(self) -> None:
        vars(self).update(_parameters={}, _buffers={}, _modules={}, _unsaved_buffers=set())
        vars(self).update(_forward_pre_hooks={}, _forward_hooks={})
        self.training = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for hook in tuple(self._forward_pre_hooks.values()):
            new = hook(self, args)
            args = args if new is None else new if isinstance(new, tuple) else (new,)
        output = self.forward(*args, **kwargs)
        for hook in tuple(self._forward_hooks.values()):
            new = hook(self, args, output)
            output = output if new is None else new
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls hook(module, args) before forward(). It may return other arguments."""
        return RemovableHandle(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls hook(module, args, output) after forward(). It may return another output."""
        return RemovableHandle(self._forward_hooks, hook)

    def _tables(self) -> list[tuple[dict[str, Any], type]]:
        if "_modules" not in vars(self):
            raise AttributeError(f"{type(self).__name__}: call super().__init__() first")
        return [(self._parameters, Parameter), (self._modules, Module), (self._buffers, Tensor)]

    def _register(self, kind: type, name: str, value: object) -> None:
        if not name or "." in name:
            raise KeyError(f"a member cannot have the name {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"`{name}` must be a {kind.__name__} or None, not {type(value).__name__}"
            )
        for table, table_kind in self._tables():
            if table_kind is kind:
                table[name] = value
            else:
                table.pop(name, None)
        vars(self)[name] = value

    def register_parameter(self, name: str, param: Tensor | None) -> None:
        """Sets a parameter. None keeps the name for one."""
        self._register(Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Sets a tensor that is no parameter. If it is `persistent`, it is part of the state."""
        self._register(Tensor, name, tensor)
        (self._unsaved_buffers.discard if persistent else self._unsaved_buffers.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Sets a module within this one."""
        self._register(Module, name, module)

    def __setattr__(self, name: str, value: Any) -> None:
        kinds: list[type] = [kind for kind in (Parameter, Module) if isinstance(value, kind)]
        if "_modules" in vars(self):
            kinds += [kind for table, kind in self._tables() if name in table]
        if kinds:
            self._register(kinds[0], name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        for table, _ in self._tables():
            table.pop(name, None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules just within this one, with their names."""
        return distinct(
            [(name, child) for name, child in self._modules.items() if child is not None], True
        )

    def _walk(self, prefix: str) -> list[tuple[str, Module]]:
        found = [(prefix, self)]
        for name, child in self._modules.items():
            found += [] if child is None else child._walk(joined(prefix, name))
        return found

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all within it, with their paths."""
        return distinct(self._walk(prefix), remove_duplicate)

    def _named_tensors(
        self, of_buffers: bool, prefix: str, recurse: bool
    ) -> list[tuple[str, Tensor]]:
        return [
            (joined(path, name), tensor)
            for path, module in (self._walk(prefix) if recurse else [(prefix, self)])
            for name, tensor in (module._buffers if of_buffers else module._parameters).items()
            if tensor is not None
        ]

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The parameters, with their paths. One that is shared comes once."""
        return distinct(self._named_tensors(False, prefix, recurse), remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their paths."""
        return distinct(self._named_tensors(True, prefix, recurse), remove_duplicate)

    def children(self) -> Iterator[Module]:
        """named_children() without the names."""
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        """named_modules() without the paths."""
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Tensor]:
        """named_parameters() without the paths."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """named_buffers() without the paths."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on each module within this one, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and in all the modules within, which dropout and batch norm obey."""
        if not isinstance(mode, bool):
            raise TypeError(f"train: `mode` is a {type(mode).__name__}, not a bool")
        if self.training is not mode:  # Setting any attribute has lt.compile watch them all.
            self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """train(False)."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes the parameters, or lets them train again."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Removes the parameters' gradients, or else replaces them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            else:
                _core.zero_grad(parameter)

    def to(
        self, *targets: DType | str, dtype: DType | None = None, device: str | None = None
    ) -> Self:
        """
        Moves the parameters and buffers to a device, and casts those that are floats. They become
        new tensors, so do this before making an optimizer.
        """
        for target in targets:
            dtype, device = (dtype, target) if isinstance(target, str) else (target, device)
        if dtype is not None and not isdtype(dtype, "real floating"):
            raise TypeError(f"to: `dtype` is {dtype}, not a float")
        made: dict[Tensor, Tensor] = {}
        for name, old in *self.named_parameters(), *self.named_buffers():
            new = to(old.detach(), dtype=dtype if is_floating_point(old) else None, device=device)
            if _core.is_alias_of(new, old):
                continue
            if is_optimized(old):
                raise RuntimeError(f"to: an optimizer holds `{name}` (make it after this call)")
            made[old] = Parameter(new, old.requires_grad) if isinstance(old, Parameter) else new
        for module in self.modules():
            for name, tensor in (module._parameters | module._buffers).items():
                if tensor is not None and tensor in made:
                    setattr(module, name, made[tensor])
        return self

    def float(self) -> Self:
        """to(float32)."""
        return self.to(DType.float32)

    def double(self) -> Self:
        """to(float64)."""
        return self.to(DType.float64)

    def half(self) -> Self:
        """to(float16)."""
        return self.to(DType.float16)

    def bfloat16(self) -> Self:
        """to(bfloat16)."""
        return self.to(DType.bfloat16)

    def cpu(self) -> Self:
        """to("cpu")."""
        return self.to("cpu")

    def _state(self, prefix: str) -> dict[str, Tensor]:
        modules = self._walk("")
        for _, module in modules:
            check_has_plain_state(module, is_root=module is self)
        return {
            prefix + joined(path, name): tensor
            for path, module in modules
            for name, tensor in (module._parameters | module._buffers).items()
            if tensor is not None and name not in module._unsaved_buffers
        }

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """Views of the parameters and the persistent buffers, by their paths."""
        state = self._state(prefix)
        return state if keep_vars else {name: x.detach() for name, x in state.items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """
        Copies the values of any library's arrays into the members. Unless `strict` is False, the
        names must be exactly those of state_dict(). A state that is refused changes nothing.
        """
        own = self._state("")
        # PyTorch's older checkpoints lack the batch norms' counts, and it still loads them.
        missing = [
            name
            for name in own
            if name not in state_dict and not name.endswith("num_batches_tracked")
        ]
        unexpected = [name for name in state_dict if name not in own]
        given = {name: asarray(state_dict[name]) for name in own if name in state_dict}
        faults = [
            f"`{name}` is {x.shape}, not {own[name].shape}"
            for name, x in given.items()
            if x.shape != own[name].shape
        ]
        faults += [f"the state lacks {missing}"] if strict and missing else []
        faults += [f"the model has no {unexpected}"] if strict and unexpected else []
        if faults:
            raise RuntimeError(f"load_state_dict: {'; '.join(faults)}")
        with no_grad():
            for name, x in given.items():
                own[name].copy_(x.to(own[name].device))
        return IncompatibleKeys(missing, unexpected)

    def extra_repr(self) -> str:
        """The settings that repr() shows: by default, the attributes that are plain values."""
        plain = (bool, int, float, str, tuple)
        settings = [(name, value) for name, value in vars(self).items() if isinstance(value, plain)]
        return ", ".join(
            f"{name}={value!r}" for name, value in settings if name != "training" and name[0] != "_"
        )

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not lines:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *lines])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def check_has_plain_state(module: Module, is_root: bool) -> None:
    """PyTorch calls these methods of each module. To pass over them would lose part of a state."""
    kind = type(module)
    names = ["get_extra_state", "_save_to_state_dict"] + ([] if is_root else ["state_dict"])
    for name in names:
        if getattr(kind, name, None) is not getattr(Module, name, None):
            raise NotImplementedError(
                f"state_dict: {kind.__name__}.{name}() would not be called "
                "(keep that state in buffers, or give it to save_checkpoint())"
            )


def distinct(named: list[tuple[str, Any]], removes_duplicates: bool) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, member in named:
        if not removes_duplicates or member not in seen:
            seen.add(member)
            yield name, member


def new_parameter(
    shape: tuple[int, ...], device: str | None, dtype: DType | None, value: float = 0
) -> Tensor:
    return Parameter(_core.full(shape, value, dtype or DType.float32, device))
