"""Trims the passes of one compile together, so that host and device see the same declarations."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cupola.headers.library import Declaration, Library
from cupola.headers.namespaces import Namespaces, Scopes
from cupola.headers.outline import Scope, declarations
from cupola.headers.reach import Reach
from cupola.headers.running import Running
from cupola.headers.shapes import declares_in_another_scope, shape_of
from cupola.headers.text import Edit, Origin, Section, UnsureError
from cupola.headers.uses import Use, foreign_uses, uses

_REFLECTS = re.compile(
    r"\bstd\s*::\s*source_location\b|\bsource_location\s*::|__builtin_COLUMN|\^\^"
)


class _Start(NamedTuple):
    code: str
    uses: Iterable[Use]
    visible: Scopes
    foreign: bool


class Program:
    """The preprocessed text of every pass of one compile."""

    def __init__(self, passes: Sequence[Sequence[Section]]) -> None:
        self._passes = passes
        self._declarations: dict[tuple[Scope, str], Declaration] = {}
        self._places: dict[Section, list[tuple[int, int, Declaration]]] = {}
        self._outer: dict[tuple[Scope, Origin], dict[str, None]] = defaultdict(dict)
        self._inline: set[Scope] = set()
        sections = dict.fromkeys(section for each in self._passes for section in each)
        for section in sections:
            self._add(section)
        outer = {key: "\n".join(codes) for key, codes in self._outer.items()}
        code = [*((scope, text) for (scope, _), text in outer.items()), *self._declarations]
        namespaces = Namespaces(code, self._inline)
        pragmas = " ".join({pragma for section in sections for pragma in section.pragmas})
        self._starts = [
            *self._outer_uses(outer, namespaces),
            _Start("", uses(pragmas), namespaces.all, False),
        ]
        self._library = Library(self._declarations.values(), namespaces, (text for _, text in code))

    def trimmed(self, *, cut_bodies: bool) -> Iterator[bytes]:
        """Each pass, without what none of them can reach."""
        running = self._running() if cut_bodies else None
        reach = Reach(self._library, running.cut if running else lambda *_: None)
        for start in self._starts:
            reach.start_from(start.uses, start.visible, foreign=start.foreign)
        reach.settle()
        if any(_REFLECTS.search(each.code) for each in reach.used if "source_loc" in each.code):
            raise UnsureError("it uses std::source_location, whose columns preprocessing moves")
        edited = {
            section: section.edited(_edits(places, reach))
            for section, places in self._places.items()
        }
        for sections in self._passes:
            yield "".join([edited.get(each, each.raw) for each in sections])[1:].encode("latin-1")

    def _running(self) -> Running:
        running = Running(self._library)
        for start in self._starts:
            running.start_from(start.uses, start.visible, foreign=start.foreign)
            if not start.foreign:
                running.note_made(start.code)
        running.settle()
        return running

    def _add(self, section: Section) -> None:
        code = section.code
        if code.isspace():
            return
        if section.origin is not Origin.LIBRARY:
            for scope, start, end in declarations(code, self._inline):
                self._outer[scope, section.origin][code[start:end]] = None
            return
        places = self._places[section] = []
        for scope, start, end in declarations(code, self._inline):
            text = code[start:end].lstrip()
            declaration = self._declarations.get((scope, text))
            if declaration is None:
                shape = shape_of(text, internal="" in scope)
                declaration = self._declarations[scope, text] = Declaration(scope, text, shape)
            places.append((start, end, declaration))

    def _outer_uses(
        self, outer: dict[tuple[Scope, Origin], str], namespaces: Namespaces
    ) -> Iterator[_Start]:
        roots = {scope[0] for scope, _ in self._declarations if scope} - {"std", ""}
        for (scope, origin), code in outer.items():
            visible = namespaces.around(scope)
            if origin is Origin.SYSTEM:
                found = foreign_uses(self._outer[scope, origin])
                if roots.isdisjoint(scope) and not any(use.qualifier in roots for use in found):
                    yield _Start(code, found, visible, True)
                    continue
            elif _REFLECTS.search(code):
                raise UnsureError("it uses std::source_location, whose columns preprocessing moves")
            yield _Start(code, uses(code), visible, False)
            for each in filter(declares_in_another_scope, self._outer[scope, origin]):
                yield _Start("", uses(each), namespaces.all, False)


def _edits(places: list[tuple[int, int, Declaration]], reach: Reach) -> Iterator[Edit]:
    for start, end, declaration in places:
        inner = reach.edits(declaration)
        if inner is None:
            yield start, end, ""
        else:
            offset = end - len(declaration.code)
            yield from ((offset + first, offset + last, text) for first, last, text in inner)
