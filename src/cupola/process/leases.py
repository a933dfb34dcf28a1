"""Provides a lock for file systems that have none, as Lustre and NFS are often mounted.

The lock is a folder with one file, which names its holder. Renaming a folder succeeds only onto one
that is absent or empty, so one process wins. A dead holder's file is removed by its own name, so
two processes that both find it dead can't remove each other's.
"""

from __future__ import annotations

import errno
import itertools
import os
import shutil
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from cupola.model.errors import CupolaError

_RENEWAL_SECONDS = 1.0
_EXPIRY_SECONDS = 30.0


class Lease:
    def __init__(self, lock_file: Path) -> None:
        self._folder = lock_file.with_name(f"{lock_file.name}.lease")
        self._first_seen: dict[tuple[str, bytes], float] = {}

    def try_acquire(self, held: ExitStack) -> bool:
        """If it succeeds, the lease lasts until `held` is closed."""
        with suppress(FileNotFoundError):
            for holder in self._folder.iterdir():
                if not self._has_ended(holder):
                    return False
                holder.unlink()
        name = f"{_process_table()}_{os.getpid()}_{_start_time(os.getpid())}_{os.urandom(8).hex()}"
        (offer := self._folder.with_name(f".{name}")).mkdir()
        try:
            (offer / name).touch()
            offer.rename(self._folder)
        except OSError as error:
            shutil.rmtree(offer, ignore_errors=True)
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        ended = threading.Event()
        renewing = threading.Thread(target=_renew, args=(self._folder / name, ended), daemon=True)
        renewing.start()
        held.callback(self._release, self._folder / name, os.getpid())
        held.callback(renewing.join)
        held.callback(ended.set)
        return True

    def _has_ended(self, holder: Path) -> bool:
        table, pid, started, *_ = *holder.name.split("_"), "", ""
        if table and table == _process_table() and pid.isdecimal():
            return _start_time(int(pid)) != started
        # The clocks of two machines may differ, so only this one's measures the silence.
        since = self._first_seen.setdefault((holder.name, holder.read_bytes()), time.monotonic())
        return time.monotonic() - since > _EXPIRY_SECONDS

    def _release(self, own: Path, owner: int) -> None:
        if os.getpid() != owner:
            return
        try:
            own.unlink()
        except FileNotFoundError:
            raise CupolaError(
                f"another build took over {self._folder.parent} while this one was suspended",
                evidence=["its file system has no locks"],
                fix="build again",
            ) from None
        with suppress(OSError):
            self._folder.rmdir()


def _renew(own: Path, ended: threading.Event) -> None:
    counts = itertools.count()
    while not ended.wait(_RENEWAL_SECONDS):
        with suppress(OSError), own.open("r+") as file:
            file.write(str(next(counts)))


def _process_table() -> str:
    """Names the processes that this one can see: those of one boot and container, on Linux."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}-{os.stat('/proc/self/ns/pid').st_ino}-{os.getuid()}"
    return ""


def _start_time(pid: int) -> str:
    """Tells a process from a later one with its number. It is empty for one that has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        state, started = fields[0], fields[19]
        return "" if state == "Z" else started
    return ""
