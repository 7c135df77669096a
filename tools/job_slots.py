# SPDX-License-Identifier: MIT
"""Sharing GNU make's job slots, so that makes and test runners side by side fill the cores once."""

import os
import re
import select
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class JobSlots:
    """A slot is a byte in a pipe. Make's pipe holds the shared slots, and ours the rest."""

    def __init__(self, count: int) -> None:
        """There are `count` slots; or, under a make, its slots and one that comes with the job."""
        self._pipes: list[tuple[int, int]] = []
        # Make 4.4 names a FIFO. Make 4.3 names descriptors, but only a recipe with a + has them.
        named = re.search(
            r"--jobserver-auth=(?:fifo:(\S+)|(\d+),)", os.environ.get("MAKEFLAGS", "")
        )
        if named and (path := Path(named[1] or f"/proc/self/fd/{named[2]}")).is_fifo():
            shared = os.open(path, os.O_RDWR | os.O_NONBLOCK)
            self._pipes, count = [(shared, shared)], 1
        self._pipes.insert(0, os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC))
        os.write(self._pipes[0][1], b"+" * count)

    def _take(self) -> tuple[bytes, int]:
        while True:
            for source, sink in self._pipes:
                with suppress(BlockingIOError):
                    return os.read(source, 1), sink
            select.select([source for source, _ in self._pipes], [], [])

    @contextmanager
    def one(self) -> Iterator[None]:
        token, sink = self._take()
        try:
            yield
        finally:
            os.write(sink, token)
