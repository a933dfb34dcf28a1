"""Flags that make two objects of the same meaning equal, function by function."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence

from cupola.command.flags import grouped
from cupola.model.toolchain import Compiler, Cuda

_HOST_LEVEL = re.compile(r"-O(?:\d*|[gsz]|fast)")
_LAYOUT = ("-fno-lto", "-ffunction-sections", "-fdata-sections", "-g0")
# The assembler keeps gcc's labels, which show where each constant starts.
_GCC_LAYOUT = (*_LAYOUT, "-Xassembler", "-L")
# Each of these turns off a choice that follows the order in which gcc met the functions.
_GCC_ANY_ORDER = (
    "-fno-inline",
    # Otherwise the front end marks a function as not throwing, for the callers that come after it.
    "-fnon-call-exceptions",
    "-fno-ipa-cp",
    "-fno-ipa-icf",
    "-fno-ipa-ra",
    "-fno-ipa-sra",
)
# These stay on at the project's own level: they find that a function never returns, for one.
_GCC_NO_ANALYSIS = ("-fno-ipa-pure-const", "-fno-ipa-reference")


class Level(enum.Enum):
    """How far the host code is optimized. Each file is compared at both levels."""

    OWN = "optimized"
    """As the project asks, so that what the optimizer concludes from a cut body shows."""
    LOWEST = "unoptimized"


def host_flags(flags: Sequence[str], compiler: Compiler, level: Level) -> list[str]:
    """What to add to the project's flags. Both levels get the same if it does not optimize."""
    is_optimized = level is Level.OWN and _optimizes([*compiler.command, *flags])
    if compiler.family != "gcc":
        return [*_LAYOUT] if is_optimized else [*_LAYOUT, "-O0"]
    if is_optimized:
        return [*_GCC_LAYOUT, *_GCC_ANY_ORDER]
    # At -O0, gcc keeps a jump to a jump if the two have different positions in the source, and
    # preprocessing changes the positions within a macro. -Og is the lowest level that keeps none.
    return [*_GCC_LAYOUT, *_GCC_ANY_ORDER, "-Og", *_GCC_NO_ANALYSIS]


def nvcc_flags(flags: Sequence[str], cuda: Cuda, host: Compiler, level: Level) -> list[str]:
    """The project's flags, with those for comparison."""
    kept, levels = _take_nvcc_levels(flags)
    passed_on = [
        word
        for before, flag in zip(["", *kept], kept, strict=False)
        for word in _for_host(before, flag)
    ]
    # nvcc's own -O is for the host compiler alone, and would overrule any that is passed on.
    added = [*levels, *host_flags([*passed_on, *levels], host, level)]
    if level is Level.LOWEST and _optimizes([*passed_on, *levels]) and cuda.version >= (12, 9):
        # The GPU code is the same at both levels, and costs the most.
        kept.append("--fdevice-syntax-only")
    return [*kept, "-Xcompiler", ",".join(added), "-Xfatbin", "-compress=false"]


def _optimizes(flags: Sequence[str]) -> bool:
    levels = [group[0] for group in grouped(flags) if _HOST_LEVEL.fullmatch(group[0])]
    return bool(levels) and levels[-1] != "-O0"


def _take_nvcc_levels(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags without nvcc's `-O`, and each `-O` as the host compiler spells it."""
    kept: list[str] = []
    levels = []
    groups = iter(grouped(flags))
    for group in groups:
        if group[0] in ("-O", "--optimize"):
            levels += [f"-O{value}" for value in next(groups, ())]
        elif match := re.fullmatch(r"(?:-O=?|--optimize=)(\d)", group[0]):
            levels.append(f"-O{match[1]}")
        else:
            kept += group
    return kept, levels


def _for_host(before: str, flag: str) -> list[str]:
    """The words that nvcc hands to the host compiler for a flag, given the one before it."""
    option, _, joined = flag.partition("=")
    if before in ("-Xcompiler", "--compiler-options"):
        return re.split(r"[, ]", flag)
    if option in ("-Xcompiler", "--compiler-options"):
        return re.split(r"[, ]", joined)
    # nvcc forwards the levels that it does not know.
    return [flag] if flag in ("-Os", "-Oz", "-Og", "-Ofast") else []
