"""Changes a compile's command so that it has some repairs. All that they add is in its scratch."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import parse, unparse
from cupola.command.flags import as_operand, forwarded
from cupola.compat.repair import Repair
from cupola.compat.rewriting import Copy, line_directive
from cupola.model.steps import SCRATCH, SHELL_SAFE_LINKS, STUB_HEADERS, Argv, Dialect, Step

SHIM_NAME = "cupola-repairs"
"""Messages and `__FILE__` place a shim in a folder of this name."""
_PRELUDE = "prelude.h"


def repaired_step(
    step: Step,
    root: Path,
    repairs: Sequence[Repair],
    prelude: str,
    shims: Mapping[str, str],
    copies: Sequence[Copy],
) -> Step:
    """`shims` has the texts of headers by their names. The first of `copies` is the source's."""
    files = {
        f"shims/{name}": line_directive(1, f"{SHIM_NAME}/{name}") + text
        for name, text in {**shims, _PRELUDE: prelude}.items()
    }
    files.update(copies)
    source = {as_operand(step.label): f"{SCRATCH}/{each.name}" for each in copies[:1]}
    for name, text in step.scratch_files:
        # Such a file stands in for a source whose path nvcc can't be given.
        is_source = copies and text == f'#include "{root / step.label}"\n'
        files[name] = f'#include "{copies[0].name}"\n' if is_source else text
    folders = dict.fromkeys(folder for each in repairs for folder in each.includes)
    reading, links = _searching_last(list(folders), step)
    flags = _flags(step, repairs)
    if prelude:
        forcing = "/FI" if step.dialect is Dialect.MSVC else "-include"
        reading += [forcing, f"{SCRATCH}/shims/{_PRELUDE}"]

    def changed(argv: Argv) -> Argv:
        words = [source.get(word, word) for word in argv]
        return (*_searching_shims(words, step), *reading, *flags)

    lean = step.lean
    if lean and lean.halves:
        lean = replace(lean, halves=(changed(lean.halves[0]), (*lean.halves[1], *flags)))
    return replace(
        step,
        argv=changed(step.argv),
        lean=lean,
        scratch_files=tuple(files.items()),
        scratch_links=(*step.scratch_links, *links.items()),
    )


def _flags(step: Step, repairs: Sequence[Repair]) -> list[str]:
    # The scratch folder has a new name each time, which debug information would record.
    host = [f"-fdebug-prefix-map={SCRATCH}=.", *(it for each in repairs for it in each.host_flags)]
    if step.dialect is Dialect.NVCC:
        own = [flag for each in repairs for flag in each.nvcc_flags]
        return own if sys.platform == "win32" else [*own, *forwarded("-Xcompiler", host)]
    return host if step.dialect is Dialect.GNU else []


def _searching_last(folders: Sequence[Path], step: Step) -> tuple[list[str], dict[str, Path]]:
    """Returns the flags, and the links through which nvcc's shell commands reach the folders."""
    if step.dialect is Dialect.GNU:
        return forwarded("-idirafter", map(str, folders)), {}
    if step.dialect is Dialect.MSVC or sys.platform == "win32":
        return [f"-I{folder}" for folder in folders], {}
    links = {f"{SHELL_SAFE_LINKS}/package{index}": each for index, each in enumerate(folders)}
    return forwarded("-Xcompiler", (f"-idirafter{SCRATCH}/{name}" for name in links)), links


def _searching_shims(words: Sequence[str], step: Step) -> list[str]:
    """Puts the shims before the first include folder, but after lean's stub headers."""
    arguments = parse(words, step.dialect or Dialect.GNU)
    folders = (
        index
        for index, each in enumerate(arguments)
        if (each.name == "-I" and each.value != STUB_HEADERS) or each.words[0].startswith("/I")
    )
    index = next(folders, len(arguments))
    return [*unparse(arguments[:index]), f"-I{SCRATCH}/shims", *unparse(arguments[index:])]
