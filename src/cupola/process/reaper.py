"""Cleans up for `watchdog`, which starts it as a script. It imports nothing of Cupola.

Each line of its input adds or drops a process id or a path. At the end of the input, it ends the
processes that are left, with their descendants, and then removes the paths.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

_GRACE_SECONDS = 3
_POLL_SECONDS = 0.05


def end_trees(roots: Collection[int]) -> None:
    """Asks these processes and their descendants to end, and kills those that don't."""
    if not roots:
        return
    if sys.platform == "win32":
        _send(signal.SIGTERM, _with_descendants(roots))
    else:
        tree = _stopped_tree(roots)
        _send(signal.SIGTERM, tree)
        _send(signal.SIGCONT, tree)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (tree := _with_descendants(tree)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        _send(signal.SIGKILL, _stopped_tree(tree))
        for root in roots:
            # If it led a group of its own, that has the descendants whose parents had ended.
            with suppress(OSError):
                os.killpg(root, signal.SIGKILL)


def remove(path: str | Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.unlink(path)


def _stopped_tree(roots: Collection[int]) -> set[int]:
    """A process that went on running could start a child that nobody knows of."""
    stopped: set[int] = set()
    while found := _with_descendants({*roots, *stopped}) - stopped:
        _send(signal.SIGSTOP, found)
        stopped |= found
    return stopped


def _with_descendants(roots: Collection[int]) -> set[int]:
    """Returns the roots and their descendants, less those that have ended."""
    parents = _parents()
    tree = parents.keys() & set(roots)
    while children := {pid for pid, parent in parents.items() if parent in tree} - tree:
        tree |= children
    return tree


def _parents() -> dict[int, int]:
    """Returns the parent of each process, less those that have ended and await their parent."""
    parents = {}
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, ValueError):
                fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2]
                state, parent = fields.split()[:2]
                if state != b"Z":
                    parents[int(name)] = int(parent)
    else:
        import psutil

        for process in psutil.process_iter(["ppid", "status"]):
            if process.info["status"] != psutil.STATUS_ZOMBIE:
                parents[process.pid] = process.info["ppid"]
    return parents


def _send(number: int, pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _main() -> None:
    # On Windows it shares the console, and must outlast Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    subjects: set[int | str] = set()
    for action, subject in map(json.loads, sys.stdin.buffer):
        if action == "add":
            subjects.add(subject)
        else:
            subjects.discard(subject)
    try:
        end_trees([each for each in subjects if isinstance(each, int)])
    finally:
        for path in (each for each in subjects if isinstance(each, str)):
            remove(path)


if __name__ == "__main__":
    _main()
