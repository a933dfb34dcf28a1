"""Prints, as JSON, the commands that the importable torch and Cupola give for every project.

Torch's builder runs unchanged, with compilers that only log their arguments. Cupola plans.
"""

import ctypes
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from cupola.model.arch import parse_archs
from cupola.model.steps import Action
from cupola.plan.archs import gencode_flags
from cupola.probe.cuda import find_cuda
from cupola.probe.torch import find_torch
from drift.projects import CASES, SOURCES

# Questions, such as --version, go to the real compiler.
_LOGGER = """#!/bin/sh
case " $* " in *" -o "*) ;; *) exec {real} "$@" ;; esac
log=$(mktemp "$DRIFT_LOG/XXXXXX")
printf '%s\\0' "$PWD" {name} "$@" >"$log"
while [ "$1" != -o ]; do shift; done
: >"$2"
"""
_GENERATIONS = """Kepler+Tesla Kepler Maxwell+Tegra Maxwell Pascal Volta+Tegra Volta Turing
    Ampere+Tegra Ampere Ada Hopper Blackwell+Tegra Blackwell Rubin"""


class _PlannedError(BaseException):
    """Ends Cupola's build once it has a plan."""


def main(work):
    found = find_torch()
    cuda = find_cuda(os.environ, found) if found.cuda else None
    cases = {name: case for name, case in CASES.items() if cuda or not case.needs_cuda}
    os.environ.update(TORCH_CUDA_ARCH_LIST="8.0;9.0+PTX", TORCH_NO_COMPILER_WRAPPER="1")
    folders = {name: work / f"project{number}" for number, name in enumerate(cases)}
    loggers = _write_loggers(work / "loggers", cuda)
    if (stub := found.library_folder / "stub.so").is_file():
        # Otherwise torch would take the NVIDIA libraries of this environment's own torch.
        ctypes.CDLL(str(stub), ctypes.RTLD_GLOBAL)
    with mock.patch.dict(os.environ, loggers):
        from torch.utils import cpp_extension as builder

        theirs = {"settings": _settings_of_torch(builder)}
        theirs |= {name: _run_torch(builder, case, folders[name]) for name, case in cases.items()}

    import cupola

    cupola.patch_torch()
    ours = {"settings": _settings_of_cupola(found, theirs["settings"])}
    ours |= {name: _run_cupola(builder, case, folders[name]) for name, case in cases.items()}
    toolkit = [work / "loggers"]
    if cuda:
        toolkit += [*cuda.includes, *cuda.system_includes, *cuda.library_folders, *cuda.stubs]
    record = {"version": found.version, "torch": theirs, "cupola": ours, "toolkit": toolkit}
    record["python's flags"] = sysconfig.get_config_var("CFLAGS").split()
    (work / "record.json").write_text(json.dumps(record, default=str))


def _write_loggers(folder, cuda):
    """Returns the variables that lead torch's builder to them."""
    (folder / "bin").mkdir(parents=True)
    compilers = {"gcc": shutil.which("gcc"), "g++": shutil.which("g++")}
    for name, real in (compilers | {"nvcc": cuda.nvcc} if cuda else compilers).items():
        path = folder / "bin" / name
        path.write_text(_LOGGER.format(name=name, real=shlex.quote(str(real))))
        path.chmod(0o755)
    path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return {"PATH": path, "CUDA_HOME": str(folder)}


@contextmanager
def _inside_project(case, folder):
    """Both builders get the same folder, so that their paths can be compared."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("include", "jit", "log"):
        (folder / name).mkdir(parents=True)
    for name in SOURCES:
        (folder / name).touch()
    os.chdir(folder)
    variables = {"CC": "gcc", "CXX": "g++", "DRIFT_LOG": str(folder / "log"), **case.variables}
    with mock.patch.dict(os.environ, variables):
        yield


def _run_torch(builder, case, folder):
    # Torch would give the second module of one name another name.
    builder.JIT_EXTENSION_VERSIONER.entries.clear()
    with _inside_project(case, folder):
        # The module that `load` then imports is an empty file.
        with suppress(ImportError, OSError):
            case.run(builder)
        commands = []
        for path in (folder / "log").iterdir():
            cwd, *argv = path.read_text().split("\0")[:-1]
            if argv[0] == "nvcc":
                argv += os.environ.get("NVCC_APPEND_FLAGS", "").split()
            commands.append({"cwd": cwd, "argv": argv})
        return commands


def _run_cupola(builder, case, folder):
    stop = mock.Mock(side_effect=_PlannedError)
    with (
        _inside_project(case, folder),
        mock.patch("cupola.build.run_plan", stop),
        suppress(_PlannedError),
    ):
        case.run(builder)
    plan = stop.call_args.args[0]
    commands = []
    for step in plan.steps:
        argv = [Path(step.argv[0]).name, *step.argv[1:]]
        # nvcc gets the macros that its shell would spoil through a header.
        defined = re.findall(r"#define (\S+) (.*)", dict(step.scratch_files).get("macros.h", ""))
        argv += (f"-D{name}={value}" for name, value in defined)
        if step.action is Action.LINK:
            argv += ["-o", str(step.output)]
        commands.append({"cwd": str(plan.root), "argv": argv})
    return commands


def _settings_of_torch(builder):
    """What the projects don't reach: ROCm's flags, and archs that this toolkit may lack."""
    import torch

    settings = {
        "C++11 ABI": torch._C._GLIBCXX_USE_CXX11_ABI,
        "ROCm flags": sorted({*builder.COMMON_HIP_FLAGS, "-fPIC"}),
        "hipcc flags": builder.COMMON_HIPCC_FLAGS,
    }
    if torch.version.cuda:
        names = re.findall(r"sm_(\d+)", torch._C._cuda_getArchFlags())
        settings["torch's archs"] = sorted(set(map(int, names)))
    for name in _GENERATIONS.split():
        with mock.patch.dict(os.environ, TORCH_CUDA_ARCH_LIST=name), suppress(ValueError):
            settings[name] = builder._get_cuda_arch_flags()
    return settings


def _settings_of_cupola(torch, wanted):
    settings = {
        "C++11 ABI": torch.cxx11_abi,
        "ROCm flags": sorted({*torch.builder.rocm_flags, "-fPIC"}),
        "hipcc flags": list(torch.builder.hipcc_flags),
        "torch's archs": [arch.number for arch in torch.archs],
    }
    for name in _GENERATIONS.split():
        settings[name] = gencode_flags(parse_archs(name, dict(torch.builder.named_archs)).archs)
    return {name: settings[name] for name in wanted}


if __name__ == "__main__":
    main(Path(sys.argv[1]))
