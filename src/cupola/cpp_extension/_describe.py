"""Turns what setuptools would compile and link into a `Target`."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import Any

from setuptools import Extension

from cupola.command.flags import as_flags, macro_flag
from cupola.cpp_extension import _environment, _hip, _torch
from cupola.cpp_extension._extensions import TorchFreeExtension
from cupola.model.errors import CupolaError
from cupola.model.project import FileOptions, Flags, Language, LanguageFlags, Macro, Target, Usage
from cupola.model.settings import words
from cupola.model.system import split_words
from cupola.model.toolchain import Torch, TorchBuilder

_AS_CXX = FileOptions(Language.CXX)


@dataclass
class CompilerCalls:
    """Records what setuptools asks its compiler to do for one extension."""

    compiler: Any
    sources: list[str] = field(default_factory=list)
    compiling: dict[str, Any] = field(default_factory=dict)
    objects: list[str] = field(default_factory=list)
    output: str = ""
    linking: dict[str, Any] = field(default_factory=dict)

    def compile(self, sources: Sequence[str], **options: Any) -> list[str]:
        self.sources, self.compiling = list(sources), options
        return []

    def link_shared_object(self, objects: Sequence[str], output: str, **options: Any) -> None:
        self.objects, self.output, self.linking = list(objects), output, options


def is_torch_project(extensions: Iterable[Extension]) -> bool:
    """Returns whether torch's builder would build these, the plain `Extension`s included."""
    torch = _torch.installed()
    if torch is None:
        return False
    folders = {Path(folder) for each in extensions for folder in each.include_dirs}
    return _torch.REAL in sys.modules or torch.root / "include" in folders


def describe(
    extension: Extension,
    name: str,
    calls: CompilerCalls,
    *,
    use_ninja: bool,
    in_torch_project: bool,
) -> Target:
    compiler, compiling, linking = calls.compiler, calls.compiling, calls.linking
    torch = None if isinstance(extension, TorchFreeExtension) else _torch.installed()
    flags = _flags_by_compiler(name, compiling.get("extra_postargs"))
    if torch and _environment.for_amd() and isinstance(compiling.get("extra_postargs"), Mapping):
        flags["nvcc"] = _hip.renamed(flags.get("nvcc", ()))
    debug = ("-g",) if compiling.get("debug") else ()
    added = _added_macros(extension, name, torch)
    build_folder = Path(compiling["output_dir"])
    cxx, cuda = (
        _from_build_folder((*flags.get(key, ()), *added), build_folder) for key in ("cxx", "nvcc")
    )
    macros = tuple(_macro(name, each) for each in (*compiling["macros"], *compiler.macros))
    if torch and in_torch_project and sys.platform == "linux":
        macros = (*torch.abi_macros, *macros)
    target = Target(
        name=name,
        output=Path(calls.output).absolute(),
        sources=_paths(calls.sources),
        usage=Usage(
            includes=_paths(compiling.get("include_dirs"), compiler.include_dirs),
            macros=macros,
            flags=LanguageFlags(
                c=cxx, cxx=cxx, cuda=cuda, link=_flags(name, linking.get("extra_postargs"))
            ),
            library_folders=_paths(linking.get("library_dirs"), compiler.library_dirs),
            libraries=tuple(map(os.fspath, (*linking["libraries"], *compiler.libraries))),
            run_folders=tuple(
                map(os.fspath, (*linking["runtime_library_dirs"], *compiler.runtime_library_dirs))
            ),
        ),
        inherited=LanguageFlags.joined(
            _from_setuptools(compiler, use_ninja=use_ninja),
            _torch.platform_flags() if torch else LanguageFlags(),
            LanguageFlags(cuda=_flags(name, _torch.current("COMMON_NVCC_FLAGS"))),
            LanguageFlags(debug, debug, debug, hip=debug),
        ),
        exports=tuple(linking.get("export_symbols") or ()),
        standard=torch.standard if torch else 17,
        objects=_paths(calls.objects, compiler.objects),
        depends=_paths(compiling.get("depends")),
        device_link=flags.get("nvcc_dlink"),
        files={Path(each): _AS_CXX for each in calls.sources if each.endswith(".mm")},
        optional=bool(extension.optional),
        # With ninja, torch's builder gives every file but nvcc's to the C++ compiler.
        tries_c_as_cxx=bool(torch) and in_torch_project and use_ninja,
    )
    return _hip.for_this_gpu(target, uses_torch=bool(torch))


def _paths(*lists: Iterable[str] | None) -> tuple[Path, ...]:
    return tuple(Path(each) for paths in lists for each in paths or ())


def _flags_by_compiler(name: str, given: object) -> dict[str, Flags]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(("cxx", "nvcc"), _flags(name, given))
    return {key: _flags(name, value) for key, value in given.items()}


