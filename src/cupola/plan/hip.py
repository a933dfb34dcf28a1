"""Writes the commands for AMD's GPUs, in the dialect of the clang behind hipcc."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import take
from cupola.files.digests import name_digest
from cupola.model.arch import ArchSet, parse_archs
from cupola.model.errors import CupolaError
from cupola.model.project import Flags, Language, Target
from cupola.model.report import Note
from cupola.model.settings import Settings, Variable
from cupola.model.steps import SCRATCH, Action, Step
from cupola.model.toolchain import Rocm, Torch
from cupola.plan import gnu
from cupola.plan.unit import Unit

_MAJOR_ARCHS = (
    *("gfx908", "gfx90a", "gfx942", "gfx950"),
    *("gfx1030", "gfx1100", "gfx1101", "gfx1200", "gfx1201"),
)
"""These are the Instinct GPUs, and the larger Radeons from RDNA 2 on."""
# clang also knows GPUs before Vega, which ROCm has dropped, and families, which repeat the others.
_CURRENT_GPU = re.compile(r"gfx(?:9[0-9a-f]{2}|[0-9a-f]{4})")
_OWN_FLAGS = "the project's --offload-arch"


def take_archs(flags: Sequence[str]) -> tuple[Flags, Variable | None]:
    """Returns the other flags, and the archs that these name."""
    rest, taken = take(flags, ["--offload-arch"])
    named = [each.value for each in taken]
    return tuple(rest), Variable(_OWN_FLAGS, " ".join(named)) if named else None


def chosen_archs(
    rocm: Rocm, settings: Settings, own: Variable | None, note: Note, torch: Torch | None = None
) -> list[str]:
    """Tries CUPOLA_ARCHS, the flags, torch's variable and the project's list, in that order."""
    flagged = own if own and own.name == _OWN_FLAGS else None
    for given in filter(None, (settings.archs, flagged, settings.default_amd_archs, own)):
        asked = parse_archs(given.value)
        for word in (*asked.unknown, *asked.amd):
            if word.partition(":")[0] not in rocm.archs:
                raise CupolaError(
                    f"{word!r}, in {given.name}, is not an arch of HIP {rocm.release}",
                    evidence=[f"it offers {' '.join(sorted(rocm.archs))}"],
                    fix="set CUPOLA_ARCHS to some of those, or to native",
                )
        archs = [*asked.amd, *(arch for each in asked.sets for arch in _members(each, rocm, torch))]
        if archs:
            return list(dict.fromkeys(archs))
    if rocm.gpus:
        return list(rocm.gpus)
    archs = _members(ArchSet.TORCH, rocm, torch) or _members(ArchSet.ALL_MAJOR, rocm, torch)
    note(f"no AMD GPU is visible, so building for {' '.join(archs)}; set CUPOLA_ARCHS to choose")
    return archs


def _members(wanted: ArchSet, rocm: Rocm, torch: Torch | None) -> list[str]:
    if wanted is ArchSet.NATIVE:
        return list(rocm.gpus)
    usable = rocm.equipped_archs or rocm.archs
    if wanted is ArchSet.TORCH:
        theirs = torch.amd_archs if torch else ()
        return [arch for arch in theirs if arch.partition(":")[0] in usable]
    if wanted is ArchSet.ALL:
        return sorted(filter(_CURRENT_GPU.fullmatch, usable), key=lambda arch: (len(arch), arch))
    return [arch for arch in _MAJOR_ARCHS if arch in usable]


def _arch_flags(archs: Sequence[str]) -> list[str]:
    flags = [f"--offload-arch={each}" for each in archs]
    if any("-generic" in each for each in archs):
        # Code for a family needs this format, which clang 19 does not choose by itself.
        flags.append("-mcode-object-version=6")
    return flags


def restricted(archs: Sequence[str], supported: Sequence[str]) -> list[str]:
    """A list that names only NVIDIA's archs says nothing of AMD's."""
    named = {each.partition(":")[0] for each in parse_archs(" ".join(supported)).amd}
    return [each for each in archs if not named or each.partition(":")[0] in named]


def compile_step(unit: Unit, rocm: Rocm, archs: Sequence[str]) -> Step:
    # Unasked, clang names a file's private symbols after a hash of the whole command.
    name = name_digest(f"{unit.target.name}:{unit.label}")[:16]
    own = [*_arch_flags(archs), f"-cuid={name}"]
    if unit.source.suffix != ".hip":
        # A file that nvcc compiles too may count on the runtime's header being implicit.
        own += ["-include", "hip/hip_runtime.h"]
    unit = replace(unit, before=[*own, *unit.before], lean=None)
    return replace(gnu.compile_step(unit, rocm.compiler, Language.HIP), arch_count=len(archs))


def is_relocatable(flags: Sequence[str]) -> bool:
    return [each for each in flags if each in ("-fgpu-rdc", "-fno-gpu-rdc")][-1:] == ["-fgpu-rdc"]


def device_link_step(
    target: Target, objects: Sequence[Path], output: Path, rocm: Rocm, archs: Sequence[str]
) -> Step:
    """Unlike nvcc's, its output has the host code of these objects and archives too."""
    flags = (*target.inherited.hip, *target.usage.flags.hip)
    links = {f"lib{index}{path.suffix}": path for index, path in enumerate(objects)}
    # clang looks for device code only in the archives that -l names.
    operands = (
        f"-l{index}" if path.suffix == ".a" else f"{SCRATCH}/lib{index}{path.suffix}"
        for index, path in enumerate(objects)
    )
    written = f"{SCRATCH}/linked.o"
    argv = (
        *rocm.compiler.command,
        *("-Qunused-arguments", "--hip-link", "-fgpu-rdc", "-r", "-no-hip-rt"),
        # The object that clang makes for the GPU's code does not say that it needs no such stack.
        "-Wl,-z,noexecstack",
        *[each for each in flags if re.fullmatch(r"-O[0-3sz]", each)][-1:],
        *_arch_flags(archs),
        *(f"-L{SCRATCH}", "-Wl,--whole-archive", *operands, "-Wl,--no-whole-archive"),
        *("-o", written),
    )
    return Step(
        Action.DEVICE_LINK,
        target.name,
        target.name,
        argv=argv,
        output=output,
        written=written,
        tools_identity=rocm.compiler.identity,
        inputs=tuple(objects),
        scratch_links=tuple(links.items()),
        optional=target.optional,
    )
