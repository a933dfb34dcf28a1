"""Describes a repair: how to recognize old code that no longer compiles, and what to do for it.

The tables are in `compat/repairs/`. All patterns are verbose regular expressions, in which `^` and
`$` match at each line.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cupola.files.digests import digest
from cupola.model.steps import Step

SHIMS = Path(__file__).with_name("shims")


class Header(NamedTuple):
    """Names a header as `#include` would, and optionally a pattern for something in its text."""

    name: str
    pattern: str = ""


class Shim(NamedTuple):
    name: str
    text: str


@dataclass(frozen=True)
class Repair:
    note: str
    """Completes "repaired FILE:LINE: " with what was done, and why it was needed."""
    symptom: str
    """Matches an error's line. A bare name works for every compiler, and in every language."""
    usage: str = ""
    """Matches the old code in the project's own files, outside comments and strings."""
    unless: str = ""
    """Matches what shows that those files look after it themselves, such as their own macro."""
    lacks: tuple[Header, ...] = ()
    """The compile must find none of these. That is how a repair asks for a library's version."""
    has: tuple[Header, ...] = ()
    """The compile must find all of these."""
    certain: bool = True
    """Says that `usage` can't compile, so a file that fails gets this repair without its symptom.

    That saves an attempt. It is false where most files with the `usage` compile well.
    """
    only_at_errors: bool = False
    """Counts a `usage` only on a line with the symptom, where the text alone could be anything."""

    shims: str = ""
    """Names a folder of `compat/shims/`, whose headers are searched before all others.

    One that has an `#include_next` amends the real header. Any other is used only if the compile
    would find no header of its name.
    """
    headers: tuple[Shim, ...] = ()
    """These are more shims, too short for a file each. See `amended` and `forwarded`."""
    prelude: str = ""
    """Is put before the source. It must not include torch, which the source may first configure."""
    rewrite: str | Callable[[re.Match[str]], str] | None = None
    """Replaces each `usage`, in a copy of the file. A text may refer to groups, as in `re.sub`."""
    includes: tuple[Path, ...] = ()
    """These folders are searched after all others."""
    host_flags: tuple[str, ...] = ()
    """These are given to gcc or clang, also where that is nvcc's host compiler."""
    nvcc_flags: tuple[str, ...] = ()


class Removed(NamedTuple):
    """Describes something that is gone, and that no repair brings back."""

    symptom: str
    fix: str
    """Names the last release that had it, and what took its place."""


def amended(name: str, text: str) -> Shim:
    """Returns a shim that is the real header, followed by the text."""
    return Shim(name, f"#pragma once\n#include_next <{name}>\n{text}\n")


def forwarded(name: str, *successors: str) -> Shim:
    """Returns a shim for a header that is gone, which includes those that took its place."""
    return Shim(name, "".join(f"#include <{each}>\n" for each in successors))


def repairable(step: Step) -> Step:
    """Lets a step be repaired. A `.c` file that fails as C++ is first tried as C."""
    if step.as_c:
        return replace(step, as_c=repairable(step.as_c))
    return replace(step, repairs_digest=_tables_digest())


@cache
def _tables_digest() -> str:
    paths = [*SHIMS.parent.rglob("*.py"), *SHIMS.rglob("*.*")]
    return digest([(path.name, path.read_text("utf-8")) for path in sorted(paths)])


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE | re.MULTILINE)
