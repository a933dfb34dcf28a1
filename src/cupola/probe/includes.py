"""Finds, without a compiler, the files that sources may include from their own folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_DIRECTIVE = re.compile(r"(?m)(?:^|\*/)[ \t\ufeff]*#[ \t]*(\w+)(.*)")
_WRITTEN_NAME = re.compile(r'\s*(?:/\*.*?\*/\s*)*(?:"([^"\0]+)"|<([^>\0]+)>)')
HEADER_NAME = re.compile(r"(?<![\w./+-])[\w./+-]+\.(?:cuh?|h|hh|[hcit]pp|hxx|hip|in[cl]|def)\b")


class IncludeClosure:
    """The files that sources may include, ignoring `#if` and trying each name in every folder.

    So a copy of just these files, links and folders answers each lookup as the original does.
    """

    def __init__(self, sources: Iterable[Path], search: Sequence[Path], flags: str = "") -> None:
        """`flags` may name headers too, as the values of macros."""
        self.files: dict[Path, bytes] = {}
        """The contents of the files, by their real paths."""
        self.links: dict[Path, Path] = {}
        self.folders = {each.resolve() for each in search if each.is_dir()}
        self.computing: set[Path] = set()
        """The folders of the files that have a computed include, as in `#include MACRO`."""
        self._search = list(self.folders)
        self._in_macros = set(HEADER_NAME.findall(flags))
        self._tried: set[tuple[Path, str]] = set()
        waiting = {(each.parent.resolve(), each.name) for each in sources}
        while waiting:
            self._tried |= waiting
            waiting = {each for folder, name in waiting for each in self._visit(folder, name)}
            if self.computing:
                folders = (*self.computing, *self._search)
                waiting |= {(folder, name) for folder in folders for name in self._in_macros}
            waiting -= self._tried

    @property
    def looked_at(self) -> list[Path]:
        """Returns the paths that decide the result. It holds until one comes, goes or changes."""
        return sorted({*self.files, *(folder / name for folder, name in self._tried)})

    def _visit(self, folder: Path, name: str) -> Iterator[tuple[Path, str]]:
        path = folder / name
        if os.path.isabs(name) or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return
        real = folder
        for part in Path(name).parts:
            self.folders.add(folder := real)
            real = (folder / part).resolve()
            if (folder / part).is_symlink():
                self.links[folder / part] = real
        data = self.files.setdefault(real, real.read_bytes())
        text = re.sub(r"\\\r?\n", "", os.fsdecode(data)).replace("\r", "\n")
        for directive, rest in _DIRECTIVE.findall(text):
            includes = directive in ("include", "include_next", "import")
            if includes and (written := _WRITTEN_NAME.match(rest)):
                beside = [folder] if written[1] else []
                yield from ((each, written[1] or written[2]) for each in (*beside, *self._search))
                continue
            self._in_macros.update(HEADER_NAME.findall(rest))
            if includes or "has_include" in rest:
                self.computing.add(folder)
