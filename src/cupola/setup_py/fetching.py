"""Supplies the build requirements that a script does not declare, or pins to a bygone release.

They go into a temporary folder, so the user's environment stays as it is.
"""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from cupola.engine.console import EVENTS_VARIABLE, open_console
from cupola.model.errors import CupolaError
from cupola.model.system import as_text
from cupola.setup_py.handlers import import_would_stop
from cupola.setup_py.script import Script

PACKAGES = {
    **{each: each for each in ("cffi", "nanobind", "ninja", "numpy", "packaging", "psutil")},
    **{each: each for each in ("pybind11", "requests", "scipy", "six", "toml", "tomli", "tqdm")},
    "cmake": "cmake<4",
    "cpuinfo": "py-cpuinfo",
    "Cython": "Cython",
    "cython": "Cython",
    "git": "GitPython",
    "jinja2": "Jinja2",
    "pyximport": "Cython",
    "setuptools_rust": "setuptools-rust",
    "setuptools_scm": "setuptools-scm",
    "skbuild": "scikit-build",
    "typing_extensions": "typing-extensions",
    "versioneer": "versioneer",
    "wheel": "wheel",
    "yaml": "PyYAML",
}
"""Maps a module to its package. No other is fetched: anyone may own the name of a module.

CMake 4 refuses projects that were written for releases before 3.5.
"""
_LINES_SHOWN = 4


class _Undeclared:
    """Comes last among the finders, and so is asked only for what no other finds."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        script = self._script
        if path is not None:
            return None
        beside = PathFinder.find_spec(name, [str(script.folder)])
        # A folder such as `cmake` without an `__init__.py` is seldom the module that is meant.
        if beside and (beside.loader or name not in PACKAGES) and import_would_stop(script, name):
            script.note("put the script's folder on sys.path, as `python setup.py` does")
            sys.path.append(str(script.folder))
        elif name in PACKAGES and import_would_stop(script, name):
            supply(script, PACKAGES[name])
        else:
            return None
        return PathFinder.find_spec(name)


def fetch_build_eggs(
    script: Script, fetch: Callable[..., list[object]], distribution: object, given: object
) -> list[object]:
    """Serves `setup_requires` where no build backend does, and scripts that call it themselves."""
    from setuptools.errors import BaseError

    from cupola.installer.build_pins import loosened, why_outdated

    fetched = []
    for requirement in importlib.import_module("setuptools._reqs").parse(given):
        loose, reason = str(loosened(requirement)), why_outdated(requirement)
        if requirement.name == "torch" and _has_another_torch(requirement):
            loose, reason = "torch", "the module must match the torch that will import it"
        if not reason:
            try:
                fetched += fetch(distribution, [str(requirement)])
                continue
            except BaseError:
                if loose == str(requirement):
                    raise
                reason = "that could not be installed"
        fetched += fetch(distribution, [loose])
        what = f"took {loose} in place of {requirement}, since {reason}"
        script.note(what, script.place_of(requirement.name))
    return fetched


def _has_another_torch(requirement: Any) -> bool:
    versions = [each.version for each in metadata.distributions(name="torch")]
    return bool(versions) and not requirement.specifier.contains(versions[0], prereleases=True)


def supply(script: Script, package: str) -> Path:
    folder = _folder() / f"requirement-{package.partition('<')[0]}"
    if not folder.is_dir():
        _fetch(package, folder, script.place())
    script.note(f"fetched {package} for this build alone, since the script needs it")
    # What the environment has comes first.
    sys.path.append(str(folder))
    os.environ.update(search_paths(folder, os.environ))
    return folder


@cache
def _folder() -> Path:
    """Returns a folder that all the runs of the script in one build share, if there is one."""
    from cupola.probe.places import folder_until_exit

    events = Path(os.environ.get(EVENTS_VARIABLE, ""))
    return events.parent if events.is_file() else folder_until_exit("cupola-")


def search_paths(folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    added = {"PATH": folder / "bin", "PYTHONPATH": folder}
    return {
        name: os.pathsep.join(filter(None, [environ.get(name), str(last)]))
        for name, last in added.items()
    }


def _fetch(package: str, folder: Path, place: str) -> None:
    with TemporaryDirectory(dir=folder.parent) as scratch:
        target = Path(scratch, "packages")
        pip = [sys.executable, "-m", "pip", "install", "--no-user", f"--target={target}", package]
        done = subprocess.run(pip, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            error = CupolaError(
                f"{place} needs {package}, which is not installed and could not be fetched",
                evidence=as_text(done.stderr).strip().splitlines()[-_LINES_SHOWN:],
                fix=f"pip install '{package}'",
            )
            # The script may catch the error, and end with a message of its own.
            open_console().failed(error)
            raise error
        target.rename(folder)


def install(script: Script) -> None:
    sys.meta_path.append(_Undeclared(script))
