"""The command that links a module, and where the module finds its libraries."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from cupola.model.project import Project, Target
from cupola.model.steps import Action, Step, SymbolCheck
from cupola.model.toolchain import Cuda, Toolchain
from cupola.plan.unit import as_operand, option_values

_RUN_PATH = re.compile(r"-Wl,(?:--?rpath[,=]|-R,?)([^,]*)")
_ALLOWS_UNDEFINED = re.compile(r"unresolved-symbols|allow-shlib-undefined|-z,undefs|-fsanitize")
_LINK_NAMES = "libraries"


def link_names(build_folder: Path, cuda: Cuda | None) -> tuple[tuple[Path, Path], ...]:
    """Links that give the libraries from wheels the names that a linker looks for."""
    return tuple(
        (build_folder / _LINK_NAMES / f"{each.name.partition('.so')[0]}.so", each)
        for each in (cuda.versioned_libraries if cuda else ())
    )


def link_step(
    project: Project, target: Target, objects: Sequence[Path], toolchain: Toolchain
) -> Step:
    usage, cuda = target.usage, toolchain.cuda
    inherited, from_python = _take_run_paths(target.inherited.link)
    own, from_flags = _take_run_paths(usage.flags.link)
    folders = list(usage.library_folders)
    if cuda and _uses_cuda(target, toolchain):
        folders += [*cuda.library_folders, project.build_folder / _LINK_NAMES, *cuda.stubs]
    run_folders = _run_folders(
        project, target, toolchain, [*usage.run_folders, *from_flags, *from_python]
    )
    written = f"{target.output}.part"
    argv = (
        *toolchain.cxx.command,
        "-shared",
        *inherited,
        *map(as_operand, (*objects, *target.objects)),
        *(f"-L{folder}" for folder in dict.fromkeys(folders)),
        *(word for folder in run_folders for word in ("-Xlinker", f"-rpath={folder}")),
        *(_library_flag(library) for library in usage.libraries),
        *own,
        # The linker lists what it read, which tells the engine when to link again.
        "-Wl,-t",
        "-o",
        written,
    )
    search = tuple(project.root / each for each in option_values(argv, ["-L"]))
    return Step(
        Action.LINK,
        target.name,
        target.name,
        argv=argv,
        output=target.output,
        written=written,
        tools=toolchain.cxx.identity,
        inputs=tuple(
            project.root / each
            for each in (*objects, *target.objects, *target.depends, *_siblings(project, target))
        ),
        search=search,
        check=None
        if _ALLOWS_UNDEFINED.search(" ".join((*inherited, *own)))
        else _check(target, toolchain, search),
        optional=target.optional,
    )


def uses_torch(target: Target, toolchain: Toolchain) -> bool:
    if toolchain.torch is None:
        return False
    flags = (*target.usage.flags.cxx, *target.usage.flags.cuda)
    folders = (*target.usage.includes, *map(Path, option_values(flags, ["-I", "-isystem"])))
    return toolchain.torch.includes[0] in folders


def _siblings(project: Project, target: Target) -> Iterator[Path]:
    """The earlier modules that it links against."""
    usage = target.usage
    libraries = (*usage.libraries, *option_values(usage.flags.link, ["-l"]))
    names = {
        os.path.basename(each).removeprefix(":")
        for each in (*libraries, *usage.flags.link, *map(str, target.objects))
    }
    names.update(f"lib{library}.so" for library in libraries)
    earlier = takewhile(lambda each: each.name != target.name, project.targets)
    return (each.output for each in earlier if each.output.name in names)


def _uses_cuda(target: Target, toolchain: Toolchain) -> bool:
    assert toolchain.cuda is not None
    libraries = (*target.usage.libraries, *option_values(target.usage.flags.link, ["-l"]))
    return any(
        name.startswith(("cu", "nv", "nccl")) and name != "curl" for name in libraries
    ) or any(source.suffix == ".cu" for source in target.sources)


def _library_flag(library: str) -> str:
    return as_operand(library) if os.sep in library else f"-l{library}"


def _take_run_paths(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    matches = [_RUN_PATH.fullmatch(flag) for flag in flags]
    return (
        [flag for flag, match in zip(flags, matches, strict=True) if not match],
        [folder for match in matches if match for folder in match[1].split(":")],
    )


def _run_folders(
    project: Project, target: Target, toolchain: Toolchain, asked: Sequence[str]
) -> list[str]:
    """Folders inside the environment are given relative to the module, so that wheels can move."""
    torch, cuda, python = toolchain.torch, toolchain.cuda, toolchain.python
    folders = list(asked)
    if torch and uses_torch(target, toolchain):
        folders.append(str(torch.library_folder))
    if cuda and _uses_cuda(target, toolchain):
        # A wheel may move to an environment that has CUDA's runtime only from NVIDIA's wheels.
        runtime = f"cu{cuda.version[0]}" if cuda.version[0] >= 13 else "cuda_runtime"
        folders += map(str, (python.packages / "nvidia" / runtime / "lib", *cuda.run_folders))
    packages = [python.packages, *([torch.root.parent] if torch else [])]
    up = "/.." * target.name.count(".")

    def spellings(folder: str) -> Iterator[str]:
        path = Path(folder)
        homes = [home for home in packages if path.is_relative_to(home)]
        if "nvidia" in path.parts[-3:-2]:
            homes.append(path.parents[2])
        if path.is_relative_to(python.prefix) and python.prefix != Path("/usr"):
            homes.append(python.packages)
        if homes:
            yield f"$ORIGIN{up}/{os.path.relpath(path, homes[0])}"
        # A colon would end the entry, and a dollar sign start a variable.
        if not homes or (project.in_place and not re.search(r"[:$]", folder)):
            yield folder

    return list(dict.fromkeys(each for folder in folders if folder for each in spellings(folder)))


def _check(target: Target, toolchain: Toolchain, search: Sequence[Path]) -> SymbolCheck:
    providers = list(toolchain.python.binaries)
    if toolchain.torch and uses_torch(target, toolchain):
        # Importing torch makes the symbols of this library's dependencies visible to all.
        providers.append(toolchain.torch.library_folder / "libtorch_global_deps.so")
    runtime = {each.parent for each in toolchain.cuda.versioned_libraries} if toolchain.cuda else ()
    return SymbolCheck((*search, *sorted(runtime)), tuple(providers))
