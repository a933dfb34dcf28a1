"""Rewrites nvcc's flags into one spelling, so that the rest of Cupola sees what nvcc would."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import parse
from cupola.model.errors import CupolaError
from cupola.model.project import Flags, LanguageFlags, Project, Target
from cupola.model.steps import Dialect
from cupola.model.system import as_text

_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,])+')


class NvccFlags:
    """Gives options their main names, splits lists into one option each, and reads `-optf`."""

    def __init__(self, root: Path, build_folder: Path) -> None:
        self.files_read: list[Path] = []
        self._root = root
        self._build_folder = build_folder

    def of_project(self, project: Project) -> Project:
        return replace(project, targets=tuple(map(self._of_target, project.targets)))

    def spelt_out(self, flags: Sequence[str]) -> Flags:
        return tuple(self._words(flags, ()))

    def _of_target(self, target: Target) -> Target:
        def changed(flags: LanguageFlags) -> LanguageFlags:
            return replace(flags, cuda=self.spelt_out(flags.cuda))

        return replace(
            target,
            usage=replace(target.usage, flags=changed(target.usage.flags)),
            inherited=changed(target.inherited),
            files={path: replace(it, flags=changed(it.flags)) for path, it in target.files.items()},
            device_link=target.device_link and self.spelt_out(target.device_link),
        )

    def _words(self, flags: Sequence[str], open_files: tuple[Path, ...]) -> Iterator[str]:
        for words, option, value in parse(flags, Dialect.NVCC):
            if not option.is_list:
                yield from words
            elif option.name in ("-D", "-U"):
                # A macro's value may hold commas, which the planner tells from those of a list.
                yield option.name + value
            else:
                for item in self._items(value):
                    if option.name == "-optf":
                        yield from self._options_file(self._root / item, open_files)
                    elif len(option.name) == 2:
                        yield option.name + item
                    else:
                        yield from (option.name, item)

    def _items(self, value: str) -> list[str]:
        """Splits a list at its commas, except those in the project's folder or an existing path."""
        if os.path.exists(self._root / value):
            return [value]
        for folder in (self._build_folder, self._root):
            if "," in str(folder) and '"' not in value:
                value = value.replace(str(folder), f'"{folder}"')
        return [item.replace('"', "") for item in _LIST_ITEM.findall(value)]

    def _options_file(self, path: Path, open_files: tuple[Path, ...]) -> Iterator[str]:
        if path.is_relative_to(self._build_folder) or not path.is_file():
            # One of the build's own commands may write it.
            yield from ("-optf", str(path))
            return
        if path.resolve() in open_files:
            raise CupolaError(f"nvcc's options file {path} names itself", fix="remove that option")
        self.files_read.append(path)
        words = shlex.shlex(as_text(path.read_bytes()), posix=True)
        words.whitespace_split, words.commenters, words.quotes = True, "", '"'
        words.escape = "" if os.name == "nt" else "\\"
        try:
            flags = list(words)
        except ValueError as error:
            raise CupolaError(
                f"nvcc's options file {path} ends inside a quotation", fix="close its quotes"
            ) from error
        yield from self._words(flags, (*open_files, path.resolve()))
