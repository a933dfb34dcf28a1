"""Finds what a build on this machine would use, and tests whether that works."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata

from cupola.config.request import SETTINGS
from cupola.explain.findings import Findings
from cupola.explain.trial import try_building
from cupola.model.errors import CupolaError
from cupola.model.redaction import MASK
from cupola.model.report import size
from cupola.model.settings import Gpu, Settings, steers_a_build, variable, variable_for
from cupola.model.toolchain import Compiler, Cuda, Rocm, Toolchain, Torch
from cupola.plan.archs import arch_flags, archs_of
from cupola.plan.compatibility import check_cuda_version
from cupola.plan.hip import chosen_archs
from cupola.probe import suitable
from cupola.probe.compilers import find_cxx
from cupola.probe.cuda import FETCHED, all_toolkits, find_cuda, no_toolkit
from cupola.probe.cxx_runtime import LIBSTDCXX, find_runtime, newest_gcc_for
from cupola.probe.fetched import fetched_programs
from cupola.probe.machine import find_gpus, find_python
from cupola.probe.places import cache_folder
from cupola.probe.programs import ask
from cupola.probe.resources import available_memory, cores
from cupola.probe.rocm import find_rocm
from cupola.probe.toolchain import suitable_cuda_host, suitable_cxx
from cupola.probe.torch import find_torch_for_backend, hip_version
from cupola.remote.launchers import find_launcher

_MAY_HOLD_SECRETS = re.compile(r"CUPOLA_\w+|\w*ROCM_\w+")
_KNOWN = frozenset(
    [
        *map(variable_for, [*SETTINGS, "prebuilt", "repair", "toolkit-dir"]),
        *("ROCM_HOME", "ROCM_PATH", "PYTORCH_ROCM_ARCH"),
    ]
)
_MACRO_TEXT = re.compile(
    r"""(?x) ( (?<!\w) [-/]D\ ?\w+ = ) (?! \d{1,5} (?!\S) )   # unless it is a small number
    (?: \\?"[^"]*" | '[^']*' | \S )+"""
)


def examine(environ: Mapping[str, str]) -> Findings:
    found = Findings()
    found.add("cupola", metadata.version("cupola"))
    found.add("system", f"{platform.platform()}, {cores()} cores, {size(available_memory())} free")
    found.add("python", f"{platform.python_version()}  {sys.executable}")
    for name, value in sorted(environ.items()):
        if value and steers_a_build(name):
            found.add("variables", f"{name}={_shown(name, value)}")
    settings, gpus = Settings(), False
    torch = cxx = cuda = rocm = None
    with found.catching():
        settings = Settings.from_variables(environ)
        found.add("cache", str(cache_folder(settings)) if settings.cache else "off")
    settings_are_valid = not found.problems
    with found.catching():
        _launcher(found, environ, settings)
    with found.catching():
        torch = find_torch_for_backend(environ)
        found.add("torch", _torch_line(torch) if torch else "not installed")
    with found.catching():
        cxx = _compiler(found, environ, torch)
    with found.catching():
        rocm = _rocm(found, environ, settings, torch)
    with found.catching():
        cuda = _toolkit(found, environ, settings, torch)
        if cuda and cxx:
            toolchain = Toolchain(cxx, find_python(), cuda=cuda, torch=torch)
            gpus = _gpus_and_archs(found, environ, settings, toolchain)
    if cxx and settings_are_valid:
        with found.catching():
            try_building(found, environ, settings, None, has_gpu=False)
    if cuda and not found.problems:
        with found.catching():
            try_building(found, environ, settings, cuda, has_gpu=gpus)
    if rocm and not found.problems:
        with found.catching():
            try_building(found, environ, settings, rocm, has_gpu=bool(rocm.gpus))
    return found


def _shown(name: str, value: str) -> str:
    """A secret can have any name, so only what is known to be harmless is shown."""
    if _MAY_HOLD_SECRETS.fullmatch(name) and name not in _KNOWN:
        return MASK
    return _MACRO_TEXT.sub(rf"\1{MASK}", value)


def _launcher(found: Findings, environ: Mapping[str, str], settings: Settings) -> None:
    if settings.launcher is None:
        return
    launcher = find_launcher(settings.launcher, environ)
    found.add("launcher", f"{launcher}  {launcher.path}")
    if launcher.name == "ccache":
        works, text = ask([launcher.path, "--get-config", "remote_storage"], environ)
        # Without passwords, and the attributes that may hold a token.
        places = re.findall(r"(\w+:/*)(?:\S*@)?([^\s|]*)\S*", text if works else "")
        shown = " ".join(map("".join, places))
        found.add("launcher", f"remote storage: {shown or 'none'}")


def _torch_line(torch: Torch) -> str:
    other = f"ROCm, HIP {hip_version(torch)}" if torch.hip else "the CPU"
    device = "CUDA {}.{}".format(*torch.cuda) if torch.cuda else other
    abi = f"{'' if torch.cxx11_abi else 'pre-'}C++11 ABI"
    return f"{torch.version}  {torch.root}  for {device}, C++{torch.standard}, {abi}"


