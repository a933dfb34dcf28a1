"""The declarations and namespaces of one section."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from cupola.lean.trimmer.index import INDEX
from cupola.lean.trimmer.namespaces import UsingDirective, nominations
from cupola.lean.trimmer.outline import Scope, declarations
from cupola.lean.trimmer.shapes import Kind, Shape, shape_of
from cupola.lean.trimmer.text import Origin, Section


class Place(NamedTuple):
    scope: Scope
    start: int
    end: int
    code: str


class Spaces(NamedTuple):
    scopes: set[Scope]
    inline: set[Scope]
    nominations: list[UsingDirective]


class Contents(NamedTuple):
    places: list[Place]
    shapes: list[Shape]
    """For each place, if the section is the library's."""
    spaces: Spaces


_Parsed = tuple[list[tuple[Scope, int, int]], list[Shape], set[Scope]]
_KINDS = {kind.value: kind for kind in Kind}
_NOTHING = Contents([], [], Spaces(set(), set(), []))


@cache
def contents(section: Section) -> Contents:
    code = section.code
    if code.isspace():
        return _NOTHING
    parse = _parse if section.origin is Origin.USER else _recall
    spans, shapes, inline = parse(code, shaped=section.origin is Origin.LIBRARY)
    places = [Place(scope, start, end, code[start:end].lstrip()) for scope, start, end in spans]
    nominated = [
        each
        for place in places
        if "namespace" in place.code
        for each in nominations(place.scope, place.code)
    ]
    return Contents(places, shapes, Spaces({place.scope for place in places}, inline, nominated))


def own_places(section: Section) -> list[Place]:
    """The section's declarations, less those of the standard library, which knows no other."""
    places = contents(section).places
    if section.origin is not Origin.SYSTEM:
        return places
    return [each for each in places if not is_standard(each.scope)]


def is_standard(scope: Scope) -> bool:
    """CUDA's `cuda::std` counts, and so do the names that only an implementation may use."""
    return "std" in scope or any(name.startswith("__") for name in scope[:1])


def _parse(code: str, *, shaped: bool) -> _Parsed:
    inline: set[Scope] = set()
    spans = list(declarations(code, inline))
    shapes = [
        shape_of(code[start:end].lstrip(), internal="" in scope)
        for scope, start, end in (spans if shaped else ())
    ]
    return spans, shapes, inline


def _revive(stored: Any) -> _Parsed:
    spans, shapes, inline = stored
    return (
        [(tuple(scope), start, end) for scope, start, end in spans],
        [Shape(_KINDS[kind], *map(tuple, rest)) for kind, *rest in shapes],
        set(map(tuple, inline)),
    )


_recall = INDEX.keeps(_revive)(_parse)
