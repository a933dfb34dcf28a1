"""Puts together the toolchain that a project needs."""

from __future__ import annotations

from collections.abc import Mapping

from cupola.model.project import Kind, Language, Project
from cupola.model.settings import Settings, variable
from cupola.model.toolchain import Cuda, Toolchain, Torch
from cupola.probe.compilers import find_c, find_cuda_host, find_cxx
from cupola.probe.cuda import driver_functions, no_toolkit
from cupola.probe.machine import find_gpus, find_python


def find_toolchain(
    project: Project,
    settings: Settings,
    environ: Mapping[str, str],
    torch: Torch | None,
    cuda: Cuda | None,
) -> Toolchain:
    """Only what the sources call for is looked for, so a missing tool stops no other project."""
    targets = [each for each in project.targets if each.kind is not Kind.COMMAND]
    languages = {target.language(source) for target in targets for source in target.sources}
    with_cuda = Language.CUDA in languages
    if with_cuda and cuda is None:
        raise no_toolkit(torch)
    archs = settings.archs or settings.default_archs
    native = archs is None or "native" in archs.value.lower() or _asks_for_native(project)
    links_driver = any(
        "cuda" in each.usage.libraries or "-lcuda" in each.usage.flags.link for each in targets
    )
    archiver = variable(environ, "AR")
    return Toolchain(
        cxx=find_cxx(environ),
        python=find_python(),
        c=find_c(environ) if languages & {Language.C, Language.ASSEMBLY} else None,
        cuda=cuda,
        cuda_host=find_cuda_host(environ) if with_cuda else None,
        torch=torch,
        gpus=find_gpus(cuda, environ) if cuda and with_cuda and native else (),
        archiver=archiver.value if archiver else "ar",
        driver_functions=driver_functions(cuda) if cuda and links_driver else (),
    )


def _asks_for_native(project: Project) -> bool:
    return any(
        "native" in flag
        for target in project.targets
        for flags in (target.usage.flags, *(each.flags for each in target.files.values()))
        for flag in flags.cuda
    )
