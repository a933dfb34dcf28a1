"""Plans a target's device link, and what it leaves for the host's linker."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cupola.command.flags import flags_if
from cupola.model.project import Language, Target
from cupola.model.steps import Step
from cupola.plan import hip, nvcc
from cupola.plan.archs import take_arch_flags
from cupola.plan.gpu_flags import GpuFlags


class DeviceLink(NamedTuple):
    step: Step
    target: Target
    """It has the libraries that the host's linker then needs."""
    objects: list[Path]


def device_link(
    root: Path, gpu: GpuFlags, objects: Mapping[Path, Path], output: Path
) -> DeviceLink | None:
    """`objects` maps sources to their objects. Returns None if no device code is relocatable."""
    target = gpu.target
    parts = [each for source, each in objects.items() if _is_relocatable(gpu, source)]
    parts += [each.path for each in target.linked if each.relocatable]
    if not parts:
        return None
    if rocm := gpu.toolchain.rocm:
        linked = tuple(each for each in target.linked if not each.relocatable)
        return DeviceLink(
            hip.device_link_step(target, parts, output, rocm, gpu.amd_archs()),
            replace(target, linked=linked),
            [*(each for each in objects.values() if each not in parts), output],
        )
    cuda, host = gpu.toolchain.cuda, gpu.toolchain.cuda_host
    assert cuda is not None
    assert host is not None
    usage = replace(target.usage, libraries=(*target.usage.libraries, "cudadevrt"))
    return DeviceLink(
        nvcc.device_link_step(root, target, parts, output, _nvcc_flags(gpu), (cuda, host)),
        replace(target, usage=usage),
        [*objects.values(), output],
    )


def _is_relocatable(gpu: GpuFlags, source: Path) -> bool:
    target = gpu.target
    language, own = target.language(source), target.options(source).flags
    if language is Language.HIP:
        return hip.is_relocatable([*target.inherited.hip, *target.usage.flags.hip, *own.hip])
    return language is Language.CUDA and (
        target.device_link is not None or nvcc.is_relocatable(gpu.for_nvcc(own.cuda))
    )


def _nvcc_flags(gpu: GpuFlags) -> list[str]:
    compile_flags = gpu.for_nvcc()
    flags, _ = take_arch_flags(gpu.target.device_link or ())
    is_lto = any("dlto" in flag or "lto_" in flag for flag in compile_flags)
    flags = [flag for flag in flags if flag != "-dlto"]
    archs = [re.sub(r"\blto_", "sm_", flag) for flag in gpu.split_archs()[1]]
    return [*nvcc.host_options(compile_flags), *flags, *flags_if(is_lto, "-dlto"), *archs]
