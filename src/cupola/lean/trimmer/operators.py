"""Keeps the preprocessor away from torch's generated headers, three for each operator.

Opening those thousands of files takes gcc twice as long as all the rest. Each header that lists
them gets a stub header, which leaves a placeholder for every run of consecutive plain ones. A plain
header only declares structs and functions by name, and expands to itself unless one of its words is
a macro. The stub tests for that, and includes the real headers if so.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

from cupola.lean.trimmer.text import UnsureError

UMBRELLAS = (
    "ATen/MethodOperators.h",
    "ATen/Operators.h",
    "ATen/Functions.h",
    "ATen/NativeFunctions.h",
)
FOLDER = "ATen/ops/"
EXPORTS = ("TORCH_API", "TORCH_CUDA_CPP_API")
"""A plain header may use only these macros. Their expansions follow the placeholder."""
PLACEHOLDER = '"operators left out"'
CATALOGUE = "catalogue.json"

_EXPORT = f"(?:{'|'.join(EXPORTS)})"
_LISTED = re.compile(rf"#include <({FOLDER}\w+\.h)>\s*")
_INCLUDE = re.compile(r"\n#include <(.*)>")
_HEADER = re.compile(
    r"""(?: \#if[ ] (?P<condition>[!&\w() ]+) \n )?  # #if !defined(TORCH_STABLE_ONLY)
        \#pragma[ ]once (?P<includes> (?: \n+ (?://|\#include[ ]<) .* )* ) \n
        (?P<body>[^#]*) (?(condition) \#else\n \#error[ ].*\n \#endif.*\s* )""",
    re.VERBOSE,
)
_GUARDED = re.compile(r"\w+|(?:ATen|c10|torch)/[\w/.]+")
_COMMENT = re.compile(r"\n *//.*| // namespace.*")
_STRING = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"')
# `(int a = f(), T b = {})`
_PARAMETERS = r"\([^(){};]*(?:(?:\{\}|\([^(){};]*\))[^(){};]*)*\)"
_ITEM = re.compile(
    rf"""\s* (?: namespace[ ](\w+)[ ]\{{ | \}}
      | struct[ ]{_EXPORT}[ ](\w+)[ ] (?::[ ]public[ ][\w:]+[ ])?  # struct TORCH_API abs
        \{{[^{{}}]*\}};
      | (?: inline | {_EXPORT} | template[ ]<typename[ ]T,[ ][^(){{}};]*>\n )[ ]
        [\w:,&*<> ]*[ ] (\w+) {_PARAMETERS} (?: ; | [ ]\{{[^{{}}]*\}} )  # inline int f(int a);
      | (\S) )  # Anything else means that the header is not plain.""",
    re.VERBOSE,
)
# What is left is checked by `_ODD_WORD`.
_BETWEEN_WORDS = str.maketrans(dict.fromkeys("(){}[]<>:;,.=&*+-?!", " "))
# These act without being named, or can't follow `defined`, or look like macros, or are no words.
_ODD_WORD = re.compile(
    rf"""operator | friend | extern | asm | defined | _Pragma | __attribute__
      | (?:and|or|not|xor)(?:_eq)? | bit(?:and|or) | compl
      | (?!{_EXPORT}$) (?: [A-Z][A-Z0-9]+_[A-Z0-9_]+ | .*(?:{_EXPORT}|\W).* )  # C10_NODISCARD""",
    re.VERBOSE | re.ASCII,
)


class StubHeader(NamedTuple):
    text: str
    headers: list[str]
    """The stub replaces these headers of torch's."""


class PlainHeader(NamedTuple):
    condition: str
    """The header is an `#error` unless this holds."""
    includes: list[str]
    names: list[str]
    namespaces: set[str]
    words: set[str]


class Catalogue(NamedTuple):
    runs: dict[str, list[str]]
    """This maps the file that holds a placeholder to the headers that it replaces."""
    includes: dict[str, list[str]]
    """This maps each header to the others that it includes."""
    declaring: dict[str, list[str]]
    """This maps each name to the headers that declare it."""


def make_stub_headers(read: Callable[[str], str]) -> dict[str, StubHeader]:
    """Returns the stubs by file name. `read` returns a torch header's text, or "" if absent."""
    files: dict[str, StubHeader] = {}
    catalogue = Catalogue({}, {}, {})
    plain = cache(lambda name: _plain(read(name)))
    for umbrella in filter(read, UMBRELLAS):
        lines: list[str] = []
        for skipped, group in groupby(_lines(read(umbrella), plain), key=lambda it: bool(it[1])):
            listed, reached = zip(*group, strict=True)
            if not skipped:
                lines += listed
                continue
            run = f"ATen/operators{len(catalogue.runs)}.run"
            headers = {name: found for each in reached for name, found in each.items()}
            files[run] = StubHeader(_run_text(listed, headers), list(headers))
            catalogue.runs[run] = [next(iter(each)) for each in reached]
            _add_to_catalogue(headers, catalogue)
            lines += [f"#include <{run}>", *("" for _ in listed[1:])]  # Keeps the line numbers.
        files[umbrella] = StubHeader("\n".join(lines), [umbrella])
    return files | {CATALOGUE: StubHeader(json.dumps(catalogue), [])}


def preprocessed(text: str, exports: str) -> tuple[int, str]:
    """Returns a plain header's first line number and its code, with `exports` expanded."""
    expansions = [each.strip() for each in exports.split(";")[:-1]]
    if len(expansions) != len(EXPORTS):
        raise UnsureError("one of torch's export macros holds a semicolon")
    if not (header := _HEADER.fullmatch(text)):
        raise UnsureError("one of torch's headers changed during the compile")
    code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), header["body"])
    code = re.sub(_EXPORT, lambda macro: expansions[EXPORTS.index(macro[0])], code)
    return text.count("\n", 0, header.start("body")) + 1, code


