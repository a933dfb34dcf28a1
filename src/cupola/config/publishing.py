"""Decides whether one of a project's files may go into an sdist, a wheel or an install tree."""

from __future__ import annotations

import enum
import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

from cupola.probe.credentials import (
    holds_credentials,
    is_credentials_folder,
    is_credentials_name,
    may_hold_credentials,
)
from cupola.probe.ignores import Ignores
from cupola.probe.leftovers import is_leftover

TRACKED_LIST = ".cupola-tracked"
"""In an sdist, this file lists the files that were shipped only because git tracked them."""
NEVER_SHIPPED = frozenset(
    ".git .hg .svn __pycache__ .mypy_cache .pytest_cache .ruff_cache .tox .nox".split()  # noqa: SIM905
)
SDIST_TIME = 315532800
"""An sdist's files have this date, unless SOURCE_DATE_EPOCH sets another."""
_MAX_NAMED = 5


class Reason(enum.Enum):
    """Says why a file is withheld."""

    IGNORED = "ignored by git"
    CREDENTIALS = "keys or credentials"
    OUTSIDE = "outside the project"
    LEFTOVER = "Cupola's own build files"


class Publisher:
    """Its methods take normalized paths, relative to the project's root, with forward slashes."""

    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.realpath(root))
        self.ignores = Ignores(root)
        self._withheld: dict[Reason, set[str]] = defaultdict(set)
        self._real_folder = cache(os.path.realpath)
        self._is_leftover = cache(lambda path: is_leftover(self._root / path))
        listing = root / TRACKED_LIST
        if self.ignores.is_sdist and listing.is_file():
            self.ignores.tracked.update(os.fsdecode(listing.read_bytes()).split("\0"))

    def reason_to_withhold(self, path: str, *, needed: bool = False) -> Reason | None:
        """Returns why it is withheld, if it is. A `needed` file is shipped though it is ignored."""
        if is_outside(path):
            return Reason.OUTSIDE
        real = self.real_path(path)
        names = dict.fromkeys([path] if is_outside(real) else [path, real])
        if not needed and self.is_ignored(path):
            return Reason.IGNORED
        if is_outside(real) and not self._is_committed_link(path):
            return Reason.OUTSIDE
        if any(map(self._is_private, names)) or holds_credentials(self._root / real):
            return Reason.CREDENTIALS
        if not needed and any(map(self.is_ignored, names)):
            return Reason.IGNORED
        if not is_outside(real) and any(map(self._is_leftover, _with_folders(real))):
            return Reason.LEFTOVER
        return None

    def allows(self, path: str, *, needed: bool = False) -> bool:
        """Returns whether the file is shipped, and records it for the notes if it is not."""
        if reason := self.reason_to_withhold(path, needed=needed):
            self.withhold(path, reason)
        return reason is None

    def allowed_matches(self, pattern: str, paths: Iterable[str], *, needed: bool) -> list[str]:
        """Returns those of a pattern's matches that are shipped.

        Only a pattern that spells out a link leads outside the project, and only one such as
        `*.pem` takes credentials.
        """
        parts = posixpath.normpath(pattern).split("/")
        start = "/".join(takewhile(lambda part: not glob.has_magic(part), parts))
        names_keys = is_credentials_name(parts[-1].replace("*", "x"))
        found = []
        for path in paths:
            reason = self.reason_to_withhold(path, needed=needed)
            if reason is Reason.OUTSIDE and self._lies_in(path, start):
                reason = Reason.CREDENTIALS if self._is_private(path) else None
            if reason is None or path == start or (reason is Reason.CREDENTIALS and names_keys):
                found.append(path)
            else:
                self.withhold(path, reason)
        return found

    def withhold(self, path: str, reason: Reason) -> None:
        self._withheld[reason].add(path)

    def is_ignored(self, path: str) -> bool:
        return self.ignores.matches(path) and not self._is_tracked(path)

    def depends_on_git(self, path: str) -> bool:
        """Returns whether it would be withheld if git did not track it."""
        is_doubtful = self.ignores.matches(path) or may_hold_credentials(self._root / path)
        return is_doubtful and self._is_tracked(path)

    def real_path(self, path: str) -> str:
        """Returns where it is once links are followed, which is absolute if that is outside."""
        full = self._root / path
        if full.is_symlink():
            real = Path(os.path.realpath(full))
        else:
            real = Path(self._real_folder(full.parent), full.name)
        return from_root(real, self._root)

    def notes(self, archive: str, key: str, shipped: Iterable[str] = ()) -> Iterator[str]:
        """Yields notes on the withheld files. `key` is the key that adds a file to `archive`."""
        kept = {each for path in shipped for each in _with_folders(path)}
        for repository in self.ignores.unanswered:
            yield (
                f"git can't read the repository in {repository}, so {archive} lacks every file "
                "that an ignore rule matches, even a tracked one; see what `git status` says"
            )
        for reason in Reason:
            if paths := sorted(self._withheld[reason] - kept):
                yield (
                    f"left out of {archive}, as {reason.value}: {some_of(paths)}; "
                    f"to ship one, name it in {key}"
                )

    def _is_tracked(self, path: str) -> bool:
        """Counts a file below a tracked link too; callers check its real path separately."""
        if path in self.ignores.tracked or self._has_tracked_link(path):
            return True
        # A file with the date that Cupola gives an sdist's files came with that sdist.
        full = self._root / path
        return self.ignores.is_sdist and full.is_file() and full.stat().st_mtime == SDIST_TIME

    def _is_committed_link(self, path: str) -> bool:
        """Returns whether a tracked link leads to a tracked file of an enclosing repository."""
        real = Path(self.real_path(path))
        return self._has_tracked_link(path) and self.ignores.is_tracked_outside(real)

    def _has_tracked_link(self, path: str) -> bool:
        tracked = self.ignores.tracked.intersection(_with_folders(path))
        return any((self._root / each).is_symlink() for each in tracked)

    def _is_private(self, path: str) -> bool:
        full, parts = self._root / path, path.split("/")
        if any(each in NEVER_SHIPPED or is_credentials_folder(each) for each in parts):
            return True
        if holds_credentials(full):
            return True
        return may_hold_credentials(full) and not self._is_tracked(path)

    def _lies_in(self, path: str, folder: str) -> bool:
        """Returns whether no further link leads from that folder to somewhere else."""
        real = os.path.realpath(self._root / folder)
        return Path(os.path.realpath(self._root / path)).is_relative_to(real)


def from_root(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def is_outside(path: str) -> bool:
    return path.split("/")[0] == ".." or os.path.isabs(path)


def some_of(paths: list[str]) -> str:
    rest = len(paths) - _MAX_NAMED
    return ", ".join(paths[:_MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _with_folders(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
