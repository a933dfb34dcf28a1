"""Decides which compiles are lean, how much they leave out, and what happens when that fails.

A lean compile runs in two halves: it preprocesses, the trimmer removes the declarations of torch
that nothing uses, and the rest is compiled. The planner asks `lean_for` and `with_halves`. The
engine starts at `first_level`, steps down while `retry_after` says so, and asks `link_suspects`
when a link fails.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cupola.binary.dynamic import demangle
from cupola.binary.elf import Elf, reading
from cupola.command.flags import NEEDS_ONE_STEP
from cupola.files.digests import digest
from cupola.freshness.records import Freshness
from cupola.freshness.tools import Tools
from cupola.lean import trimmer
from cupola.model.errors import CupolaError, UndefinedSymbolError
from cupola.model.settings import Settings
from cupola.model.steps import PREPROCESSED, STUB_HEADERS, Action, Argv, Lean, Step
from cupola.model.system import System
from cupola.model.toolchain import Compiler, Torch
from cupola.process.processes import Outcome

_FORBIDDING_FLAG = re.compile(
    rf"""
    # With these, such as -save-temps, the text can't be compiled in two halves.
      -x.* | -[CP] | -CC | --?save-temps.* | --?keep.* | -include-pch | -fmodules.* | -freflection
    | .*-f(?:directives-only|input-charset).* | .*-Xclang.* | {NEEDS_ONE_STEP}
    # With these, such as --coverage, unused declarations do reach the object.
    | .*-fkeep-(?:(?:inline|static)-functions|static-consts|persistent-storage-variables).*
    | .*-femit-all-decls.* | .*-fno-(?:implicit-(?:inline-)?templates|implement-inlines).*
    | .*-(?:ftest-)?coverage.* | .*-fprofile-(?:use|instr-use|generate|arcs).*
    """,
    re.VERBOSE,
)
# clang objects to preprocessor options on preprocessed text, and to what macros left there.
_QUIET = ("-Qunused-arguments", "-Wno-parentheses-equality", "-Wno-gnu-line-marker")
# It would also expand predefined macros again, even one that the source undefined.
CLANG_SECOND_HALF = (*_QUIET, "-undef")
# With this, gcc collects its garbage at most once or twice, for a tenth more memory.
_FEWER_COLLECTIONS = "--param=ggc-min-heapsize=350000"


class LeanLevel(enum.Enum):
    """Says how much of torch's headers a compile leaves out. Records store the values."""

    CUT_BODIES = ""
    """Unused declarations go, and so do the bodies of functions that seem never to be called."""
    CUT_DECLARATIONS = "declarations"
    STAGED = "staged"
    """Nothing goes, but Cupola runs nvcc's stages. See `Step.staged`."""
    PLAIN = "nothing"


class Retry(NamedTuple):
    level: LeanLevel
    evidence: str
    """The compiler's output, or the symbols of the functions that were wrongly emptied."""


def may_split(flags: Iterable[str], settings: Settings, system: System) -> bool:
    """Tells whether a compile with the project's `flags` may run as several commands."""
    is_wanted = settings.lean and system is System.LINUX
    return is_wanted and not any(map(_FORBIDDING_FLAG.fullmatch, flags))


def lean_for(flags: Sequence[str], torch: Torch, settings: Settings, system: System) -> Lean | None:
    if not may_split(flags, settings, system):
        return None
    # An object made for link-time optimization doesn't show which functions it calls.
    cut_bodies = not any("-flto" in flag for flag in flags)
    return Lean(torch.includes[:1], _trimmer_digest(), cut_bodies=cut_bodies)


def with_halves(lean: Lean, compiler: Compiler, flags: Argv, source: Argv, output: str) -> Lean:
    """Adds the two commands for gcc or clang. `source` includes the options for the depfile."""
    first = (*compiler.command, f"-I{STUB_HEADERS}", *flags, *source, "-E", "-o", PREPROCESSED)
    own = CLANG_SECOND_HALF if compiler.family == "clang" else (_FEWER_COLLECTIONS,)
    second = (*compiler.command, *flags, *own, "-c", PREPROCESSED, "-o", output)
    return replace(lean, halves=(first, second))


def first_level(step: Step, freshness: Freshness, plain_because: str) -> tuple[LeanLevel, str]:
    """Returns the level to try first, and the reason if that is a fallback to full headers."""
    remembered = freshness.remembered(step)
    if plain_because or not (step.lean or step.staged):
        return LeanLevel.PLAIN, plain_because
    if not _tools_allow_split(step, freshness.tools):
        return LeanLevel.PLAIN, "its compiler's wrapper or configuration needs it in one piece"
    if remembered == LeanLevel.PLAIN.value:
        return LeanLevel.PLAIN, "it needed them last time"
    if not step.lean:
        return LeanLevel.STAGED, ""
    if remembered == LeanLevel.CUT_DECLARATIONS.value or not step.lean.cut_bodies:
        return LeanLevel.CUT_DECLARATIONS, ""
    return LeanLevel.CUT_BODIES, ""


def retry_after(level: LeanLevel, outcome: Outcome, trimmed_object: Path | None) -> Retry | None:
    """Returns how to compile again, or None if the attempt's outcome stands."""
    if outcome.status and level is not LeanLevel.PLAIN:
        # Only full headers tell whether an error is real, but they need even more memory.
        return None if outcome.out_of_memory else Retry(LeanLevel.PLAIN, outcome.output)
    if level is LeanLevel.CUT_BODIES and trimmed_object:
        with reading(trimmed_object):
            symbols = Elf.open(trimmed_object).symbols
        # An emptied function leaves such a symbol in any object that turns out to need it.
        if absent := [symbol.name for symbol in symbols if trimmer.ABSENT in symbol.name]:
            return Retry(LeanLevel.CUT_DECLARATIONS, "\n".join(demangle(absent)))
    return None


def link_suspects(
    failed: Step, error: CupolaError, steps: Iterable[Step], freshness: Freshness
) -> list[Step]:
    """Returns those of the steps to compile with full headers before a failed link is retried.

    A symbol may be missing because a header that defines it inline lost that definition.
    """
    if failed.action is Action.COMPILE or not isinstance(error, UndefinedSymbolError):
        return []
    return [it for it in steps if it.lean and freshness.remembered(it) != LeanLevel.PLAIN.value]


def _tools_allow_split(step: Step, tools: Tools) -> bool:
    """Checks the flags that a wrapper or the compiler's configuration adds, which no plan sees."""
    known = tools.of(step)
    if not (known.is_wrapped or known.answer.is_configured):
        return True
    added = set(known.words).difference(step.argv, ["-x"])
    if not known.answer.can_replay or any(map(_FORBIDDING_FLAG.fullmatch, added)):
        return False
    if not step.lean:
        return True
    if step.lean.cut_bodies and any(each.startswith("-flto") for each in added):
        return False
    return not step.lean.halves or tools.adds_same_flags(step, step.lean.halves)


@cache
def _trimmer_digest() -> str:
    sources = sorted(Path(trimmer.__file__).parent.glob("*.py"))
    return digest([path.read_text("utf-8") for path in sources])
