"""Asks an nvcc where its toolkit's headers and libraries are, and what it can build."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.toolchain import Cuda, Torch
from cupola.probe import wrappers
from cupola.probe.compilers import find_cuda_host
from cupola.probe.machine import destination_packages
from cupola.probe.programs import ask, identity

ON_WINDOWS = sys.platform == "win32"
NVCC = "nvcc.exe" if ON_WINDOWS else "nvcc"
_PARTS = ("cudafe++", "cicc", "ptxas", "fatbinary", "nvlink")
_LOADER_CACHE = Path("/etc/ld.so.cache")


def describe_toolkit(
    program: Path, found_by: str, environ: Mapping[str, str], torch: Torch | None
) -> Cuda | None:
    if not program.is_file():
        return None
    # nvcc finds its toolkit from the path that it was started by, so a link must be followed.
    # A link to some other program, such as ccache, is a wrapper that goes by the link's name.
    real = program.resolve()
    program = real if real.name == program.name else program.absolute()
    clean = _for_probing(environ)
    profile = _windows_variables(program) if ON_WINDOWS else dry_run_variables([program], clean)
    if "_HERE_" not in profile:
        return None
    nvcc = (Path(profile["_HERE_"]) / NVCC).resolve()
    if nvcc != program and "TOP" not in profile and nvcc.is_file():
        cuda = describe_toolkit(nvcc, found_by, environ, torch)
        # A wrapper that starts nvcc through a link can't compile, since nvcc loses its toolkit.
        if cuda and Path(profile["_HERE_"]).resolve() == nvcc.parent:
            return replace(cuda, wrapper=_wrapper(program, nvcc, environ))
        return cuda
    release = re.search(r"release (\d+)\.(\d+)", ask([nvcc, "--version"], clean)[1])
    if release is None:
        return None
    inner, root = nvcc, nvcc.parent.parent
    if "TOP" not in profile:
        # Debian spreads the toolkit over /usr, and keeps the real nvcc beside a gcc of its own.
        root = next((each for each in nvcc.parents if _is_toolkit(each)), root)
        nvcc = root / "bin" / NVCC
    version = int(release[1]), int(release[2])
    includes = _folders(profile.get("INCLUDES", ""), "-I") or _existing([root / "include"])
    listed = _folders(profile.get("LIBRARIES", ""), "-L")
    own = _existing(
        [*(each for each in listed if each.name != "stubs"), root / "lib64", root / "lib"]
    )
    wheels = matching_wheels(version[0], torch)
    wheel_libraries = _existing([folder / "lib" for folder in wheels])
    loader_finds_own = _system_cudart_folder(version[0]) in own
    run_folders = wheel_libraries if loader_finds_own else (*wheel_libraries, *own)
    if ON_WINDOWS:
        inner_folders = ("bin", "bin/x64", "bin/x86_64")
        run_folders = _existing([home / each for home in (*wheels, root) for each in inner_folders])
    help_text = ask([nvcc, "--help"], clean)[1]
    names = [NVCC, "nvcc.profile", *(each + nvcc.suffix for each in _PARTS)]
    beside = (each.with_name(name) for each in (nvcc, inner) for name in names)
    parts = (*dict.fromkeys(filter(Path.is_file, beside)), *sorted(root.glob("nvvm/*/*")))
    return Cuda(
        root=root,
        nvcc=nvcc,
        version=version,
        found_by=found_by,
        archs=frozenset(re.findall(r"'sm_(\d+[af]?)'", help_text)),
        includes=(*includes, *_wheel_includes(includes, wheels)),
        system_includes=_folders(profile.get("SYSTEM_INCLUDES", ""), ""),
        library_folders=own,
        stubs=_existing([folder / "stubs" for folder in own]),
        versioned_libraries=_versioned_libraries((*own, *wheel_libraries)),
        run_folders=tuple(dict.fromkeys(run_folders)),
        lto_layout=_lto_layout(root),
        takes_seed="--frandom-seed" in help_text,
        identity=identity(parts),
        programs=parts,
        wrapper=_wrapper(program, inner, environ),
    )


def driver_functions(cuda: Cuda) -> tuple[str, ...]:
    """Returns the names that libcuda would define, or nothing if the toolkit has a stub of it."""
    folders = (*cuda.library_folders, *cuda.stubs)
    if ON_WINDOWS or any((folder / "libcuda.so").exists() for folder in folders):
        return ()
    headers = [header for folder in cuda.includes for header in folder.glob("cuda*.h")]
    names = {
        name for each in headers for name in re.findall(r"\bcu[A-Z]\w+", each.read_text("latin-1"))
    }
    # The headers paste these suffixes on for per-thread default streams.
    return tuple(sorted({name + suffix for name in names for suffix in ("", "_ptds", "_ptsz")}))


def wheel_folders(torch: Torch | None) -> list[Path]:
    roots = [*([torch.root.parent] if torch else []), *map(Path, filter(None, sys.path))]
    roots += destination_packages()
    return list(dict.fromkeys(each for root in roots for each in sorted(root.glob("nvidia/*/"))))


def _wrapper(program: Path, nvcc: Path, environ: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the program, unless it is nvcc itself or does nothing but run that."""
    chain = wrappers.chain([str(program)], environ.get("PATH"), Path.cwd())
    only_forwards = chain and Path(chain[-1]).resolve() == nvcc
    return () if only_forwards and not any(map(wrappers.is_launcher, chain)) else (str(program),)


