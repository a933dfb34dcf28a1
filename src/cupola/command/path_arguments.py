"""Finds the path arguments of a command: the files and folders that it may name.

Compilers and linkers have too many spellings to list, so every part of a word is taken for a path.
One too many costs a look at the disk. One too few could leave a build stale.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise, product
from pathlib import Path

from cupola.command.options import OPTIONS, Arity, Value, spellings
from cupola.model.steps import SCRATCH, Step
from cupola.model.system import as_text

# MSVC takes a slash for the dash.
_JOINED_OPTIONS = tuple(
    start + each.name[1:]
    for each in OPTIONS
    if each.arity is Arity.JOINED and each.value not in (Value.TEXT, Value.OUTPUT)
    for start in "-/"
)
_PREFIX_OPTIONS = spellings("-iprefix")
_NAMES_NO_INPUT = re.compile(r"-D|-f\w+-prefix-map=")
_READS_FLAGS = re.compile("|".join(spellings("-optf", "-specs", "--config")))
_FILE_OF_FLAGS = re.compile(rf"(?:^|[=, ])(?:@|(?:{_READS_FLAGS.pattern})[= ])(.+)")


def words_of(step: Step) -> Iterator[str]:
    """Yields the words of the command and of its generated files, but not its output."""
    yield from (each for each in step.argv if each != step.written)
    for name, text in step.scratch_files:
        yield f"{SCRATCH}{os.sep}{name}"
        if name.endswith(".rsp"):
            words = re.findall(r"(?s)(?:\\.|[^\\\n])+", text)
            yield from (re.sub(r"(?s)\\(.)", r"\1", each) for each in words)
        else:
            yield f"-D{text}"


def paths_in(words: Iterable[str], root: Path) -> set[str]:
    """Returns every path that the words may name, whether or not it exists."""
    words = _with_files_of_flags(words, root)
    parts = {part for word in words for part in _parts(word, root)}
    prefixes = {
        part
        for option, value in pairwise([*words, ""])
        if option.startswith(_PREFIX_OPTIONS)
        for part in (*_parts(option, root), value)
    }
    # The value of -iwithprefix continues one of these.
    parts |= set(map("".join, product(prefixes, parts)))
    return {os.path.join(root, part) for part in parts if part and not part.startswith("-")}


def _with_files_of_flags(words: Iterable[str], root: Path) -> list[str]:
    """Adds the words of the response, specs and config files that any of these names."""
    found = [each for each in words if SCRATCH not in each and not _NAMES_NO_INPUT.match(each)]
    opened: set[str] = set()
    for before, word in pairwise(chain([""], found)):
        named = [word] if _READS_FLAGS.fullmatch(before) else _FILE_OF_FLAGS.findall(word)
        for name in sorted({part for each in named for part in _parts(each, root)} - opened):
            opened.add(name)
            with suppress(OSError, ValueError):
                text = as_text((root / name).read_bytes()).replace(SCRATCH, "")
                found += text.split()
                found += shlex.split(text)
    return found


def _parts(word: str, root: Path) -> Iterator[str]:
    """The project's folder stays whole, or `job@2` would name its neighbour `job`."""
    word = word.replace(str(root), "\x01")
    parts = {word, word.partition("=")[2], *re.split("[=,@]", word), *re.split("[=,@\"' ]", word)}
    for part in [each for each in parts if each.startswith(_JOINED_OPTIONS)]:
        parts.update(map(part.removeprefix, _JOINED_OPTIONS))
    return (part.replace("\x01", str(root)) for part in parts)
