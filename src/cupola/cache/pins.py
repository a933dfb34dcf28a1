"""Keeps eviction away from the just-in-time binaries that running processes use.

A process has a shared lock on a file beside each one, from before it loads the binary. The lock
stays afterwards, since a program may be run later, and since on NFS a library that another machine
removes is taken from under those who have it loaded.
"""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from cupola.process.locks import flock, open_lock_file

_PIN = ".in-use"
# Each costs a descriptor, and a search for the best kernel loads thousands.
_MOST_PINS = 64

_pins: dict[Path, int] = {}
"""Maps each pinned folder to its descriptor, the latest last."""
_loaded: set[Path] = set()


def pin(binary: Path) -> bool:
    """Returns False if the binary has been evicted, or is being evicted now."""
    folder = binary.parent
    try:
        os.utime(folder)
        descriptor = open_lock_file(folder / _PIN)
    except OSError:
        return binary.is_file()
    granted = flock(descriptor, shared=True)
    _unpin(folder)
    if granted:
        _pins[folder] = descriptor
    else:
        os.close(descriptor)
    for oldest in list(_pins)[:-_MOST_PINS]:
        _unpin(oldest)
    return granted is not False and binary.is_file()


def note_loaded(binary: Path) -> None:
    """Lets this process's own eviction take a module that it has no more need to open."""
    _loaded.add(binary.parent)


def remove_unless_pinned(folder: Path, *, unused_for: float) -> bool:
    """Without shared locks, a folder used in the last `unused_for` seconds counts as pinned."""
    if folder in _loaded:
        _unpin(folder)
    try:
        used = folder.stat()
        descriptor = open_lock_file(folder / _PIN)
        try:
            os.utime(folder, ns=(used.st_atime_ns, used.st_mtime_ns))
            granted = flock(descriptor)
            if granted is False or (granted is None and time.time() - used.st_mtime < unused_for):
                return False
            # The binary goes first, so that whoever makes a new pin finds it gone.
            for path in set(folder.iterdir()) - {folder / _PIN}:
                path.unlink()
        finally:
            os.close(descriptor)
    except OSError:
        # Windows refuses to remove a library that is loaded.
        return False
    shutil.rmtree(folder, ignore_errors=True)
    return True


def _unpin(folder: Path) -> None:
    # Unlocking would end the pin of a forked child too, which has the same binary loaded.
    with suppress(KeyError):
        os.close(_pins.pop(folder))
