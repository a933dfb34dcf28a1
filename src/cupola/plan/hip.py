"""Compile commands for AMD's GPUs, in the dialect of the clang behind hipcc."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cupola.model.arch import ArchSet, parse_archs
from cupola.model.errors import CupolaError
from cupola.model.project import Flags, Target
from cupola.model.report import Note
from cupola.model.settings import Settings, Variable
from cupola.model.steps import SCRATCH, Action, Step
from cupola.model.toolchain import Rocm
from cupola.plan import gnu
from cupola.plan.unit import Unit

_COMMON_ARCHS = ("gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100")
_ARCH_FLAG = re.compile(r"--(?:offload-arch|amdgpu-target|cuda-gpu-arch)(?:=(.*))?")
_OWN_FLAGS = "the project's --offload-arch"


def take_archs(flags: Sequence[str]) -> tuple[Flags, Variable | None]:
    """The other flags, and the archs that these name."""
    rest, named = [], []
    words = iter(flags)
    for flag in words:
        if found := _ARCH_FLAG.fullmatch(flag):
            named.append(next(words, "") if found[1] is None else found[1])
        else:
            rest.append(flag)
    return tuple(rest), Variable(_OWN_FLAGS, " ".join(named)) if named else None


def chosen_archs(rocm: Rocm, settings: Settings, own: Variable | None, note: Note) -> list[str]:
    """The first of these that names any: CUPOLA_ARCHS, flags, torch's variable, the project's."""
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
        archs = [*asked.amd, *rocm.gpus * (ArchSet.NATIVE in asked.sets)]
        if set(asked.sets) - {ArchSet.NATIVE}:
            archs += filter(rocm.archs.__contains__, _COMMON_ARCHS)
        if archs:
            return list(dict.fromkeys(archs))
    if rocm.gpus:
        return list(rocm.gpus)
    archs = list(filter(rocm.archs.__contains__, _COMMON_ARCHS))
    note(f"no AMD GPU is visible, so building for {' '.join(archs)}; set CUPOLA_ARCHS to choose")
    return archs


def restricted(archs: Sequence[str], supported: Sequence[str]) -> list[str]:
    """A list that names only NVIDIA's archs says nothing of AMD's."""
    named = {each.partition(":")[0] for each in parse_archs(" ".join(supported)).amd}
    return [each for each in archs if not named or each.partition(":")[0] in named]


def compile_step(unit: Unit, rocm: Rocm, archs: Sequence[str]) -> Step:
    # Unasked, clang names a file's private symbols after a hash of the whole command.
    name = hashlib.sha256(os.fsencode(f"{unit.target.name}:{unit.label}")).hexdigest()[:16]
    own = [*(f"--offload-arch={each}" for each in archs), f"-cuid={name}"]
    if unit.source.suffix != ".hip":
        # nvcc does the like for a file that is also its.
        own += ["-include", "hip/hip_runtime.h"]
    unit = replace(unit, before=[*own, *unit.before], lean=None)
    return replace(gnu.compile_step(unit, rocm.compiler), archs=len(archs))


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
        *(f"--offload-arch={each}" for each in archs),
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
        tools=rocm.compiler.identity,
        inputs=tuple(objects),
        scratch_links=tuple(links.items()),
        optional=target.optional,
    )
