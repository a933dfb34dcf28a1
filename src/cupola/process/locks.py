"""Takes file locks. A lock ends with its process, and no forked child keeps it."""

from __future__ import annotations

import errno
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cupola.process.forks import forks_delayed, withheld_from_forks
from cupola.process.leases import Lease

if sys.platform != "win32":
    import fcntl

_POLL_SECONDS = 0.05
_MOST_RETRIES = 10


class LockBusyError(TimeoutError):
    """Another process or thread still had the lock when the time was up."""


@contextmanager
def lock(
    path: Path, say: Callable[[str], None] | None = None, *, timeout: float = math.inf
) -> Iterator[None]:
    """Keeps out other processes and threads. The holder may unlink the file as its last act."""
    deadline = time.monotonic() + timeout
    lease = Lease(path)
    with ExitStack() as held:
        while not _try_lock(path, lease, held):
            if time.monotonic() >= deadline:
                raise LockBusyError(errno.ETIMEDOUT, "it is locked", str(path))
            if say:
                say(f"note: waiting for another build in {path.parent}")
                say = None
            time.sleep(_POLL_SECONDS)
        yield


def open_lock_file(path: Path) -> int:
    """Opens it for writing if it may, since NFS grants an exclusive lock only then."""
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not path.is_file():
            raise
        return os.open(path, os.O_RDONLY)


def flock(descriptor: int, *, shared: bool = False) -> bool | None:
    """Returns whether the lock was granted at once, or None if the file system has no locks."""
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        # Lustre, NFS and FUSE each have their own number for "not supported".
        return False if error.errno in (errno.EWOULDBLOCK, errno.EACCES) else None
    return True


def _try_lock(path: Path, lease: Lease, held: ExitStack, retries: int = _MOST_RETRIES) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with forks_delayed(), ExitStack() as attempt:
            if not _acquire(path, lease, attempt):
                return False
            held.push(attempt.pop_all())
    except (FileNotFoundError, FileExistsError):
        if not retries:
            raise
        # The last holder may have removed the file and its folders just now.
        return _try_lock(path, lease, held, retries - 1)
    return True


if sys.platform == "win32":

    def _acquire(path: Path, lease: Lease, attempt: ExitStack) -> bool:
        from filelock import FileLock, Timeout

        with suppress(Timeout):
            attempt.enter_context(FileLock(path, timeout=0))
            return True
        return False

else:

    def _acquire(path: Path, lease: Lease, attempt: ExitStack) -> bool:
        descriptor = open_lock_file(path)
        attempt.callback(os.close, descriptor)
        attempt.enter_context(withheld_from_forks(descriptor))
        granted = flock(descriptor)
        if granted is None:
            return lease.try_acquire(attempt)
        if granted:
            attempt.callback(_unlock, descriptor)
        return granted and os.path.samestat(os.fstat(descriptor), path.stat())

    def _unlock(descriptor: int) -> None:
        """Closing is not enough, since a child that C code forked still has the descriptor."""
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
