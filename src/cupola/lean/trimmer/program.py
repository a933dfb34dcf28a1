"""Trims the passes of one compile together, so that host and device see the same declarations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from cupola.lean.trimmer import hazards
from cupola.lean.trimmer.contents import contents
from cupola.lean.trimmer.estimate import UsedFunctionEstimate
from cupola.lean.trimmer.index import digest, key_for
from cupola.lean.trimmer.library import Declaration, Library, marks, words_of
from cupola.lean.trimmer.namespaces import Namespaces, Scopes
from cupola.lean.trimmer.outline import Scope
from cupola.lean.trimmer.reach import Reach
from cupola.lean.trimmer.roots import Start, demands, pragma_starts
from cupola.lean.trimmer.text import Edit, Origin, Section, joined
from cupola.lean.trimmer.type_names import TypeNameGuard

Answer = Sequence[Sequence[Edit]]
"""The edits of each of the library's sections, in the order in which they first appear."""


class Program:
    """The preprocessed text of every pass of one compile."""

    def __init__(self, passes: Sequence[Sequence[Section]]) -> None:
        self._passes = passes
        self._sections = list(dict.fromkeys(section for each in passes for section in each))
        self._inside = [each for each in self._sections if each.origin is Origin.LIBRARY]
        self._words = set[str]().union(*map(words_of, self._inside))
        self._demands = cache(lambda section: demands(section, self._words))

    def key(self, *, cut_bodies: bool) -> str:
        """Programs with the same key have the same answer."""
        facts = [
            (self._demands(each), hazards.checked(each))
            if each.origin is Origin.USER
            else (each.origin, digest(each.code), each.pragmas)
            for each in self._sections
        ]
        numbers = {section: number for number, section in enumerate(self._sections)}
        order = [[numbers[section] for section in each] for each in self._passes]
        return key_for("answer", cut_bodies, facts, order)

    def answer(self, *, cut_bodies: bool) -> Answer:
        hazards.refuse_injected_friends(map(hazards.checked, self._sections))
        outside = {
            each: self._demands(each)
            for each in self._sections
            if each.origin is not Origin.LIBRARY
        }
        spaces = {each: contents(each).spaces for each in self._inside}
        spaces |= {section: each.spaces for section, each in outside.items()}
        scopes = set[Scope]().union(*(each.scopes for each in spaces.values()))
        inline = set[Scope]().union(*(each.inline for each in spaces.values()))
        # The user's using-directives mean nothing to the headers that come before them.
        late = set(self._after_user_nominations())
        early_view, view = (
            Namespaces(scopes, inline, [each for one in which for each in spaces[one].nominations])
            for which in (spaces.keys() - late, spaces)
        )
        views = {each: view if each in late else early_view for each in spaces}
        groups = {each: _declarations(each, views[each]) for each in self._inside}
        library = Library(
            [each for group in groups.values() for each in group],
            view,
            [*map(marks, self._inside), *(each.marks for each in outside.values())],
        )
        starts = list(self._starts(views, view.all))
        # gcc reads a body that `extern template` keeps out of the object. If that body called a
        # cut function, gcc would take it never to return, and no symbol would show the mistake.
        has_extern_templates = any(each.marks.external for each in outside.values())
        running = _running(library, starts) if cut_bodies and not has_extern_templates else None
        reach = Reach(library, running.cut if running else lambda *_: None)
        for start, visible in starts:
            reach.start_from(start.uses, visible, system=start.system)
        reach.associate(scope for each in outside.values() for scope in each.spaces.scopes)
        reach.settle()
        for each in reach.used:
            hazards.refuse_in_library(each.name, each.code)
        return [list(joined(_edits(section, group, reach))) for section, group in groups.items()]

    def edited(self, answer: Answer) -> Iterator[bytes]:
        """Each pass, without what none of them can reach."""
        removals = dict(zip(self._inside, answer, strict=True))
        guard = TypeNameGuard(self._sections, self._words)
        texts = {
            section: _edited(section, tuple(edits))
            for section in self._sections
            if (edits := guard.added_to(section, removals.get(section, ())))
        }
        for sections in self._passes:
            text = "".join([texts.get(each, each.raw) for each in sections])[1:]
            yield guard.with_definitions(text).encode("latin-1")

    def _after_user_nominations(self) -> Iterator[Section]:
        for sections in self._passes:
            for index, section in enumerate(sections):
                if section.origin is Origin.USER and self._demands(section).spaces.nominations:
                    yield from sections[index:]
                    break

    def _starts(
        self, views: dict[Section, Namespaces], everywhere: Scopes
    ) -> Iterator[tuple[Start, Scopes]]:
        """All that stays regardless, with the namespaces that are open to its names."""
        system: dict[Scopes, Start] = {}
        for section in self._sections:
            inside = section.origin is Origin.LIBRARY
            for start in (
                pragma_starts(section, self._words) if inside else self._demands(section).starts
            ):
                visible = everywhere if start.scope is None else views[section].around(start.scope)
                if start.system:
                    merged = system.setdefault(visible, Start(None, set(), set(), system=True))
                    merged.uses.update(start.uses)
                    merged.probable.update(start.probable)
                else:
                    yield start, visible
        for visible, merged in system.items():
            yield merged, visible


def _declarations(section: Section, view: Namespaces) -> list[Declaration]:
    places, shapes, _ = contents(section)
    return [
        Declaration(place.scope, place.code, shape, view)
        for place, shape in zip(places, shapes, strict=True)
    ]


def _running(library: Library, starts: list[tuple[Start, Scopes]]) -> UsedFunctionEstimate:
    running = UsedFunctionEstimate(library)
    for start, visible in starts:
        running.start_from_code(start.hints, start.probable, visible, system=start.system)
    running.settle()
    return running


def _edits(section: Section, group: list[Declaration], reach: Reach) -> Iterator[Edit]:
    for (_, start, end, code), declaration in zip(contents(section).places, group, strict=True):
        inner = reach.edits(declaration)
        if inner is None:
            yield start, end, ""
        else:
            offset = end - len(code)
            yield from ((offset + first, offset + last, text) for first, last, text in inner)


_edited = cache(Section.edited)
