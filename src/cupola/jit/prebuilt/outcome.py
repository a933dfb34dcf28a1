"""Works out what a build on this machine would be, for when a manifest alone can't tell."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from cupola.jit.request import LoadRequest, short_digest
from cupola.model.errors import CupolaError
from cupola.model.project import Language, Project
from cupola.probe.compilers import find_c, find_cxx
from cupola.probe.cuda import find_cuda
from cupola.probe.packages import python_includes
from cupola.probe.programs import ask, first_bytes
from cupola.probe.rocm import find_rocm
from cupola.process.forks import temporary_folder

_FOLDERS = re.compile(r"[^\s=,\"']*[/\\]")


def can_build(gpu: str, languages: list[str]) -> bool:
    """Returns whether this machine has the tools for these languages and this kind of GPU."""
    try:
        # A variable that names a broken compiler is a common way to say that there is none.
        if Language.C.value in languages or os.environ.get("CC"):
            find_c(os.environ)
        find_cxx(os.environ)
        if gpu == "hip":
            find_rocm(os.environ)
        if gpu == "cuda" and not find_cuda(os.environ, None):
            return False
    except CupolaError:
        return False
    return any((each / "Python.h").is_file() for each in python_includes())


def wrappers() -> dict[str, str]:
    """Returns a digest of what each compiler runs, if it is a script, which may read anything."""
    found = {}
    for language, find in (("c", find_c), ("c++", find_cxx)):
        with suppress(CupolaError, OSError):
            compiler = find(os.environ)
            if first_bytes(compiler.program, 2) != b"#!":
                continue
            _, said = ask([*compiler.command, "-E", "-x", language, os.devnull, "-###"], os.environ)
            # clang names the current folder.
            found[language] = short_digest(re.sub(r'-compilation-dir=[^"]*', "", said))
    return found


def outcome_of(project: Project) -> str:
    """Returns a digest of what a call's conditions and dependencies came to, without any folder."""
    target = project.targets[-1]
    usage = target.usage
    flags = [usage.flags, *(each.flags for each in target.files.values())]
    words = [word for each in flags for language in vars(each).values() for word in language]
    words += (f"{name}={value}" for name, value in usage.macros)
    words += (each.name for each in (*target.sources, *target.objects, *usage.includes))
    plain = [_FOLDERS.sub("", each) for each in (*words, *usage.libraries)]
    return short_digest([plain, target.standard, repr(target.profile), target.supported_archs])


def outcome_here(request: LoadRequest) -> str:
    """Returns nothing if the call can't be built here, as when a dependency is missing."""
    try:
        with temporary_folder() as work:
            for name, text in request.texts.items():
                (work / name).write_bytes(text.encode(errors="surrogateescape"))
            return outcome_of(request.describe(work)[0])
    except (CupolaError, OSError):
        return ""
