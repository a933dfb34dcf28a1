"""Compile commands in the dialect of gcc and clang."""

from __future__ import annotations

from dataclasses import replace

from cupola.command.flags import as_operand, macro_flag
from cupola.model.project import Language
from cupola.model.steps import DEPFILE, PREPROCESSED, SCRATCH, STUB_HEADERS, Step
from cupola.model.toolchain import Compiler
from cupola.plan.unit import Unit

# With this, gcc collects its garbage at most once or twice, for a tenth more memory.
_FEWER_COLLECTIONS = "--param=ggc-min-heapsize=350000"
# The depfile has one of clang's passes alone. To this file, every pass adds what it reads.
_EVERY_HEADER = ("-sys-header-deps", "-header-include-file", f"{SCRATCH}/headers.read")
_OWN_SUFFIXES = {
    Language.C: (".c",),
    Language.CXX: (".cc", ".cpp", ".cxx", ".mm"),
    Language.ASSEMBLY: (".S",),
    Language.HIP: (),
}
_X_NAMES = {Language.ASSEMBLY: "assembler-with-cpp"}


def compile_step(unit: Unit, compiler: Compiler, language: Language) -> Step:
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
    source = [as_operand(unit.label)]
    # The compilers go by the suffix, and know it in one letter case only.
    if unit.source.suffix not in _OWN_SUFFIXES[language]:
        source[:0] = ["-x", _X_NAMES.get(language, language.value)]
    has_passes = language is Language.HIP or flags.count("-arch") > 1
    listing = [word for each in _EVERY_HEADER * has_passes for word in ("-Xclang", each)]
    reading = (*flags, *listing, "-MD", "-MT", "object", "-MF", DEPFILE, *source)
    written = f"{unit.output}.part"
    lean = unit.lean
    if lean:
        # clang objects to preprocessor options on preprocessed text, and to what macros left there.
        quiet = ("-Qunused-arguments", "-Wno-parentheses-equality", "-Wno-gnu-line-marker")
        # It also expands predefined macros there again, even one that the source undefined.
        for_clang = (*quiet, "-undef")
        resume = (
            *flags,
            *(for_clang if compiler.family == "clang" else [_FEWER_COLLECTIONS]),
            "-c",
            PREPROCESSED,
            "-o",
            written,
        )
        first = (*compiler.command, f"-I{STUB_HEADERS}", *reading[len(compiler.command) :])
        lean = replace(lean, halves=((*first, "-E", "-o", PREPROCESSED), resume))
    step = unit.step((*reading, "-c", "-o", written), written, [compiler], compiler.includes)
    shown = (flag for flag in flags if SCRATCH not in flag)
    return replace(step, lean=lean, for_editors=(*shown, "-c", *source))


def own_statics(compiler: Compiler) -> list[str]:
    """Unasked, gcc has an inline variable keep the value of the first library that defined it."""
    return ["-fno-gnu-unique"] * (compiler.family == "gcc")
