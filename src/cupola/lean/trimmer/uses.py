"""Finds the names that code uses, and how each would be looked up."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from cupola.lean.trimmer.index import INDEX


class UseForm(enum.IntEnum):
    BARE = enum.auto()
    """The name is unqualified and not called."""
    CALL = enum.auto()
    """The name is unqualified and has arguments, whose namespaces are searched too."""
    BEFORE_ANGLE = enum.auto()
    """The name is unqualified and precedes `<`: it is a template, or one side of a comparison."""
    EMPTY_CALL = enum.auto()
    TYPE = enum.auto()
    """The name is unqualified, before `::` or after `struct`, so it is a type or namespace."""
    QUALIFIED = enum.auto()
    MEMBER_CALL = enum.auto()
    """The name follows `.`, `->` or a template's `::`, and may be a member function."""
    EMPTY_MEMBER_CALL = enum.auto()
    FIELD = enum.auto()
    DECLARED = enum.auto()
    """The name directly follows a type, so it is being declared."""


class NameUse(NamedTuple):
    form: UseForm
    name: str
    qualifier: str = ""


_ID = r"[A-Za-z_]\w*"
# Template arguments would have to close before the statement or the parentheses around them do.
# This matches the ` b + f(c);` of `a < b + f(c);`.
_REST_OF_COMPARISON = r"(?:[^<>;{}()-]|(?<!-)->|\([^()<>;{}]{0,80}\)){0,120}[;)]"
_PHRASE = re.compile(
    rf"""(?: (?<!\.) (\.|(?<!-)->|::) \s* | \b )    # ->, though not in `i-->f()`
        ( {_ID} (?: (?:\s*::\s*|\s+) {_ID} )* )     # template Base::get
        (?= [\s)]* (\(\)?)                          # (, even in `(x.f)()`
          | \s* (<) (?!{_REST_OF_COMPARISON}) | )   # <, though not in `a < b;`""",
    re.VERBOSE | re.ASCII,
)
_PART = re.compile(rf"(::)?\s*({_ID})", re.ASCII)
_TEMPLATE_KEYWORD = re.compile(r"\btemplate\s")
_INERT_ATTRIBUTE = re.compile(r'__attribute__\s*\(\(\s*\w+\s*(?:\(""\s*\)\s*)?\)\)')
_TEMPLATE_HEADER = re.compile(r"\s*template\s*<([^<>]*(?:<[^<>]*>[^<>]*)*)")
_TYPE_PARAMETER = re.compile(r"\b(?:class|typename)\b[\s.]*(\w+)\s*[,=]")
_UNQUALIFIED = {
    "": UseForm.BARE,
    "()": UseForm.EMPTY_CALL,
    "(": UseForm.CALL,
    "<": UseForm.BEFORE_ANGLE,
}
_AFTER_OBJECT = {"": UseForm.FIELD, "()": UseForm.EMPTY_MEMBER_CALL}
# Applied in order, these leave each name in one word with the symbols that say how it is used.
_TIGHTENED = (
    (" (", "("),
    (" <", "<"),
    (" )", ")"),
    ("-->", "-- > "),
    ("-> ", "->"),
    ("->", " ->"),
    ("...", " "),
    (". ", "."),
    (":: ", "::"),
    (".template ", "."),
    ("->template ", "->"),
    ("::template ", "::"),
    (".", " ."),
    ("<", "< "),
    ("(", "( "),
    ("( )", "() "),
)
_SEPARATORS = str.maketrans(dict.fromkeys("{}[];,=+*/%&|^!~?", " "))
_ELABORATING = frozenset({"struct", "class", "union", "enum"})
# The keywords that a type or an expression may follow. After any other word comes a new name.
_LEADING = _ELABORATING.union(
    """and and_eq asm bitand bitor case co_await co_return co_yield compl const consteval constexpr
    constinit delete do else explicit export extern final friend inline mutable namespace new
    noexcept not not_eq operator or or_eq override private protected public register requires
    return sizeof static template thread_local throw typedef typename using virtual volatile xor
    xor_eq""".split()  # noqa: SIM905
)


