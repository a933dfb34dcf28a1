"""Chooses, among the installed compilers, one that nvcc, torch and the project all accept."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from cupola.model.errors import CupolaError
from cupola.model.report import Note
from cupola.model.settings import variable
from cupola.model.toolchain import Compiler, Cuda, Torch
from cupola.probe.compilers import find_cxx
from cupola.probe.fetched import fetched_programs

_COMPILER_NAME = re.compile(r"(?:[\w-]+-)?(?:g|clang)\+\+(?:-[\d.]+)?")
_FETCHED_RELEASES = range(11, 16)
_TOOLSETS = Path("/opt/rh")


class Need(NamedTuple):
    who: str
    ranges: Mapping[str, str]
    """The range of allowed versions for each compiler family."""
    is_known_to_toolkit: bool = True
    """`cupola toolkit` goes by what torch and nvcc need, and reads no project."""

    def allows(self, compiler: Compiler) -> bool:
        return SpecifierSet(self.ranges.get(compiler.family, "")).contains(compiler.release)

    def allows_gcc(self, major: int) -> bool:
        return SpecifierSet(self.ranges.get("gcc", "")).contains(f"{major}.1")

    def __str__(self) -> str:
        return " or ".join(family + versions for family, versions in self.ranges.items())


def needs_of_torch(torch: Torch | None) -> list[Need]:
    if torch is None:
        return []
    # Older compilers don't know `-std=c++20`, and torch's headers refuse those before 9.
    oldest = ">=10" if torch.standard >= 20 else ">=9"
    return [Need(f"torch {torch.version}", {"gcc": oldest, "clang": oldest})]


def needs_of_nvcc(cuda: Cuda) -> list[Need]:
    """Reads what nvcc accepts from its own header, so that a new toolkit needs no new Cupola."""
    headers = (each / "crt/host_config.h" for each in (*cuda.includes, cuda.root / "include"))
    text = next((each.read_text("latin-1") for each in headers if each.is_file()), "")
    ranges = {}
    if newest := re.search(r"#if __GNUC__ > (\d+)\s", text):
        ranges["gcc"] = f"<{int(newest[1]) + 1}"
    if refused := re.findall(r"#if \(__clang_major__ >= +(\d+)\)", text):
        ranges["clang"] = f"<{refused[-1]}"
    if sys.platform == "win32":
        found = re.search(r"_MSC_VER >= (\d\d)(\d\d)\s+#error", text)
        ranges = {"msvc": f"<{found[1]}.{found[2]}"} if found else {}
    return [Need(f"CUDA {cuda.release}", ranges)]


def suitable(
    found: Compiler,
    needs: Sequence[Need],
    environ: Mapping[str, str],
    variables: Sequence[str],
    say: Note,
) -> Compiler:
    """Returns `found` or a compiler that meets the needs. One that the user named is kept."""
    unmet = next((each for each in needs if not each.allows(found)), None)
    if unmet is None:
        return found
    problem = f"{unmet.who} needs {unmet}, but {found.family} {found.release} was found"
    others = [
        each
        for each in installed(environ)
        if each.family in unmet.ranges and all(need.allows(each) for need in needs)
    ]
    others.sort(key=lambda each: (each.family == found.family, _numbers(each)), reverse=True)
    named = variable(environ, *variables)
    if others and not named:
        say(f"{problem}, so {others[0].program} is used")
        return others[0]
    if found.family == "msvc":
        fix = f"add a toolset of {unmet} in Visual Studio's installer, and use a plain prompt"
        raise CupolaError(problem, evidence=[str(found.program)], fix=fix)
    fix = f"install {unmet}, and set {variables[0]} to it if it is not on PATH"
    if others:
        fix = f"set {variables[0]} to {others[0].program}"
    elif unmet.is_known_to_toolkit and fetchable_gxx(needs):
        fix = f"run `cupola toolkit`{f' and unset {named.name}' if named else ''}, or {fix}"
    evidence = [f"{found.program}   from {named.name if named else 'PATH'}"]
    raise CupolaError(problem, evidence=evidence, fix=fix)


def fetchable_gxx(needs: Sequence[Need]) -> list[int]:
    """Returns the releases of g++ that `cupola toolkit` could fetch for these needs."""
    releases = _FETCHED_RELEASES if sys.platform == "linux" else ()
    return [each for each in releases if all(need.allows_gcc(each) for need in needs)]


def installed(environ: Mapping[str, str]) -> Iterator[Compiler]:
    """Yields each C++ compiler that builds for this machine, once."""
    folders = [*map(Path, environ.get("PATH", "").split(os.pathsep))]
    folders += sorted(_TOOLSETS.glob("*toolset-*/root/usr/bin"))
    programs: dict[Path, Path] = {}
    for path in (each for folder in folders for each in sorted(folder.glob("*++*"))):
        prefix = path.name.partition("-")[0] if path.name.index("++") > len("clang") else ""
        if _COMPILER_NAME.fullmatch(path.name) and prefix in ("", platform.machine()):
            programs.setdefault(path.resolve(), path)
    for path in (*programs.values(), *fetched_programs(environ, "g++")):
        with suppress(CupolaError):
            if "mingw" not in path.name:
                yield find_cxx({**environ, "CXX": str(path)})


def _numbers(compiler: Compiler) -> list[int]:
    return list(map(int, compiler.release.split(".")))
