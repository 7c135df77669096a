# SPDX-License-Identifier: MIT
"""Saving a whole run in one file, and going on from it."""

from __future__ import annotations

import json
import numbers
from collections.abc import Mapping
from typing import Any

from . import distributed
from ._core import Tensor
from ._errors import refusal
from ._files import AnyPath, load_safetensors, save_safetensors
from ._random import Generator, default_generator

__all__ = ["load_checkpoint", "save_checkpoint"]

# This entry of the file's metadata has the run's structure, and all its values but the tensors.
LAYOUT_KEY = "libtensor.checkpoint"
DEFAULT_GENERATOR = "default_generator"
SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple}


def has_state(value: object) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def encode(value: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """Returns JSON's form of a value, and moves its tensors to `tensors`, named by their paths."""
    if isinstance(value, Tensor):
        if name in tensors:
            raise refusal(ValueError, f'two tensors would have the name "{name}"')
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, Mapping):
        return {
            "dict": [
                [encode(key, name, tensors), encode(part, f"{name}.{key}", tensors)]
                for key, part in value.items()
            ]
        }
    if type(value) in SEQUENCES.values():
        return {
            type(value).__name__: [
                encode(part, f"{name}.{i}", tensors) for i, part in enumerate(value)
            ]
        }
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise refusal(TypeError, f"`{name}` is a {type(value).__name__}, which cannot be saved")


def decode(layout: Any, tensors: Mapping[str, Tensor]) -> Any:
    if not isinstance(layout, dict):
        return layout
    ((kind, parts),) = layout.items()
    if kind == "tensor":
        return tensors[parts]
    if kind == "dict":
        return {decode(key, tensors): decode(part, tensors) for key, part in parts}
    return SEQUENCES[kind](decode(part, tensors) for part in parts)


def save_checkpoint(path: AnyPath, /, **parts: object) -> None:
    """
    Saves a run as one safetensors file, all or nothing. A part that has state_dict() and
    load_state_dict(), such as a model, an optimizer, a scheduler, a generator or a reader, gives
    its state. Any other is a value: tensors, numbers, text and None, in lists, tuples and dicts.
    The default generator is always saved. Gradients are not, so save just after a step.
    """
    tensors: dict[str, Tensor] = {}
    layout: dict[str, Any] = {"states": {}, "values": {}}
    if distributed.is_initialized():
        layout["rank"] = distributed.get_rank()
    part: Any
    for name, part in {**parts, DEFAULT_GENERATOR: default_generator}.items():
        section, value = ("states", part.state_dict()) if has_state(part) else ("values", part)
        layout[section][name] = encode(value, name, tensors)
    save_safetensors(path, tensors, metadata={LAYOUT_KEY: json.dumps(layout)})


def load_checkpoint(path: AnyPath, /, **parts: Any) -> dict[str, Any]:
    """
    Gives each of the parts, and the default generator, the state that save_checkpoint() saved under
    its name, and returns the saved values. The parts are loaded in turn, so if one refuses its
    state, those before it have been loaded.

    Ranks other than the one that saved keep their generators' seeds, and take only how much has
    been drawn. So seed each rank before this call, as in the first run.
    """
    tensors = load_safetensors(path)
    try:
        layout = json.loads(tensors.metadata[LAYOUT_KEY])
        states, values = (
            {name: decode(part, tensors) for name, part in layout[section].items()}
            for section in ("states", "values")
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise refusal(ValueError, f"{path!r} was not written by save_checkpoint()") from None
    parts[DEFAULT_GENERATOR] = default_generator
    for name, part in parts.items():
        if not has_state(part):
            raise refusal(TypeError, f"`{name}` has no load_state_dict() (values are returned)")
        if name not in states:
            raise refusal(ValueError, f"the file has no state of `{name}`, only of {list(states)}")
    rank = distributed.get_rank() if distributed.is_initialized() else None
    is_from_another_rank = rank is not None and rank != layout.get("rank", 0)
    for name, part in parts.items():
        if is_from_another_rank and isinstance(part, Generator):
            states[name] = {**states[name], "seed": part.state_dict()["seed"]}
        part.load_state_dict(states[name])
    return values
