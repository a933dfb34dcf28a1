"""Writes the commands that archive or link a target, with ar and with gcc or clang."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import option_values
from cupola.command.flags import as_operand, flags_if, libraries_of, response_file
from cupola.model.project import Kind, Project, Target
from cupola.model.steps import SCRATCH, Action, Argv, Dialect, Step, SymbolCheck
from cupola.model.system import System
from cupola.model.toolchain import Toolchain
from cupola.plan import windows
from cupola.plan.cuda_libraries import DRIVER_STUB, LINK_NAMES, uses_cuda
from cupola.plan.linkers import LINKERS, Linker
from cupola.plan.run_paths import run_folders, without_run_paths
from cupola.plan.unit import uses_torch

_ALLOWS_UNDEFINED = re.compile(
    r"unresolved-symbols|allow-shlib-undefined|-z,undefs|-fsanitize|-Wl,-U,|-flat_namespace"
)
_MOST_OPERANDS = 1000
_LACKING = {System.MACOS: ("rt",), System.WINDOWS: ("rt", "dl")}
"""Linux has these libraries apart from its C library, and the other systems don't."""


def final_step(
    target: Target, toolchain: Toolchain, argv: Argv, written: str, inputs: Iterable[Path]
) -> Step:
    """Returns the step that archives or links the target, with what every dialect shares."""
    is_link = target.kind is not Kind.STATIC
    on_windows = toolchain.python.system is System.WINDOWS
    return Step(
        Action.LINK if is_link else Action.ARCHIVE,
        target.name,
        target.name,
        argv=argv,
        output=target.output,
        written=written,
        tools_identity=toolchain.cxx.identity if is_link else "",
        inputs=tuple(inputs),
        optional=target.optional,
        makes=target.kind,
        products=windows.import_libraries(target) if on_windows else (),
        always_runs=is_link and on_windows,
        dialect=Dialect.MSVC if toolchain.cxx.has_msvc_dialect else Dialect.GNU,
    )


def archive_step(
    project: Project, target: Target, objects: Sequence[Path], toolchain: Toolchain
) -> Step:
    # ar would add to whatever an interrupted build had left beside the output.
    written = f"{SCRATCH}/archive.a"
    operands, files = _operands([*objects, *target.objects], toolchain)
    how = "qcs" if toolchain.python.system is System.MACOS else "qcsD"
    argv = (toolchain.archiver, how, written, *operands)
    inputs = (project.root / each for each in (*objects, *target.objects))
    return replace(final_step(target, toolchain, argv, written, inputs), scratch_files=files)


def link_step(
    project: Project,
    target: Target,
    objects: Sequence[Path],
    toolchain: Toolchain,
    earlier: Mapping[str, Path],
) -> Step:
    usage, cuda, system = target.usage, toolchain.cuda, toolchain.python.system
    linker = LINKERS[system](target, toolchain)
    inherited, own = map(without_run_paths, (target.inherited.link, usage.flags.link))
    folders = list(usage.library_folders)
    needed = [*(each.path for each in target.linked), *_siblings(target, earlier)]
    if cuda and uses_cuda(target):
        folders += [*cuda.library_folders, project.build_folder / LINK_NAMES, *cuda.stubs]
        if toolchain.driver_functions:
            needed.append(project.build_folder / DRIVER_STUB)
    run_paths = run_folders(project, target, toolchain.python, toolchain.torch, cuda)
    indirect = list(target.indirect_folders)
    if indirect and cuda:
        indirect += [*cuda.run_folders, project.build_folder / LINK_NAMES]
    # Linked by its path, a shared library with no soname would be looked for at that path.
    by_path = [Path(it) for it in usage.libraries if os.path.isabs(it) and target.links_by_name]
    named = {
        each.name: each for each in by_path if ".so" in each.suffixes and system is System.LINUX
    }
    libraries = (
        f":{Path(each).name}" if named.get(Path(each).name) == Path(each) else each
        for each in usage.libraries
        if each not in _LACKING.get(system, ())
    )
    needed += by_path
    operands, files = _operands([*objects, *target.objects], toolchain)
    argv = (
        *toolchain.cxx.command,
        *linker.first(),
        *inherited,
        *operands,
        *_sibling_flags(target, linker),
        *flags_if(bool(named), f"-L{SCRATCH}/named"),
        *(f"-L{folder}" for folder in dict.fromkeys(folders)),
        *linker.run_paths(run_paths, indirect),
        *(as_operand(each) if os.path.dirname(each) else f"-l{each}" for each in libraries),
        *own,
        *linker.last(),
        *("-o", linker.written),
    )
    search = tuple(
        project.root / each for each in option_values(argv, ["-L"]) if SCRATCH not in each
    )
    # For a program, and on Windows, the linker itself insists on every symbol.
    unchecked = target.kind.is_program or target.host_symbols == "any" or system is System.WINDOWS
    # conda gives every link this flag, which is about other libraries' symbols.
    asked = [*(each for each in inherited if each != "-Wl,--allow-shlib-undefined"), *own]
    runtimes = toolchain.runtimes if _is_loaded_by_python(project, target, toolchain) else ()
    needed += runtimes
    inputs = (project.root / each for each in (*objects, *target.objects, *target.depends, *needed))
    return replace(
        final_step(target, toolchain, argv, linker.written, inputs),
        search=search,
        runtimes=runtimes,
        scratch_files=files,
        scratch_links=tuple((f"named/{name}", path) for name, path in named.items()),
        check=None
        if unchecked or _ALLOWS_UNDEFINED.search(" ".join(asked))
        else _check(target, toolchain, (*search, *indirect, *(each.parent for each in by_path))),
    )


