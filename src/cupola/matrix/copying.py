"""Gives a cell its own copy of a project, since a `setup.py` may build among its sources."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path

from cupola.probe.git import listed_files, repository_of
from cupola.probe.ignores import Ignores

# Anything larger is taken for data, and is linked.
_MOST_BYTES = 64 << 20
_MOST_IGNORED_FILES = 20_000


def copy_project(project: Path, mirror: Path) -> Path:
    """Returns the copy, which has the project's own absolute path below `mirror`.

    The repository that tracks the project is copied with it. Its neighbours are linked, so that
    `../` still leads where it did.
    """
    project = project.resolve()
    top = (repository_of(project) if listed_files(project) else None) or project

    def mirrored(path: Path) -> Path:
        return mirror / path.relative_to(path.anchor)

    mirrored(top).parent.mkdir(parents=True)
    _copy_folder(top, mirrored(top), _Shared(top, project, mirror))
    for folder in top.parents:
        with suppress(OSError):
            for entry in folder.iterdir():
                if not os.path.lexists(mirrored(entry)):
                    mirrored(entry).symlink_to(entry)
    return mirrored(project)


class _Shared:
    """Chooses what all cells share, rather than copy."""

    def __init__(self, top: Path, project: Path, mirror: Path) -> None:
        self._top, self._project, self._mirror = top, project, mirror.resolve()
        self._ignores = Ignores(top)

    def __contains__(self, path: Path) -> bool:
        if not os.access(path, os.R_OK):
            return True
        if not path.is_dir():
            return not path.is_file() or path.stat().st_size > _MOST_BYTES
        if self._project.is_relative_to(path):
            return False
        is_environment = (path / "pyvenv.cfg").is_file() or (path / "conda-meta").is_dir()
        if path.name == ".git" or is_environment or self._mirror.is_relative_to(path):
            return True
        is_ignored = self._ignores.matches(path.relative_to(self._top).as_posix())
        return is_ignored and any(islice(path.rglob("*"), _MOST_IGNORED_FILES, None))


def _copy_folder(source: Path, copy: Path, shared: _Shared) -> None:
    copy.mkdir()
    for entry in source.iterdir():
        if entry.is_symlink():
            (copy / entry.name).symlink_to(os.readlink(entry))
        elif entry in shared:
            # Windows lets few accounts make links.
            with suppress(OSError):
                (copy / entry.name).symlink_to(entry)
        elif entry.is_dir():
            _copy_folder(entry, copy / entry.name, shared)
        else:
            shutil.copy2(entry, copy)
