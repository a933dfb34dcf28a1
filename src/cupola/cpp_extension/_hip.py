"""Adapts a module that was described for CUDA to ROCm, as torch's builder does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from cupola.cpp_extension import _environment, _torch
from cupola.model.errors import CupolaError
from cupola.model.project import FileOptions, Flags, Language, Target
from cupola.plan.hip import take_archs

_AS_HIP = FileOptions(Language.HIP)
_NVCC_RELOCATABLE = re.compile(
    r"-dc|-dlto|--device-c|--dlink-time-opt|(?:-rdc|--relocatable-device-code)(?:[= ]\w+)?"
)


def needs_translation(libraries: Sequence[str]) -> bool:
    """Returns True for a `CUDAExtension` under ROCm, even if it has no GPU file."""
    return "torch_hip" in libraries and _environment.for_amd()


def renamed(flags: Flags) -> Flags:
    """Renames macros such as `__CUDA_NO_HALF_OPERATORS__`, as hipify does in the sources."""
    if not _torch.builder().renames_hip_flags:
        return flags
    return tuple(re.sub(r"^(-(?!I)[^=/]*?)CUDA", r"\1HIP", flag) for flag in flags)


def relocatable(flags: Sequence[str]) -> list[str]:
    """Applies `dlink=True` to HIP, with clang's flag for relocatable code in place of nvcc's."""
    kept = [
        flag
        for before, flag in pairwise(["", *flags])
        if before not in ("-rdc", "--relocatable-device-code")
        if not _NVCC_RELOCATABLE.fullmatch(str(flag))
    ]
    return [*kept, "-fgpu-rdc"]


def _refuse_hip_files(target: Target) -> None:
    for source in (each for each in target.sources if each.suffix.lower() == ".hip"):
        raise CupolaError(
            f"{target.name} has HIP code, {source}, but this build is not for HIP",
            fix="install a ROCm build of torch, or without torch set CUPOLA_GPU=hip; "
            "if hipify left the file there, remove it",
        )


def for_this_gpu(target: Target, *, uses_torch: bool) -> Target:
    """Under ROCm, the target's flags for nvcc become those of hipcc."""
    if not _environment.for_amd():
        _refuse_hip_files(target)
        return target
    for_gpu = dict.fromkeys(filter(_environment.is_gpu_source, target.sources), _AS_HIP)
    links_runtime = "amdhip64" in target.usage.libraries
    if for_gpu:
        _environment.required_rocm()
    elif not (links_runtime or (uses_torch and _environment.rocm_if_sound())):
        return target
    usage, inherited = target.usage, target.inherited
    common = tuple(_torch.current("COMMON_HIP_FLAGS"))
    flags, archs = take_archs(usage.flags.cuda)
    # Unlike the clang behind it, hipcc optimizes unasked.
    hip = ("-O3", "-fPIC", *common, *_torch.current("COMMON_HIPCC_FLAGS"), *inherited.hip)
    run_folders = list(usage.run_folders)
    if links_runtime:
        # Torch may bring a runtime of its own, and a process must not load two.
        torch = _torch.installed()
        run_folders += [str(torch.library_folder)] if torch and uses_torch else []
        run_folders += map(str, _environment.rocm_folders("lib"))
    return replace(
        target,
        usage=replace(
            usage, flags=replace(usage.flags, cuda=(), hip=flags), run_folders=tuple(run_folders)
        ),
        inherited=replace(
            inherited, c=(*inherited.c, *common), cxx=(*inherited.cxx, *common), cuda=(), hip=hip
        ),
        files={**target.files, **for_gpu},
        archs=archs,
    )
