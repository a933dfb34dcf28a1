"""Checks whether the folders that a module was built from hold the same files here."""

from __future__ import annotations

import importlib.util
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cupola.files.digests import file_digest


@dataclass(frozen=True)
class Folder:
    """A folder as a manifest records it, with the ways in which another machine can find it."""

    files: dict[str, str] = field(default_factory=dict)
    """The digests by name."""
    is_searched: bool = False
    """Whether a new file in it could take the place of one that was read."""
    base: int | None = None
    """Which of the call's own folders holds it. Such a folder must come with the module."""
    package: str = ""
    """The Python package that holds it."""
    inside: str = ""
    """Its path from that base or package."""
    absolute: str = ""
    from_current: str = ""
    """Its path from the current folder, if the call's paths start there."""
    is_binder: bool = False
    """It holds nanobind, pybind11 or Cupola's own header, which come with Cupola in any version."""

    def places(self, bases: Sequence[Path]) -> Iterator[Path]:
        if self.base is not None:
            yield bases[self.base] / self.inside
        if self.package:
            yield from (each / self.inside for each in package_folders(self.package))
        yield from (Path(each).absolute() for each in (self.absolute, self.from_current) if each)


class Lookup:
    """Finds which of the names that a build looked up are files in a folder."""

    def __init__(self, names: Iterable[str]) -> None:
        self.digest = cache(file_digest)
        self._by_first_part = defaultdict(list)
        for name in names:
            self._by_first_part[name.partition("/")[0].lower()].append(name)

    def files_in(self, place: Path, known: Collection[str], *, is_searched: bool) -> dict[str, str]:
        names = set(known)
        if is_searched:
            with suppress(OSError):
                # Many file systems ignore letter case.
                entries = {"..", *map(str.lower, os.listdir(place))}
                for first in entries & self._by_first_part.keys():
                    names.update(self._by_first_part[first])
        digests = {name: self.digest(place / name) for name in sorted(names)}
        return {name: digest for name, digest in digests.items() if digest}


def changed_file(
    folders: Sequence[Folder],
    names: Iterable[str],
    bases: Sequence[Path],
    can_build: Callable[[], bool],
) -> Path | None:
    """Returns a file that would make a build here differ.

    A serving machine may lack any file from outside the call's own folders. That counts only where
    another file of that name would be read instead. It may also have files of its own there, and
    another version of a binder. Those count only if it could build the module.
    """
    lookup = Lookup(names)
    absent: list[tuple[Path, str, str]] = []
    present = defaultdict(set)
    for folder in folders:
        missing: dict[str, Path] = {}
        found: set[str] = set()
        for place in folder.places(bases):
            now = lookup.files_in(place, folder.files, is_searched=folder.is_searched)
            for name, digest in now.items():
                is_new_outside = folder.base is None and name not in folder.files
                is_incidental = folder.is_binder or is_new_outside
                if digest != folder.files.get(name) and (not is_incidental or can_build()):
                    return place / name
                present[name].add(digest)
            found.update(now)
            missing |= {name: place / name for name in folder.files.keys() - now.keys()}
        for name in missing.keys() - found:
            if folder.base is not None:
                return missing[name]
            absent.append((missing[name], name, folder.files[name]))
    replaced = (path for path, name, digest in absent if present[name] - {digest})
    return next(replaced, None)


def package_folders(name: str) -> list[Path]:
    """Returns where a top-level package is, without importing it."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            return [Path(each).absolute() for each in spec.submodule_search_locations or ()]
    return []
