"""Reads and writes the words of a command, as far as the dialects agree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path

from cupola.command.arguments import option_awaiting_value
from cupola.model.project import Flags, Macro

_DEPENDENCY_FLAG = re.compile(
    r"-MM?D|-MP|-M[FTQ].*|--generate-(?:nonsystem-)?dependencies-with-compile"
)
NEEDS_ONE_STEP = r".*-Xpreprocessor.*|.*-Wp,(?:.*,)?(?!-[DUI]).*"
"""What gcc passes to its preprocessor reaches the compiler too, unless those two run apart."""
PASSES_ON = re.compile(r"-X\w+|--\w+-options")
"""The options that hand the next word to another tool."""


def as_flags(items: Iterable[str]) -> Flags:
    """Splits an item that holds both an option and its value, such as `"-Xcompiler -fopenmp"`."""
    flags: list[str] = []
    for item in filter(None, map(str.strip, items)):
        words = item.split(maxsplit=1)
        is_option = re.fullmatch(r"--[\w-]+", words[0]) or option_awaiting_value(words[0])
        flags += words if is_option else [item]
    return tuple(flags)


def as_operand(path: Path | str) -> str:
    """A path that no program could take for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)


def response_file(words: Sequence[str]) -> str:
    """The text from which gcc, clang and binutils read these words as `@file`."""
    return "\n".join(re.sub(r"(\W)", r"\\\1", word) for word in words)


def macro_flag(macro: Macro) -> str:
    if macro.value is None:
        return f"-U{macro.name}"
    return f"-D{macro.name}={macro.value}"


def grouped(flags: Sequence[str]) -> list[Flags]:
    """Each flag, after any option that passes it on. Left alone, that would take the next flag."""
    words = iter(flags)
    return [(flag, *islice(words, 1)) if PASSES_ON.fullmatch(flag) else (flag,) for flag in words]


def without_dependency_flags(flags: Sequence[str]) -> list[str]:
    """The engine needs every header listed, and where it asked; -MMD would leave some out."""
    return [
        flag
        for before, group in pairwise([("",), *grouped(flags)])
        if not _DEPENDENCY_FLAG.fullmatch(group[-1]) and before[-1] not in ("-MF", "-MT", "-MQ")
        for flag in group
    ]


def option_values(flags: Sequence[str], options: Sequence[str]) -> Iterator[str]:
    """The values of those options, whether joined to them or following them."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        for option in options:
            if flag.startswith(option):
                yield flag[len(option) :].removeprefix("=") or following