def _flags(name: str, given: Any) -> Flags:
    items = split_words(given) if isinstance(given, str) else list(given or ())
    for item in items:
        if not isinstance(item, str | os.PathLike) or "\0" in os.fspath(item):
            raise CupolaError(
                f"the flags of {name} hold {item!r}, which is not text",
                fix="give each flag as one string in a flat list",
            )
    return as_flags(map(os.fspath, items))


def _from_build_folder(flags: Flags, build_folder: Path) -> Flags:
    """Torch runs compilers in the build folder, and some relative -I flags are written for that."""

    def corrected(flag: str) -> str:
        folder = flag[2:]
        other = os.path.normpath(build_folder / folder)
        moved = flag.startswith("-I..") and not os.path.isdir(folder) and os.path.isdir(other)
        return f"-I{other}" if moved else flag

    return tuple(map(corrected, flags))


def _macro(name: str, given: Any) -> Macro:
    if not isinstance(given, tuple) or len(given) not in (1, 2) or "\0" in "".join(map(str, given)):
        raise CupolaError(
            f"the macros of {name} hold {given!r}",
            fix="write each as (name, value) or (name, None)",
        )
    if len(given) == 1:
        return Macro(given[0], None)
    if given[1] is None:
        # People also write ("NAME=value", None).
        macro, equals, value = given[0].partition("=")
        return Macro(macro, value if equals else "1")
    return Macro(given[0], str(given[1]))


def _added_macros(extension: Extension, name: str, torch: Torch | None) -> list[str]:
    added = [f"-DTORCH_EXTENSION_NAME={name.rpartition('.')[2]}"]
    oldest = (torch.builder if torch else TorchBuilder()).limited_api
    is_limited = bool(extension.py_limited_api and oldest)
    if torch:
        added.append("-DTORCH_API_INCLUDE_EXTENSION_H")
        oldest = getattr(sys.modules.get(_torch.REAL), "min_supported_cpython", oldest)
    if torch and not is_limited:
        added += map(macro_flag, torch.pybind11_tags)
    if is_limited and "Py_LIMITED_API" not in (
        f"{extension.define_macros}{extension.extra_compile_args}"
    ):
        added.append(f"-DPy_LIMITED_API={oldest}")
    return added


def _from_setuptools(compiler: Any, *, use_ninja: bool) -> LanguageFlags:
    if sys.platform == "win32":
        # For MSVC, setuptools has these, and reads no variables.
        usual = ("-O2", "-Wall", "-DNDEBUG")
        return LanguageFlags(usual, usual)
    c = _inherited(compiler.compiler_so, "CFLAGS")
    # Through ninja, torch gives C++ files the flags for C; without it, setuptools chooses.
    if not use_ninja and getattr(compiler, "compiler_so_cxx", None):
        cxx = _inherited(compiler.compiler_so_cxx, "CXXFLAGS")
    else:
        cxx = c + words(os.environ, "CXXFLAGS")
    return LanguageFlags(c=c, cxx=cxx, link=_inherited_link(compiler))


def _arguments(command: Sequence[str]) -> list[str]:
    """Drops the program, and `-arch`, on which Python's compile and link commands may disagree."""
    words = pairwise(["", *dropwhile(lambda word: not word.startswith("-"), command)])
    return [word for before, word in words if "-arch" not in (before, word)]


def _inherited(command: Sequence[str], variable: str) -> Flags:
    """Drops the -g that Python was built with, which costs much time and changes no code."""
    flags = _without_linkers_folder(_arguments(command))
    asked = words(os.environ, variable).count("-g")
    pythons = str(sysconfig.get_config_var("CFLAGS")).split().count("-g")
    for _ in range(min(pythons, flags.count("-g") - asked)):
        flags.remove("-g")
    return tuple(flags)


def _without_linkers_folder(flags: list[str]) -> list[str]:
    """Drops the -B of conda's Python, which would keep every compile out of the cache."""
    for index, (flag, folder) in enumerate(pairwise(flags)):
        if flag == "-B" and {each.name for each in Path(folder).glob("*")} <= {"ld", "README"}:
            return flags[:index] + _without_linkers_folder(flags[index + 2 :])
    return flags


def _inherited_link(compiler: Any) -> Flags:
    """Drops the run paths of the machine that built Python, which no module needs."""
    command = getattr(compiler, "linker_so_cxx", None) or compiler.linker_so
    pythons = set(" ".join(map(str, sysconfig.get_config_vars("LDSHARED", "LDCXXSHARED"))).split())
    asked = words(os.environ, "LDFLAGS")
    return tuple(
        flag
        for flag in _arguments(command)
        if flag != "-shared"
        if not (
            flag in pythons and flag not in asked and "-rpath," in flag and sys.prefix not in flag
        )
    )