def _is_loaded_by_python(project: Project, target: Target, toolchain: Toolchain) -> bool:
    if target.kind.is_program:
        return False
    modules = [each for each in project.targets if each.kind is Kind.EXTENSION]
    linked = (library.path for each in modules for library in each.linked)
    is_in_module = target.kind is Kind.EXTENSION or target.output in linked
    return is_in_module or uses_torch(target, toolchain.torch)


def _operands(
    paths: Sequence[Path], toolchain: Toolchain
) -> tuple[list[str], tuple[tuple[str, str], ...]]:
    """Returns the words for a command line, and the response file that a long one needs."""
    operands = list(map(as_operand, paths))
    # Apple's ar reads no such file, and on Windows the engine writes one for the whole command.
    if len(operands) <= _MOST_OPERANDS or toolchain.python.system is not System.LINUX:
        return operands, ()
    return [f"@{SCRATCH}/objects.rsp"], (("objects.rsp", response_file(operands)),)


def _sibling_flags(target: Target, linker: Linker) -> Iterator[str]:
    hidden = target.visibility == "hidden" and target.kind is Kind.EXTENSION
    for path, whole, _ in target.linked:
        if path.suffix in (".a", ".lib"):
            yield from linker.archive(path, whole=whole, hidden=hidden)
        else:
            yield linker.shared(path)


def _siblings(target: Target, earlier: Mapping[str, Path]) -> list[Path]:
    """Returns the earlier modules that it links against by their file names."""
    usage, libraries = target.usage, libraries_of(target)
    names = {
        os.path.basename(each).removeprefix(":")
        for each in (*libraries, *usage.flags.link, *map(str, target.objects))
    }
    names.update(f"lib{library}.so" for library in libraries)
    return [earlier[name] for name in sorted(names) if name in earlier]


def _check(target: Target, toolchain: Toolchain, search: Sequence[Path]) -> SymbolCheck | None:
    torch = toolchain.torch if uses_torch(target, toolchain.torch) else None
    python = target.host_symbols == "python"
    if toolchain.python.system is System.MACOS:
        # What torch's libraries load, such as OpenMP, may define the rest.
        return None if torch else SymbolCheck((), (), target.entry, System.MACOS, python)
    providers = list(toolchain.python.binaries) if python else []
    if torch:
        # Importing torch makes the symbols of this library's dependencies visible to all.
        providers.append(torch.library_folder / "libtorch_global_deps.so")
    runtime = {each.parent for each in toolchain.cuda.versioned_libraries} if toolchain.cuda else ()
    return SymbolCheck((*search, *sorted(runtime)), tuple(providers), target.entry)
