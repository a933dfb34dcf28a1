"""Puts the repairs in place before the script's first line runs."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.settings import Settings
from cupola.setup_py import gpu
from cupola.setup_py.script import Script


@cache
def start(path: str) -> None:
    script = Script(Path(path))
    # A bad setting is for the build to report.
    with suppress(CupolaError):
        if Settings.from_variables(os.environ).repair:
            gpu.install(script)
