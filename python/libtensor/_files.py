# SPDX-License-Identifier: MIT
"""Tensors in files: a dict of tensors in safetensors or npz, or a single tensor in npy."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, Self, TypeAlias

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._exchange import asarray
from ._state import check_unmixed
from ._types import DType

__all__ = [
    "TensorDict",
    "load",
    "load_safetensors",
    "save",
    "save_npy",
    "save_safetensors",
    "savez",
    "savez_compressed",
]

AnyPath: TypeAlias = str | bytes | os.PathLike[str]

NPY_MARK = b"\x93NUMPY"


class Format(enum.IntEnum):
    """These are the numbers of python/src/files.c."""

    SAFETENSORS = 0
    NPZ = 1
    COMPRESSED_NPZ = 2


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
    """A file's tensors in its order, and its text in `metadata`."""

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

    @property
    def files(self) -> list[str]:
        """The names, as NumPy's archives give them."""
        return list(self)

    def __enter__(self) -> Self:
        """NumPy's archives are used in `with`. Here no file is left open."""
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def as_dict(path: AnyPath, entries: dict[str, Any], metadata: dict[str, str]) -> TensorDict:
    for name, entry in entries.items():
        if isinstance(entry, str):
            entries[name] = UnsupportedTensor(entry.replace("dict_get", os.fsdecode(path), 1))
    return TensorDict(entries, metadata)


def load_safetensors(
    path: AnyPath, /, *, device: str | None = None, mmap: bool = False
) -> TensorDict:
    """Like load(), but the file must be in the safetensors format."""
    return as_dict(path, *_core.load_safetensors(path, device, mmap))


def save_dict(
    path: AnyPath, tensors: Mapping[str, object], metadata: Mapping[str, str] | None, kind: Format
) -> None:
    check_unmixed(tensors)
    if metadata is None:
        metadata = tensors.metadata if isinstance(tensors, TensorDict) else {}
    if metadata and kind != Format.SAFETENSORS:
        raise refusal(ValueError, "npz has no place for `metadata` (to drop it, give metadata={})")
    _core.save_dict(path, {name: asarray(x) for name, x in tensors.items()}, metadata, kind)


def save_safetensors(
    path: AnyPath, tensors: Mapping[str, object], /, *, metadata: Mapping[str, str] | None = None
) -> None:
    """Like save(), but it writes this format whatever the file's name is."""
    save_dict(path, tensors, metadata, Format.SAFETENSORS)


def save_npy(path: AnyPath, x: object, /) -> None:
    """Like save(), but it writes this format whatever the file's name is."""
    _core.save_npy(path, asarray(x))


def as_numpy_reads(value: object) -> object:
    """Python's floats stay float64, as they do in NumPy's files."""
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, int | float) and asarray(value).dtype is DType.float32:
        return asarray(value, dtype=DType.float64, device="cpu")
    return value


def save_as_numpy_does(
    path: AnyPath, unnamed: tuple[object, ...], named: dict[str, object], kind: Format
) -> None:
    numbered = {f"arr_{i}": x for i, x in enumerate(unnamed)}
    if both := numbered.keys() & named.keys():
        raise refusal(ValueError, f"{min(both)} is given both by position and by name")
    arrays = {name: as_numpy_reads(x) for name, x in (numbered | named).items()}
    save_dict(os.fsdecode(path).removesuffix(".npz") + ".npz", arrays, None, kind)


def savez(path: AnyPath, /, *unnamed: object, allow_pickle: bool = False, **named: object) -> None:
    """
    NumPy's savez(), which ends the path in ".npz", and calls the unnamed arr_0 and so on. Nothing
    is pickled, whatever `allow_pickle` says.
    """
    save_as_numpy_does(path, unnamed, named, Format.NPZ)


def savez_compressed(
    path: AnyPath, /, *unnamed: object, allow_pickle: bool = False, **named: object
) -> None:
    """savez(), with the arrays deflated."""
    save_as_numpy_does(path, unnamed, named, Format.COMPRESSED_NPZ)


def is_npy(path: Path) -> bool:
    """Judges by the first bytes, or else by the name, so that the right reader reports an error."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(len(NPY_MARK) + 3)
        if start.startswith((NPY_MARK, b"PK")) or start[8:] == b"{":
            return start.startswith(NPY_MARK)
    return path.suffix.lower() == ".npy"


def load(
    path: AnyPath,
    /,
    *,
    names: str | Iterable[str] | None = None,
    device: str | None = None,
    mmap: bool = False,
) -> Any:
    """
    A Tensor from an npy file; or a TensorDict from safetensors, from npz, from the index of sharded
    safetensors, or from a folder that has one model's. With `names`, only those tensors are read.

    The tensors own their bytes. For data larger than memory, `mmap` leaves those of npy and
    safetensors in the file's pages on cpu: the file may then be replaced or deleted, but not
    rewritten in place, as numpy.save() does.
    """
    if names is not None:
        names = (names,) if isinstance(names, str) else tuple(names)
    if not is_npy(Path(os.fsdecode(path))):
        return as_dict(path, *_core.load_dict(path, device, mmap, names))
    if names is not None:
        raise refusal(ValueError, "an npy file has one array, and no `names`")
    return _core.load_npy(path, device=device, mmap=mmap)


def save(path: AnyPath, value: object, /, *, metadata: Mapping[str, str] | None = None) -> None:
    """
    Writes one array as npy; or a dict as safetensors, or as npz if the name says so. A TensorDict's
    metadata is the default.

    Whatever happens, `path` holds either its old contents or the whole new file.
    """
    suffix = Path(os.fsdecode(path)).suffix.lower()
    if isinstance(value, Mapping):
        if suffix == ".npy":
            raise refusal(ValueError, f"a dict is saved as .safetensors or .npz, not as {suffix}")
        save_dict(path, value, metadata, Format.NPZ if suffix == ".npz" else Format.SAFETENSORS)
    elif suffix in (".safetensors", ".npz") or metadata is not None:
        raise refusal(ValueError, "one array is saved as .npy, without metadata (or pass a dict)")
    else:
        save_npy(path, value)
