"""Finds the launcher that the user named."""

from __future__ import annotations

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from typing import NamedTuple

from cupola.model.errors import CupolaError
from cupola.model.settings import Launcher
from cupola.probe.programs import ask

_OLDEST = {
    "sccache": ((0, 13), "takes no preprocessed files, and may give stale objects for nvcc"),
    "ccache": ((4, 7), "does not tell when its remote storage fails"),
}
_INSTALL = {
    "sccache": "pip install sccache",
    "sccache-dist": "pip install sccache",
    "bwrap": "apt install bubblewrap",
}


class Installed(NamedTuple):
    name: str
    path: str
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name} {'.'.join(map(str, self.version))}"

    @property
    def objection(self) -> str:
        """Says why it must not be used, if it is too old."""
        oldest, reason = _OLDEST.get(self.name, ((0, 0), ""))
        if self.version >= oldest:
            return ""
        return f"{self} is not used, since it {reason}; install {oldest[0]}.{oldest[1]} or later"


def find_launcher(launcher: Launcher, environ: Mapping[str, str]) -> Installed:
    if sys.platform != "linux":
        raise CupolaError(
            f"Cupola drives {launcher.name} on Linux only", fix="unset CUPOLA_LAUNCHER"
        )
    path = find_program(launcher.program, environ, "CUPOLA_LAUNCHER")
    works, text = ask([path, "--version"], environ)
    if not (works and (found := re.search(r"\d+(?:\.\d+)+", text))):
        raise CupolaError(
            f"{path} does not work as {launcher.name}",
            evidence=text.strip().splitlines()[-3:],
            fix="install it again, or unset CUPOLA_LAUNCHER",
        )
    return Installed(launcher.name, path, tuple(map(int, found[0].split("."))))


def find_program(program: str, environ: Mapping[str, str], needed_by: str) -> str:
    """Looks on `PATH`, and where pip puts it in an environment that is not active."""
    folders = os.pathsep.join([environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    if found := shutil.which(os.path.expanduser(program), path=folders):
        return os.path.abspath(found)
    name = os.path.basename(program)
    raise CupolaError(
        f"{needed_by} needs {program}, but there is no such program",
        fix=f"install it ({_INSTALL.get(name, f'apt install {name}')})",
    )
