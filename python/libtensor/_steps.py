# SPDX-License-Identifier: MIT
"""
Schedulers in a compiled function. A scheduler only changes its optimizer's settings, which a graph
takes at each run. So a capture notes the scheduler's step, and each run of the graph then takes it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

from . import _core


class Log:
    """What is done with optimizers and schedulers in a call that lt.compile is watching."""

    def __init__(self) -> None:
        self.actions: list[Callable[[], None]] = []
        self.scheduled: list[object] = []  # the optimizers that the actions concern
        self.is_out_of_order = False  # an optimizer's step has followed one of its actions
        self.read_settings: set[tuple[object, str]] = set()


class Thread(threading.local):
    log: Log | None = None


thread = Thread()


def note_step(optimizer: object) -> None:
    if thread.log and optimizer in thread.log.scheduled:
        thread.log.is_out_of_order = True


def note_read(optimizer: object, setting: str) -> None:
    if thread.log:
        thread.log.read_settings.add((optimizer, setting))


def after_step(optimizer: object, action: Callable[[], None]) -> None:
    """Calls `action` now, or in a capture after each run of the graph."""
    log = thread.log
    if log:
        log.actions.append(action)
        log.scheduled.append(optimizer)
    if _core.is_capturing():
        return
    thread.log = None  # A scheduler may step others, and the graph must not step those again.
    try:
        action()
    finally:
        thread.log = log
