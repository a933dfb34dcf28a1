"""Guesses which of the library's functions the object file will contain.

This is only a guess, and may be wrong without harm: see `bodies`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

from cupola.headers import grammar
from cupola.headers.bodies import Cut, cut_body
from cupola.headers.library import Declaration, Library
from cupola.headers.members import Member, Role
from cupola.headers.namespaces import Scopes
from cupola.headers.outline import NAME, body_start
from cupola.headers.shapes import Kind
from cupola.headers.uses import template_parameters
from cupola.headers.walk import CALLED, CALLED_EMPTY, NAMED, Walk, takes_no_arguments

_MADE = "made"
_POINTED_AT = re.compile(r"\w+(?:\s+const)?\s*(?:[*&]|::)|(?:ptr|Ptr)<[\w\s:]*>(?!\s*::)")
_NULLABLE = re.compile(r"\*|(?:ptr|optional|vector|function|Ref|list)\s*<|Ptr\b")
_TYPE_NAME = re.compile(r"(?:(\w+)\s*::\s*)?\b([A-Za-z_]\w*)\b(?!\s*::)")
_TOP_LEVEL = re.compile(r"[<({]|[>)}]|,|=")


class _Candidate(NamedTuple):
    code: str
    where: Declaration
    owner: Declaration | None
    overloads: tuple[object, ...]
    """Equal for all the functions that one call chooses among."""


class Running(Walk):
    """A class counts as used once some expression may have its type. A function runs once it is
    called by name and the program has something to pass for each of its parameters.
    """

    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self._running: set[tuple[Declaration, str]] = set()
        self._candidates: dict[_Candidate, None] = {}
        self._answered: set[tuple[object, ...]] = set()

    def cut(self, declaration: Declaration, member: Member | None) -> Cut | None:
        code = member.code if member else declaration.code
        if (declaration, code) in self._running or declaration.name in self.library.instantiated:
            return None
        if "" in declaration.scope:
            return None
        if member is None:
            function = declaration.shape.kind in (Kind.FUNCTION, Kind.OPERATOR)
            whole = not self.library.instantiated.isdisjoint(declaration.shape.qualifiers)
            return cut_body(code, constructor_in_class=False) if function and not whole else None
        if member.role in (Role.TYPE, Role.FIELD, Role.OTHER):
            return None
        return cut_body(code, constructor_in_class=member.role is Role.CONSTRUCTOR)

    def note_made(self, code: str) -> None:
        for name in _made(code):
            self._establish(_MADE, name)

    def _is_needed(self, declaration: Declaration) -> bool:
        if not super()._is_needed(declaration):
            return False
        generic = {*template_parameters(declaration.code), declaration.name}
        return declaration.shape.kind is not Kind.SPECIALIZATION or all(
            self._can_pass(operand, self._visible(declaration), generic, 0)
            for operand in declaration.shape.operands
        )

    def _read(self, code: str, where: Declaration, owner: Declaration | None = None) -> None:
        self.note_made(code)
        super()._read(code, where, owner)

    def _enter(self, declaration: Declaration, owner: Declaration | None) -> None:
        if declaration.is_function or declaration.shape.kind is Kind.OPERATOR:
            overloads = (owner.name if owner else declaration.scope, declaration.name)
            self._consider(_Candidate(declaration.code, declaration, owner, overloads))
        elif declaration.shape.kind is not Kind.ASSERTION:
            self._read(declaration.code, declaration, owner)

    def _enter_class(self, declaration: Declaration) -> None:
        code, class_name = declaration.code, declaration.name
        head = code[: body_start(code)]
        bases = head.partition(" :")[2] or head.partition(f"{class_name}:")[2]
        super()._read(head, declaration)
        self._when([_MADE], class_name, partial(self.note_made, bases))
        for member in self.library.members(declaration):
            candidate = _Candidate(member.code, declaration, declaration, (class_name, member.name))
            self._await(member.role, member.name, candidate)
        for outside in self.library.outside.get((declaration.scope, class_name), ()):
            reach = partial(self._reach_member, outside, declaration)
            if outside.name in self._own(declaration):
                self._when([f"run in {class_name}"], outside.name, reach)
            elif outside.name == class_name:
                self._when([f"run in {class_name}"], "", reach)
            elif declaration.has_body:
                reach()

    def _await(self, role: Role, name: str, candidate: _Candidate) -> None:
        assert candidate.owner  # noqa: S101
        class_name = candidate.owner.name
        consider = partial(self._consider, candidate)
        hows = [CALLED, f"{CALLED} in {class_name}"]
        if role in (Role.METHOD, Role.STATIC, Role.VIRTUAL):
            self._when(hows + [NAMED] * (role is Role.STATIC), name, consider)
            self._when([CALLED_EMPTY], name, partial(self._consider_empty, candidate))
            if role is Role.VIRTUAL and (
                "{" in candidate.code or name in self._defined_outside(candidate.owner)
            ):
                self._when([_MADE], class_name, partial(self._run, candidate))
        elif role is Role.CONSTRUCTOR:
            copies = re.match(
                rf"\s*(?:const )?{class_name}\b", grammar.parameter_text(candidate.code) or ""
            )
            if copies:
                consider()
            else:
                self._when([_MADE], class_name, consider)
        elif role is Role.IMPLICIT:
            consider()
        elif role is Role.TYPE:
            self._when([*hows, NAMED], name, partial(self._run, candidate))
        elif role is not Role.FRIEND_CLASS:
            self._run(candidate)

    def _defined_outside(self, owner: Declaration) -> set[str]:
        return {each.name for each in self.library.outside.get((owner.scope, owner.name), ())}

    def _consider_empty(self, candidate: _Candidate) -> None:
        if takes_no_arguments(candidate.code):
            self._consider(candidate)

    def _consider(self, candidate: _Candidate) -> None:
        if self._has_arguments(candidate, nullable=False):
            self._run(candidate)
        else:
            self._candidates[candidate] = None

    def _run(self, candidate: _Candidate) -> None:
        code, where, owner, overloads = candidate
        if (where, code) not in self._running:
            self._running.add((where, code))
            self._answered.add(overloads)
            if owner is where:
                self._establish(f"run in {where.name}", str(overloads[-1]))
            self._queue.append(partial(self._read, code, where, owner))

    def _stalled(self) -> bool:
        waiting = [
            each for each in self._candidates if (each.where, each.code) not in self._running
        ]
        self._candidates = dict.fromkeys(waiting)
        ready = [each for each in waiting if self._has_arguments(each, nullable=False)] or [
            each
            for each in waiting
            if each.overloads not in self._answered
            and each.overloads[-1] not in ("", "operator")
            and self._has_arguments(each, nullable=True)
        ]
        for each in ready:
            self._run(each)
        return bool(ready)

    def _has_arguments(self, candidate: _Candidate, *, nullable: bool) -> bool:
        """With `nullable`, a pointer or container may be passed empty."""
        code, where, owner, overloads = candidate
        generic = {*template_parameters(where.code), *template_parameters(code)}
        if owner:
            generic |= self._own(owner).keys() | {owner.name}
        converting = 0 if overloads[-1] == "operator" and not owner else 2
        return all(
            (nullable and _NULLABLE.search(parameter))
            or self._can_pass(parameter, self._visible(where), generic, converting)
            for parameter in _required_parameters(code)
        )

    def _can_pass(self, parameter: str, visible: Scopes, generic: set[str], depth: int) -> bool:
        for qualifier, name in _TYPE_NAME.findall(parameter):
            if name in generic or name not in self.library.by_name:
                continue
            scopes = self.library.namespaces.named(qualifier) if qualifier else visible
            found = [each for each in self.library.lookup(name, scopes) if not each.is_function]
            if found and not any(self._can_have(each, generic | {name}, depth) for each in found):
                return False
        return True

    def _can_have(self, declaration: Declaration, generic: set[str], depth: int) -> bool:
        if declaration in self.used or declaration.shape.kind is Kind.CONSTANT:
            return True
        generic = generic | set(template_parameters(declaration.code))
        visible = self._visible(declaration)
        if declaration.shape.kind is Kind.ALIAS:
            return self._can_pass(declaration.code, visible, generic, depth)
        if declaration.shape.kind is Kind.FUNCTION:
            return self._can_pass(
                declaration.code,
                visible,
                generic - {declaration.name}
                if "::" + declaration.name in declaration.code
                and declaration.scope[-1:] != tuple(re.findall(r"(\w+)::\w+\s*;", declaration.code))
                else generic,
                depth,
            )
        return depth > 0 and any(
            self._can_pass(parameter, visible, generic | set(template_parameters(code)), depth - 1)
            for code in self._conversions(declaration)
            for parameter in _required_parameters(code)[:1] or [""]
        )


@cache
def _made(code: str) -> Iterable[str]:
    return frozenset(NAME.findall(_POINTED_AT.sub(" ", code)))


@cache
def _required_parameters(function: str) -> list[str]:
    """The types of the parameters that have no default."""
    text = (grammar.parameter_text(function) or "") + ","
    found, depth, start = [], 0, 0
    for mark in _TOP_LEVEL.finditer(text):
        if mark[0] in "<({":
            depth += 1
        elif mark[0] in ">)}":
            depth -= 1
        elif depth == 0 and mark[0] == "=":
            break
        elif depth == 0:
            found.append(
                re.sub(
                    r"(?<=[\w>&*])(?<!const)(?:\s+|(?<=[>&*]))\w+\s*$",
                    "",
                    text[start : mark.start()].strip(),
                )
            )
            start = mark.end()
    return found
