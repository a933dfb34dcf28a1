"""Asks programs about themselves."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cupola.model.system import as_text
from cupola.process.forks import forks_delayed

_TIMEOUT_SECONDS = 60


def ask(argv: Sequence[str | Path], environ: Mapping[str, str]) -> tuple[bool, str]:
    """Returns whether the command succeeded, and all that it printed or why it could not run."""
    try:
        with forks_delayed():
            done = subprocess.run(
                argv,
                env={**environ, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, as_text(done.stdout)


def first_bytes(path: Path | str, count: int) -> bytes:
    """Returns nothing if the file can't be read."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read(count)
    return b""


def identity(programs: Iterable[Path]) -> str:
    """Returns text that changes when one of the programs is replaced."""
    found = [(path.resolve(), path.stat()) for path in programs if path.is_file()]
    return ";".join(f"{path}:{stat.st_size}:{changed_at(stat)}" for path, stat in found)


def changed_at(stat: os.stat_result) -> int:
    """Returns when the file last changed. On Windows, `st_ctime` is when it was made."""
    return max(stat.st_ctime_ns, stat.st_mtime_ns) if sys.platform == "win32" else stat.st_ctime_ns