@cache
def uses(code: str) -> set[NameUse]:
    if "__attribute__" in code:
        code = _INERT_ATTRIBUTE.sub(" ", code)
    return set().union(*map(_uses_in_phrase, set(_PHRASE.findall(code))))


def decode_uses(stored: Any) -> frozenset[NameUse]:
    return frozenset(starmap(_use, stored))


@cache
def _use(form: int, name: str, qualifier: str) -> NameUse:
    return NameUse(UseForm(form), name, qualifier)


class SystemUses(NamedTuple):
    possible: frozenset[NameUse]
    probable: frozenset[NameUse]
    """Outside templates, such code hardly ever meets a library's types, so it calls nothing."""


@INDEX.memoize(lambda stored: SystemUses(*map(decode_uses, stored)))
def system_uses(declarations: tuple[str, ...]) -> SystemUses:
    """Returns the uses in system headers, read faster and more coarsely than by `uses`."""
    generic: list[str] = []
    plain: list[str] = []
    for code in declarations:
        (generic if "template" in code or "auto" in code else plain).append(code)
    in_templates, elsewhere = _coarse_uses(generic), _coarse_uses(plain)
    names = {NameUse(UseForm.TYPE, use.name) for use in elsewhere}
    return SystemUses(in_templates | elsewhere, in_templates | names)


def _coarse_uses(declarations: list[str]) -> frozenset[NameUse]:
    code = " ".join(" ".join(declarations).split())
    for loose, tight in _TIGHTENED:
        code = code.replace(loose, tight)
    return frozenset().union(*map(uses, set(code.translate(_SEPARATORS).split())))


@cache
def template_parameters(declaration: str) -> list[str]:
    """Returns the type parameters that hide outer names throughout a template."""
    return _TYPE_PARAMETER.findall(re.sub("<[^<>]*>", "", template_header(declaration)) + ",")


@cache
def template_header(declaration: str) -> str:
    header = _TEMPLATE_HEADER.match(declaration)
    return header[1] if header else ""


@cache
def _uses_in_phrase(phrase: tuple[str, str, str, str]) -> frozenset[NameUse]:
    before, words, call, angle = phrase
    return frozenset(_read_phrase(before, words, call or angle))


def _read_phrase(before: str, words: str, after: str) -> Iterator[NameUse]:
    parts = _PART.findall(_TEMPLATE_KEYWORD.sub(" ", words))
    # In `int ::f()`, what stands before the `::` is no qualifier.
    maybe_global = bool(re.search(r"\s::", words))
    previous = ""
    for index, (qualified, name) in enumerate(parts):
        last = index + 1 == len(parts)
        qualifies = not last and bool(parts[index + 1][0])
        called = after if last else ""
        if qualified:
            yield NameUse(UseForm.QUALIFIED, name, previous)
            if _leads(previous) or maybe_global:
                yield NameUse(UseForm.QUALIFIED, name)
        elif index == 0 and before == "::":
            yield from (NameUse(UseForm.MEMBER_CALL, name), NameUse(UseForm.QUALIFIED, name))
        elif qualifies or previous in _ELABORATING:
            yield NameUse(UseForm.TYPE, name)
        elif index == 0 and before:
            yield NameUse(_AFTER_OBJECT.get(called, UseForm.MEMBER_CALL), name)
            if before == "->" and not called.startswith("("):
                yield NameUse(UseForm.BARE, name)  # It may be a trailing return type.
        elif previous and not _leads(previous) and last and "template" not in words:
            yield NameUse(UseForm.DECLARED, name)
        else:
            yield NameUse(_UNQUALIFIED[called], name)
        previous = name


def _leads(word: str) -> bool:
    return word in _LEADING or word.startswith("__")
