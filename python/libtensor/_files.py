# SPDX-License-Identifier: MIT
"""Tensors in files: a dict in safetensors, or one in npy."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from . import _core
from ._core import Tensor
from ._exchange import asarray

AnyPath: TypeAlias = str | bytes | os.PathLike[str]

NPY_MARK = b"\x93NUMPY"


class TensorDict(dict[str, Tensor]):
    """A safetensors file's tensors in its order, and its text in `metadata`."""

    def __init__(
        self, tensors: Mapping[str, Tensor] | None = None, metadata: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(tensors or {})
        self.metadata = dict(metadata or {})


def load_safetensors(path: AnyPath, /, *, device: str | None = None) -> TensorDict:
    """load(), for this format alone."""
    return TensorDict(*_core.load_safetensors(path, device))


def load_npy(path: AnyPath, /, *, device: str | None = None) -> Tensor:
    """load(), for this format alone."""
    return _core.load_npy(path, device)


def save_safetensors(
    path: AnyPath, tensors: Mapping[str, object], /, *, metadata: Mapping[str, str] | None = None
) -> None:
    """save(), in this format whatever the name."""
    if metadata is None:
        metadata = tensors.metadata if isinstance(tensors, TensorDict) else {}
    _core.save_safetensors(path, {name: asarray(x) for name, x in tensors.items()}, metadata)


def save_npy(path: AnyPath, x: object, /) -> None:
    """save(), in this format whatever the name."""
    _core.save_npy(path, asarray(x))


def is_npy(path: Path) -> bool:
    """By its first bytes; failing that by its name, so that the right reader says what is wrong."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(len(NPY_MARK) + 3)
        if start.startswith(NPY_MARK) or start[8:] == b"{":
            return start.startswith(NPY_MARK)
    return path.suffix.lower() in (".npy", ".npz")


def load(path: AnyPath, /, *, device: str | None = None) -> Any:
    """
    A TensorDict from a safetensors file, or a Tensor from an npy file.

    On cpu the file is mapped, not copied, and a write to a tensor stays private. The file may be
    replaced or deleted meanwhile, but not rewritten in place, as numpy.save() does.
    """
    reader = load_npy if is_npy(Path(os.fsdecode(path))) else load_safetensors
    return reader(path, device=device)


def save(path: AnyPath, value: object, /, *, metadata: Mapping[str, str] | None = None) -> None:
    """
    Writes a dict as safetensors, or one array as npy. A TensorDict's metadata is the default.

    Whatever happens, `path` holds either its old contents or the whole new file.
    """
    suffix = Path(os.fsdecode(path)).suffix.lower()
    if isinstance(value, Mapping):
        if suffix in (".npy", ".npz"):
            raise ValueError(f"save: a dict is saved as .safetensors, not as {suffix}")
        save_safetensors(path, value, metadata=metadata)
    elif suffix in (".safetensors", ".npz") or metadata is not None:
        raise ValueError("save: one array is saved as .npy, without metadata (or pass a dict)")
    else:
        save_npy(path, value)
