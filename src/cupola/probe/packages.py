"""Finds what a project depends on besides its toolchain: Python's files, and other packages."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.project import LanguageFlags, Usage
from cupola.model.settings import variable
from cupola.model.system import System
from cupola.model.toolchain import Compiler
from cupola.probe.machine import find_system
from cupola.probe.programs import ask

_ASK_FOR_INCLUDE = """
import importlib, sys
module = importlib.import_module(sys.argv[1])
own = module.get_include() if hasattr(module, "get_include") else ""
print("", list(module.__path__)[0] if hasattr(module, "__path__") else "", own, "", sep="\\0")
"""


def package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def python_includes() -> tuple[Path, ...]:
    folders = (Path(sysconfig.get_path(each)) for each in ("include", "platinclude"))
    return tuple(dict.fromkeys(each for each in folders if each.is_dir()))


def libpython() -> Usage:
    """Finds the shared libpython, or else the static one with all that it needs."""
    if (system := find_system()) is System.WINDOWS:
        # Every link that uses Python gets its import library.
        return Usage(run_folders=(sys.base_prefix,))
    version = sysconfig.get_config_var("LDVERSION")
    named = [*sysconfig.get_config_vars("LIBDIR", "LIBPL"), os.path.join(sys.base_prefix, "lib")]
    places = list(dict.fromkeys(filter(None, named)))
    for suffix in (system.shared_suffix[1:], "a"):
        for folder in map(Path, places):
            if (folder / f"libpython{version}.{suffix}").is_file():
                needs = " ".join(sysconfig.get_config_vars("LIBS", "SYSLIBS", "MODLIBS")).split()
                link = tuple(each for each in needs if each.startswith(("-l", "-L")))
                return Usage(
                    library_folders=(folder,),
                    libraries=(f"python{version}",),
                    run_folders=() if folder.is_relative_to("/usr/lib") else (str(folder),),
                    flags=LanguageFlags(link=link if suffix == "a" else ()),
                )
    raise CupolaError(
        f"there is no libpython{version} in {', '.join(places)}",
        fix="install it (apt install python3-dev, dnf install python3-devel, "
        "or conda install libpython)",
    )


def check_openmp(compiler: Compiler, environ: Mapping[str, str]) -> None:
    if compiler.has_msvc_dialect:
        # It is a part of every Visual Studio.
        return
    flags = ["-fopenmp", "-include", "omp.h", "-shared", "-x", "c", os.devnull, "-o", os.devnull]
    works, text = ask([*compiler.command, *flags], environ)
    if not works:
        raise CupolaError(
            f"{compiler.program} can't build with -fopenmp",
            evidence=[line for line in text.splitlines() if "error" in line][:1],
            fix="install its OpenMP runtime (for clang: apt install libomp-dev)",
        )


def from_pkg_config(package: str, environ: Mapping[str, str]) -> Usage:
    given = variable(environ, "PKG_CONFIG")
    program = shutil.which(given.value if given else "pkg-config", path=environ.get("PATH"))
    if program is None:
        raise CupolaError("pkg-config is not installed", fix="apt install pkg-config")
    answers = [ask([program, option, "--", package], environ) for option in ("--cflags", "--libs")]
    if not all(works for works, _ in answers):
        raise CupolaError(
            f"pkg-config does not have {package}",
            evidence=answers[0][1].strip().splitlines()[-1:],
            fix="install its development package, or add its folder to PKG_CONFIG_PATH",
        )
    compiling, linking = (shlex.split(text) for _, text in answers)
    flags = tuple(flag for flag in compiling if not flag.startswith("-I"))
    folders = [flag[2:] for flag in linking if flag.startswith("-L")]
    return Usage(
        includes=tuple(Path(flag[2:]) for flag in compiling if flag.startswith("-I")),
        flags=LanguageFlags(flags, flags, flags, tuple(linking), hip=flags),
        run_folders=tuple(map(os.path.normpath, folders)),
    )


def from_python_package(module: str, environ: Mapping[str, str]) -> Usage:
    """Imports it in another process, and takes its `get_include()`, or its `include` and `lib`."""
    works, text = ask([sys.executable, "-c", _ASK_FOR_INCLUDE, module], environ)
    if not works:
        raise CupolaError(
            (text.strip().splitlines() or [f"importing {module} failed"])[-1],
            fix="install it, and add it to `requires` in [build-system]",
        )
    _, home, own, _ = text.split("\0")
    include, library = Path(own or os.path.join(home, "include")), Path(home, "lib")
    if not (include.is_absolute() and include.is_dir()):
        raise CupolaError(
            f"{module} has neither a get_include() nor an include folder",
            fix="name the folder of its headers with `include`, or in a `configure` function",
        )
    folders = (library,) if home and any(library.glob("lib*.*")) else ()
    return Usage((include,), library_folders=folders, run_folders=tuple(map(str, folders)))
