"""Makes the patterns that torch's tables share. `names` is a pattern too, such as `A | B`."""

from __future__ import annotations

import re
from collections.abc import Iterable


def word(names: str) -> str:
    return rf"\b (?: {names} ) \b"


def any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, texts))


def include_of(headers: str) -> str:
    return rf"""\# [ \t]* include [ \t]* ["<] (?: {headers} ) [">]"""


def definition_of(names: str) -> str:
    """Matches `#define NAME`, `struct NAME {`, and a function's `NAME(int first`."""
    return rf"""
          \# [ \t]* define [ \t]+ (?: {names} ) \b
        | \b (?: struct | class | using ) \s+ (?: {names} ) \s* [{{:=]
        | \b (?: {names} ) \s* \( \s* (?: const \s+ )? \w+ \s+ \w+ \s* [,)]
    """
