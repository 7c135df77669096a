# SPDX-License-Identifier: MIT
"""Between disks and tensors, past the page cache: ranges of files, and batches of rows."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from . import _core, _state, distributed
from ._core import Tensor
from ._errors import refusal
from ._files import AnyPath
from ._types import DType, Ints

__all__ = ["File", "Reader", "ReaderInfo", "Source"]


class Closable:
    """Owns a handle of the extension's. A call that is still using the handle keeps it alive."""

    _held: object = None

    @property
    def _handle(self) -> object:
        if self._held is None:
            raise refusal(ValueError, f"the {type(self).__name__} is closed")
        return self._held

    def close(self) -> None:
        self._held = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class File(Closable):
    """
    A file whose reads and writes are ops of the current stream, at any offset.

    `writable` creates the file if it is missing, and never empties it. `cached` goes through the
    page cache. Only sync() reports the failure of a write that was queued.
    """

    def __init__(self, path: AnyPath, /, *, writable: bool = False, cached: bool = False) -> None:
        self._held = _core.file_open(path, writable, cached)

    def read_into(self, x: Tensor, /, offset: int = 0) -> Tensor:
        """Fills `x`, in row-major order, with the bytes at `offset`. Returns `x`."""
        _core.file_read(self._handle, x, offset)
        return x

    def write(self, x: Tensor, /, offset: int = 0) -> None:
        """Writes the row-major bytes of `x` at `offset`."""
        _core.file_write(self._handle, x, offset)

    def sync(self) -> None:
        """Waits for the queued writes, and makes them durable."""
        _core.file_sync(self._handle)


@dataclass(frozen=True)
class Source:
    """
    Rows for a Reader, where a path alone does not say enough.

    `name` chooses a tensor of a safetensors file. With a `dtype` the file is raw: it has no header,
    and holds rows of `row_shape`. The file begins at byte `offset`, and `rows` takes only so many.
    """

    path: AnyPath
    _: KW_ONLY
    name: str | None = None
    dtype: DType | None = None
    row_shape: Ints = ()
    offset: int = 0
    rows: int | None = None


Sources: TypeAlias = AnyPath | Source | Iterable[AnyPath | Source]


class ReaderInfo(NamedTuple):
    """A reader's size, its place, and how it reads. `method` is io_uring, threads or nvme."""

    rows: int
    batches: int
    epoch: int
    batch: int
    ring_bytes: int
    request_bytes: int
    depth: int
    method: str
    direct: bool
    pinned: bool


def sources_in(paths: Sources) -> list[Source]:
    if isinstance(paths, set | frozenset):
        raise refusal(TypeError, "a set of paths has no lasting order (sort it)")
    items = [paths] if isinstance(paths, str | bytes | os.PathLike | Source) else list(paths)
    if not items:
        raise refusal(ValueError, "the list of paths is empty")
    return [item if isinstance(item, Source) else Source(item) for item in items]


def positive(name: str, value: int | None) -> int:
    """Gives C's form of an optional count, in which 0 asks for the default."""
    if value is not None and operator.index(value) < 1:
        raise refusal(ValueError, f"{name} is {value}, but must be at least 1")
    return value or 0


class Epoch(Iterator[Any]):
    """The rest of one epoch. Unlike a generator, it can go on after an exception."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.ends_before: int | None = None

    def __next__(self) -> Any:
        if self.ends_before is None:
            self.ends_before = self.reader._ends
        # Another loop over the same reader may have been the one to reach the end.
        if self.ends_before != self.reader._ends:
            raise StopIteration
        return next(self.reader)


class Reader(Closable):
    """
    Batches of rows from npy, safetensors or raw files of any size, read ahead in fixed memory.

    `paths` is a path, a Source, or a list of them, whose rows follow one another. For data with
    several columns, such as images and labels, it is a dict of those, and each batch is a dict too.
    A key is also the name of the tensor to take from a safetensors file. Two readers with one seed
    and as many rows give them in the same order, or else the second is refused.

    A `for` loop runs to the end of the epoch, from wherever the reader is. The next loop is the
    next epoch. A batch is yours to keep. `seed`, which is 0 by default, implies `shuffle`. Each of
    `ranks` processes gets its own rows, and the same number of batches. After
    lt.distributed.init_process_group() they are the job's ranks, unless `rank` or `ranks` is given.
    """

    def __init__(
        self,
        paths: Sources | Mapping[str, Sources],
        /,
        batch_size: int,
        *,
        shuffle: bool | None = None,
        seed: int | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        ranks: int | None = None,
        device: str | None = None,
        cached: bool = False,
        block_rows: int | None = None,
        window_rows: int | None = None,
        ring_bytes: int | None = None,
        timeout: float = 30,
    ) -> None:
        self._keys = tuple(paths) if isinstance(paths, Mapping) else None
        columns = list(paths.items()) if isinstance(paths, Mapping) else [(None, paths)]
        shuffle = seed is not None if shuffle is None else shuffle
        if rank is None and ranks is None and distributed.is_initialized():
            rank, ranks = distributed.get_rank(), distributed.get_world_size()
        handle = _core.reader_new(
            len(columns),
            batch_size,
            device,
            shuffle,
            operator.index(seed or 0) if shuffle else 0,
            positive("block_rows", block_rows),
            positive("window_rows", window_rows),
            rank or 0,
            positive("ranks", 1 if ranks is None else ranks),
            drop_last,
            cached,
            positive("ring_bytes", ring_bytes),
            positive("timeout", round(timeout * 1000)),
        )
        for column, (key, sources) in enumerate(columns):
            for source in sources_in(sources):
                name = key if source.name is None else source.name
                layout = (
                    source.dtype,
                    source.row_shape,
                    source.offset,
                    positive("rows", source.rows),
                )
                _core.reader_add(handle, column, source.path, *layout, *[name] * (name is not None))
        _core.reader_info(handle)  # This checks the columns against one another.
        self._held, self._owner = handle, _state.Owner("reader", "seed")
        self._has_given_batch = False
        self._ends = 0  # how many times a loop has reached the end of an epoch

    def info(self) -> ReaderInfo:
        return ReaderInfo(*_core.reader_info(self._handle))

    @property
    def epoch(self) -> int:
        """The epoch that the reader is in, from 0."""
        return self.info().epoch

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return self.info().batches

    def __iter__(self) -> Iterator[Any]:
        # A loop such as zip()'s may have taken the last batch without asking for another.
        info = self.info()
        if self._has_given_batch and info.batch == info.batches:
            self.seek(info.epoch + 1)
            self._ends += 1
        return Epoch(self)

    def __next__(self) -> Any:
        batch = _core.reader_next(self._handle)
        self._has_given_batch = batch is not None
        if batch is None:
            self._ends += 1
            raise StopIteration
        return batch[0] if self._keys is None else dict(zip(self._keys, batch, strict=True))

    def seek(self, epoch: int, batch: int = 0) -> None:
        """Makes that batch of that epoch the next one."""
        _core.reader_seek(self._handle, epoch, batch)
        self._has_given_batch = False

    def state_dict(self, *, prefix: str = "reader.") -> dict[str, Tensor]:
        """The reader's seed and place, for a checkpoint. It is the same for every rank."""
        return _state.get_state(self._handle, self._owner, prefix)

    def load_state_dict(self, state: Mapping[str, Tensor], /, *, prefix: str = "reader.") -> None:
        """Goes on with the batch that would have come next. Other entries are ignored."""
        _state.set_state(self._handle, state, prefix)
        self._has_given_batch = False
