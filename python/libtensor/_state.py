# SPDX-License-Identifier: MIT
"""
The states of optimizers, generators and readers, as entries of a checkpoint.

If two states with the same names are merged into one dict, the first state is lost. Python then
keeps the first state's key objects and the second state's values. So we mark one key of each state
with its owner, and note the owner of that key's value. A dict in which the two owners differ is
refused, before it can be saved.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping

from . import _core
from ._core import Tensor
from ._errors import refusal

# The owner of each marked value that is still alive, by the value's id.
owners: dict[int, Owner] = {}


class Owner:
    """Stands for one optimizer, generator or reader, without keeping it alive."""

    def __init__(self, kind: str, key: str) -> None:
        self.kind, self.key = kind, key


class OwnedKey(str):
    owner: Owner

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def get_state(handle: object, owner: Owner, prefix: str) -> dict[str, Tensor]:
    state: dict[str, Tensor] = _core.get_state(handle, prefix)[0]
    key = OwnedKey(prefix + owner.key)
    key.owner = owner
    owners[id(state[key])] = owner
    weakref.finalize(state[key], owners.pop, id(state[key]))
    return {key if name == key else name: value for name, value in state.items()}


def check_unmixed(entries: Mapping[str, object]) -> None:
    for key, value in entries.items():
        if isinstance(key, OwnedKey) and owners.get(id(value), key.owner) is not key.owner:
            raise refusal(
                ValueError,
                f'the state of one {key.owner.kind} has replaced another\'s, at "{key}" '
                "(give each its own `prefix` in state_dict() and load_state_dict())",
            )


def set_state(handle: object, state: Mapping[str, Tensor], prefix: str) -> None:
    if not isinstance(state, Mapping):
        raise refusal(TypeError, f"expected a dict, not {type(state).__name__}")
    check_unmixed(state)
    _core.set_state(handle, prefix, state)
