# SPDX-License-Identifier: MIT
"""Computing a part of a model again in the backward pass, instead of keeping its values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .. import _core
from .._core import Tensor

__all__ = ["checkpoint"]

Result = TypeVar("Result")


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Result:
    """
    Returns function(*args, **kwargs), and calls it again in the backward pass, with the same random
    numbers. The gradients have the same bits as without it. Of PyTorch's two methods this is the
    one that `use_reentrant=False` asks for.
    """
    if use_reentrant:
        raise ValueError("checkpoint: `use_reentrant` must be False")
    if not preserve_rng_state:
        raise ValueError("checkpoint: `preserve_rng_state` must be True, which costs nothing here")
    results: list[Result] = []
    is_first = True

    def run() -> None:
        result = function(*args, **kwargs)
        if is_first:
            results.append(result)

    _core.checkpoint(run, [x.detach() for x in (*args, *kwargs.values()) if isinstance(x, Tensor)])
    is_first = False
    return results.pop()
