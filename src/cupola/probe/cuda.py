"""Searches the machine for CUDA toolkits, and says how to get one if there is none."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.installing import toolkit_advice
from cupola.model.settings import Variable, variable, words
from cupola.model.toolchain import Cuda, Torch
from cupola.probe import wrappers
from cupola.probe.fetched import fetched_toolkits, toolkit_root
from cupola.probe.nvcc import NVCC, ON_WINDOWS, describe_toolkit, dry_run_variables, wheel_folders

FETCHED = "`cupola toolkit`"
_USUAL_PLACES = (
    [rf"{os.environ.get('PROGRAMFILES')}\NVIDIA GPU Computing Toolkit\CUDA\v*"]
    if ON_WINDOWS
    else ["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"]
)


class NoToolkitError(CupolaError, OSError):
    """It is an `OSError` too, since projects catch that from torch to fall back to the CPU."""


def find_cuda(
    environ: Mapping[str, str], torch: Torch | None, named: Variable | None = None
) -> Cuda | None:
    """Returns the named toolkit, or else the first that suits torch, or else the first."""
    given = variable(environ, "PYTORCH_NVCC")
    # For torch's ROCm builds, the variable names hipcc.
    if given and not (torch and torch.hip):
        return _from_command(given, environ, torch, named)
    return _search(environ, torch, named)


def _from_command(
    given: Variable, environ: Mapping[str, str], torch: Torch | None, named: Variable | None
) -> Cuda:
    """Returns the toolkit of the nvcc that a command such as `ccache nvcc` runs."""
    path = environ.get("PATH")
    is_one_word = shutil.which(given.value, path=path)
    command = [given.value] if is_one_word else list(words({given.name: given.value}, given.name))
    if "nvcc" in command:
        # The build's PATH may have the toolkit's own folder first.
        found: str | Path | None = shutil.which("nvcc", path=path)
        if not found and (usual := _search(environ, torch, named)):
            found = usual.nvcc
        command[command.index("nvcc")] = str(found or "nvcc")
    program = wrappers.locate(os.path.expanduser(command[0]), path, Path.cwd())
    if program and len(command) == 1:
        cuda = describe_toolkit(Path(program), given.name, environ, torch)
    elif program:
        here = dry_run_variables([program, *command[1:]], environ).get("_HERE_")
        real = describe_toolkit(Path(here, NVCC), given.name, environ, torch) if here else None
        cuda = real and replace(real, wrapper=(program, *command[1:]))
    if not (program and cuda):
        raise CupolaError(
            f"{given.name} is {given.value!r}, which does not run a working nvcc",
            fix=f"set {given.name} to a command such as 'ccache nvcc', or unset it",
        )
    return cuda


def _search(environ: Mapping[str, str], torch: Torch | None, named: Variable | None) -> Cuda | None:
    named = named or variable(environ, "CUDA_HOME", "CUDA_PATH")
    if named:
        return _named(named, environ, torch)
    first = None
    for found_by, nvcc in _candidates(environ, torch):
        cuda = describe_toolkit(nvcc, found_by, environ, torch)
        if cuda and not (torch and torch.cuda and torch.cuda[0] != cuda.version[0]):
            return cuda
        first = first or cuda
    return first


def all_toolkits(environ: Mapping[str, str], torch: Torch | None) -> list[Cuda]:
    found: dict[Path, Cuda] = {}
    for found_by, nvcc in _candidates(environ, torch):
        if cuda := describe_toolkit(nvcc, found_by, environ, torch):
            found.setdefault(cuda.root, cuda)
    return list(found.values())


def no_toolkit(torch: Torch | None) -> NoToolkitError:
    return NoToolkitError(
        "this project has CUDA code, but no CUDA toolkit was found",
        evidence=[
            "CUDA_HOME and CUDA_PATH are not set",
            "looked for nvcc on PATH, in NVIDIA's wheels and in conda's environment",
            f"looked in {', '.join(_USUAL_PLACES)}",
            *_explain_wheels(wheel_folders(torch)),
        ],
        fix=f"{toolkit_advice(torch.cuda if torch else None)}, or set CUDA_HOME to your toolkit",
    )


def _named(named: Variable, environ: Mapping[str, str], torch: Torch | None) -> Cuda:
    for values in ([named.value], named.value.split(os.pathsep)):
        places = [Path(os.path.expanduser(value.strip())) for value in values if value.strip()]
        programs = [
            each for place in places for each in (place / "bin" / NVCC, place / NVCC, place)
        ]
        nvccs = (each for each in programs if each.name.lower() == NVCC)
        toolkits = (describe_toolkit(each, named.name, environ, torch) for each in nvccs)
        found = {cuda.root: cuda for cuda in toolkits if cuda}
        if len(found) == 1:
            return found.popitem()[1]
    problem = "more than one toolkit" if found else "no folder with a working bin/nvcc"
    nearby = (each for place in places for each in (place, place.parent, *place.glob("*/")))
    wheels = _explain_wheels([each for each in nearby if each.parent.name == "nvidia"])
    elsewhere = [f"found {nvcc} ({by})" for by, nvcc in _candidates(environ, torch)]
    fix = f"set {named.name} to one toolkit's folder, or unset it"
    if wheels or not elsewhere:
        fix += f"; to get a toolkit, {toolkit_advice(torch.cuda if torch else None)}"
    raise CupolaError(
        f"{named.name} is {named.value!r}, which names {problem}",
        evidence=[*wheels, *elsewhere],
        fix=fix,
    )


def _explain_wheels(wheels: Sequence[Path]) -> list[str]:
    """Says why the first of these wheel folders that looks like a toolkit has no nvcc."""
    for folder in wheels:
        # From CUDA 13, a folder named for the version takes the place of these.
        if folder.name in ("cuda_nvcc", "cuda_runtime"):
            return [f"{folder} is from NVIDIA's wheels for CUDA 12 or 11, which hold no nvcc"]
        if re.fullmatch(r"cu\d+", folder.name) and not (folder / "bin" / NVCC).exists():
            return [f"{folder} has some of NVIDIA's wheels, but not the one with nvcc"]
    return []


def _candidates(environ: Mapping[str, str], torch: Torch | None) -> Iterator[tuple[str, Path]]:
    if on_path := shutil.which("nvcc", path=environ.get("PATH")):
        yield "PATH", Path(on_path)
    places = [("NVIDIA's wheels", folder) for folder in wheel_folders(torch)]
    places += [
        ("conda", toolkit_root(Path(prefix)))
        for prefix in (sys.prefix, environ.get("CONDA_PREFIX"))
        if prefix
    ]
    for pattern in _USUAL_PLACES:
        folders = Path(pattern).parent.glob(Path(pattern).name)
        newest_first = sorted(folders, key=_version_in_name, reverse=True)
        places += [("its usual place", folder) for folder in newest_first]
    places += [(FETCHED, it) for it in fetched_toolkits(environ, torch.cuda if torch else None)]
    for found_by, folder in places:
        if (folder / "bin" / NVCC).is_file():
            yield found_by, folder / "bin" / NVCC


def _version_in_name(folder: Path) -> list[int]:
    return list(map(int, re.findall(r"\d+", folder.name)))
