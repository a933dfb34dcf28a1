"""Compile commands for AMD's GPUs, in the dialect of the clang behind hipcc."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from cupola.model.arch import ArchSet, parse_archs
from cupola.model.errors import CupolaError
from cupola.model.settings import Settings, Variable
from cupola.model.steps import SCRATCH, Step
from cupola.model.toolchain import Rocm
from cupola.plan import gnu
from cupola.plan.unit import Unit

_COMMON_ARCHS = ("gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100")
# The depfile has the host's pass alone. To this file, every pass adds what it reads.
_EVERY_HEADER = ("-sys-header-deps", "-header-include-file", f"{SCRATCH}/headers.read")


def chosen_archs(
    rocm: Rocm, settings: Settings, own: Variable | None, note: Callable[[str], object]
) -> list[str]:
    """The first of these that names any: CUPOLA_ARCHS, torch's variable, the project's."""
    for given in filter(None, (settings.archs, settings.default_amd_archs, own)):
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
    own += [word for each in _EVERY_HEADER for word in ("-Xclang", each)]
    if unit.source.suffix != ".hip":
        # nvcc does the like for a file that is also its.
        own += ["-include", "hip/hip_runtime.h"]
    step = gnu.compile_step(replace(unit, before=[*own, *unit.before], lean=None), rocm.compiler)
    shown = (each for each in step.for_editors if each not in ("-Xclang", *_EVERY_HEADER))
    return replace(step, archs=len(archs), for_editors=tuple(shown))
