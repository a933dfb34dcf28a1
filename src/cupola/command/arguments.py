"""Parses a compiler's command by the table of options, and prints it back unchanged."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from cupola.command.options import OPTIONS, Arity, Option, Value
from cupola.model.steps import Dialect

_UNKNOWN = Option("")
_BY_SPELLING = {name: each for each in OPTIONS for name in (each.name, *each.aliases)}
# The longest name wins, so that `-isystem-after` is not `-isystem` with a folder.
_JOINED = sorted((each.name for each in OPTIONS if each.arity is Arity.JOINED), reverse=True)
_FORWARDING = re.compile(r"-X\w+|--\w+-options")


class Argument(NamedTuple):
    """An option with its value, or any other single word, whose option then has no name."""

    words: tuple[str, ...]
    option: Option = _UNKNOWN
    value: str = ""

    @property
    def name(self) -> str:
        return self.option.name

    @property
    def spelling(self) -> str:
        """The option's name as it was written."""
        written = self.words[0].partition("=")[0]
        return written if written in self.option.aliases else self.name

    def with_value(self, value: str) -> Argument:
        """Returns the same option, spelled the same way, with another value."""
        last = self.words[-1].removesuffix(self.value) + value
        return Argument((*self.words[:-1], last), self.option, value)


def parse(
    words: Iterable[str], dialect: Dialect = Dialect.GNU, only: Collection[str] | None = None
) -> list[Argument]:
    """Options of other dialects are recognized too, since projects share flags between compilers.

    With `only`, other options stay single words, so `-Xcompiler -Iinclude` shows its `-I`.
    """
    arguments = []
    remaining = iter(words)
    for word in remaining:
        option, value = _recognize(word, dialect is Dialect.NVCC)
        if only is not None and option.name not in only:
            arguments.append(Argument((word,)))
        elif value is None:
            following = tuple(islice(remaining, 1))
            arguments.append(Argument((word, *following), option, "".join(following)))
        else:
            arguments.append(Argument((word,), option, value))
    return arguments


def unparse(arguments: Iterable[Argument]) -> list[str]:
    return [word for argument in arguments for word in argument.words]


def option_values(words: Iterable[str], names: Collection[str]) -> Iterator[str]:
    """Yields the values of the options with these main names, however they are spelled."""
    return (each.value for each in parse(words, only=names) if each.name)


def take(
    words: Iterable[str], names: Collection[str], dialect: Dialect = Dialect.GNU
) -> tuple[list[str], list[Argument]]:
    """Returns the words without the options of these main names, and those options."""
    arguments = parse(words, dialect, only=names)
    others = unparse(each for each in arguments if not each.name)
    return others, [each for each in arguments if each.name]


def option_awaiting_value(word: str) -> Option | None:
    """Returns the option that this word spells, if its value is the next word."""
    option, value = _recognize(word, for_nvcc=True)
    return option if value is None else None


@lru_cache(maxsize=4096)
def _recognize(word: str, for_nvcc: bool) -> tuple[Option, str | None]:
    """Returns the word's option and value. The value is None if it is the next word."""
    spelling, equals, value = word.partition("=")
    option = _BY_SPELLING.get(spelling)
    if option is None and _FORWARDING.fullmatch(spelling):
        option = Option(spelling, Arity.SEPARATE, Value.FLAGS)
    if option and (for_nvcc or not option.nvcc_only):
        return option, value if equals or option.arity is Arity.NONE else None
    for name in filter(word.startswith, _JOINED):
        option = _BY_SPELLING[name]
        # nvcc joins a value only to a one-letter name, and forwards `-isystemdir` to the host.
        is_joinable = len(name) == 2 if for_nvcc else not option.nvcc_only
        if is_joinable:
            return option, word.removeprefix(name)
    return _UNKNOWN, ""
