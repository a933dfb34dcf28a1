"""Finds the headers whose presence a compile tests with `__has_include`, through macros too.

No compiler reports these tests, so they are read from the text. Conditions are not evaluated: a
test in a branch that is skipped counts as well.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from cupola.model.system import as_text

_OPERATORS = frozenset(("__has_include", "__has_include_next", "__has_include__", "__has_embed"))
_OPERATORS |= {"__has_include_next__"}
# Every file is searched for these. Most libraries' own macros have one of them in their names.
USUAL_WORDS = (b"has_include", b"HAS_INCLUDE", b"__has_embed", b"__has_,", b"__has_ ,", b"(__has,")
_PASTED = frozenset(("__has", "__has_"))
"""A macro may paste an operator's name together from one of these."""
_LIKELY_MACRO = re.compile(r"\b[A-Z_][A-Z\d_]{2,}\b")
_SPLICE = re.compile(rb"\\[ \t]*\r?\n")
_SPLIT_WORD = re.compile(rb"\\\r?\n(?<=\w\\\n)\w|\\\r\n(?<=\w\\\r\n)\w")
_COMMENT = re.compile(
    r"""
    ( R"([^\s()\\]*)\(.*?\)\2" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n]){1,4}'   # literals stay
    | \([ ]*<[\w./+-]+>
    ) | //[^\n]* | /\*.*?\*/
    """,
    re.VERBOSE | re.DOTALL,
)
_DIRECTIVE = re.compile(
    r"""
    ^ [ \t\ufeff]* (?:\#|%:) [ \t]*
    (?: (?:el)?if\b                                    # #if BODY
      | define [ \t]+ (\w+) (?:\( ([^)\n]*) \))?       # #define NAME(PARAMETERS) BODY
    ) (.*)
    """,
    re.VERBOSE | re.MULTILINE,
)
_USE = re.compile(
    r"""
    \bdefined \s* \(? \s* \w+ | "(?:\\.|[^"\\])*"      # these use no macro
    | (\w+) (?: \s* \( \s* (?: "([^"]+)" | <([^>]+)> | (\w+) ) \s* \) )?   # NAME(<a.h>), NAME(x)
    """,
    re.VERBOSE,
)


class Directive(NamedTuple):
    macro: str
    """Names the macro that it defines, and is empty for a condition."""
    parameters: tuple[str, ...] | None
    body: str


class HeaderTests(NamedTuple):
    headers: frozenset[str]
    has_unknown: bool
    """Is true if a tested header has a name that only the preprocessor can work out."""


def directives_with(words: Collection[bytes], data: bytes) -> tuple[Directive, ...]:
    """Returns the conditions and definitions in this text that hold any of the words."""
    # Looking for plain text first is many times faster than the patterns.
    if not any(word in data for word in words) and not _SPLIT_WORD.search(data):
        return ()
    text = as_text(_SPLICE.sub(b"", data)).replace("\r", "\n")
    text = _COMMENT.sub(lambda match: match[1] or " ", text)
    wanted = list(map(as_text, words))
    return tuple(
        Directive(
            match[1] or "",
            None if match[2] is None else tuple(re.findall(r"\w+", match[2])),
            match[3].strip(),
        )
        for match in _DIRECTIVE.finditer(text)
        if any(word in match[3] for word in wanted)
    )


def header_tests(
    usual: Iterable[Directive], search: Callable[[frozenset[bytes]], Iterable[Directive]]
) -> HeaderTests:
    """`usual` has a compile's directives with the usual words. `search` finds those with others."""
    directives = frozenset(usual)
    searched: set[str] = set()
    while True:
        tests, macros = _evaluate(directives)
        unusual = {name for name in macros if not any(as_text(it) in name for it in USUAL_WORDS)}
        if not (new := unusual - searched):
            return tests
        searched |= new
        directives = directives.union(search(frozenset(name.encode() for name in new)))


@cache
def _evaluate(directives: frozenset[Directive]) -> tuple[HeaderTests, frozenset[str]]:
    """Returns the tests, and the macros through which further directives could make more."""
    forwarding = set(_OPERATORS)  # They test for the header that is their argument.
    computing = set(_PASTED)  # They test for one whose name they make up.
    headers: set[str] = set()
    has_unknown = False
    known = 0
    while known != len(forwarding) + len(computing):
        known = len(forwarding) + len(computing)
        for directive in directives:
            for name, header, is_passed_on in _uses(directive):
                if name in forwarding and name not in computing and header:
                    headers.add(header)
                elif name in forwarding and name not in computing and is_passed_on:
                    forwarding.add(directive.macro)
                elif name in forwarding or name in computing:
                    if directive.macro:
                        computing.add(directive.macro)
                    else:
                        has_unknown = True
    macros = (forwarding | computing) - _OPERATORS - _PASTED
    return HeaderTests(frozenset(headers), has_unknown), frozenset(macros)


def _uses(directive: Directive) -> Iterator[tuple[str, str, bool]]:
    """Yields each name, the header after it, and whether it gets just the macro's argument."""
    parameters = directive.parameters
    for name, quoted, angled, word in _USE.findall(directive.body):
        header = quoted or angled
        if {*re.findall(r"\w+", angled)} & {*(parameters or ()), "__VA_ARGS__"}:
            header = ""
        # A macro's argument is expanded first, so in `HAS_HEADER(<FOLDER/a.h>)` a name may change.
        if name not in _OPERATORS and _LIKELY_MACRO.search(angled):
            header = ""
        if parameters is None:
            is_passed_on = bool(directive.macro) and directive.body == name
        else:
            is_passed_on = parameters == (word,) or (not parameters and word == "__VA_ARGS__")
        yield name, header, is_passed_on
        # In `CALL(HAS_HEADER)`, what the inner macro will be given is not known.
        yield word, "", False
