"""Writes the commands for MSVC's compiler, linker and librarian, or LLVM's versions of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cupola.command.flags import as_operand, flags_if, macro_flag
from cupola.model.errors import CupolaError
from cupola.model.project import Language, Project, Target
from cupola.model.report import Note
from cupola.model.steps import DEPENDENCIES_JSON, DEPFILE, EXPORTS, SCRATCH, Dialect, Step
from cupola.model.toolchain import Compiler, Toolchain
from cupola.plan import windows
from cupola.plan.cuda_libraries import uses_cuda
from cupola.plan.linking import final_step
from cupola.plan.msvc_flags import for_compiler, for_linker, library_files, usual_flags
from cupola.plan.unit import Unit

_OBJECT = f"{SCRATCH}/object.obj"


def compile_step(unit: Unit, compiler: Compiler, note: Note) -> Step:
    language = unit.target.language(unit.source)
    if language is Language.ASSEMBLY:
        raise CupolaError(
            f"{unit.label} is for the GNU assembler, which MSVC does not have",
            fix="leave it out on Windows, or set CC and CXX to MinGW's compilers",
        )
    flags = (
        *compiler.command,
        "/nologo",
        *usual_flags(unit.target),
        *for_compiler(unit.before, note),
        *map(macro_flag, unit.macros),
        *(f"-I{folder}" for folder in unit.includes),
        *for_compiler(unit.after, note),
        *(f"-I{folder}" for folder in unit.system_includes),
        "/c",
        f"/T{'c' if language is Language.C else 'p'}{unit.label}",
    )
    listing = ["/sourceDependencies", DEPENDENCIES_JSON]
    if compiler.family == "clang-cl":
        listing = ["/clang:-MD", "/clang:-MTobject", f"/clang:-MF{DEPFILE}"]
    step = unit.step((*flags, *listing, f"/Fo{_OBJECT}"), _OBJECT, [compiler], compiler.includes)
    return replace(step, dialect=Dialect.MSVC, for_editors=flags)


def archive_step(
    project: Project, target: Target, objects: Sequence[Path], toolchain: Toolchain
) -> Step:
    written, operands = f"{SCRATCH}/archive.lib", (*objects, *target.objects)
    argv = (toolchain.archiver, "/nologo", f"/OUT:{written}", *map(as_operand, operands))
    return final_step(target, toolchain, argv, written, (project.root / each for each in operands))


def link_step(
    project: Project, target: Target, objects: Sequence[Path], toolchain: Toolchain, note: Note
) -> Step:
    usage, cuda = target.usage, toolchain.cuda
    folders = [
        *usage.library_folders,
        *(cuda.library_folders if cuda and uses_cuda(target) else ()),
    ]
    own = [project.root / each for each in (*objects, *target.objects)]
    whole = [each.path for each in target.linked if each.whole]
    exported = (*own, *whole) if windows.exports_all(target) else ()
    # A DLL has its own name written into it, and into its import library.
    written = f"{SCRATCH}/{target.output.name}"
    flags = for_linker([*target.inherited.link, *usage.flags.link], note)
    argv = (
        *(toolchain.cxx.linker, "/nologo", "/INCREMENTAL:NO", "/MANIFEST:NO", "/Brepro"),
        *flags_if(not target.kind.is_program, "/DLL"),
        *map(str, own),
        *(f"/WHOLEARCHIVE:{each}" for each in whole),
        *(str(windows.linked_file(each.path)) for each in target.linked),
        *(f"/LIBPATH:{folder}" for folder in dict.fromkeys(folders)),
        *library_files(usage.libraries),
        *windows.python_libraries(target, toolchain.python),
        *(f"/EXPORT:{name}" for name in filter(None, (target.entry, *target.exports))),
        *flags_if(bool(exported), f"/DEF:{EXPORTS}"),
        *flags_if(any(each[1:6].upper() == "DEBUG" for each in flags), f"/PDB:{target.output}.pdb"),
        *flags,
        *(f"/IMPLIB:{each}" for each in windows.import_libraries(target)),
        f"/OUT:{written}",
    )
    inputs = (*own, *(each.path for each in target.linked))
    return replace(final_step(target, toolchain, argv, written, inputs), exported=exported)
