"""Finds a CUDA toolkit, and asks its nvcc where everything is."""

from __future__ import annotations

import os
import re
import shlex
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
from cupola.probe.machine import destination_packages
from cupola.probe.programs import ask, identity

_ON_WINDOWS = sys.platform == "win32"
_NVCC = "nvcc.exe" if _ON_WINDOWS else "nvcc"
_USUAL_PLACES = (
    [rf"{os.environ.get('PROGRAMFILES')}\NVIDIA GPU Computing Toolkit\CUDA\v*"]
    if _ON_WINDOWS
    else ["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"]
)
_PARTS = ("cudafe++", "cicc", "ptxas", "fatbinary", "nvlink")
_LOADER_CACHE = Path("/etc/ld.so.cache")


class NoToolkitError(CupolaError, OSError):
    """An `OSError` as well, since projects catch that from torch to fall back to the CPU."""


def find_cuda(
    environ: Mapping[str, str], torch: Torch | None, named: Variable | None = None
) -> Cuda | None:
    """The toolkit that was named, or else the first one that suits torch, or else the first."""
    given = variable(environ, "PYTORCH_NVCC")
    # For torch's ROCm builds, the variable names hipcc.
    if given and not (torch and torch.hip):
        return _of_command(given, environ, torch, named)
    return _of_toolkit(environ, torch, named)


def _of_command(
    given: Variable, environ: Mapping[str, str], torch: Torch | None, named: Variable | None
) -> Cuda:
    """The toolkit of the nvcc that a command such as `ccache nvcc` runs."""
    path = environ.get("PATH")
    is_one_word = shutil.which(given.value, path=path)
    command = [given.value] if is_one_word else list(words({given.name: given.value}, given.name))
    if "nvcc" in command:
        # The build's PATH may have the toolkit's own folder first.
        found: str | Path | None = shutil.which("nvcc", path=path)
        if not found and (usual := _of_toolkit(environ, torch, named)):
            found = usual.nvcc
        command[command.index("nvcc")] = str(found or "nvcc")
    program = wrappers.locate(os.path.expanduser(command[0]), path, Path.cwd())
    if program and len(command) == 1:
        cuda = _describe(Path(program), given.name, environ, torch)
    elif program:
        here = _asked_profile([program, *command[1:]], environ).get("_HERE_")
        real = _describe(Path(here, _NVCC), given.name, environ, torch) if here else None
        cuda = real and replace(real, wrapper=(program, *command[1:]))
    if not (program and cuda):
        raise CupolaError(
            f"{given.name} is {given.value!r}, which does not run a working nvcc",
            fix=f"set {given.name} to a command such as 'ccache nvcc', or unset it",
        )
    return cuda


def _of_toolkit(
    environ: Mapping[str, str], torch: Torch | None, named: Variable | None
) -> Cuda | None:
    named = named or variable(environ, "CUDA_HOME", "CUDA_PATH")
    if named:
        return _named(named, environ, torch)
    first = None
    for found_by, nvcc in _candidates(environ, torch):
        cuda = _describe(nvcc, found_by, environ, torch)
        if cuda and not (torch and torch.cuda and torch.cuda[0] != cuda.version[0]):
            return cuda
        first = first or cuda
    return first


def all_toolkits(environ: Mapping[str, str], torch: Torch | None) -> list[Cuda]:
    found: dict[Path, Cuda] = {}
    for found_by, nvcc in _candidates(environ, torch):
        if cuda := _describe(nvcc, found_by, environ, torch):
            found.setdefault(cuda.root, cuda)
    return list(found.values())


def no_toolkit(torch: Torch | None) -> NoToolkitError:
    return NoToolkitError(
        "this project has CUDA code, but no CUDA toolkit was found",
        evidence=[
            "CUDA_HOME and CUDA_PATH are not set",
            "looked for nvcc on PATH, in NVIDIA's wheels and in conda's environment",
            f"looked in {', '.join(_USUAL_PLACES)}",
            *_without_nvcc(_wheel_folders(torch)),
        ],
        fix=f"{toolkit_advice(torch.cuda if torch else None)}, or set CUDA_HOME to your toolkit",
    )


