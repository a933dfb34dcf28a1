"""Classifies the members of a class."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer import grammar
from cupola.lean.trimmer.index import INDEX
from cupola.lean.trimmer.outline import NAME, body_start, member_spans
from cupola.lean.trimmer.text import Span


class MemberRole(enum.IntEnum):
    METHOD = enum.auto()
    STATIC = enum.auto()
    VIRTUAL = enum.auto()
    CONSTRUCTOR = enum.auto()
    IMPLICIT = enum.auto()
    """This is a destructor, operator or friend function, which a call need not name."""
    TYPE = enum.auto()
    FIELD = enum.auto()
    FRIEND_CLASS = enum.auto()
    OTHER = enum.auto()


class Member(NamedTuple):
    span: Span
    code: str
    role: MemberRole
    name: str

    @property
    def declared(self) -> list[str]:
        """Returns its name or, if it was not understood, every word that might be its name."""
        return NAME.findall(self.code) if self.role is MemberRole.OTHER else [self.name]


_FRIEND_CLASS = re.compile(r"friend (?:class|struct) [\w: ]+;")


@cache
def members_of(code: str, class_name: str) -> list[Member]:
    return [
        Member((start, end), code[start:end], MemberRole(role), name)
        for start, end, role, name in _classified(code, class_name)
    ]


def with_overrides(members: list[Member], code: str, virtual: Collection[str]) -> list[Member]:
    """`virtual` has every name that is virtual in some class, since an override needn't say so."""
    if not members or not grammar.SINGLE_COLON.search(code, 0, body_start(code)):
        return members
    return [
        each._replace(role=MemberRole.VIRTUAL)
        if each.role is MemberRole.METHOD and each.name in virtual
        else each
        for each in members
    ]


@cache
def roles_by_name(code: str, class_name: str) -> dict[str, MemberRole]:
    """Prefers the role of a static overload, since that can be named without a call."""
    members = sorted(members_of(code, class_name), key=lambda each: each.role is MemberRole.STATIC)
    return {member.name: member.role for member in members if member.name}


@INDEX.memoize(list)
def _classified(code: str, class_name: str) -> list[tuple[int, int, int, str]]:
    opening = body_start(code)
    spans = member_spans(code, opening) if code.startswith("{", opening) else ()
    return [(start, end, *_classify(code[start:end], class_name)) for start, end in spans]


def _classify(code: str, class_name: str) -> tuple[MemberRole, str]:
    if match := grammar.PLAIN_METHOD.fullmatch(code):
        return MemberRole.METHOD, match[1]
    outer = grammar.bare_skeleton(code)
    if _FRIEND_CLASS.fullmatch(outer):
        return MemberRole.FRIEND_CLASS, ""
    if match := grammar.CLASS.fullmatch(outer) or grammar.ENUM.fullmatch(outer):
        return MemberRole.TYPE, match["name"]
    if match := grammar.ALIAS.fullmatch(outer):
        return MemberRole.TYPE, match[1] or match[2]
    words = set(outer.split())
    if words & {"typedef", "using"} or "static_assert" in outer or grammar.is_emitted(code):
        return MemberRole.OTHER, ""
    if match := grammar.FUNCTION.fullmatch(outer):
        name = match["name"]
        if "friend" in words or re.match(r"~|operator\b", name):
            return MemberRole.IMPLICIT, ""
        if name == class_name:
            return MemberRole.CONSTRUCTOR, ""
        if match["qualifiers"] or not match["type"].strip():
            return MemberRole.OTHER, ""
        if re.search(r"\b(?:virtual|override|final)\b", outer):
            return MemberRole.VIRTUAL, name
        return MemberRole.STATIC if "static" in words else MemberRole.METHOD, name
    match = grammar.VARIABLE.fullmatch(outer)
    if match and match["type"].strip() and "friend" not in words:
        return MemberRole.FIELD, match["name"]
    return MemberRole.OTHER, ""
