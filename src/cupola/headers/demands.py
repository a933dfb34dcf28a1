"""What the code outside the library asks of it. The analysis sees nothing else of that code."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from cupola.headers.contents import Spaces, contents
from cupola.headers.library import Marks, marks
from cupola.headers.outline import Scope
from cupola.headers.running import Hints, hints
from cupola.headers.shapes import declares_in_another_scope
from cupola.headers.text import Origin, Section, UnsureError
from cupola.headers.uses import Use, foreign_uses, uses

_REFLECTS = re.compile(
    r"\bstd\s*::\s*source_location\b|\bsource_location\s*::|__builtin_COLUMN|\^\^"
)
_LIBRARY_NAME = re.compile(r"\b(?:at|c10|caffe2|torch|pybind11|fmt)\s*::")


class Start(NamedTuple):
    scope: Scope | None
    """Where its lookups begin. None is anywhere."""
    uses: set[Use]
    hints: Hints = Hints()
    foreign: bool = False
    """Whether it is a system header's, which names nothing of the library."""


class Demands(NamedTuple):
    spaces: Spaces
    marks: Marks
    starts: list[Start]


def demands(section: Section, words: set[str]) -> Demands:
    """`words` are the library's identifiers: no other name can lead into it."""
    return Demands(contents(section).spaces, marks(section), list(_starts(section, words)))


def pragma_starts(section: Section, words: set[str]) -> list[Start]:
    named = section.pragmas
    return [Start(None, _among(uses(" ".join(named)), words))] if named else []


def refuse_reflection(code: str) -> None:
    if _REFLECTS.search(code):
        raise UnsureError("it uses std::source_location or reflection, which see the text itself")


def _starts(section: Section, words: set[str]) -> Iterator[Start]:
    yield from pragma_starts(section, words)
    if not contents(section).places:
        return
    if section.origin is Origin.SYSTEM and (by_scope := _foreign(section)) is not None:
        yield from (Start(scope, _among(found, words), foreign=True) for scope, found in by_scope)
        return
    refuse_reflection(section.code)
    for scope, code in _by_scope(section).items():
        joined = "\n".join(code)
        yield Start(scope, _among(uses(joined), words), hints(joined, words))
        for each in filter(declares_in_another_scope, code):
            yield Start(None, _among(uses(each), words))


def _among(found: Iterable[Use], words: Collection[str]) -> set[Use]:
    return {use for use in found if use.name in words}


def _by_scope(section: Section) -> dict[Scope, list[str]]:
    by_scope = defaultdict(list)
    for place in contents(section).places:
        by_scope[place.scope].append(place.code)
    return by_scope


@cache
def _foreign(section: Section) -> list[tuple[Scope, frozenset[Use]]] | None:
    """The uses in a system header, unless it knows of torch."""
    by_scope = _by_scope(section)
    names = " ".join(f"{name}::" for scope in by_scope for name in scope)
    names += " ".join(f"{each.target}::" for each in contents(section).spaces.nominations)
    found = [(scope, foreign_uses(tuple(code))) for scope, code in by_scope.items()]
    names += " ".join({f"{use.qualifier}::" for _, each in found for use in each})
    return None if _LIBRARY_NAME.search(names) else found
