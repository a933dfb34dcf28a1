"""Where a build's progress, notes and outcome are shown."""

from __future__ import annotations

import json
import os
import shutil
import sys
import threading
from typing import Protocol

from cupola.model.report import Report

EVENTS_VARIABLE = "_CUPOLA_EVENTS"
"""Names the file through which builds speak to the `cupola` command that started them."""


class Console(Protocol):
    def say(self, text: str) -> None: ...

    def status(self, text: str) -> None:
        """Shows what is running now, until the next message."""

    def finished(self, report: Report) -> None: ...

    def failed(self, text: str) -> None:
        """Hears of an error that is also being raised."""


class Terminal:
    def __init__(self) -> None:
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        self._write(f"{text}\n")

    def status(self, text: str) -> None:
        if self._live:
            self._write(text[: shutil.get_terminal_size().columns - 1] + "\r")

    def finished(self, report: Report) -> None:
        self.say(str(report))

    def failed(self, text: str) -> None:
        self.status("")

    def _write(self, text: str) -> None:
        with self._lock:
            sys.stdout.flush()
            sys.stderr.write("\x1b[K" * self._live + text)
            sys.stderr.flush()


class Relay:
    """Passes everything to the `cupola` command, around pip and whatever else hides output."""

    def __init__(self, path: str) -> None:
        self._path = path

    def say(self, text: str) -> None:
        self._send("say", text)

    def status(self, text: str) -> None:
        self._send("status", text)

    def finished(self, report: Report) -> None:
        self._send("report", vars(report))

    def failed(self, text: str) -> None:
        self._send("error", text)

    def _send(self, kind: str, value: object) -> None:
        with open(self._path, "ab", buffering=0) as file:
            file.write(json.dumps([kind, value]).encode() + b"\n")


def open_console() -> Console:
    path = os.environ.get(EVENTS_VARIABLE, "")
    return Relay(path) if os.path.isfile(path) else Terminal()
