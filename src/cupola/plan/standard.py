"""Decides which language standard a file is compiled to, and which flags suit its language."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from cupola.command.arguments import parse, unparse
from cupola.command.options import spellings

_STANDARD = re.compile(r"--?std=(c|gnu)\+\+(\w\w)")
_PASSED_ON = re.compile(r"(?<=[=, ])--?std=(?:c|gnu)\+\+\w\w")
_C_ONLY = re.compile(
    r"--?std=(?:c|gnu|iso9899:)\d.*|-W(?:no-|error=)?(?:strict-prototypes|missing-prototypes"
    r"|implicit-function-declaration|declaration-after-statement)"
)
_CXX_ONLY = re.compile(
    r"--?std=(?:c|gnu)\+\+.*|-stdlib=.*|-f(?:no-)?(?:rtti|permissive|visibility-inlines-hidden"
    r"|threadsafe-statics|sized-deallocation|aligned-new|operator-names|concepts|coroutines"
    r"|char8_t|template-.*|constexpr-.*)|-W(?:no-|error=)?(?:reorder|non-virtual-dtor"
    r"|overloaded-virtual|old-style-cast|class-memaccess|deprecated-copy|suggest-override"
    r"|invalid-offsetof|register|terminate|effc\+\+)"
)
_DRAFTS = {"0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26, "98": 0}


class Standard(NamedTuple):
    year: int
    gnu: bool = False

    def __str__(self) -> str:
        return f"{'gnu' if self.gnu else 'c'}++{self.year or 98:02}"


def take_standard(flags: Sequence[str]) -> tuple[list[str], Standard | None]:
    """Returns the flags without their C++ standards, and the one that would have won."""
    rest: list[str] = []
    standard = None
    for flag in flags:
        if rest and rest[-1] in spellings("-std"):
            flag = f"{rest.pop()}={flag}"
        match = _STANDARD.fullmatch(flag)
        if match is None or not (match[2] in _DRAFTS or match[2].isdigit()):
            rest.append(flag)
            continue
        standard = Standard(_DRAFTS.get(match[2]) or int(match[2]) % 98, match[1] == "gnu")
        if rest and rest[-1] in spellings("-Xcompiler"):
            rest.pop()
    return rest, standard


def with_standard_passed_on(flags: Sequence[str], standard: Standard) -> list[str]:
    """Corrects a standard inside a list of flags that nvcc hands to the host compiler."""
    return [
        flag if flag.startswith("-D") else _PASSED_ON.sub(f"-std={standard}", flag)
        for flag in flags
    ]


def for_c(flags: Sequence[str]) -> list[str]:
    return unparse(each for each in parse(flags) if not _CXX_ONLY.fullmatch(each.words[-1]))


def for_cxx(flags: Sequence[str]) -> list[str]:
    return unparse(each for each in parse(flags) if not _C_ONLY.fullmatch(each.words[-1]))
