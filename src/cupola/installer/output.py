"""Runs a program with its output in a log, which `--verbose` shows as it grows."""

import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cupola.model.system import as_text
from cupola.process.watchdog import started

Echo = Callable[[str], None]
_POLL_SECONDS = 0.1


def run_logged(argv: Sequence[str], log: Path, echo: Echo | None, **options: Any) -> int:
    """Returns the exit status. The options are those of `subprocess.Popen`."""
    # A pipe would stay open for as long as any server that the program starts, such as sccache's.
    with (
        log.open("wb") as written,
        log.open("rb") as read,
        started(argv, stdout=written, stderr=written, **options) as process,
    ):
        if echo is None:
            return process.wait()
        unfinished = b""
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            *lines, unfinished = (unfinished + read.read()).split(b"\n")
            for line in lines:
                echo(as_text(line).rstrip())
        if unfinished:
            echo(as_text(unfinished))
        return process.returncode
