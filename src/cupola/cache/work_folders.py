"""Measures and evicts the folders of just-in-time builds.

A work folder is `HOME/cupola/HASH`, where `HOME` is the folder for one module's name. It holds the
`build` folder, inline sources, each binary in a folder under `modules`, and `stamps`.
"""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cupola.cache.pins import remove_unless_pinned
from cupola.process.locks import lock
from cupola.process.reaper import remove

_CLOCK = ".cupola-clock"
"""Every build writes this file first, so it shows that Cupola made the folder."""
_LOCK = re.compile(r"lock(?:\.lease)?")
_BLOCK = 4096
_FOLDERS_AROUND_A_BINARY = 5
_MOST_KEPT = 16
RECENT_SECONDS = 600


class Evictable(NamedTuple):
    last_used: int
    size: int
    remove: Callable[[], bool]
    """Returns False if it is in use, and stays."""


def is_work_folder(path: Path) -> bool:
    """Only those of this user count, since no one else may read or remove what is in them."""
    with suppress(OSError):
        return bool(
            re.fullmatch(r"[0-9a-f]{12}", path.name)
            and path.parent.name == "cupola"
            and not path.is_symlink()
            and (path / _CLOCK).is_file()
            and (sys.platform == "win32" or os.geteuid() in (0, path.stat().st_uid))
        )
    return False


def items(work: Path, *, unused_for: float = RECENT_SECONDS) -> Iterator[Evictable]:
    """The intermediate files are one item, and each binary and stamp is another."""
    with suppress(OSError):
        built = (work / _CLOCK).stat().st_mtime_ns
        size = sum(map(_tree_size, _intermediates(work)))
        yield Evictable(built, size, partial(_evict, work, partial(_remove_intermediates, work)))
    for path in (*_children(work / "stamps"), *_children(work / "modules")):
        with suppress(OSError):
            around = _FOLDERS_AROUND_A_BINARY * _BLOCK if path.is_dir() else 0
            removal = partial(_evict, work, partial(_remove_kept, path, unused_for))
            yield Evictable(path.stat().st_mtime_ns, _tree_size(path) + around, removal)


def size_of(work: Path) -> int:
    return sum(each.size for each in items(work))


def prune(work: Path) -> None:
    """Keeps only the binaries and stamps that were used last. The caller holds the lock."""
    for folder in (work / "modules", work / "stamps"):
        with suppress(OSError):
            for path in sorted(_children(folder), key=os.path.getmtime)[:-_MOST_KEPT]:
                _remove_kept(path, RECENT_SECONDS)


def disk_size(stat: os.stat_result) -> int:
    return math.ceil(stat.st_size / _BLOCK) * _BLOCK


def _evict(work: Path, removal: Callable[[], bool]) -> bool:
    """Runs the removal unless a build is under way, and removes the folder with its last item."""
    if not is_work_folder(work):
        return True
    try:
        with lock(work / "lock", timeout=0):
            removed = removal()
            is_empty = not (_children(work / "modules") or (work / "build").exists())
            if is_empty:
                for name in ("modules", "stamps", _CLOCK, "lock"):
                    remove(work / name)
    except OSError:
        return False
    home = work.parents[1]
    for path in _children(home):
        # This is the link through which libraries find a module of torch's calls.
        with suppress(OSError):
            if (home / os.readlink(path)).is_relative_to(work) and not path.exists():
                path.unlink()
    if is_empty:
        with suppress(OSError):
            for folder in (work, work.parent, home):
                folder.rmdir()
    return removed


def _remove_intermediates(work: Path) -> bool:
    for path in _intermediates(work):
        remove(path)
    return True


def _remove_kept(path: Path, unused_for: float) -> bool:
    if path.is_dir() and not path.is_symlink():
        return remove_unless_pinned(path, unused_for=unused_for)
    remove(path)
    return True


def _intermediates(work: Path) -> list[Path]:
    others = ("modules", "stamps", _CLOCK)
    return [
        each for each in _children(work) if not (each.name in others or _LOCK.fullmatch(each.name))
    ]


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [] if folder.is_symlink() else list(folder.iterdir())
    return []


def _tree_size(path: Path) -> int:
    with suppress(OSError):
        return disk_size(path.lstat()) + sum(map(_tree_size, _children(path)))
    return 0
