"""Checks that a project, its torch and its toolchain agree."""

from __future__ import annotations

from dataclasses import replace

from cupola.command.arguments import option_values
from cupola.command.flags import macro_flag
from cupola.model.errors import CupolaError
from cupola.model.installing import toolkit_advice, torch_advice
from cupola.model.project import Language, Project, Target, Usage
from cupola.model.report import Note
from cupola.model.settings import Settings
from cupola.model.system import System
from cupola.model.toolchain import Cuda, Toolchain, Torch
from cupola.plan.unit import uses_torch

_ABI = "_GLIBCXX_USE_CXX11_ABI"


def with_torchs_abi(project: Project, torch: Torch | None) -> Project:
    """Gives torch's old C++ ABI to every target that is linked with one that uses torch.

    A `std::string` that passes between them must have one layout.
    """
    if torch is None or torch.cxx11_abi:
        return project
    groups = [{each.output, *(link.path for link in each.linked)} for each in project.targets]
    reached = {each.output for each in project.targets if uses_torch(each, torch)}
    while more := [group for group in groups if group & reached and group - reached]:
        reached = reached.union(*more)
    targets = (
        replace(each, usage=Usage.joined(Usage(macros=torch.abi_macros), each.usage))
        if each.output in reached and not uses_torch(each, torch)
        else each
        for each in project.targets
    )
    return replace(project, targets=tuple(targets))


def check_abi(target: Target, torch: Torch, settings: Settings) -> None:
    # The project's own setting counts, even if the entry point has added torch's after it.
    macros = [macro_flag(each) for each in target.usage.macros if each != torch.abi_macro]
    flags = target.usage.flags
    wanted = int(torch.cxx11_abi)
    for command in (
        [*target.inherited.cxx, *macros, *flags.cxx],
        [*settings.nvcc_prepend, *macros, *flags.cuda, *settings.nvcc_append],
    ):
        definitions = (text.partition("=") for text in option_values(command, ["-D"]))
        values = [value or "1" for name, _, value in definitions if name == _ABI]
        if values and (values[-1].lower() not in ("0", "false")) != torch.cxx11_abi:
            raise CupolaError(
                f"{target.name} sets {_ABI}={values[-1]}, "
                f"but torch {torch.version} was built with {_ABI}={wanted}",
                evidence=["the module would fail to import, with undefined symbols"],
                fix=f"remove that macro from the project or CXXFLAGS, or set it to {wanted}",
            )


def check_cuda_version(cuda: Cuda, torch: Torch, note: Note) -> None:
    if torch.cuda is None or torch.cuda == cuda.version:
        return
    theirs = f"{torch.cuda[0]}.{torch.cuda[1]}"
    if torch.cuda[0] == cuda.version[0]:
        note(f"building with CUDA {cuda.release}, though torch was built with {theirs}")
        return
    is_named = cuda.found_by in ("CUDA_HOME", "CUDA_PATH", "PYTORCH_NVCC")
    unset = f" and unset {cuda.found_by}" if is_named else ""
    raise CupolaError(
        f"CUDA {cuda.release} can't build for torch {torch.version}, which uses CUDA {theirs}",
        evidence=[f"nvcc   {cuda.nvcc}   from {cuda.found_by}", f"torch  {torch.root}"],
        fix=f"{toolkit_advice(torch.cuda)}{unset}, or {torch_advice(cuda.version[0])}",
    )


def check_system(target: Target, toolchain: Toolchain) -> None:
    system, compiler = toolchain.python.system, toolchain.cxx
    if system is System.LINUX:
        return
    languages = set(map(target.language, target.sources))
    if Language.HIP in languages:
        raise CupolaError(
            f"{target.name} has HIP code, which Cupola builds only on Linux", fix="unset CUPOLA_GPU"
        )
    host = toolchain.cuda_host if Language.CUDA in languages else None
    with_torch = uses_torch(target, toolchain.torch)
    if system is System.WINDOWS and (host or with_torch) and not compiler.has_msvc_dialect:
        raise CupolaError(
            f"{target.name} uses {'CUDA' if host else 'torch'}, which on Windows needs MSVC",
            evidence=[f"the compiler is {compiler.program}"],
            fix="install the Build Tools for Visual Studio, and unset CC and CXX",
        )
