"""Makes rewritten copies of a project's files, which a compile reads in place of the originals.

A file is copied if it is rewritten, or includes one that is copied. Each copy names its headers by
their paths, so it finds the same ones from its new place. A `#line` gives it the original's name.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cupola.compat.own_files import OwnFile

_LINE_BREAK = re.compile(r"\\?\r?\n")
# For example, `#include GENERIC_FILE`.
_COMPUTED_INCLUDE = re.compile(r"\#[ \t]*include[ \t]+[A-Za-z_]")


class Edit(NamedTuple):
    span: tuple[int, int]
    text: str


class Copy(NamedTuple):
    name: str
    """Is its path in the scratch folder."""
    text: str


def copies(files: Sequence[OwnFile], edits: Mapping[OwnFile, Sequence[Edit]]) -> list[Copy]:
    """Returns the copies in the order of `files`, or none if one might find another header."""
    copied = _with_includers(files, list(edits))
    if any(any(file.matches(_COMPUTED_INCLUDE)) for file in copied):
        return []
    names = {
        file: f"copy{index}/" + re.sub(r"[^\w.]", "_", os.path.basename(file.name), flags=re.ASCII)
        for index, file in enumerate(copied)
    }
    made = []
    for file, name in names.items():
        paths = [
            Edit(span, f'"../{names[header]}"' if header in names else f'"{header.path}"')
            for span, header in file.includes
            if not file.end_of_text_around(span[0])
        ]
        text = _edited(file, [*edits.get(file, ()), *paths])
        made.append(Copy(name, line_directive(1, file.name) + text))
    return made


def line_directive(line: int, name: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", name).replace("\n", r"\n")
    return f'#line {line} "{escaped}"\n'


def _with_includers(files: Sequence[OwnFile], edited: list[OwnFile]) -> list[OwnFile]:
    includers = defaultdict(list)
    for file in files:
        for each in file.includes:
            includers[each.file].append(file)
    found = set(edited)
    while edited:
        new = set(includers[edited.pop()]) - found
        found |= new
        edited += new
    return [file for file in files if file in found]


def _edited(file: OwnFile, edits: Sequence[Edit]) -> str:
    """Keeps every other line at its number. Of two edits that overlap, the first one is made."""
    parts, position = [], 0
    for (start, end), text in sorted(edits, key=lambda each: each.span[0]):
        if start < position:
            continue
        breaks = _LINE_BREAK.findall(file.text, start, end)
        parts += [file.text[position:start], text, *breaks[text.count("\n") :]]
        if text.count("\n") > len(breaks):
            parts += ["\n", line_directive(file.line_of(end), file.name)]
        position = end
    return "".join([*parts, file.text[position:]])
