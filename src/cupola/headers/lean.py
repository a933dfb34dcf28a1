"""Trims the passes of one compile together, so that host and device see the same declarations."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from cupola.headers.library import Declaration, Library
from cupola.headers.namespaces import Namespaces, Nomination, Scopes, nominations
from cupola.headers.outline import Scope, declarations
from cupola.headers.reach import Reach
from cupola.headers.running import Running
from cupola.headers.shapes import Shape, declares_in_another_scope, shape_of
from cupola.headers.text import Edit, Origin, Section, UnsureError
from cupola.headers.uses import Use, foreign_uses, uses

_REFLECTS = re.compile(
    r"\bstd\s*::\s*source_location\b|\bsource_location\s*::|__builtin_COLUMN|\^\^"
)
_REFLECTION = "it uses std::source_location or reflection, which see the text itself"
_LIBRARY_NAME = re.compile(r"\b(?:at|c10|caffe2|torch|pybind11|fmt)\s*::")


class _Place(NamedTuple):
    scope: Scope
    start: int
    end: int
    code: str


class _Outline(NamedTuple):
    places: list[_Place]
    shapes: list[Shape]
    inline: set[Scope]
    nominations: list[Nomination]
    scopes: set[Scope]


class _Start(NamedTuple):
    code: str
    uses: set[Use]
    visible: Scopes
    foreign: bool = False


class Program:
    """The preprocessed text of every pass of one compile."""

    def __init__(self, passes: Sequence[Sequence[Section]]) -> None:
        self._passes = passes
        outlines = {section: _outline(section) for each in passes for section in each}
        scopes = set[Scope]().union(*(each.scopes for each in outlines.values()))
        inline = set[Scope]().union(*(each.inline for each in outlines.values()))
        # The user's using-directives mean nothing to the headers that come before them.
        late = set(_after_user_nominations(passes))
        by_headers = [
            each for section in outlines.keys() - late for each in outlines[section].nominations
        ]
        early_view = Namespaces(scopes, inline, by_headers)
        view = Namespaces(
            scopes, inline, [each for section in outlines.values() for each in section.nominations]
        )
        self._declarations = {
            section: [
                Declaration(place.scope, place.code, shape, view if section in late else early_view)
                for place, shape in zip(outline.places, outline.shapes, strict=True)
            ]
            for section, outline in outlines.items()
            if outline.shapes
        }
        everything = [each for group in self._declarations.values() for each in group]
        self._library = Library(everything, view, outlines)
        self._starts = list(_starts(outlines, late, early_view, view))
        self._outer_scopes = set[Scope]().union(
            *(each.scopes for each in outlines.values() if not each.shapes)
        )

    def trimmed(self, *, cut_bodies: bool) -> Iterator[bytes]:
        """Each pass, without what none of them can reach."""
        running = self._running() if cut_bodies else None
        reach = Reach(self._library, running.cut if running else lambda *_: None)
        for start in self._starts:
            reach.start_from(start.uses, start.visible, foreign=start.foreign)
        reach.associate(self._outer_scopes)
        reach.settle()
        if any(_REFLECTS.search(each.code) for each in reach.used if "source_loc" in each.code):
            raise UnsureError(_REFLECTION)
        edited = {
            section: _edited(section, tuple(_edits(section, group, reach)))
            for section, group in self._declarations.items()
        }
        for sections in self._passes:
            yield "".join([edited.get(each, each.raw) for each in sections])[1:].encode("latin-1")

    def _running(self) -> Running:
        running = Running(self._library)
        for start in self._starts:
            running.start_from_code(start.code, start.uses, start.visible, foreign=start.foreign)
        running.settle()
        return running


@cache
def _outline(section: Section) -> _Outline:
    inline: set[Scope] = set()
    code = section.code
    found = () if code.isspace() else declarations(code, inline)
    places = [_Place(scope, start, end, code[start:end].lstrip()) for scope, start, end in found]
    library = places if section.origin is Origin.LIBRARY else ()
    return _Outline(
        places,
        [shape_of(place.code, internal="" in place.scope) for place in library],
        inline,
        [
            each
            for place in places
            if "namespace" in place.code
            for each in nominations(place.scope, place.code)
        ],
        {place.scope for place in places},
    )


def _after_user_nominations(passes: Sequence[Sequence[Section]]) -> Iterator[Section]:
    for sections in passes:
        for index, section in enumerate(sections):
            if section.origin is Origin.USER and _outline(section).nominations:
                yield from sections[index:]
                break


def _starts(
    outlines: dict[Section, _Outline], late: set[Section], early_view: Namespaces, view: Namespaces
) -> Iterator[_Start]:
    """The code outside the library, all of which stays."""
    foreign: dict[Scopes, set[Use]] = defaultdict(set)
    for section, outline in outlines.items():
        seen = view if section in late else early_view
        if section.pragmas:
            yield _Start("", uses(" ".join(section.pragmas)), view.all)
        if section.origin is Origin.LIBRARY or not outline.places:
            continue
        if section.origin is Origin.SYSTEM and (by_scope := _foreign(section)) is not None:
            for scope, found in by_scope.items():
                foreign[seen.around(scope)] |= found
            continue
        if _REFLECTS.search(section.code):
            raise UnsureError(_REFLECTION)
        for scope, code in _by_scope(section).items():
            joined = "\n".join(code)
            yield _Start(joined, uses(joined), seen.around(scope))
            for each in filter(declares_in_another_scope, code):
                yield _Start("", uses(each), view.all)
    yield from (_Start("", found, visible, foreign=True) for visible, found in foreign.items())


def _by_scope(section: Section) -> dict[Scope, list[str]]:
    by_scope = defaultdict(list)
    for place in _outline(section).places:
        by_scope[place.scope].append(place.code)
    return by_scope


@cache
def _foreign(section: Section) -> dict[Scope, set[Use]] | None:
    """The uses in a system header, unless it knows of torch."""
    by_scope = _by_scope(section)
    names = " ".join(f"{name}::" for scope in by_scope for name in scope)
    outline = _outline(section)
    names += " ".join(f"{each.target}::" for each in outline.nominations)
    found = {scope: foreign_uses(code) for scope, code in by_scope.items()}
    names += " ".join({f"{use.qualifier}::" for each in found.values() for use in each})
    return None if _LIBRARY_NAME.search(names) else found


def _edits(section: Section, group: list[Declaration], reach: Reach) -> Iterator[Edit]:
    for (_, start, end, code), declaration in zip(_outline(section).places, group, strict=True):
        inner = reach.edits(declaration)
        if inner is None:
            yield start, end, ""
        else:
            offset = end - len(code)
            yield from ((offset + first, offset + last, text) for first, last, text in inner)


_edited = cache(Section.edited)
