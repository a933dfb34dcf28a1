"""Reads and writes the flags on which the compilers' dialects agree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from cupola.command.arguments import Argument, option_awaiting_value, option_values, parse, unparse
from cupola.command.options import Phase
from cupola.model.project import Flags, Macro, Target

NEEDS_ONE_STEP = r".*-Xpreprocessor.*|.*-Wp,(?:.*,)?(?!-[DUI]).*"
"""What gcc passes to its preprocessor reaches the compiler too, unless those two run apart."""


def flags_if(condition: bool, *flags: str) -> Flags:
    return flags if condition else ()


def forwarded(option: str, flags: Iterable[str]) -> list[str]:
    """Puts an option such as `-Xlinker` before each flag. Unlike `-Wl,`, that splits no value."""
    return [word for flag in flags for word in (option, flag)]


def as_flags(items: Iterable[str]) -> Flags:
    """Splits an item that holds both an option and its value, such as `"-Xcompiler -fopenmp"`."""
    flags: list[str] = []
    for item in filter(None, map(str.strip, items)):
        words = item.split(maxsplit=1)
        is_option = re.fullmatch(r"--[\w-]+", words[0]) or option_awaiting_value(words[0])
        flags += words if is_option else [item]
    return tuple(flags)


def as_operand(path: Path | str) -> str:
    """Spells the path so that no program could take it for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)


def response_file(words: Sequence[str]) -> str:
    """Returns the text from which gcc, clang and binutils read these words as `@file`."""
    return "\n".join(re.sub(r"(\W)", r"\\\1", word) for word in words)


def macro_flag(macro: Macro) -> str:
    if macro.value is None:
        return f"-U{macro.name}"
    return f"-D{macro.name}={macro.value}"


def libraries_of(target: Target) -> tuple[str, ...]:
    return (*target.usage.libraries, *option_values(target.usage.flags.link, ["-l"]))


def without_dependency_flags(flags: Sequence[str]) -> list[str]:
    """The engine needs every header listed in its own depfile, and -MMD would leave some out."""
    kept = []
    for before, argument in pairwise([Argument(("",)), *parse(flags)]):
        # The option may be forwarded, and then so is its value: -Xcompiler -MF -Xcompiler a.d
        phases = [each.option.phase for each in (argument, *parse(argument.words[-1:]))]
        if Phase.DEPFILE not in phases and before.words[-1] not in ("-MF", "-MT", "-MQ"):
            kept.append(argument)
    return unparse(kept)
