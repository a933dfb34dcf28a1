"""Decides which declarations stay: all that any lookup in the remaining text could find."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from cupola.headers.bodies import Cut
from cupola.headers.library import Declaration, Library
from cupola.headers.members import Member, Role
from cupola.headers.outline import body_start
from cupola.headers.shapes import Kind
from cupola.headers.text import Edit
from cupola.headers.uses import Form, uses
from cupola.headers.walk import CALLED, CALLED_EMPTY, NAMED, Walk, takes_no_arguments

# Anything by which a signature could depend on a class's contents, and not just on its name.
_LOOKS_INSIDE = re.compile(r"[{]|=(?!\s*0\s*;)|>\s*::|_[tv]\s*<|\b(?:decltype|sizeof|alignof)\b")

Cutter = Callable[[Declaration, Member | None], Cut | None]
"""Says where to cut off the body of a function, or of a class's member function."""


class Reach(Walk):
    def __init__(self, library: Library, cutter: Cutter) -> None:
        super().__init__(library)
        self._cutter = cutter
        self._named: set[Declaration] = set()
        self._kept_members: set[tuple[Declaration, int]] = set()
        self._opened: set[Declaration] = set()
        self._cuts: dict[tuple[Declaration, int], Cut] = {}

    def edits(self, declaration: Declaration) -> Iterator[Edit] | None:
        """What to change inside a declaration that stays; None if it goes."""
        if declaration in self.used or declaration in self._named:
            return self._edits(declaration)
        return None

    def _edits(self, declaration: Declaration) -> Iterator[Edit]:
        if cut := self._cuts.get((declaration, 0)):
            yield cut.start, len(declaration.code), cut.replacement
        for member in self.library.members(declaration) if declaration in self._opened else ():
            start, end = member.span
            if (declaration, start) not in self._kept_members:
                yield start, end, ""
            elif cut := self._cuts.get((declaration, start)):
                yield start + cut.start, end, cut.replacement

    def _enter(self, declaration: Declaration, owner: Declaration | None) -> None:
        self._read(self._remainder(declaration, None), declaration, owner)

    def _remainder(self, declaration: Declaration, member: Member | None) -> str:
        code = member.code if member else declaration.code
        cut = self._cutter(declaration, member)
        if cut is None:
            return code
        self._cuts[declaration, member.span[0] if member else 0] = cut
        return code[: cut.start]

    def _enter_class(self, declaration: Declaration) -> None:
        library, code = self.library, declaration.code
        self._opened.add(declaration)
        self._read(code[: body_start(code)], declaration)
        own_call = f"{CALLED} in {declaration.name}"
        whole = declaration.name in library.instantiated
        members = library.members(declaration)
        for member in members:
            keep = partial(self._keep_member, declaration, member)
            hows = [CALLED, own_call]
            if member.name:
                self._when(
                    [CALLED_EMPTY], member.name, partial(self._call_empty, declaration, member)
                )
            if member.role is Role.METHOD and not whole:
                self._when(hows, member.name, keep)
            elif member.role is Role.STATIC and not whole:
                self._when([*hows, NAMED], member.name, keep)
            elif member.role is Role.FRIEND_CLASS:
                self._keep_signature(declaration, member)
            elif (
                member.role is Role.VIRTUAL and not whole and not _LOOKS_INSIDE.search(member.code)
            ):
                self._keep_signature(declaration, member)
                self._when(
                    hows, member.name, partial(self._read, member.code, declaration, declaration)
                )
            else:
                keep()
        owner = declaration if declaration.shape.kind is Kind.CLASS else None
        for outside in library.outside.get((declaration.scope, declaration.name), ()):
            reach = partial(self._reach_member, outside, owner if declaration.has_body else None)
            nested = outside.shape.qualifiers[-1] != declaration.name
            if (
                outside.is_function
                and outside.name.isidentifier()
                and not (whole or nested)
                and outside.name != declaration.name
            ):
                self._when([CALLED, f"kept in {declaration.name}"], outside.name, reach)
            else:
                reach()

    def _call_empty(self, owner: Declaration, member: Member) -> None:
        # Overloads stay or go together, so that resolution among them can't change.
        if takes_no_arguments(member.code):
            self._establish(f"{CALLED} in {owner.name}", member.name)

    def _keep_member(self, owner: Declaration, member: Member) -> None:
        if (owner, member.span[0]) not in self._kept_members:
            self._kept_members.add((owner, member.span[0]))
            self._establish(f"kept in {owner.name}", member.name)
            self._establish(f"{CALLED} in {owner.name}", member.name)
            self._read(self._remainder(owner, member), owner, owner)

    def _keep_signature(self, owner: Declaration, member: Member) -> None:
        self._kept_members.add((owner, member.span[0]))
        self._establish(f"kept in {owner.name}", member.name)
        self._read_signature(member.code, owner, member.name)

    def _read_signature(self, code: str, where: Declaration, declared: str) -> None:
        """Follows code that no expression involves, so that a class's name alone will do."""
        visible = self._visible(where)
        found = uses(code)
        looked_into = {use.qualifier for use in found}
        for use in found:
            form, name, qualifier = use
            if name in looked_into:
                self._follow(use, visible, foreign=True)
            elif form is not Form.DECLARED and not (name == declared and form in _CALLS):
                self.mentioned.add(name)
                scopes = (
                    self.library.namespaces.named(qualifier) if form is Form.QUALIFIED else visible
                )
                by_scope = defaultdict(list)
                for each in self.library.lookup(name, scopes):
                    if not each.is_function:
                        by_scope[each.scope].append(each)
                for group in by_scope.values():
                    self._name_only(group)

    def _name_only(self, group: list[Declaration]) -> None:
        first = group[0]
        nameable = first.shape.kind in (Kind.CLASS, Kind.ALIAS, Kind.FUNCTION)
        if not nameable or _LOOKS_INSIDE.search(first.code.replace("=", " ", 1)):
            for each in group:
                self._reach(each)
            return
        for each in group:
            if each not in self._named and not each.has_body:
                self._named.add(each)
                self._read_signature(each.code, each, "")


_CALLS = (Form.CALL, Form.EMPTY_CALL)
