"""Writes files atomically, so that no reader sees half of one."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cupola.model.settings import invalid, variable

_EARLIEST_ZIP_TIME = 315532800
_LATEST_ZIP_TIME = 4354819198


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is renamed to `path` if the block raises nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Threads share a process id, and so may containers that share a folder.
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, data: bytes, *, private: bool = False) -> None:
    """Leaves the file alone if it is right already. Only its owner can read a `private` one."""
    is_right = path.is_file() and path.read_bytes() == data
    if not is_right or (private and path.stat().st_mode & stat.S_IROTH):
        _replace(path, data, 0o600 if private else 0o666)


def write_private(path: Path, text: str) -> None:
    """Replaces the file with one that only this user may read."""
    _replace(path, text.replace("\n", os.linesep).encode(errors="replace"), 0o600)


def _replace(path: Path, data: bytes, mode: int) -> None:
    with replacing(path) as partial:
        partial.touch(mode, exist_ok=False)
        partial.write_bytes(data)


def mode_of(source: Path | bytes) -> int:
    """Returns one of two modes, so that the umask leaves no trace."""
    runs = source.startswith(b"#!") if isinstance(source, bytes) else source.stat().st_mode & 0o100
    return 0o755 if runs else 0o644


def content_of(source: Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()


def archive_time(environ: Mapping[str, str]) -> int:
    given = variable(environ, "SOURCE_DATE_EPOCH")
    if given and not given.value.isdecimal():
        raise invalid(given, "a number of seconds since 1970")
    return min(max(int(given.value) if given else 0, _EARLIEST_ZIP_TIME), _LATEST_ZIP_TIME)
