"""Finds MSVC, also where its developer prompt has not been opened, and describes it or clang-cl."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet

from cupola.model.errors import CupolaError
from cupola.model.toolchain import Compiler
from cupola.probe.programs import ask, identity

INSTALL = 'install the Build Tools for Visual Studio, with "Desktop development with C++"'
_NAME = re.compile(r"(?i)(cl|clang-cl)(?:-[\d.]+)?(?:\.exe)?")
# The first that can list a file's headers in a way that does not depend on its language.
_OLDEST = (19, 27)
_CPUS = {"win-amd64": ("x64", "x86.x64"), "win-arm64": ("arm64", "ARM64")}
"""The name of each CPU in the developer prompt, and in the installer's components."""
_NAMED_FOLDER = re.compile(r'[-/](?:I|external:I|imsvc) *(?:"([^"]*)"|(\S+))')


def has_msvc_dialect(program: str) -> bool:
    return bool(_NAME.fullmatch(os.path.basename(program)))


def prompt_variables(environ: Mapping[str, str], versions: str = "") -> dict[str, str]:
    """Returns what the developer prompt for this CPU would set, unless it is open or absent.

    It is that of the newest MSVC, and if possible of one in the range `versions`.
    """
    if sys.platform != "win32" or sysconfig.get_platform() not in _CPUS:
        return {}
    cpu, component = _CPUS[sysconfig.get_platform()]
    # The prompt that the Start menu offers first is for 32 bits.
    is_open = environ.get("INCLUDE") and shutil.which("cl", path=environ.get("PATH"))
    if is_open and environ.get("VSCMD_ARG_TGT_ARCH", cpu) == cpu:
        return {}
    toolsets = _toolsets(environ.get("PROGRAMFILES(X86)", ""), component)
    # The toolset 14.44 has the compiler 19.44.
    suitable = [each for each in toolsets if SpecifierSet(versions).contains(f"19.{each[0]}")]
    return _vcvars(tuple(environ.items()), *max(suitable or toolsets), cpu) if toolsets else {}


@cache
def _toolsets(programs: str, component: str) -> list[tuple[int, Path]]:
    """Returns each toolset's minor version, and the Visual Studio that has it."""
    asked = ["-prerelease", "-products", "*", "-utf8", "-property", "installationPath"]
    asked += ["-requires", f"Microsoft.VisualStudio.Component.VC.Tools.{component}"]
    finder = Path(programs, "Microsoft Visual Studio/Installer/vswhere.exe")
    works, text = ask([finder, *asked], os.environ)
    return [
        (int(found[1]), home)
        for home in map(Path, text.splitlines() if works else [])
        for folder in home.glob("VC/Tools/MSVC/*/bin")
        if (found := re.match(r"14\.(\d+)", folder.parent.name))
    ]


@cache
def _vcvars(items: tuple[tuple[str, str], ...], minor: int, home: Path, cpu: str) -> dict[str, str]:
    environ = {name: value for name, value in items if not name.startswith(("VSCMD", "__VSCMD"))}
    script, asked = home / "VC/Auxiliary/Build/vcvarsall.bat", f"{cpu} -vcvars_ver=14.{minor}"
    # Through a variable, no character of the path means anything to cmd.
    said = subprocess.run(
        f'cmd /d /u /s /c ""%_CUPOLA_PROMPT%" {asked} >nul && set"',
        env={**environ, "_CUPOLA_PROMPT": str(script), "VSCMD_SKIP_SENDTELEMETRY": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    ).stdout.decode("utf-16-le", "replace")
    found = {name.upper(): value for name, value in re.findall(r"(?m)^(\w+)=([^\r\n]*)", said)}
    if "INCLUDE" not in found:
        raise CupolaError(f"{script} {asked} does not set up MSVC", fix=INSTALL)
    return {name: value for name, value in found.items() if dict(items).get(name) != value}


def describe(
    command: tuple[str, ...], program: Path, environ: Mapping[str, str], prompt: Mapping[str, str]
) -> Compiler:
    """Describes cl or clang-cl. `environ` already has the variables of `prompt`."""
    is_clang = program.name.lower() != "cl.exe"
    # In any language, MSVC's banner has its version and then its CPU.
    options = ["--version"] if is_clang else []
    _, text = ask([program, *options], {**environ, "CL": "", "_CL_": ""})
    version = re.search(r"\d\d+\.\d+\.\d+", text)
    if version is None:
        raise CupolaError(
            f"{' '.join(command)} does not work as a compiler",
            evidence=text.strip().splitlines()[-3:],
            fix=INSTALL,
        )
    if not is_clang and tuple(map(int, version[0].split("."))) < _OLDEST:
        raise CupolaError(
            f"MSVC {version[0]} is too old: Cupola needs 19.27, from Visual Studio 2019 16.7",
            evidence=[str(program)],
            fix=INSTALL,
        )
    # Git for Windows has a link.exe too, so PATH alone can't be trusted.
    cl = shutil.which("cl", path=environ.get("PATH"))
    folders = [program.parent, *([Path(cl).parent] if cl else [])]
    passes = map(program.with_name, ("c1.dll", "c1xx.dll", "c2.dll"))
    parts = (program, *filter(Path.is_file, passes))
    flags = f"{subprocess.list2cmdline(command)} {environ.get('CL', '')} {environ.get('_CL_', '')}"
    named = map("".join, _NAMED_FOLDER.findall(flags))
    listed = ";".join([*named, *(environ.get(x, "") for x in ("INCLUDE", "EXTERNAL_INCLUDE"))])
    return Compiler(
        command=command,
        program=program,
        family="clang-cl" if is_clang else "msvc",
        version=version[0],
        includes=tuple(Path(each) for each in listed.split(";") if each.strip()),
        identity=version[0] + identity(parts),
        programs=parts,
        linker=_tool(["lld-link", "link"] if is_clang else ["link"], folders),
        archiver=_tool(["llvm-lib", "lib"] if is_clang else ["lib"], folders),
        variables=tuple(prompt.items()),
    )


def _tool(names: list[str], folders: list[Path]) -> str:
    for path in (folder / f"{name}.exe" for name in names for folder in folders):
        if path.is_file():
            return str(path)
    raise CupolaError(f"there is no {names[0]}.exe in {folders[0]}", fix=INSTALL)
