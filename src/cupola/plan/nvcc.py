"""Compile and device-link commands in nvcc's dialect.

nvcc splits option values at commas, and pastes them into shell commands. Text that would not
survive this reaches the host compiler through generated files instead.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from cupola.command.flags import PASSES_ON, as_operand, macro_flag, option_values, response_file
from cupola.command.nvcc_quoting import PLAIN_PATH, Quoting
from cupola.model.errors import CupolaError
from cupola.model.project import Macro, Target
from cupola.model.steps import DEPFILE, SCRATCH, Action, Dialect, Step
from cupola.model.toolchain import Compiler, Cuda
from cupola.plan.gnu import own_statics
from cupola.plan.msvc_flags import usual_flags
from cupola.plan.unit import Unit

_PLAIN = re.compile(r"[\w/.+=@:%~-]*")
# These show that the author knew nvcc's rules for commas.
_NVCC_MACRO_LIST = re.compile(r".*\\,.*|\w+(?:=[\w.]*)?(?:,\w+=[\w.]*)+|\w+(?:,\w+)+")
_HOST_OPTIONS = ("-ccbin", "--compiler-bindir")
_RELOCATABLE = re.compile(r"(?:-rdc|--relocatable-device-code)[= ]true|-dc|--device-c")
_OBJECT = f"{SCRATCH}/object.o"


def compile_step(unit: Unit, cuda: Cuda, host: Compiler) -> Step:
    macros, includes, flags = _lift([*unit.before, *unit.after])
    files = dict(unit.files)
    quoting = Quoting(unit.root, files)
    argv = [*_program(cuda, host, quoting), "--forward-unknown-to-host-compiler"]
    # The macros come first, since a header that the project forces may test them.
    argv += [*_macro_flags([*unit.macros, *macros], files), *_for_nvcc(flags, host, quoting)]
    folders = [*map(as_operand, unit.includes), *includes]
    source = ["-x", "cu"] * (unit.source.suffix != ".cu") + [as_operand(unit.label)]
    if host.has_msvc_dialect:
        argv += _include_flags_for_msvc(folders)
        written = f"{_OBJECT}bj"
    else:
        argv += _include_flags(unit, folders, files)
        source, written = _plain_source(unit, files) or source, _OBJECT
    step = unit.step(
        (*argv, "-MD", "-MT", "object", "-MF", DEPFILE, "-c", *source, "-o", written),
        written,
        (cuda, host),
        (*cuda.includes, *cuda.system_includes, *host.includes),
    )
    for_editors = (
        *("clang++", "-x", "cuda", "--cuda-host-only", f"--cuda-path={cuda.root}", "-nocudalib"),
        "-Wno-unknown-cuda-version",
        *map(macro_flag, (*unit.macros, *macros)),
        *(f"-I{folder}" for folder in folders),
        *(f"-isystem{folder}" for folder in (*cuda.includes, *cuda.system_includes)),
        *(flag for flag in flags if flag.startswith("-std=")),
        *("-c", as_operand(unit.label)),
    )
    archs = max(len(set(re.findall(r"arch=compute_\w+", " ".join(flags)))), 1)
    step = replace(step, for_editors=for_editors, archs=archs, dialect=Dialect.NVCC)
    links = tuple(quoting.links.items())
    return replace(step, scratch_files=tuple(files.items()), scratch_links=links)


def host_flags(target: Target, cuda: Cuda, host: Compiler) -> list[str]:
    flags, own = ["-fPIC", *own_statics(host) * target.reloadable], []
    if host.has_msvc_dialect:
        # From CUDA 13, CCCL's headers refuse MSVC's traditional preprocessor.
        flags = [*usual_flags(target), *["/Zc:preprocessor"] * (cuda.version[0] >= 13)]
        # Otherwise nvcc opens a developer prompt of its own.
        own = ["--use-local-env"]
    return [*own, *(word for flag in flags for word in ("-Xcompiler", flag))]


def stable_names(identity: str, flags: Sequence[str], cuda: Cuda) -> list[str]:
    """Unasked, nvcc names a file's private symbols after its absolute path and a process id."""
    name = "cupola-" + hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
    seeded = cuda.takes_seed and not any("frandom-seed" in flag for flag in flags)
    return ["-Xcudafe", f"--orig_src_path_name={name}", *[f"--frandom-seed={name}"] * seeded]


def is_relocatable(flags: Sequence[str]) -> bool:
    pairs = map(" ".join, pairwise(flags))
    return any(map(_RELOCATABLE.fullmatch, (*flags, *pairs)))


