"""Rewrites nvcc's flags into one spelling, so that the rest of Cupola sees what nvcc would."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.project import Flags, LanguageFlags, Project, Target
from cupola.model.system import as_text

_SHORT_NAMES = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--library": "-l",
    "--library-path": "-L",
    "--pre-include": "-include",
    "--system-include": "-isystem",
    "--options-file": "-optf",
}
_JOINED = ("-D", "-U", "-I", "-L", "-l")
# These look like -l with a library's name.
_OTHER_OPTIONS = re.compile(r"-(?:lib|link|lineinfo|ldir|lto|ltoir)(?:=.*)?")
_PASSES_ON = re.compile(r"-X\w+|--\w+-options")
_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,])+')


class NvccFlags:
    """Options get their short names, lists one option per item, and options files are read."""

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
        words = iter(flags)
        for flag in words:
            option, value = _split(flag)
            if _PASSES_ON.fullmatch(flag):
                yield from (flag, next(words, ""))
            elif not option:
                yield flag
            elif option in ("-D", "-U"):
                # A macro's value may hold commas, which the planner tells from those of a list.
                yield option + (value or next(words, ""))
            else:
                for item in self._items(value or next(words, "")):
                    if option == "-optf":
                        yield from self._options_file(self._root / item, open_files)
                    else:
                        yield from [option + item] if option in _JOINED else [option, item]

    def _items(self, value: str) -> list[str]:
        """A comma in the name of the project's folder, or of a path that exists, parts nothing."""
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


def _split(flag: str) -> tuple[str, str]:
    """The short name of an option that takes a list, and any value that is joined to it."""
    name, _, value = flag.partition("=")
    if name in _SHORT_NAMES or name in _SHORT_NAMES.values():
        return _SHORT_NAMES.get(name, name), value
    if flag[:2] in _JOINED and not _OTHER_OPTIONS.fullmatch(flag):
        return flag[:2], flag[2:]
    return "", ""
