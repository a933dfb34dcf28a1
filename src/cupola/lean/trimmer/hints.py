"""Guesses from its text which names some code uses as variables, constructs or derives from."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer.outline import NAME, head_of

_VARIABLE = re.compile(
    r"""(?: \b(?!return\b|throw\b|case\b|else\b|sizeof\b) \w+\b | > )  # Tensor
        (?: \s*[&*]+\s* | \s+ ) ([A-Za-z_]\w*) \s* (?=[,)=;{:\[])      # & self,""",
    re.VERBOSE | re.ASCII,
)
# `struct Layer : public Module {`
_BASES = re.compile(r"\b(?:struct|class)\b[^;{}()]{0,200}?[^:]:([^:][^;{}]*)\{")
# `Tensor const &`, `Tensor::` or `unique_ptr<Tensor>`
_POINTED_AT = re.compile(r"\b\w+\b(?:\s+const)?\s*(?:[*&]|::)|[pP]tr<[\w\s:]*>(?!\s*::)", re.ASCII)


class UsageHints(NamedTuple):
    """Records how code outside the library uses names."""

    variables: frozenset[str] = frozenset()
    constructed: frozenset[str] = frozenset()
    bases: frozenset[str] = frozenset()


def hints(code: str, words: Collection[str]) -> UsageHints:
    """Returns the hints about `words` only."""
    groups = variables(code), named_by_value(code), base_names(code)
    return UsageHints(*(frozenset(name for name in group if name in words) for group in groups))


@cache
def named_by_value(code: str) -> frozenset[str]:
    """Returns the names used other than through a pointer. Such classes count as constructed."""
    return frozenset(NAME.findall(_POINTED_AT.sub(" ", code)))


@cache
def base_names(code: str) -> list[str]:
    found = _BASES.findall(code) if "struct" in code or "class" in code else ()
    return NAME.findall(" ".join(found))


@cache
def without_declarator(member: str, class_name: str) -> str:
    """Drops the name of a constructor or destructor, which constructs nothing."""
    head = head_of(member).partition("(")[0]
    return member[len(head) :] if head.rstrip().endswith(class_name) else member


@cache
def variables(code: str) -> set[str]:
    """Returns the names that appear somewhere in the code where no function's name could."""
    return set(_VARIABLE.findall(code))
