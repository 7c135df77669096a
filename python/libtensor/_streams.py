# SPDX-License-Identifier: MIT
"""Asynchronous streams, and learning that their work is done."""

from __future__ import annotations

import contextlib
import enum
import math
import threading
from collections.abc import Iterable
from typing import Self

from . import _core
from ._callbacks import Callback, dispatcher
from ._core import Tensor
from ._errors import refusal
from ._types import Device

__all__ = ["Event", "Progress", "Stream", "on_complete", "progress_of", "synchronize"]

# In seconds. C takes milliseconds as an int, so a longer timeout is treated as none.
LONGEST_TIMEOUT = 2_000_000


class Progress(enum.Enum):
    """The state of the queued work that writes a tensor. The values are those of lt_progress."""

    FAILED = -1
    READY = 0
    PENDING = 1


def milliseconds(timeout: float | None) -> int:
    if timeout is not None and not timeout >= 0:
        raise refusal(ValueError, f"`timeout` is {timeout}, not a number of seconds or None")
    return -1 if timeout is None or timeout > LONGEST_TIMEOUT else math.ceil(timeout * 1000)


class Event:
    """A point in a stream's work, from Stream.record_event(). A new one is done."""

    def __init__(self) -> None:
        self._opaque: tuple[int, ...] = (0, 0)

    def is_done(self) -> bool:
        """Whether the stream has finished the work before this point."""
        return _core.event_is_done(self._opaque)

    def wait(self, timeout: float | None = None) -> None:
        """Waits until the event is done, or raises TimeoutError after `timeout` seconds."""
        _core.event_wait(self._opaque, milliseconds(timeout))


class Entered(threading.local):
    """For each open `with`: its stream, which this list keeps alive, and the stream it replaced."""

    def __init__(self) -> None:
        self.streams: list[tuple[object, int]] = []


entered = Entered()


class Stream:
    """
    A queue of work with a thread of its own. In `with stream:`, this thread's ops on the stream's
    device are queued; leaving the block does not wait for them, but reading a value does.

    A caller waits while `capacity` ops are queued. `cores` are the only processors that it uses.
    """

    def __init__(
        self, device: str | None = None, *, capacity: int = 256, cores: Iterable[int] | None = None
    ) -> None:
        chosen = [] if cores is None else sorted(set(cores))
        if capacity < 1:
            raise refusal(ValueError, f"`capacity` is {capacity}, and must be at least 1")
        if cores is not None and not chosen:
            raise refusal(ValueError, "`cores` is empty")
        self._device = Device(_core.current_device() if device is None else device)
        self._capsule: object = _core.stream_new(self._device, capacity, chosen)

    @property
    def device(self) -> Device:
        """The device on which the stream's work runs."""
        return self._device

    @property
    def _handle(self) -> object:
        capsule = self._capsule
        if capsule is None:
            raise refusal(RuntimeError, "the stream is closed")
        return capsule

    def __enter__(self) -> Self:
        handle, replaced = self._handle, _core.current_stream()
        _core.use_stream(handle)
        entered.streams.append((handle, replaced))
        return self

    def __exit__(self, *exception: object) -> None:
        _core.restore_stream(entered.streams[-1][1])
        entered.streams.pop()

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for its work so far, then raises its first failure since the last call."""
        _core.stream_synchronize_for(self._handle, milliseconds(timeout))

    def record_event(self) -> Event:
        """Marks the end of its work so far."""
        event = Event()
        event._opaque = _core.event_record(self._handle)
        return event

    def wait_event(self, event: Event, /) -> None:
        """Makes the stream's later work wait for the event. The caller does not wait."""
        _core.stream_wait_event(self._handle, event._opaque)

    def on_complete(self, callback: Callback, /) -> None:
        """Like lt.on_complete(), for the work queued so far. Only a failed device is an error."""
        dispatcher.add(self._handle, callback)

    def fileno(self) -> int:
        """An eventfd for os.eventfd_read(), signalled at each event and when the work runs out."""
        return _core.stream_completion_fd(self._handle)

    def close(self) -> None:
        """Waits for the stream's work, and ends its thread once no `with` is using the stream."""
        # Dropping the capsule would wait too, but not after Ctrl-C. If the stream is closed
        # already, record_event() raises RuntimeError.
        with contextlib.suppress(RuntimeError):
            self.record_event().wait()
        self._capsule = None

    def __repr__(self) -> str:
        return f"<libtensor.Stream on {self._device}{', closed' * (self._capsule is None)}>"


def synchronize(
    what: Tensor | Stream | str | None = None, /, *, timeout: float | None = None
) -> None:
    """
    Waits for a tensor's values, or for the work of a stream or of a device's default stream; by
    default, of the current stream. Raises TimeoutError after `timeout` seconds.
    """
    if what is None and entered.streams:
        _core.stream_synchronize_for(entered.streams[-1][0], milliseconds(timeout))
    elif isinstance(what, Stream):
        what.synchronize(timeout)
    elif isinstance(what, Tensor):
        _core.synchronize_for(what, milliseconds(timeout))
    else:
        device = _core.current_device() if what is None else what
        _core.device_synchronize_for(device, milliseconds(timeout))


def progress_of(x: Tensor, /) -> Progress:
    """Whether the tensor's values are there. It does not wait."""
    return Progress(_core.progress_of(x))


def on_complete(x: Tensor, callback: Callback, /) -> None:
    """
    Calls `callback(error)` once the tensor's values are there, with None, or with the exception
    that reading them would raise. Callbacks run one at a time, on a thread of their own.
    """
    if not isinstance(x, Tensor):
        raise refusal(TypeError, f"expected a Tensor, not {type(x).__name__}")
    dispatcher.add(x, callback)
