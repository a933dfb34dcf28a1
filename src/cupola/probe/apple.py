"""Works out which Macs a build is for, and finds their OpenMP."""

from __future__ import annotations

import platform
import re
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from cupola.model.errors import CupolaError
from cupola.model.project import Usage
from cupola.model.settings import invalid, variable
from cupola.model.toolchain import Torch

# Before this, the system's C++ library lacks parts of C++17, such as <filesystem>.
_OLDEST = (10, 15)
_OLDEST_ON_ARM = (11, 0)
_OPENMP_HOMES = ("/opt/homebrew/opt/libomp", "/usr/local/opt/libomp", "/opt/local")


class Macs(NamedTuple):
    cpus: tuple[str, ...]
    oldest: tuple[int, int]
    """The deployment target."""

    @property
    def version_flag(self) -> str:
        return "-mmacosx-version-min={}.{}".format(*self.oldest)

    @property
    def wheel_platform(self) -> str:
        major, minor = self.oldest
        if major > 10 and minor:
            # Installers know no minor version from 11 on, so the tag is rounded up.
            major, minor = major + 1, 0
        return f"macosx_{major}_{minor}_{'universal2' if len(self.cpus) > 1 else self.cpus[0]}"


def find_macs(
    environ: Mapping[str, str], flags: Iterable[str] = (), *, all_of_pythons: bool = False
) -> Macs:
    """`flags` are the project's own, which may ask for a later macOS."""
    _, pythons, cpu = sysconfig.get_platform().split("-", 2)
    cpus = [cpu if cpu in ("arm64", "x86_64") else platform.machine()]
    if all_of_pythons and cpu == "universal2":
        cpus = ["arm64", "x86_64"]
    if given := variable(environ, "ARCHFLAGS"):
        if not re.fullmatch(r"(?:-arch\s+(?:arm64|x86_64)(?:\s+|$))+", given.value):
            raise invalid(given, '"-arch arm64", "-arch x86_64" or both')
        cpus = sorted(set(given.value.split()[1::2]))
    oldest = max(_release(pythons), _OLDEST)
    if given := variable(environ, "MACOSX_DEPLOYMENT_TARGET"):
        if not re.fullmatch(r"[1-9]\d(?:\.\d{1,2}){0,2}", given.value):
            raise invalid(given, "a version of macOS, such as 11.0")
        oldest = _release(given.value)
    asked = re.findall(r"-mmacosx?-version-min=(\d+(?:\.\d+)*)", " ".join(flags))
    oldest = max([oldest, *map(_release, asked)])
    return Macs(tuple(cpus), max(oldest, _OLDEST_ON_ARM) if cpus == ["arm64"] else oldest)


def find_openmp(environ: Mapping[str, str], torch: Torch | None) -> Usage:
    """Finds libomp, which Apple's clang lacks. A process may load only one, so torch's wins."""
    named = variable(environ, "OpenMP_ROOT", "OPENMP_ROOT")
    others = [torch and torch.root, environ.get("CONDA_PREFIX"), sys.prefix, *_OPENMP_HOMES]
    homes = [Path(named.value)] if named else [Path(each) for each in others if each]
    # MacPorts has a folder more.
    for home, inner in ((home, inner) for home in homes for inner in ("", "libomp")):
        include, library = home / "include" / inner, home / "lib" / inner
        if (include / "omp.h").is_file() and (library / "libomp.dylib").is_file():
            return Usage(
                includes=(include,),
                library_folders=(library,),
                libraries=("omp",),
                run_folders=(str(library),),
            )
    raise CupolaError(
        f"there is no libomp in {', '.join(map(str, homes))}",
        fix="brew install libomp, or set OpenMP_ROOT to the folder that has its include and lib",
    )


def _release(text: str) -> tuple[int, int]:
    major, minor, *_ = map(int, [*text.split("."), "0"])
    return major, minor
