"""Flags that make two objects of the same meaning equal, function by function.

What gcc inlines, and which functions it finds can't throw, depends on the order in which it met
them. So host code is compared as the front end wrote it. GPU code is compared fully optimized.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from cupola.model.steps import SCRATCH
from cupola.model.toolchain import Compiler
from cupola.plan.flags import grouped

# Unoptimized, gcc emits a nop wherever a debugger might stop, which depends on source columns.
FILES = (("no-nops.s", ".macro nop\n.endm\n"),)


def host_flags(compiler: Compiler) -> list[str]:
    flags = ["-O0", "-fno-lto", "-ffunction-sections", "-fdata-sections"]
    if compiler.family == "gcc":
        flags += [
            "-fnon-call-exceptions",
            "-Xassembler",
            "-L",
            "-Xassembler",
            f"{SCRATCH}/no-nops.s",
        ]
    return flags


def nvcc_flags(flags: Sequence[str], host: Compiler) -> list[str]:
    """nvcc's own -O is for the host compiler alone."""
    kept = (flag for each in grouped(flags) if not re.fullmatch(r"-O\d", each[0]) for flag in each)
    return [*kept, "-Xcompiler", ",".join(host_flags(host)), "-Xfatbin", "-compress=false"]