def _compiler(found: Findings, environ: Mapping[str, str], torch: Torch | None) -> Compiler:
    first = find_cxx(environ)
    chosen = suitable_cxx(environ, torch, found.notes.append)
    source = "from Visual Studio" if first.variables else "the first on PATH"
    source = f"from {FETCHED}" if first.program in fetched_programs(environ, "g++") else source
    source = "from CXX" if variable(environ, "CXX") else source
    found.add("C++", f"{_named(chosen)}  {source if chosen == first else 'as it suits torch'}")
    others = (each for each in suitable.installed(environ) if each.version != chosen.version)
    found.add("C++", *(f"also {_named(each)}" for each in others))
    if libstdcxx := find_runtime(LIBSTDCXX, torch, environ):
        release = newest_gcc_for(libstdcxx)
        found.add("libstdc++", f"of gcc {release}  {libstdcxx}")
        if chosen.family == "gcc" and chosen.major > release:
            found.notes.append(
                f"g++ {chosen.release} is newer than the libstdc++ that this Python loads, so a "
                "build stops if its code uses a part of the library that is new since then"
            )
    return chosen


def _named(compiler: Compiler) -> str:
    return f"{compiler.family} {compiler.release}  {compiler.program}"


def _is_for_amd(settings: Settings, torch: Torch | None) -> bool:
    return settings.gpu is Gpu.HIP or bool(settings.gpu is Gpu.AUTO and torch and torch.hip)


def _rocm(
    found: Findings, environ: Mapping[str, str], settings: Settings, torch: Torch | None
) -> Rocm | None:
    if not _is_for_amd(settings, torch):
        with suppress(CupolaError):
            rocm = find_rocm(environ)
            found.add("HIP", f"{rocm.release}  {rocm.root}  unused without CUPOLA_GPU=hip")
        return None
    rocm = find_rocm(environ)
    found.add("HIP", f"{rocm.release}  {rocm.root}  from {rocm.found_by}", _named(rocm.compiler))
    found.add("GPUs", *(rocm.gpus or ["none visible"]))
    found.add("archs", " ".join(chosen_archs(rocm, settings, None, found.notes.append, torch)))
    if torch and not torch.hip:
        found.notes.append(f"torch {torch.version} has no ROCm, so HIP code can't use it")
    elif torch and hip_version(torch).partition(".")[0] != rocm.release.partition(".")[0]:
        found.notes.append(
            f"torch was built with HIP {hip_version(torch)}, so modules from HIP {rocm.release} "
            "may not load; set ROCM_PATH to a ROCm of torch's release"
        )
    return rocm


def _toolkit(
    found: Findings, environ: Mapping[str, str], settings: Settings, torch: Torch | None
) -> Cuda | None:
    if settings.gpu in (Gpu.NONE, Gpu.HIP):
        found.add("CUDA", f"hidden by CUPOLA_GPU={settings.gpu.value}")
        return None
    if _is_for_amd(settings, torch):
        found.add("CUDA", "unused, as torch is for ROCm")
        return None
    toolkits = all_toolkits(environ, torch)
    if (cuda := find_cuda(environ, torch)) is None:
        found.add("CUDA", "no toolkit")
        missing = no_toolkit(torch)
        if settings.gpu is Gpu.CUDA or (torch and torch.cuda):
            raise CupolaError(
                "no CUDA toolkit was found", evidence=missing.evidence, fix=missing.fix
            )
        found.notes.append(f"for CUDA code, {missing.fix}")
        return None
    why = f"from {cuda.found_by}"
    if not variable(environ, "CUDA_HOME", "CUDA_PATH"):
        why += ", the first found" if toolkits[0].root == cuda.root else ", as it suits torch"
    found.add("CUDA", f"{cuda.release}  {cuda.root}  {why}")
    others = (each for each in toolkits if each.root != cuda.root)
    found.add("CUDA", *(f"also {it.release}  {it.root}  from {it.found_by}" for it in others))
    if torch and torch.cuda:
        check_cuda_version(cuda, torch, found.notes.append)
    elif torch:
        found.notes.append(f"torch {torch.version} has no CUDA, so its projects build for the CPU")
    found.add("nvcc's host", _named(suitable_cuda_host(environ, cuda, torch, found.notes.append)))
    return cuda


def _gpus_and_archs(
    found: Findings, environ: Mapping[str, str], settings: Settings, toolchain: Toolchain
) -> bool:
    assert toolchain.cuda is not None
    gpus = find_gpus(toolchain.cuda, environ)
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    works, text = ask(query, environ)
    listed = dict.fromkeys(text.splitlines() if works else (str(each / 10) for each in gpus))
    found.add("GPUs", *(listed or ["none visible"]))
    toolchain = replace(toolchain, gpus=gpus)
    archs = archs_of(arch_flags([], toolchain, settings, found.notes.append), toolchain)
    found.add("archs", " ".join(map(str, sorted(archs))))
    return bool(gpus)
