"""Finds the C and C++ compilers."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.settings import variable, words
from cupola.model.toolchain import Compiler
from cupola.probe.programs import ask, identity

HOST_VARIABLES = ("CUDAHOSTCXX", "NVCC_CCBIN", "CC", "CXX")
_USUAL = {"c++": ("c++", "g++", "clang++"), "c": ("cc", "gcc", "clang")}
_SEARCH_LIST = re.compile(r"#include <\.\.\.> search starts here:\n(.*?)End of search", re.DOTALL)
_IGNORED_FOLDER = re.compile(r'ignoring nonexistent directory "(.*)"')
_INNER_PROGRAM = re.compile(r'^ "?(/\S+?/(?:cc1|cc1plus|clang[\w.-]*))"? ', re.MULTILINE)


def find_cxx(environ: Mapping[str, str]) -> Compiler:
    return _find(environ, "c++", "CXX")


def find_c(environ: Mapping[str, str]) -> Compiler:
    return _find(environ, "c", "CC")


def find_cuda_host(environ: Mapping[str, str]) -> Compiler:
    """The compiler for nvcc to call. `CC` comes before `CXX` because torch's builder uses it."""
    return _find(environ, "c++", *HOST_VARIABLES)


def _find(environ: Mapping[str, str], language: str, *variables: str) -> Compiler:
    path = environ.get("PATH")
    usual = [found for name in _USUAL[language] if (found := shutil.which(name, path=path))]
    given = variable(environ, *variables)
    if given is None:
        if not usual:
            raise CupolaError(
                f"no {language.upper()} compiler was found",
                evidence=[f"looked on PATH for {', '.join(_USUAL[language])}"],
                fix="install g++ (apt install g++, or dnf install gcc-c++), or set CXX to yours",
            )
        return _describe((usual[0],), [usual[0]], language, environ)
    value = given.value
    if given.name == "NVCC_CCBIN" and Path(value).is_dir():
        value = os.path.join(value, "gcc")
    command = (value,) if shutil.which(value, path=path) else words({given.name: value}, given.name)
    leading = list(takewhile(lambda word: not word.startswith("-"), command))
    programs = [shutil.which(word, path=path) for word in leading if "=" not in word]
    if not programs or not all(programs):
        raise CupolaError(
            f"{given.name} is {given.value!r}, but there is no such program",
            evidence=[f"found {each}" for each in usual],
            fix=f"set {given.name} to an installed compiler, or unset it",
        )
    return _describe(command, list(filter(None, programs)), language, environ)


def _describe(
    command: tuple[str, ...], programs: list[str], language: str, environ: Mapping[str, str]
) -> Compiler:
    works, text = ask([*command, "-E", "-dM", "-v", "-x", language, os.devnull], environ)
    version = re.search(r'#define __VERSION__ "(.*)"', text)
    if not works or version is None:
        raise CupolaError(
            f"{' '.join(command)} does not work as a {language.upper()} compiler",
            evidence=text.strip().splitlines()[-3:],
            fix="install g++ or clang, and set CC and CXX to it or unset them",
        )
    listed = _SEARCH_LIST.search(text)
    folders = [*(listed[1].split("\n") if listed else ()), *_IGNORED_FOLDER.findall(text)]
    assembler = shutil.which("as", path=environ.get("PATH"))
    parts = tuple(map(Path, filter(None, [*programs, *_INNER_PROGRAM.findall(text), assembler])))
    return Compiler(
        command=command,
        program=Path(programs[-1]).absolute(),
        family="clang" if "#define __clang__" in text else "gcc",
        version=version[1],
        includes=tuple(Path(os.path.normpath(each.strip())) for each in folders if each.strip()),
        identity=version[1] + identity(parts),
        programs=parts,
    )
