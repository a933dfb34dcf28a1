"""Describes the running Python, and finds the NVIDIA GPUs."""

from __future__ import annotations

import re
import site
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cupola.model.project import Macro
from cupola.model.system import System
from cupola.model.toolchain import Cuda, Python
from cupola.probe.programs import ask


def find_system() -> System:
    """Returns the system that the outputs are for, which a cross build tells Python."""
    return System.of(sysconfig.get_platform())


def find_python() -> Python:
    system = find_system()
    found = Python(Path(sys.prefix), Path(sysconfig.get_path("platlib")), system=system)
    if system is System.WINDOWS:
        # pyconfig.h defines MS_WIN64 only for MSVC, and leaves Py_GIL_DISABLED to the build.
        macros, suffix = [Macro("MS_WIN64", "")], ".lib"
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            macros, suffix = [*macros, Macro("Py_GIL_DISABLED")], "t.lib"
        names = (f"python3{minor}{suffix}" for minor in (sys.version_info[1], ""))
        libraries = tuple(Path(sys.base_prefix, "libs", name) for name in names)
        return replace(found, import_libraries=libraries, macros=tuple(macros))
    folder, library = sysconfig.get_config_vars("LIBDIR", "INSTSONAME")
    binaries = [Path(sys.executable).resolve()]
    if sysconfig.get_config_var("Py_ENABLE_SHARED"):
        binaries += [Path(place, library) for place in (folder, Path(sys.base_prefix, "lib"))]
    return replace(found, binaries=tuple(each for each in binaries if each.is_file()))


def destination_packages() -> list[Path]:
    """Returns this interpreter's package folders, which pip hides from an isolated build."""
    folders = [sysconfig.get_path("platlib"), *site.getsitepackages()]
    if sys.prefix == sys.base_prefix:
        folders.insert(0, site.getusersitepackages())
    return list(map(Path, dict.fromkeys(folders)))


def find_gpus(cuda: Cuda | None, environ: Mapping[str, str]) -> tuple[int, ...]:
    """Asks other programs, since a process that has started CUDA can no longer fork safely."""
    query = cuda.nvcc.with_stem("__nvcc_device_query") if cuda else None
    command: list[str | Path] = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    works, text = ask([query] if query and query.is_file() else command, environ)
    numbers = re.findall(r"\d+", text.replace(".", "")) if works else []
    return tuple(sorted(set(map(int, numbers))))
