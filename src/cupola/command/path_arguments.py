"""The files and folders that a command may name, in whichever way.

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

from cupola.model.steps import SCRATCH, Step
from cupola.model.system import as_text

_JOINED_OPTION = re.compile(
    r"^[-/](?:[ILFTB]|external:I|imsvc|iquote|idirafter|iframework|(?:cxx-)?isystem(?:-after)?"
    r"|i(?:with)?prefix(?:before)?)"
)
_NAMES_NO_INPUT = re.compile(r"-D|-f\w+-prefix-map=")
_READS_FLAGS = re.compile(r"--?options-file|-optf|--?specs|--config")
_FILE_OF_FLAGS = re.compile(rf"(?:^|[=, ])(?:@|(?:{_READS_FLAGS.pattern})[= ])(.+)")


def words_of(step: Step) -> Iterator[str]:
    """With those of its generated files, and without its output."""
    yield from (each for each in step.argv if each != step.written)
    for name, text in step.scratch_files:
        yield f"{SCRATCH}{os.sep}{name}"
        if name.endswith(".rsp"):
            words = re.findall(r"(?s)(?:\\.|[^\\\n])+", text)
            yield from (re.sub(r"(?s)\\(.)", r"\1", each) for each in words)
        else:
            yield f"-D{text}"


def paths_in(words: Iterable[str], root: Path) -> set[str]:
    """Whether or not they exist."""
    words = _with_files_of_flags(words, root)
    parts = {part for word in words for part in _parts(word, root)}
    prefixes = {
        part
        for option, value in pairwise([*words, ""])
        if option.startswith(("-iprefix", "--include-prefix"))
        for part in (*_parts(option, root), value)
    }
    # The value of -iwithprefix continues one of these.
    parts |= set(map("".join, product(prefixes, parts)))
    return {os.path.join(root, part) for part in parts if part and not part.startswith("-")}


def _with_files_of_flags(words: Iterable[str], root: Path) -> list[str]:
    """The words, and those of the response, specs and config files that any of them names."""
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
    pieces = [word, word.partition("=")[2], *re.split("[=,@]", word), *re.split("[=,@\"' ]", word)]
    for piece in pieces:
        for part in (piece, _JOINED_OPTION.sub("", piece)):
            yield part.replace("\x01", str(root))