def _for_probing(environ: Mapping[str, str]) -> dict[str, str]:
    """Cleans the variables, since even a dry run pastes flags and TMPDIR into a shell command."""
    clean = {name: value for name, value in environ.items() if not name.startswith("NVCC_")}
    if not (ON_WINDOWS or re.fullmatch(r"[\w/.-]+", clean.get("TMPDIR", "/tmp"))):
        clean["TMPDIR"] = "/tmp"
    return clean


def dry_run_variables(nvcc: Sequence[str | Path], environ: Mapping[str, str]) -> dict[str, str]:
    command, clean = [*nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], _for_probing(environ)
    _, text = ask(command, clean)
    if "host compiler" in text.lower() and "#$ _HERE_" not in text:
        # nvcc says nothing before it has run a host compiler, and by itself tries only `gcc`.
        with suppress(CupolaError):
            _, text = ask([*command, "-ccbin", find_cuda_host(environ).program], clean)
    return dict(re.findall(r"(?m)^#\$ (\w+)=(.*)", text))


def _windows_variables(nvcc: Path) -> dict[str, str]:
    """Assumes the one layout of Windows toolkits, since nvcc answers nothing without MSVC."""
    root = nvcc.parent.parent
    return {
        "_HERE_": str(nvcc.parent),
        "TOP": str(root),
        "SYSTEM_INCLUDES": f'"{root}/include/cccl"',
        "LIBRARIES": f'"{root}/lib/x64"',
    }


def _is_toolkit(folder: Path) -> bool:
    return (folder / "bin" / NVCC).is_file() and (folder / "include/cuda_runtime.h").is_file()


def _system_cudart_folder(major: int) -> Path | None:
    """Returns where the loader finds cudart by default, which may be in another toolkit."""
    known = _LOADER_CACHE.read_bytes() if _LOADER_CACHE.is_file() else b""
    found = re.search(rb"\0(/[^\0]*/libcudart\.so\.%d(?:\.0)?)\0" % major, known)
    return Path(os.fsdecode(found[1])).resolve().parent if found else None


def _lto_layout(root: Path) -> tuple[tuple[str, Path], ...]:
    """Lays out the toolkit with libnvvm in nvvm/lib64, as nvcc requires. Wheels have it in lib."""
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
    """Returns each real folder once, but not /usr/include, which breaks a compiler's headers."""
    real = dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir())
    return tuple(each for each in real if each.parent != Path("/usr"))


def matching_wheels(major: int, torch: Torch | None) -> list[Path]:
    """Returns the wheels for this CUDA, going by the folder's name, torch or the wheel's name."""
    suits_torch = bool(torch and torch.cuda and torch.cuda[0] == major)
    return [
        folder
        for folder in wheel_folders(torch)
        if folder.name == f"cu{major}"
        or (suits_torch and not re.fullmatch(r"cu\d+", folder.name))
        or any(folder.parents[1].glob(f"nvidia_{folder.name}_cu{major}-*"))
    ]


def _wheel_includes(includes: Sequence[Path], wheels: Sequence[Path]) -> Iterator[Path]:
    present = {header.name for folder in includes for header in folder.glob("*.h")}
    for folder in _existing([wheel / "include" for wheel in wheels]):
        if includes and not present.issuperset(header.name for header in folder.glob("*.h")):
            yield folder


def _versioned_libraries(folders: Sequence[Path]) -> tuple[Path, ...]:
    by_link_name: dict[str, Path] = {}
    # Debian and conda keep CUDA's libraries among all their others, which are not ours to name.
    for folder in (each for each in folders if not (each / "libstdc++.so.6").exists()):
        for library in sorted(folder.glob("lib*.so*")):
            by_link_name.setdefault(library.name.partition(".so")[0], library)
    return tuple(library for library in by_link_name.values() if library.suffix != ".so")
