# SPDX-License-Identifier: MIT
"""Tensors in files: a dict of tensors in safetensors, or a single tensor in npy."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._exchange import asarray
from ._state import check_unmixed

__all__ = ["TensorDict", "load", "load_safetensors", "save", "save_npy", "save_safetensors"]

AnyPath: TypeAlias = str | bytes | os.PathLike[str]

NPY_MARK = b"\x93NUMPY"


class UnsupportedTensor:
    """Replaces a tensor whose dtype the library lacks. Any use raises an error that names it."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def refuse(self) -> NoReturn:
        raise TypeError(self.reason)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__") and name != "__array__":
            raise AttributeError(name)
        self.refuse()

    def __repr__(self) -> str:
        return f"<{self.reason}>"


class TensorDict(dict[str, Tensor]):
    """A safetensors file's tensors in its order, and its text in `metadata`."""

    def __init__(
        self, tensors: Mapping[str, Tensor] | None = None, metadata: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(tensors or {})
        self.metadata = dict(metadata or {})

    def __getitem__(self, name: str) -> Tensor:
        value: Tensor | UnsupportedTensor = super().__getitem__(name)
        if isinstance(value, UnsupportedTensor):
            value.refuse()
        return value

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def load_safetensors(
    path: AnyPath, /, *, device: str | None = None, mmap: bool = False
) -> TensorDict:
    """Like load(), but the file must be in the safetensors format."""
    entries, metadata = _core.load_safetensors(path, device, mmap)
    for name, entry in entries.items():
        if isinstance(entry, str):
            entries[name] = UnsupportedTensor(entry.replace("dict_get", os.fsdecode(path), 1))
    return TensorDict(entries, metadata)


def save_safetensors(
    path: AnyPath, tensors: Mapping[str, object], /, *, metadata: Mapping[str, str] | None = None
) -> None:
    """Like save(), but it writes this format whatever the file's name is."""
    check_unmixed(tensors)
    if metadata is None:
        metadata = tensors.metadata if isinstance(tensors, TensorDict) else {}
    _core.save_safetensors(path, {name: asarray(x) for name, x in tensors.items()}, metadata)


def save_npy(path: AnyPath, x: object, /) -> None:
    """Like save(), but it writes this format whatever the file's name is."""
    _core.save_npy(path, asarray(x))


def is_npy(path: Path) -> bool:
    """Judges by the first bytes, or else by the name, so that the right reader reports an error."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(len(NPY_MARK) + 3)
        if start.startswith(NPY_MARK) or start[8:] == b"{":
            return start.startswith(NPY_MARK)
    return path.suffix.lower() in (".npy", ".npz")


def load(path: AnyPath, /, *, device: str | None = None, mmap: bool = False) -> Any:
    """
    A TensorDict from a safetensors file, or a Tensor from an npy file.

    The tensors own their bytes. For data larger than memory, `mmap` leaves them in the file's
    pages on cpu: the file may then be replaced or deleted, but not rewritten in place, as
    numpy.save() does.
    """
    reader = _core.load_npy if is_npy(Path(os.fsdecode(path))) else load_safetensors
    return reader(path, device=device, mmap=mmap)


def save(path: AnyPath, value: object, /, *, metadata: Mapping[str, str] | None = None) -> None:
    """
    Writes a dict as safetensors, or one array as npy. A TensorDict's metadata is the default.

    Whatever happens, `path` holds either its old contents or the whole new file.
    """
    suffix = Path(os.fsdecode(path)).suffix.lower()
    if isinstance(value, Mapping):
        if suffix in (".npy", ".npz"):
            raise refusal(ValueError, f"a dict is saved as .safetensors, not as {suffix}")
        save_safetensors(path, value, metadata=metadata)
    elif suffix in (".safetensors", ".npz") or metadata is not None:
        raise refusal(ValueError, "one array is saved as .npy, without metadata (or pass a dict)")
    else:
        save_npy(path, value)