def _lines(
    umbrella: str, plain: Callable[[str], PlainHeader | None]
) -> Iterator[tuple[str, dict[str, PlainHeader]]]:
    """Yields each line, with the headers that it includes if they can be skipped."""
    brought: set[str] = set()
    for line in umbrella.split("\n"):
        listed = _LISTED.fullmatch(line)
        reached = _reached(listed[1], plain) if listed else {}
        brings = {name for each in reached.values() for name in (*each.includes, *each.namespaces)}
        brings.difference_update(reached)
        # The first to include another header or to open a namespace does so for the rest.
        yield line, reached if brings <= brought else {}
        brought |= brings


def _reached(first: str, plain: Callable[[str], PlainHeader | None]) -> dict[str, PlainHeader]:
    """Returns `first` and the operator headers that it includes, if all of them are plain."""
    reached, names = {}, [first]
    for name in names:
        if not (header := plain(name)):
            return {}
        reached[name] = header
        names += [each for each in header.includes if each.startswith(FOLDER) and each not in names]
    return reached


def _plain(text: str) -> PlainHeader | None:
    if "\\\n" in text or not (header := _HEADER.fullmatch(text)):
        return None
    code = _STRING.sub(" ", _COMMENT.sub(" ", header["body"]))
    words = set(code.translate(_BETWEEN_WORDS).split())
    includes = _INCLUDE.findall(header["includes"])
    namespaces, structs, functions, rest = zip(("",) * 4, *_ITEM.findall(code), strict=True)
    if (
        any(rest)
        or code.count("{") != code.count("}")
        or any(map(_is_odd, words))
        or (any(structs) and "inline" in words)
        or any(text.count(each) != code.count(each) for each in EXPORTS)
        or not all(map(_is_guarded, includes))
    ):
        return None
    names = sorted({*structs, *functions} - {""})
    return PlainHeader(header["condition"] or "1", includes, names, {*namespaces} - {""}, words)


_is_odd = cache(_ODD_WORD.fullmatch)
_is_guarded = cache(_GUARDED.fullmatch)


def _run_text(lines: tuple[str, ...], headers: dict[str, PlainHeader]) -> str:
    words = set[str]().union(*(each.words for each in headers.values())) - {*EXPORTS}
    tests = [f"!({condition})" for condition in {each.condition for each in headers.values()}]
    tests += [f"defined {word}" for word in words if word.isidentifier()]
    real = "\n".join(lines)
    placeholder = f"{PLACEHOLDER} {'; '.join(EXPORTS)};"
    return f"#if {'||'.join(sorted(tests))}\n{real}\n#else\n{placeholder}\n#endif\n"


def _add_to_catalogue(headers: dict[str, PlainHeader], catalogue: Catalogue) -> None:
    for name, header in headers.items():
        if name not in catalogue.includes:
            catalogue.includes[name] = [each for each in header.includes if each in headers]
            for declared in header.names:
                catalogue.declaring.setdefault(declared, []).append(name)
