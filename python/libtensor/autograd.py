# SPDX-License-Identifier: MIT
"""Ops whose gradients the program writes, as with torch.autograd.Function."""

from __future__ import annotations

from typing import Any

from . import _core
from ._autograd import no_grad
from ._core import Tensor

__all__ = ["Function", "FunctionCtx"]


class FunctionCtx:
    """What a Function's forward() leaves for its backward(). It takes any other attribute too."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Tensor | None, ...] = ()
        self._constants: tuple[Tensor, ...] = ()
        self._gives_zeros = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps the tensors for `saved_tensors`. The backward pass fails if they are written."""
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Gives those results no history."""
        self._constants = outputs

    def set_materialize_grads(self, value: bool) -> None:
        """With False, backward() gets None instead of zeros for a result that had no gradient."""
        self._gives_zeros = value


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def tensors_among(values: tuple[Any, ...]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor)]


class Rule:
    """Calls a Function's backward(). It holds no tensor, since the tape holds it."""

    def __init__(
        self,
        function: type[Function],
        ctx: FunctionCtx,
        args: tuple[Any, ...],
        outputs: tuple[Any, ...],
    ) -> None:
        self.function, self.ctx = function, ctx
        self.is_input = [isinstance(arg, Tensor) for arg in args]
        self.is_saved = [x is not None for x in ctx.saved_tensors]
        self.is_result = [
            isinstance(x, Tensor) and all(x is not other for other in ctx._constants)
            for x in outputs
        ]
        self.layouts = [
            (x.shape, x.dtype, x.device) if isinstance(x, Tensor) else None for x in outputs
        ]

    def __call__(self, grads: tuple[Tensor | None, ...], saved: tuple[Tensor, ...]) -> list[Any]:
        ctx, given = self.ctx, spread(grads, self.is_result)
        for place, layout in enumerate(self.layouts):
            if given[place] is None and layout and ctx._gives_zeros:
                given[place] = _core.zeros(layout[0], dtype=layout[1], device=layout[2])
        ctx.saved_tensors = tuple(spread(saved, self.is_saved))
        try:
            found = as_tuple(self.function.backward(ctx, *given))
        finally:
            ctx.saved_tensors = ()
        count = len(self.is_input)
        if len(found) < count or tensors_among(found[count:]):
            raise RuntimeError(
                f"{self.function.__name__}.backward: {len(found)} gradients for {count} arguments"
            )
        return chosen(found[:count], self.is_input)


def chosen(values: tuple[Any, ...], flags: list[bool]) -> list[Any]:
    return [value for value, flag in zip(values, flags, strict=True) if flag]


def spread(values: tuple[Any, ...], flags: list[bool]) -> list[Any]:
    """The reverse of chosen(), with None in the other places."""
    rest = list(reversed(values))
    return [rest.pop() if flag else None for flag in flags]


class Function:
    """
    An op with a gradient of its own. A subclass defines the static methods forward(ctx, *args) and
    backward(ctx, *grads), and is called as apply(*args). If it also defines setup_context(ctx,
    inputs, output), forward() takes no `ctx`. Neither method is recorded, so there is no gradient
    of the gradient.
    """

    forward: Any
    backward: Any
    setup_context: Any = None

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Returns what forward() does, with a history that leads to backward()."""
        is_recorded = _core.is_grad_enabled()
        ctx = FunctionCtx(
            tuple([is_recorded and isinstance(x, Tensor) and x.requires_grad for x in args])
        )
        with no_grad():
            output = cls.forward(*args) if cls.setup_context else cls.forward(ctx, *args)
            if cls.setup_context:
                cls.setup_context(ctx, args, output)
        outputs = as_tuple(output)
        rule = Rule(cls, ctx, args, outputs)
        saved, ctx.saved_tensors, ctx._constants = chosen(ctx.saved_tensors, rule.is_saved), (), ()
        made = _core.record_op(
            cls.__name__, rule, tensors_among(args), saved, chosen(outputs, rule.is_result)
        )
        results = [
            old if new is None else new
            for old, new in zip(outputs, spread(made, rule.is_result), strict=True)
        ]
        return tuple(results) if isinstance(output, tuple) else results[0]
