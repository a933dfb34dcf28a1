"""Asks git about a project."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from cupola.process.forks import forks_delayed

# Inside a git hook, these would point every question at the hook's repository.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git(folder: Path, *arguments: str) -> str:
    """Returns what it prints, or nothing if it fails or is not installed."""
    return _run(folder, arguments) or ""


def listed_files(folder: Path, *options: str) -> set[str] | None:
    """Returns the paths that `git ls-files` gives, or None if git can't answer."""
    answer = _run(folder, ("ls-files", "-z", *options))
    return None if answer is None else set(filter(None, answer.split("\0")))


def repository_of(folder: Path) -> Path | None:
    """Returns the top folder of the work tree that holds `folder`, without running git."""
    return next((up for up in (folder, *folder.parents) if os.path.lexists(up / ".git")), None)


def _run(folder: Path, arguments: tuple[str, ...]) -> str | None:
    environ = dict(os.environ)
    if repository_of(folder.absolute()):
        environ = {name: value for name, value in environ.items() if name not in _REDIRECTING}
    try:
        with forks_delayed():
            done = subprocess.run(
                ["git", *arguments], cwd=folder, env=environ, capture_output=True, check=True
            )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)
