"""What the code outside the library asks of it. The analysis sees nothing else of that code."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer import pragmas
from cupola.lean.trimmer.contents import Spaces, contents
from cupola.lean.trimmer.estimate import Hints, hints
from cupola.lean.trimmer.library import Marks, marks
from cupola.lean.trimmer.outline import Scope
from cupola.lean.trimmer.shapes import declares_in_another_scope
from cupola.lean.trimmer.text import Origin, Section
from cupola.lean.trimmer.uses import SystemUses, Use, system_uses, uses

_LIBRARY_NAME = re.compile(r"\b(?:at|c10|caffe2|torch|pybind11|fmt)\s*::")


class Start(NamedTuple):
    scope: Scope | None
    """Where its lookups begin. None is anywhere."""
    uses: set[Use]
    """All that it may use. These decide what stays."""
    probable: set[Use]
    """Those of them that decide which functions keep their bodies."""
    hints: Hints = Hints()
    system: bool = False
    """Whether it is from a system header that does not spell the library's namespaces."""


class Roots(NamedTuple):
    spaces: Spaces
    marks: Marks
    starts: list[Start]


def demands(section: Section, words: set[str]) -> Roots:
    """`words` are the library's identifiers: no other name can lead into it."""
    return Roots(contents(section).spaces, marks(section), list(_starts(section, words)))


def pragma_starts(section: Section, words: set[str]) -> list[Start]:
    named = [each for each in section.pragmas if pragmas.may_name_a_declaration(each)]
    return [_anywhere(" ".join(named), words)] if named else []


def _starts(section: Section, words: set[str]) -> Iterator[Start]:
    yield from pragma_starts(section, words)
    if not contents(section).places:
        return
    by_scope = _by_scope(section)
    if section.origin is Origin.SYSTEM and (found := _system_uses(section)) is not None:
        for scope, (possible, probable) in found:
            yield Start(scope, _among(possible, words), _among(probable, words), system=True)
        # Through an alias, a global declaration may still belong to the library's namespaces.
        elsewhere = by_scope.get((), [])
    else:
        for scope, code in by_scope.items():
            joined = "\n".join(code)
            used = _among(uses(joined), words)
            yield Start(scope, used, used, hints(joined, words))
        elsewhere = [place.code for place in contents(section).places]
    for each in filter(declares_in_another_scope, elsewhere):
        yield _anywhere(each, words)


def _anywhere(code: str, words: set[str]) -> Start:
    used = _among(uses(code), words)
    return Start(None, used, used)


def _among(found: Iterable[Use], words: Collection[str]) -> set[Use]:
    return {use for use in found if use.name in words}


def _by_scope(section: Section) -> dict[Scope, list[str]]:
    by_scope = defaultdict(list)
    for place in contents(section).places:
        by_scope[place.scope].append(place.code)
    return by_scope


@cache
def _system_uses(section: Section) -> list[tuple[Scope, SystemUses]] | None:
    """The uses in a system header, unless it spells one of the library's namespaces."""
    by_scope = _by_scope(section)
    names = " ".join(f"{name}::" for scope in by_scope for name in scope)
    names += " ".join(f"{each.target}::" for each in contents(section).spaces.nominations)
    found = [(scope, system_uses(tuple(code))) for scope, code in by_scope.items()]
    names += " ".join({f"{use.qualifier}::" for _, each in found for use in each.possible})
    return None if _LIBRARY_NAME.search(names) else found
