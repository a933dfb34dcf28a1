"""Tells which of a project's files git ignores, also where git itself can't answer."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from cupola.probe.git import git, listed_files, repository_of

_IGNORED = ("--others", "--ignored", "--exclude-standard", "--directory")
_EXCLUDES_FILE = re.compile(r'(?im)^\s*(?:\[core\]\s*)?excludesfile\s*=\s*"?([^"#;\n]*)')


class _Pattern:
    """One line of a .gitignore. Unlike pathspec's, it matches a path but not what lies below it."""

    def __init__(self, line: str) -> None:
        text = line if line.endswith("\\ ") else line.rstrip(" ")
        self._for_folders = text.endswith("/")
        text = text.removesuffix("/")
        self._compiled = next(iter(GitIgnoreSpec.from_lines([text]).patterns))
        self.ignores = self._compiled.include
        self._parts = text.removeprefix("!").split("/")

    def matches(self, parts: tuple[str, ...], *, is_folder: bool) -> bool:
        if self._for_folders and not is_folder:
            return False
        if len(self._parts) == 1:
            return self._matches(parts[-1:])
        if "**" not in self._parts:
            return len(parts) == len(list(filter(None, self._parts))) and self._matches(parts)
        last = self._parts[-1]
        return self._matches(parts) and ("\\" in last or fnmatchcase(parts[-1], last))

    def _matches(self, parts: tuple[str, ...]) -> bool:
        return self._compiled.match_file("/".join(parts)) is not None


class _Rules(NamedTuple):
    """One file of patterns, the last first, and the folder from which they start."""

    base: Path
    patterns: list[_Pattern]

    def verdict(self, path: Path, *, is_folder: bool) -> bool | None:
        parts = path.relative_to(self.base).parts
        found = (each for each in self.patterns if each.matches(parts, is_folder=is_folder))
        return next((each.ignores for each in found), None)


class Ignores:
    """Answers for one project. Paths are relative to its root, with forward slashes."""

    def __init__(self, root: Path) -> None:
        self._root = root = Path(os.path.realpath(root))
        self._repository = repository_of(root)
        self.tracked: set[str] = set()
        """The tracked files, with those of each nested repository that was asked about."""
        self.unanswered: list[Path] = []
        """The repositories about which git could not answer."""
        self._ignored_by_git: set[str] = set()
        self._rules_in = cache(self._read_rules_in)
        self.matches = cache(self._matches)
        self._ask_git("")
        self.is_sdist = (root / "PKG-INFO").is_file() and not (
            self.tracked or self._repository == root
        )
        """Whether the project is an unpacked sdist, rather than a checkout begun from one."""
        self._outer = [*self._rules_above(), *self._excludes(self._repository or root)]
        if self._repository != root and not self.tracked and self._hide_the_project(self._outer):
            # A repository that ignores the whole project has no say about its files.
            self._ignored_by_git.clear()
            self.unanswered.clear()
            own = self._global_excludes(root)
            self._outer = [each for each in own if not self._hide_the_project([each])]

    def is_tracked_outside(self, path: Path) -> bool:
        """Returns whether the project's repository tracks this file, or any in this folder."""
        return path in self._tracked_in_repository

    @cached_property
    def _tracked_in_repository(self) -> set[Path]:
        if not (top := self._repository):
            return set()
        names = map(Path, listed_files(top, "--recurse-submodules") or ())
        return {top / each for each in {up for name in names for up in (name, *name.parents)}}

    def _matches(self, path: str) -> bool:
        """Returns whether a rule matches it or a folder above it, be it tracked or not."""
        parent = posixpath.dirname(path)
        rules = self._rules_in(parent)
        if (parent and self.matches(parent)) or path in self._ignored_by_git:
            return True
        return _ignore(rules, self._root / path, is_folder=os.path.isdir(self._root / path))

    def _read_rules_in(self, folder: str) -> list[_Rules]:
        """Returns the rules for a folder's entries, the strongest first."""
        path = self._root / folder
        own = _read(path / ".gitignore", path)
        if not folder:
            return [*own, *self._outer]
        above = self._rules_in(posixpath.dirname(folder))
        if os.path.lexists(path / ".git"):
            self._ask_git(f"{folder}/")
            return [*own, *above, *self._excludes(path)]
        return [*own, *above]

    def _ask_git(self, prefix: str) -> None:
        folder = self._root / prefix
        tracked = listed_files(folder, "--recurse-submodules")
        if tracked is None:
            top = repository_of(folder)
            # uv puts an empty .git file above the sdists that it unpacks, only to stop git.
            if top and ((top / ".git").is_dir() or _text(top / ".git")):
                self.unanswered.append(top)
            return
        self.tracked.update(prefix + each for each in tracked)
        # git also lists a folder that holds only ignored files, so its folders prove nothing.
        ignored = listed_files(folder, *_IGNORED) or set()
        self._ignored_by_git.update(prefix + each for each in ignored if not each.endswith("/"))

    def _rules_above(self) -> Iterator[_Rules]:
        for folder in self._root.parents:
            if self._repository and not folder.is_relative_to(self._repository):
                break
            yield from _read(folder / ".gitignore", folder)

    def _excludes(self, top: Path) -> list[_Rules]:
        return [*_read(_git_folder(top) / "info/exclude", top), *self._global_excludes(top)]

    def _global_excludes(self, top: Path) -> list[_Rules]:
        if self.is_sdist and not self.unanswered:
            # The installing user's own habits must not take files out of another's package.
            return []
        home = Path(os.path.expanduser("~"))
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git")
        named = [git(top, "config", "--path", "--get", "core.excludesFile").strip()]
        if self.unanswered or not named[0]:
            files = [_git_folder(top) / "config", home / ".gitconfig", settings / "config"]
            files += map(Path, filter(None, [os.environ.get("GIT_CONFIG_GLOBAL")]))
            named += (
                name.strip() for each in files for name in _EXCLUDES_FILE.findall(_text(each))
            )
        paths = [top / os.path.expanduser(each) for each in named if each] or [settings / "ignore"]
        return [rules for each in paths for rules in _read(each, top)]

    def _hide_the_project(self, rules: list[_Rules]) -> bool:
        folders = (self._root, *self._root.parents)
        return _ignore(rules, self._root / "pyproject.toml", is_folder=False) or any(
            _ignore(rules, each, is_folder=True) for each in folders
        )


def _ignore(rules: list[_Rules], path: Path, *, is_folder: bool) -> bool:
    verdicts = (
        each.verdict(path, is_folder=is_folder) for each in rules if each.base in path.parents
    )
    return next((each for each in verdicts if each is not None), False)


def _git_folder(top: Path) -> Path:
    """Finds git's folder. In a submodule or a linked work tree, `.git` is a file that names it."""
    folder = top / (_text(top / ".git").removeprefix("gitdir:").strip() or ".git")
    return folder / _text(folder / "commondir").strip()


def _read(file: Path, base: Path) -> list[_Rules]:
    patterns = []
    for line in reversed(_text(file).splitlines()):
        # git passes over a pattern that it can't read.
        with suppress(ValueError, re.error):
            if line.strip(" /!") and not line.startswith("#"):
                patterns.append(_Pattern(line))
    return [_Rules(base, patterns)] if patterns else []


def _text(file: Path) -> str:
    with suppress(OSError, ValueError):
        # PowerShell's `>>` appends UTF-16, and those lines too were meant to keep files private.
        return file.read_text("utf-8-sig", "ignore").replace("\0", "")
    return ""
