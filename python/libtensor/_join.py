# SPDX-License-Identifier: MIT
"""New tensors that are put together from others, or from parts of one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._spellings import takes_aliases
from ._types import Ints, Number
from ._views import as_ints, for_each_axis

__all__ = ["cat", "pad", "repeat", "roll"]

PadMode: TypeAlias = Literal["constant", "reflect", "replicate", "circular"]


def position_among(name: str, given: object, choices: tuple[str, ...]) -> int:
    """Returns the position of `given` among `choices`, which are in the order of C's enum."""
    if given not in choices:
        raise refusal(ValueError, f"`{name}` is one of {', '.join(choices)}, not {given!r}")
    return choices.index(given)


@takes_aliases
def cat(arrays: Sequence[Tensor], /, axis: int | None = 0) -> Tensor:
    """Joins tensors end to end along an axis. For None, they are flattened. Dtypes promote."""
    if axis is None:
        return _core.cat([_core.reshape(x, -1) for x in arrays], 0)
    return _core.cat(arrays, axis)


def pad(
    input: Tensor, pad: Sequence[int], mode: PadMode = "constant", value: Number | None = None
) -> Tensor:
    """
    Adds elements at the ends of axes. `pad` has the counts before and after, for the last axis and
    then for each earlier one. A negative count removes elements.
    """
    amounts = as_ints(pad)
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise refusal(ValueError, f"{amounts} is not a pair for each of up to {input.ndim} axes")
    number = position_among("mode", mode, get_args(PadMode))
    if number and value:
        raise refusal(ValueError, f"mode {mode!r} takes no value")
    axes = [-1 - i for i in range(len(amounts) // 2)]
    return _core.pad(
        input, axes, amounts[::2], amounts[1::2], number, 0 if value is None else value
    )


@takes_aliases
def repeat(x: Tensor, repeats: int | Tensor, /, axis: int | None = None) -> Tensor:
    """Repeats each slice along an axis so many times in a row. For None, it repeats elements."""
    if axis is None:
        x, axis = _core.reshape(x, -1), 0
    return _core.repeat(x, repeats, axis)


@takes_aliases
def roll(x: Tensor, /, shift: Ints, axis: Ints | None = None) -> Tensor:
    """Moves the elements along those axes, wrapping round. For None, in row-major order."""
    if axis is None:
        return _core.reshape(roll(_core.reshape(x, -1), shift, 0), x.shape)
    axes = as_ints(axis)
    return _core.roll(x, for_each_axis("shift", shift, axes), axes)
