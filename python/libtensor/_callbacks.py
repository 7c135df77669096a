# SPDX-License-Identifier: MIT
"""The thread that runs callbacks. It lives while any is pending, so the exit waits for them."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections.abc import Callable
from typing import TypeAlias

from . import _core
from ._errors import refusal

Callback: TypeAlias = Callable[[Exception | None], object]


class Dispatcher:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        _core.reset_completions()
        self.lock = threading.Lock()
        self.callback_ids = itertools.count()
        self.pending: dict[int, Callback] = {}
        self.is_running = False

    def add(self, subject: object, callback: Callback) -> None:
        if not callable(callback):
            raise refusal(TypeError, f"expected a function, not {type(callback).__name__}")
        with self.lock:
            if not self.is_running:
                threading.Thread(target=self.run, name="lt-callbacks", daemon=False).start()
                self.is_running = True
            callback_id = next(self.callback_ids)
            self.pending[callback_id] = callback
        try:
            _core.request_completion(subject, callback_id)
        except Exception:
            del self.pending[callback_id]
            _core.wake_dispatcher()
            raise

    def run(self) -> None:
        while self.has_pending():
            if completion := _core.next_completion():
                self.call(*completion)

    def has_pending(self) -> bool:
        with self.lock:
            self.is_running = bool(self.pending)
            return self.is_running

    def call(self, callback_id: int, error: Exception | None) -> None:
        try:
            self.pending.pop(callback_id)(error)
        except BaseException as raised:  # the other callbacks are still to be called
            sys.excepthook(type(raised), raised, raised.__traceback__)


dispatcher = Dispatcher()
