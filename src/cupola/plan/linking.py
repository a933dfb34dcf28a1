"""The command that links a target, and where it then finds its libraries."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cupola.model.project import Destination, Kind, Language, Project, Target
from cupola.model.steps import SCRATCH, Action, Step, SymbolCheck
from cupola.model.toolchain import Toolchain
from cupola.plan.cuda_libraries import DRIVER_STUB, LINK_NAMES, libraries_of
from cupola.plan.unit import as_operand, option_values, response_file

_RUN_PATH = re.compile(r"-Wl,(?:--?rpath[,=]|-R,?)([^,]*)")
_ALLOWS_UNDEFINED = re.compile(r"unresolved-symbols|allow-shlib-undefined|-z,undefs|-fsanitize")
_MOST_OPERANDS = 1000


def archive_step(
    project: Project, target: Target, objects: Sequence[Path], toolchain: Toolchain
) -> Step:
    # ar would add to whatever an interrupted build had left beside the output.
    written = f"{SCRATCH}/archive.a"
    operands, files = _operands([*objects, *target.objects])
    return Step(
        Action.ARCHIVE,
        target.name,
        target.name,
        argv=(toolchain.archiver, "qcsD", written, *operands),
        output=target.output,
        written=written,
        tools="",
        inputs=tuple(project.root / each for each in (*objects, *target.objects)),
        scratch_files=files,
        makes=target.kind,
    )


def link_step(
    project: Project,
    target: Target,
    objects: Sequence[Path],
    toolchain: Toolchain,
    earlier: Mapping[str, Path],
) -> Step:
    usage, cuda = target.usage, toolchain.cuda
    inherited, from_python = _take_run_paths(target.inherited.link)
    own, from_flags = _take_run_paths(usage.flags.link)
    folders = list(usage.library_folders)
    needed = [*(each.path for each in target.linked), *_siblings(target, earlier)]
    if cuda and _uses_cuda(target):
        folders += [*cuda.library_folders, project.build_folder / LINK_NAMES, *cuda.stubs]
        if toolchain.driver_functions:
            needed.append(project.build_folder / DRIVER_STUB)
    run_folders = _run_folders(
        project, target, toolchain, [*usage.run_folders, *from_flags, *from_python]
    )
    indirect = list(target.indirect_folders)
    if indirect and cuda:
        indirect += [*cuda.run_folders, project.build_folder / LINK_NAMES]
    # Linked by its path, a shared library with no soname would be looked for at that path.
    by_path = [Path(each) for each in usage.libraries if os.path.isabs(each) and target.profile]
    named = {each.name: each for each in by_path if ".so" in each.suffixes}
    libraries = (
        f":{Path(each).name}" if named.get(Path(each).name) == Path(each) else each
        for each in usage.libraries
    )
    needed += by_path
    written = f"{target.output}.part"
    operands, files = _operands([*objects, *target.objects])
    argv = (
        *toolchain.cxx.command,
        *["-shared"] * (not target.kind.is_program),
        *_to_linker([f"-soname={target.output.name}"] * (target.kind is Kind.SHARED)),
        *inherited,
        *operands,
        *_sibling_flags(target),
        *[f"-L{SCRATCH}/named"] * bool(named),
        *(f"-L{folder}" for folder in dict.fromkeys(folders)),
        *_to_linker(f"-rpath={folder}" for folder in run_folders),
        *_to_linker(f"-rpath-link={folder}" for folder in indirect if target.kind.is_program),
        *map(_library_flag, libraries),
        *own,
        # The linker lists what it read, which tells the engine when to link again.
        "-Wl,-t",
        "-o",
        written,
    )
    search = tuple(
        project.root / each for each in option_values(argv, ["-L"]) if SCRATCH not in each
    )
    # For a program, the linker itself insists on every symbol.
    unchecked = target.kind.is_program or target.host_symbols == "any"
    return Step(
        Action.LINK,
        target.name,
        target.name,
        argv=argv,
        output=target.output,
        written=written,
        tools=toolchain.cxx.identity,
        inputs=tuple(
            project.root / each for each in (*objects, *target.objects, *target.depends, *needed)
        ),
        search=search,
        scratch_files=files,
        scratch_links=tuple((f"named/{name}", path) for name, path in named.items()),
        check=None
        if unchecked or _ALLOWS_UNDEFINED.search(" ".join((*inherited, *own)))
        else _check(target, toolchain, (*search, *indirect, *(each.parent for each in by_path))),
        optional=target.optional,
        makes=target.kind,
    )


def uses_torch(target: Target, toolchain: Toolchain) -> bool:
    if toolchain.torch is None:
        return False
    flags = (*target.usage.flags.cxx, *target.usage.flags.cuda)
    folders = (*target.usage.includes, *map(Path, option_values(flags, ["-I", "-isystem"])))
    return toolchain.torch.includes[0] in folders


def _operands(paths: Sequence[Path]) -> tuple[list[str], tuple[tuple[str, str], ...]]:
    """The words for a command line, and the response file that they name if it would be long."""
    operands = list(map(as_operand, paths))
    if len(operands) <= _MOST_OPERANDS:
        return operands, ()
    return [f"@{SCRATCH}/objects.rsp"], (("objects.rsp", response_file(operands)),)


def _to_linker(options: Iterable[str]) -> list[str]:
    """-Wl would split them at commas."""
    return [word for option in options for word in ("-Xlinker", option)]


def _sibling_flags(target: Target) -> Iterator[str]:
    for path, whole, _ in target.linked:
        yield from (
            ["-Wl,--whole-archive", str(path), "-Wl,--no-whole-archive"] if whole else [str(path)]
        )
        if target.profile and target.profile.hidden and target.kind is Kind.EXTENSION:
            yield from _to_linker([f"--exclude-libs={path.name}"] * (path.suffix == ".a"))


def _siblings(target: Target, earlier: Mapping[str, Path]) -> list[Path]:
    """The earlier modules that it links against by their file names."""
    usage, libraries = target.usage, libraries_of(target)
    names = {
        os.path.basename(each).removeprefix(":")
        for each in (*libraries, *usage.flags.link, *map(str, target.objects))
    }
    names.update(f"lib{library}.so" for library in libraries)
    return [earlier[name] for name in sorted(names) if name in earlier]


def _uses_cuda(target: Target) -> bool:
    return any(
        name.startswith(("cu", "nv", "nccl")) and name != "curl" for name in libraries_of(target)
    ) or any(target.language(source) is Language.CUDA for source in target.sources)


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
    if cuda and _uses_cuda(target):
        # A wheel may move to an environment that has CUDA's runtime only from NVIDIA's wheels.
        if project.destination is not Destination.TREE:
            folders.append(str(python.packages / cuda.runtime_wheel / "lib"))
        folders += map(str, cuda.run_folders)
    packages = [python.packages, *([torch.root.parent] if torch else [])]
    up = "/.." * (target.name.count(".") if target.depth is None else target.depth)
    stays_here = project.destination is not Destination.WHEEL

    def spellings(folder: str) -> Iterator[str]:
        path = Path(folder)
        homes = [home for home in packages if path.is_relative_to(home)]
        homes += [home for home in path.parents if home.name == "site-packages"]
        if "nvidia" in path.parts[-3:-2] and path.is_absolute():
            homes.append(path.parents[2])
        if path.is_relative_to(python.prefix) and python.prefix != Path("/usr"):
            homes.append(python.packages)
        if homes and project.destination is not Destination.TREE:
            yield f"$ORIGIN{up}/{os.path.relpath(path, homes[0])}"
        # A colon would end the entry, and a dollar sign start a variable.
        if not homes or (stays_here and not re.search(r"[:$]", folder)):
            yield folder

    return list(dict.fromkeys(each for folder in folders if folder for each in spellings(folder)))


def _check(target: Target, toolchain: Toolchain, search: Sequence[Path]) -> SymbolCheck:
    providers = list(toolchain.python.binaries) if target.host_symbols == "python" else []
    if toolchain.torch and uses_torch(target, toolchain):
        # Importing torch makes the symbols of this library's dependencies visible to all.
        providers.append(toolchain.torch.library_folder / "libtorch_global_deps.so")
    runtime = {each.parent for each in toolchain.cuda.versioned_libraries} if toolchain.cuda else ()
    return SymbolCheck((*search, *sorted(runtime)), tuple(providers), target.entry)
