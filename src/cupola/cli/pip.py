"""Calls this environment's pip, so that the user's indexes and credentials apply."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence

from cupola.model.errors import CupolaError
from cupola.model.system import as_text

_LINES_SHOWN = 8


def run_pip(
    arguments: Sequence[str], environ: Mapping[str, str], *, check: bool = True
) -> list[str]:
    """The end of pip's complaint, or nothing if it succeeded."""
    done = subprocess.run(
        [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments],
        env=environ,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=False,
    )
    lines = [line for line in as_text(done.stderr).splitlines() if not line.startswith("WARNING")]
    complaint = lines[-_LINES_SHOWN:] if done.returncode else []
    if done.returncode and check:
        raise CupolaError(
            f"pip {arguments[0]} failed",
            evidence=complaint,
            fix="mend what pip reports, and run this again",
        )
    return complaint
