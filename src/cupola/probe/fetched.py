"""Finds the toolkits and compilers that `cupola toolkit` has fetched.

They are apart from the cache, which may be emptied at any time. A folder has its name only once it
is complete, and never changes afterwards.
"""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from cupola.model.settings import variable

WITH_LIBRARIES = "-libraries"
"""Ends the name of a toolkit that has cuBLAS and its like."""


def fetched_folder(environ: Mapping[str, str]) -> Path | None:
    """Returns None for a user with no home. Machines of several kinds may share one."""
    machine = f"{sys.platform}-{platform.machine().lower()}"
    if named := variable(environ, "CUPOLA_TOOLKIT_DIR"):
        return Path(os.path.expanduser(named.value), machine).absolute()
    with suppress(RuntimeError):
        usual = user_data_path("cupola", appauthor=False)
        return usual / "toolkits" / machine if usual.is_absolute() else None
    return None


def fetched_toolkits(environ: Mapping[str, str], wanted: tuple[int, int] | None) -> list[Path]:
    """Returns their roots: that of the wanted version first, and then the newest."""

    def preference(prefix: Path) -> tuple[object, ...]:
        version = _version(prefix)
        return version == wanted, version, prefix.name.endswith(WITH_LIBRARIES)

    prefixes = sorted(_prefixes(environ, "cuda"), key=preference, reverse=True)
    return list(map(toolkit_root, prefixes))


def toolkit_root(prefix: Path) -> Path:
    """Returns the folder of a conda environment that holds `bin/nvcc`."""
    return prefix / "Library" if sys.platform == "win32" else prefix


def fetched_programs(environ: Mapping[str, str], name: str) -> list[Path]:
    """Returns `g++`, `gcc` or `ar` of each compiler, the newest first."""
    prefixes = sorted(_prefixes(environ, "gxx"), key=_version, reverse=True)
    return [program for each in prefixes if (program := gcc_program(each, name)).is_file()]


def gcc_program(prefix: Path, name: str) -> Path:
    return prefix / "bin" / f"{platform.machine()}-conda-linux-gnu-{name}"


def _prefixes(environ: Mapping[str, str], kind: str) -> list[Path]:
    folder = fetched_folder(environ)
    return list(folder.glob(f"{kind}-*")) if folder else []


def _version(prefix: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", prefix.name)))
