"""Ends a command's child processes and removes its temporary files, even after `kill -9`.

The children stay in the terminal's process group, since pip, git and a user's own command may read
from it. A second process waits on a pipe, and cleans up when the command's end closes that pipe.
"""

from __future__ import annotations

import atexit
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from cupola.process import reaper


@contextmanager
def started(argv: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a process, which ends with all its descendants if it still runs after the block."""
    watchdog = _watchdog()
    with subprocess.Popen(argv, **options) as process:
        _tell(watchdog, "add", process.pid)
        try:
            yield process
        finally:
            if process.poll() is None:
                reaper.end_trees([process.pid])
            _tell(watchdog, "drop", process.pid)


@contextmanager
def removed_if_killed(path: Path) -> Iterator[Path]:
    _tell(_watchdog(), "add", str(path.absolute()))
    try:
        yield path
    finally:
        _tell(_watchdog(), "drop", str(path.absolute()))


@contextmanager
def temporary_folder(prefix: str = "cupola-") -> Iterator[Path]:
    with removed_if_killed(Path(tempfile.mkdtemp(prefix=prefix))) as folder:
        try:
            yield folder
        finally:
            reaper.remove(folder)


@cache
def _watchdog() -> subprocess.Popen[bytes]:
    # In a session of its own, it survives a kill of the command's whole process group.
    process = subprocess.Popen(
        [sys.executable, "-I", reaper.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd=Path(sys.executable).anchor,
        start_new_session=True,
    )
    atexit.register(process.communicate)
    return process


def _tell(watchdog: subprocess.Popen[bytes], action: str, subject: int | str) -> None:
    assert watchdog.stdin is not None
    with suppress(OSError):
        watchdog.stdin.write(json.dumps([action, subject]).encode() + b"\n")