def driver_functions(cuda: Cuda) -> tuple[str, ...]:
    """The names that libcuda would define, or nothing if the toolkit has a stub of it."""
    folders = (*cuda.library_folders, *cuda.stubs)
    if _ON_WINDOWS or any((folder / "libcuda.so").exists() for folder in folders):
        return ()
    headers = [header for folder in cuda.includes for header in folder.glob("cuda*.h")]
    names = {
        name for each in headers for name in re.findall(r"\bcu[A-Z]\w+", each.read_text("latin-1"))
    }
    # The headers paste these suffixes on for per-thread default streams.
    return tuple(sorted({name + suffix for name in names for suffix in ("", "_ptds", "_ptsz")}))


def _named(named: Variable, environ: Mapping[str, str], torch: Torch | None) -> Cuda:
    for values in ([named.value], named.value.split(os.pathsep)):
        places = [Path(os.path.expanduser(value.strip())) for value in values if value.strip()]
        programs = [
            each for place in places for each in (place / "bin" / _NVCC, place / _NVCC, place)
        ]
        found = {
            cuda.root: cuda
            for nvcc in programs
            if nvcc.name.lower() == _NVCC and (cuda := _describe(nvcc, named.name, environ, torch))
        }
        if len(found) == 1:
            return found.popitem()[1]
    problem = "more than one toolkit" if found else "no folder with a working bin/nvcc"
    nearby = (each for place in places for each in (place, place.parent, *place.glob("*/")))
    wheels = _without_nvcc([each for each in nearby if each.parent.name == "nvidia"])
    elsewhere = [f"found {nvcc} ({by})" for by, nvcc in _candidates(environ, torch)]
    fix = f"set {named.name} to one toolkit's folder, or unset it"
    if wheels or not elsewhere:
        fix += f"; to get a toolkit, {toolkit_advice(torch.cuda if torch else None)}"
    raise CupolaError(
        f"{named.name} is {named.value!r}, which names {problem}",
        evidence=[*wheels, *elsewhere],
        fix=fix,
    )


def _without_nvcc(wheels: Sequence[Path]) -> list[str]:
    """Why the first of these folders that looks like a toolkit is none."""
    for folder in wheels:
        # From CUDA 13, a folder named for the version takes the place of these.
        if folder.name in ("cuda_nvcc", "cuda_runtime"):
            return [f"{folder} is from NVIDIA's wheels for CUDA 12 or 11, which hold no nvcc"]
        if re.fullmatch(r"cu\d+", folder.name) and not (folder / "bin" / _NVCC).exists():
            return [f"{folder} has some of NVIDIA's wheels, but not the one with nvcc"]
    return []


def _candidates(environ: Mapping[str, str], torch: Torch | None) -> Iterator[tuple[str, Path]]:
    if on_path := shutil.which("nvcc", path=environ.get("PATH")):
        yield "PATH", Path(on_path)
    places = [("NVIDIA's wheels", folder) for folder in _wheel_folders(torch)]
    places += [
        ("conda", Path(prefix, "Library" * _ON_WINDOWS))
        for prefix in (sys.prefix, environ.get("CONDA_PREFIX"))
        if prefix
    ]
    for pattern in _USUAL_PLACES:
        folders = sorted(Path(pattern).parent.glob(Path(pattern).name), key=_numbers, reverse=True)
        places += [("its usual place", folder) for folder in folders]
    for found_by, folder in places:
        if (folder / "bin" / _NVCC).is_file():
            yield found_by, folder / "bin" / _NVCC


def _numbers(folder: Path) -> list[int]:
    return list(map(int, re.findall(r"\d+", folder.name)))


def _wheel_folders(torch: Torch | None) -> list[Path]:
    roots = [*([torch.root.parent] if torch else []), *map(Path, filter(None, sys.path))]
    roots += destination_packages()
    return list(dict.fromkeys(each for root in roots for each in sorted(root.glob("nvidia/*/"))))


