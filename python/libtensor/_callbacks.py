# SPDX-License-Identifier: MIT
"""The thread that runs callbacks. It lives while any is due, so an exit waits for them all."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections.abc import Callable
from typing import TypeAlias

from . import _core

Callback: TypeAlias = Callable[[Exception | None], object]


class Dispatcher:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        _core.reset_notices()
        self.lock = threading.Lock()
        self.tickets = itertools.count()
        self.due: dict[int, Callback] = {}
        self.is_running = False

    def add(self, subject: object, callback: Callback) -> None:
        if not callable(callback):
            raise TypeError(f"on_complete: expected a function, not {type(callback).__name__}")
        with self.lock:
            if not self.is_running:
                threading.Thread(target=self.run, name="lt-callbacks", daemon=False).start()
                self.is_running = True
            ticket = next(self.tickets)
            self.due[ticket] = callback
        try:
            _core.ask_for_notice(subject, ticket)
        except Exception:
            del self.due[ticket]
            _core.wake_collector()
            raise

    def run(self) -> None:
        while self.goes_on():
            if notice := _core.next_notice():
                self.call(*notice)

    def goes_on(self) -> bool:
        with self.lock:
            self.is_running = bool(self.due)
            return self.is_running

    def call(self, ticket: int, error: Exception | None) -> None:
        try:
            self.due.pop(ticket)(error)
        except BaseException as raised:  # the other callbacks are still due
            sys.excepthook(type(raised), raised, raised.__traceback__)


dispatcher = Dispatcher()
