"""Tells whether a folder was renamed, which its dates don't show once it has been written to."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import threading
import time
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_IN_MOVE_SELF = 0x800
_QUEUE_OVERFLOW = -1
_LIBC: Any = ctypes.CDLL(None) if sys.platform == "linux" else None
_EVENT = struct.Struct("iIII")


class RenameWatcher:
    """Watches folders through Linux's inotify. One that can't be watched may have been renamed."""

    def __init__(self) -> None:
        self._watches: dict[str, int] = {}
        self._last_moved: dict[int, int] = {}
        self._lock = threading.Lock()
        self._events: int | None = None

    def watch(self, folders: Iterable[str]) -> int:
        """Returns the moment to ask about later."""
        with self._lock:
            if sys.platform == "linux" and self._open() >= 0:
                self._read_events()
                add_watch = _LIBC.inotify_add_watch
                for folder in folders:
                    path = os.fsencode(folder)
                    self._watches[folder] = add_watch(self._events, path, _IN_MOVE_SELF)
            return time.monotonic_ns()

    def stayed(self, folder: str, since: int) -> bool:
        with self._lock:
            if (watch := self._watches.get(folder, -1)) < 0:
                return False
            self._read_events()
            return all(self._last_moved.get(each, 0) <= since for each in (watch, _QUEUE_OVERFLOW))

    def _open(self) -> int:
        """Not before a step runs, since closing it again takes milliseconds."""
        if self._events is None:
            self._events = int(_LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
            if self._events >= 0:
                weakref.finalize(self, os.close, self._events)
        return self._events

    def _read_events(self) -> None:
        assert self._events is not None
        with suppress(BlockingIOError):
            while data := os.read(self._events, 256 * _EVENT.size):
                for watch, *_ in _EVENT.iter_unpack(data):
                    self._last_moved[watch] = time.monotonic_ns()