def _describe(
    program: Path, found_by: str, environ: Mapping[str, str], torch: Torch | None
) -> Cuda | None:
    if not program.is_file():
        return None
    # nvcc finds its toolkit from the path that it was started by, so a link must be followed.
    # A link to some other program, such as ccache, is a wrapper that goes by the link's name.
    real = program.resolve()
    program = real if real.name == program.name else program.absolute()
    clean = _for_probing(environ)
    said = _windows_profile(program) if _ON_WINDOWS else _asked_profile([program], clean)
    if "_HERE_" not in said:
        return None
    nvcc = (Path(said["_HERE_"]) / _NVCC).resolve()
    if nvcc != program and "TOP" not in said and nvcc.is_file():
        cuda = _describe(nvcc, found_by, environ, torch)
        # A wrapper that starts nvcc through a link can't compile, since nvcc loses its toolkit.
        if cuda and Path(said["_HERE_"]).resolve() == nvcc.parent:
            return replace(cuda, wrapper=_wrapper(program, nvcc, environ))
        return cuda
    release = re.search(r"release (\d+)\.(\d+)", ask([nvcc, "--version"], clean)[1])
    if release is None:
        return None
    inner, root = nvcc, nvcc.parent.parent
    if "TOP" not in said:
        # Debian spreads the toolkit over /usr, and keeps the real nvcc beside a gcc of its own.
        root = next((each for each in nvcc.parents if _is_toolkit(each)), root)
        nvcc = root / "bin" / _NVCC
    version = int(release[1]), int(release[2])
    includes = _folders(said.get("INCLUDES", ""), "-I") or _existing([root / "include"])
    listed = _folders(said.get("LIBRARIES", ""), "-L")
    own = _existing(
        [*(each for each in listed if each.name != "stubs"), root / "lib64", root / "lib"]
    )
    wheels = _matching_wheels(version[0], torch)
    wheel_libraries = _existing([folder / "lib" for folder in wheels])
    run_folders = (*wheel_libraries, *own * (_loaders_runtime(version[0]) not in own))
    if _ON_WINDOWS:
        inner_folders = ("bin", "bin/x64", "bin/x86_64")
        run_folders = _existing([home / each for home in (*wheels, root) for each in inner_folders])
    manual = ask([nvcc, "--help"], clean)[1]
    names = [_NVCC, "nvcc.profile", *(each + nvcc.suffix for each in _PARTS)]
    beside = (each.with_name(name) for each in (nvcc, inner) for name in names)
    parts = (*dict.fromkeys(filter(Path.is_file, beside)), *sorted(root.glob("nvvm/*/*")))
    return Cuda(
        root=root,
        nvcc=nvcc,
        version=version,
        found_by=found_by,
        archs=frozenset(re.findall(r"'sm_(\d+[af]?)'", manual)),
        includes=(*includes, *_gap_fillers(includes, wheels)),
        system_includes=_folders(said.get("SYSTEM_INCLUDES", ""), ""),
        library_folders=own,
        stubs=_existing([folder / "stubs" for folder in own]),
        versioned_libraries=_versioned((*own, *wheel_libraries)),
        run_folders=tuple(dict.fromkeys(run_folders)),
        lto_layout=_lto_layout(root),
        takes_seed="--frandom-seed" in manual,
        identity=identity(parts),
        programs=parts,
        wrapper=_wrapper(program, inner, environ),
    )


def _wrapper(program: Path, nvcc: Path, environ: Mapping[str, str]) -> tuple[str, ...]:
    """The program, unless it is nvcc itself or does nothing but run that."""
    chain = wrappers.chain([str(program)], environ.get("PATH"), Path.cwd())
    is_idle = chain and Path(chain[-1]).resolve() == nvcc
    return () if is_idle and not any(map(wrappers.is_launcher, chain)) else (str(program),)


def _for_probing(environ: Mapping[str, str]) -> dict[str, str]:
    """Even in a dry run, nvcc pastes its flags and its temporary folder into a shell command."""
    clean = {name: value for name, value in environ.items() if not name.startswith("NVCC_")}
    if not (_ON_WINDOWS or re.fullmatch(r"[\w/.-]+", clean.get("TMPDIR", "/tmp"))):
        clean["TMPDIR"] = "/tmp"
    return clean


