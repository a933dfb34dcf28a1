"""Calls this environment's pip, so that the user's indexes and credentials apply."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.system import as_text
from cupola.process.watchdog import started, temporary_folder

_LINES_SHOWN = 8


def run_pip(arguments: Sequence[str], environ: Mapping[str, str], temp: Path | None = None) -> None:
    """`temp` takes pip's temporary files, for a caller that wants them."""
    with (
        temporary_folder() as scratch,
        started(
            [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments],
            env={**environ, "TMPDIR": str(temp or scratch)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process,
    ):
        _, errors = process.communicate()
    if process.returncode:
        lines = [line for line in as_text(errors).splitlines() if not line.startswith("WARNING")]
        raise CupolaError(
            f"pip {arguments[0]} failed",
            evidence=lines[-_LINES_SHOWN:],
            fix="fix what pip reports, and run this again",
        )