def device_link_step(
    root: Path,
    target: Target,
    objects: Sequence[Path],
    output: Path,
    flags: Sequence[str],
    tools: tuple[Cuda, Compiler],
) -> Step:
    cuda, host = tools
    quoting = Quoting(root, {})
    # A device link reads none of the project's headers.
    rest = _for_nvcc([flag for flag in _lift(flags)[2] if flag != "-dlink"], host, quoting)
    archives = [
        root / folder / (f"{name}.lib" if host.has_msvc_dialect else f"lib{name}.a")
        for folder in option_values(flags, ["-L"])
        for name in option_values(flags, ["-l"])
    ]
    links = {f"input{index}{path.suffix}": path for index, path in enumerate(objects)}
    names = [f"{SCRATCH}/{name}" for name in links]
    nvcc, written = _program(cuda, host, quoting), _OBJECT
    if host.has_msvc_dialect:
        # Few accounts on Windows may make links.
        links, names, written = {}, list(map(str, objects)), f"{_OBJECT}bj"
    if "-dlto" in flags and cuda.lto_layout:
        links |= {f"toolkit/{name}": path for name, path in cuda.lto_layout}
        nvcc = [f"{SCRATCH}/toolkit/bin/nvcc"]
    return Step(
        Action.DEVICE_LINK,
        target.name,
        target.name,
        argv=(*nvcc, "-dlink", *host_flags(target, cuda, host), *names, *rest, "-o", written),
        output=output,
        written=written,
        dialect=Dialect.NVCC,
        tools=cuda.identity + host.identity,
        inputs=(*objects, *archives),
        scratch_files=tuple(quoting.files.items()),
        scratch_links=tuple((links | quoting.links).items()),
        optional=target.optional,
    )


def _program(cuda: Cuda, host: Compiler, quoting: Quoting) -> list[str]:
    return list(cuda.wrapper or [str(cuda.nvcc)]) if host.has_msvc_dialect else quoting.nvcc(cuda)


def _for_nvcc(flags: Sequence[str], host: Compiler, quoting: Quoting) -> list[str]:
    """On Windows, nvcc starts no POSIX shell."""
    flags = _with_one_host(flags, host)
    return flags if host.has_msvc_dialect else quoting.flags(flags)


def _with_one_host(flags: Sequence[str], default: Compiler) -> list[str]:
    """nvcc objects to a second -ccbin, so only the last stays."""
    rest, host = [], str(default.program)
    words = iter(flags)
    for flag in words:
        option, joined, value = flag.partition("=")
        if option in _HOST_OPTIONS:
            host = value if joined else next(words, host)
        else:
            rest.append(flag)
    return ["-ccbin", host, *rest]


def host_options(flags: Sequence[str]) -> Iterator[str]:
    """Just the flags that choose the host compiler."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        if flag.partition("=")[0] in _HOST_OPTIONS:
            yield flag if "=" in flag else f"{flag}={following}"


def _include_flags(unit: Unit, folders: Sequence[str], files: dict[str, str]) -> list[str]:
    flags = [f"-I{folder}" for folder in folders]
    is_plain = all(map(PLAIN_PATH.fullmatch, folders))
    files["host.rsp"] = response_file([*unit.prefix_maps(), *flags * (not is_plain)])
    passed = ["-Xcompiler", f"@{SCRATCH}/host.rsp", *[f"-I{SCRATCH}"] * bool(unit.files)]
    return flags * is_plain + passed


def _include_flags_for_msvc(folders: Sequence[str]) -> list[str]:
    for folder in (each for each in folders if "," in each):
        raise CupolaError(
            f"nvcc can't search {folder}, whose path holds a comma", fix="rename or move it"
        )
    return [f"-I{folder}" for folder in folders]


def _plain_source(unit: Unit, files: dict[str, str]) -> list[str]:
    """A stand-in for the source, if its path would not survive nvcc."""
    path = str(unit.root / unit.source)
    if PLAIN_PATH.fullmatch(path) and PLAIN_PATH.fullmatch(os.path.realpath(path)):
        return []
    if re.search(r'["\n]', path):
        raise CupolaError(
            f"nvcc can't compile {path!r}, whose path holds a double quote or a line break",
            fix="rename or move it",
        )
    name = re.sub(r"\W", "_", unit.source.stem, flags=re.ASCII) + ".cu"
    files[name] = f'#include "{path}"\n'
    return [f"{SCRATCH}/{name}"]


def _lift(flags: Sequence[str]) -> tuple[list[Macro], list[str], list[str]]:
    """Takes the macros and include folders out of the flags."""
    macros, includes, rest = [], [], []
    words = iter(flags)
    for flag in words:
        option = flag[:2]
        if PASSES_ON.fullmatch(flag):
            rest += [flag, next(words, "")]
        elif option not in ("-D", "-U", "-I"):
            rest.append(flag)
        elif option == "-I":
            includes.append(flag[2:].removeprefix("=") or next(words, ""))
        else:
            text = flag[2:].removeprefix("=") or next(words, "")
            for item in re.split(r"(?<!\\),", text) if _NVCC_MACRO_LIST.fullmatch(text) else [text]:
                name, equals, value = item.replace("\\,", ",").partition("=")
                if value.startswith('\\"'):
                    # The quotes were escaped for the shell that nvcc runs.
                    value = value.replace('\\"', '"')
                macros.append(Macro(name, None if option == "-U" else value if equals else "1"))
    return macros, includes, rest


def _macro_flags(macros: Sequence[Macro], files: dict[str, str]) -> list[str]:
    # nvcc moves every -U after every -D, so each name is passed once, in its final state.
    final = {macro.name: macro for macro in macros}.values()
    awkward = [each for each in final if not _PLAIN.fullmatch(each.name + (each.value or ""))]
    flags = [macro_flag(each) for each in final if each not in awkward]
    if awkward:
        # As on a command line, a definition ends at its first line break.
        texts = (
            f"#undef {name}" if value is None else f"#define {name} {value}"
            for name, value in awkward
        )
        lines = (text.splitlines()[0] for text in texts)
        files["macros.h"] = "".join(f"{line}\n\n" for line in lines)
        flags += ["-include", f"{SCRATCH}/macros.h"]
    return flags
