"""What each declaration inside a class contributes."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection
from typing import NamedTuple

from cupola.headers import grammar
from cupola.headers.outline import body_start, member_spans, skeleton
from cupola.headers.text import Span


class Role(enum.Enum):
    METHOD = enum.auto()
    STATIC = enum.auto()
    VIRTUAL = enum.auto()
    CONSTRUCTOR = enum.auto()
    IMPLICIT = enum.auto()
    """A destructor, operator or friend function: no call of it need spell a member's name."""
    TYPE = enum.auto()
    FIELD = enum.auto()
    FRIEND_CLASS = enum.auto()
    OTHER = enum.auto()


class Member(NamedTuple):
    span: Span
    code: str
    role: Role
    name: str


_FRIEND_CLASS = re.compile(r"friend (?:class|struct) [\w: ]+;")


def members_of(code: str, class_name: str, virtual: Collection[str]) -> list[Member]:
    """`virtual` has every name that is virtual in some class, since an override needn't say so."""
    start = body_start(code)
    if not code.startswith("{", start):
        return []
    derived = re.search(r"(?<!:):(?!:)", code[:start])
    found = []
    for span in member_spans(code, start):
        text = code[slice(*span)]
        role, name = _classify(text, class_name)
        if role is Role.METHOD and derived and name in virtual:
            role = Role.VIRTUAL
        found.append(Member(span, text, role, name))
    return found


def _classify(code: str, class_name: str) -> tuple[Role, str]:
    if match := grammar.PLAIN_METHOD.fullmatch(code):
        return Role.METHOD, match[1]
    outer = grammar.without_templates(skeleton(code))
    if _FRIEND_CLASS.fullmatch(outer):
        return Role.FRIEND_CLASS, ""
    if match := grammar.CLASS.fullmatch(outer) or grammar.ENUM.fullmatch(outer):
        return Role.TYPE, match["name"]
    if match := grammar.ALIAS.fullmatch(outer):
        return Role.TYPE, match[1] or match[2]
    words = set(outer.split())
    if words & {"typedef", "using"} or "static_assert" in outer or grammar.is_emitted(code):
        return Role.OTHER, ""
    if match := grammar.FUNCTION.fullmatch(outer):
        name = match["name"]
        if "friend" in words or re.match(r"~|operator\b", name):
            return Role.IMPLICIT, ""
        if name == class_name:
            return Role.CONSTRUCTOR, ""
        if match["qualifiers"] or not match["type"].strip():
            return Role.OTHER, ""
        if re.search(r"\b(?:virtual|override|final)\b", outer):
            return Role.VIRTUAL, name
        return Role.STATIC if "static" in words else Role.METHOD, name
    match = grammar.VARIABLE.fullmatch(outer)
    if match and match["type"].strip() and "friend" not in words:
        return Role.FIELD, match["name"]
    return Role.OTHER, ""
