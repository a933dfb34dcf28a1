"""Admits processes in the order in which they ask, within a job limit and a memory limit."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

_RECHECK_SECONDS = 0.5


class Budget:
    def __init__(self, jobs: int, memory: float, available: Callable[[], float]) -> None:
        """`available` tells how much memory is free now, which other programs change too."""
        self.jobs = jobs
        self.memory = memory
        self.waited_for_memory = 0.0
        """Counts the seconds for which a process could have started but for memory."""
        self._available = available
        self._running: list[float] = []
        self._waiting: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def share(self, need: float) -> Iterator[None]:
        """A process that needs more than there is runs alone."""
        with self._changed:
            self._waiting.append(ticket := object())
            while self._waiting[0] is not ticket or len(self._running) >= self.jobs:
                self._changed.wait()
            since = monotonic()
            while self._running and not self._fits(need):
                self._changed.wait(_RECHECK_SECONDS)
                self.waited_for_memory += monotonic() - since
                since = monotonic()
            self._waiting.popleft()
            self._running.append(need)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(need)
                self._changed.notify_all()

    def _fits(self, need: float) -> bool:
        return sum(self._running) + need <= self.memory and need <= self._available()
