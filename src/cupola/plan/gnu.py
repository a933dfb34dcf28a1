"""Compile commands in the dialect of gcc and clang."""

from __future__ import annotations

from dataclasses import replace

from cupola.model.steps import DEPFILE, PREPROCESSED, SCRATCH, Action, Step
from cupola.model.toolchain import Compiler
from cupola.plan.unit import Unit, as_operand, macro_flag

# With this, gcc collects its garbage at most once or twice, for a tenth more memory.
_FEWER_COLLECTIONS = "--param=ggc-min-heapsize=350000"


def compile_step(unit: Unit, compiler: Compiler) -> Step:
    flags = (
        *compiler.command,
        *unit.before,
        *map(macro_flag, unit.macros),
        *(f"-I{as_operand(folder)}" for folder in unit.includes),
        *unit.prefix_maps(),
        *unit.after,
        *[f"-I{SCRATCH}"] * bool(unit.files),
        *(f"-isystem{folder}" for folder in unit.system_includes),
    )
    reading = (*flags, "-MD", "-MT", "object", "-MF", DEPFILE, as_operand(unit.label))
    written = f"{unit.output}.part"
    lean = unit.lean
    if lean:
        # clang objects to preprocessor options on preprocessed text, and to what macros left there.
        quiet = ("-Qunused-arguments", "-Wno-parentheses-equality", "-Wno-gnu-line-marker")
        resume = (
            *flags,
            *(quiet if compiler.family == "clang" else [_FEWER_COLLECTIONS]),
            "-c",
            PREPROCESSED,
            "-o",
            written,
        )
        lean = replace(lean, halves=((*reading, "-E", "-o", PREPROCESSED), resume))
    return Step(
        Action.COMPILE,
        unit.target.name,
        unit.label,
        argv=(*reading, "-c", "-o", written),
        output=unit.output,
        written=written,
        tools=compiler.identity,
        inputs=tuple(unit.root / each for each in (unit.source, *unit.target.depends)),
        search=unit.search(compiler.includes),
        scratch_files=tuple(unit.files),
        lean=lean,
        optional=unit.target.optional,
    )