def _asked_profile(nvcc: Sequence[str | Path], environ: Mapping[str, str]) -> dict[str, str]:
    _, text = ask([*nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], _for_probing(environ))
    return dict(re.findall(r"(?m)^#\$ (\w+)=(.*)", text))


def _windows_profile(nvcc: Path) -> dict[str, str]:
    """There, nvcc answers nothing without MSVC, but all toolkits have one layout."""
    root = nvcc.parent.parent
    return {
        "_HERE_": str(nvcc.parent),
        "TOP": str(root),
        "SYSTEM_INCLUDES": f'"{root}/include/cccl"',
        "LIBRARIES": f'"{root}/lib/x64"',
    }


def _is_toolkit(folder: Path) -> bool:
    return (folder / "bin" / _NVCC).is_file() and (folder / "include/cuda_runtime.h").is_file()


def _loaders_runtime(major: int) -> Path | None:
    """The folder of the cudart that the loader takes unasked, which may be another toolkit's."""
    known = _LOADER_CACHE.read_bytes() if _LOADER_CACHE.is_file() else b""
    found = re.search(rb"\0(/[^\0]*/libcudart\.so\.%d(?:\.0)?)\0" % major, known)
    return Path(os.fsdecode(found[1])).resolve().parent if found else None


def _lto_layout(root: Path) -> tuple[tuple[str, Path], ...]:
    """nvcc allows no other place for libnvvm than nvvm/lib64, and the wheels have it in lib."""
    moved = sorted(root.glob("lib/libnvvm.so.*"))
    if not moved or (root / "nvvm/lib64").exists():
        return ()
    whole = (each for each in root.iterdir() if each.name not in ("bin", "nvvm"))
    files = sorted((*whole, *root.glob("bin/*"), *root.glob("nvvm/*")))
    named = ((str(each.relative_to(root)), each) for each in files)
    return *named, ("nvvm/lib64/libnvvm.so", moved[0])


def _folders(flags: str, prefix: str) -> tuple[Path, ...]:
    # nvcc quotes each flag, but escapes nothing inside.
    words = re.findall(r'"([^"]*)"', flags) or shlex.split(flags)
    return _existing([Path(word.removeprefix(prefix)) for word in words])


def _existing(folders: Sequence[Path]) -> tuple[Path, ...]:
    """Each real folder once. Passing /usr/include to a compiler would break its own headers."""
    real = dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir())
    return tuple(each for each in real if each.parent != Path("/usr"))


def _matching_wheels(major: int, torch: Torch | None) -> list[Path]:
    """From CUDA 13 most wheels share a folder named for it. Others go by torch, or their name."""
    suits_torch = bool(torch and torch.cuda and torch.cuda[0] == major)
    return [
        folder
        for folder in _wheel_folders(torch)
        if folder.name == f"cu{major}"
        or (suits_torch and not re.fullmatch(r"cu\d+", folder.name))
        or any(folder.parents[1].glob(f"nvidia_{folder.name}_cu{major}-*"))
    ]


def _gap_fillers(includes: Sequence[Path], wheels: Sequence[Path]) -> Iterator[Path]:
    present = {header.name for folder in includes for header in folder.glob("*.h")}
    for folder in _existing([wheel / "include" for wheel in wheels]):
        if includes and not present.issuperset(header.name for header in folder.glob("*.h")):
            yield folder


def _versioned(folders: Sequence[Path]) -> tuple[Path, ...]:
    by_link_name: dict[str, Path] = {}
    # Debian and conda keep CUDA's libraries among all their others, which are not ours to name.
    for folder in (each for each in folders if not (each / "libstdc++.so.6").exists()):
        for library in sorted(folder.glob("lib*.so*")):
            by_link_name.setdefault(library.name.partition(".so")[0], library)
    return tuple(library for library in by_link_name.values() if library.suffix != ".so")
