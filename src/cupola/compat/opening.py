"""Lets the headers that a repair puts before a source see the macros with which it starts.

A macro such as `_GNU_SOURCE` counts only before the first header of its library.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cupola.compat.own_files import OwnFile

_BLOCK_COMMENT = r"/\* (?: [^*] | \*(?!/) )* \*/"
_GAP = re.compile(rf"(?: \s | //[^\n]* | {_BLOCK_COMMENT} )*", re.VERBOSE)
_DIRECTIVE = re.compile(
    rf"""\# [ \t]* (?P<word> \w+ ) [ \t]* (?P<name> \w* )
         (?: \\\r?\n | "[^"\n]*" | //[^\n]* | {_BLOCK_COMMENT} | [^\n] )*""",
    re.VERBOSE,
)
_CONFIGURING = re.compile(
    r"""_\w+_SOURCE | _FILE_OFFSET_BITS | _TIME_BITS | _USE_MATH_DEFINES | __STDC_ | NDEBUG
      | _GLIBCXX_ | _LIBCPP_ | __CUDA_NO_ | THRUST_ | CUB_ | CCCL_""",
    re.VERBOSE,
)
_PYTHON = re.compile(r"[<\"]Python\.h[>\"]")
_OPENS = ("if", "ifdef", "ifndef")
_SETS = ("define", "undef")


def after_opening(source: OwnFile, prelude: str) -> str:
    """Returns the prelude with those macros around it. The source then sets them again itself."""
    lines, depth = [], 0
    names: dict[str, None] = {}
    for directive in _opening(source, set()):
        if directive is None:
            break
        word = directive["word"]
        if word == "include":
            # That is where Python.h asks the C library for its extensions.
            lines.append("#include <pyconfig.h>")
        elif word in (*_OPENS, *_SETS, "elif", "else", "endif"):
            lines.append(directive[0])
            depth += (word in _OPENS) - (word == "endif")
        if word in _SETS:
            names[directive["name"]] = None
    if not (any(map(_CONFIGURING.match, names)) or "#include <pyconfig.h>" in lines):
        return prelude
    return "\n".join(
        [
            *(f'#pragma push_macro("{name}")' for name in names),
            *lines,
            *["#endif"] * depth,
            prelude,
            *(f'#pragma pop_macro("{name}")\n' for name in names),
        ]
    )


def _opening(file: OwnFile, seen: set[OwnFile]) -> Iterator[re.Match[str] | None]:
    """Yields directives, through the project's own headers, and None at another or at code."""
    seen.add(file)
    position, headers = 0, {each.span[0]: each.file for each in file.includes}
    while (gap := _GAP.match(file.text, position)) and gap.end() < len(file.text):
        if not (directive := _DIRECTIVE.match(file.text, gap.end())):
            yield None
            return
        position = directive.end()
        if directive["word"] != "include":
            yield directive
        elif not (own := headers.get(directive.start("name"))):
            yield from (directive, None) if _PYTHON.search(directive[0]) else (None,)
        elif own not in seen:
            yield from _opening(own, seen)
