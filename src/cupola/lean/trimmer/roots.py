"""Collects the roots: the names that code outside the library uses. Nothing else of it counts."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer import pragmas
from cupola.lean.trimmer.classify import declares_in_another_scope
from cupola.lean.trimmer.hints import UsageHints, hints
from cupola.lean.trimmer.outline import Scope
from cupola.lean.trimmer.parsing import NamespaceInfo, parsed
from cupola.lean.trimmer.symbol_table import SpecialNames, special_names
from cupola.lean.trimmer.text import Origin, TextSection
from cupola.lean.trimmer.uses import NameUse, SystemUses, system_uses, uses

_LIBRARY_NAME = re.compile(r"\b(?:at|c10|caffe2|torch|pybind11|fmt)\s*::")


class Root(NamedTuple):
    scope: Scope | None
    """Its lookups begin in this namespace, or in any if this is None."""
    uses: set[NameUse]
    """These decide which declarations stay."""
    probable: set[NameUse]
    """This subset decides which functions keep their bodies."""
    hints: UsageHints = UsageHints()
    system: bool = False
    """This is true for a system header that does not name the library's namespaces."""


class SectionRoots(NamedTuple):
    namespaces: NamespaceInfo
    special_names: SpecialNames
    roots: list[Root]


def roots_of(section: TextSection, words: set[str]) -> SectionRoots:
    """`words` are the library's identifiers: no other name can lead into it."""
    roots = list(_roots(section, words))
    return SectionRoots(parsed(section).namespaces, special_names(section), roots)


def pragma_roots(section: TextSection, words: set[str]) -> list[Root]:
    named = [each for each in section.pragmas if pragmas.may_name_a_declaration(each)]
    return [_anywhere(" ".join(named), words)] if named else []


def _roots(section: TextSection, words: set[str]) -> Iterator[Root]:
    yield from pragma_roots(section, words)
    if not parsed(section).decls:
        return
    by_scope = _by_scope(section)
    if section.origin is Origin.SYSTEM and (found := _system_uses(section)) is not None:
        for scope, (possible, probable) in found:
            yield Root(scope, _among(possible, words), _among(probable, words), system=True)
        # Through an alias, a global declaration may still belong to the library's namespaces.
        elsewhere = by_scope.get((), [])
    else:
        for scope, code in by_scope.items():
            joined = "\n".join(code)
            used = _among(uses(joined), words)
            yield Root(scope, used, used, hints(joined, words))
        elsewhere = [decl.code for decl in parsed(section).decls]
    for each in filter(declares_in_another_scope, elsewhere):
        yield _anywhere(each, words)


def _anywhere(code: str, words: set[str]) -> Root:
    used = _among(uses(code), words)
    return Root(None, used, used)


def _among(found: Iterable[NameUse], words: Collection[str]) -> set[NameUse]:
    return {use for use in found if use.name in words}


def _by_scope(section: TextSection) -> dict[Scope, list[str]]:
    by_scope = defaultdict(list)
    for decl in parsed(section).decls:
        by_scope[decl.scope].append(decl.code)
    return by_scope


@cache
def _system_uses(section: TextSection) -> list[tuple[Scope, SystemUses]] | None:
    """Returns the uses in a system header, or None if it names a namespace of the library."""
    by_scope = _by_scope(section)
    names = " ".join(f"{name}::" for scope in by_scope for name in scope)
    names += " ".join(f"{each.target}::" for each in parsed(section).namespaces.using_directives)
    found = [(scope, system_uses(tuple(code))) for scope, code in by_scope.items()]
    names += " ".join({f"{use.qualifier}::" for _, each in found for use in each.possible})
    return None if _LIBRARY_NAME.search(names) else found
