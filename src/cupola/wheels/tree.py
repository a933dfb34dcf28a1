"""Writes an install tree: `bin`, `lib` and `include`, with files for pkg-config and CMake."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cupola.command.flags import macro_flag
from cupola.config.resolved import ResolvedProject
from cupola.files.writing import content_of, mode_of, replacing
from cupola.model.errors import CupolaError
from cupola.model.project import Kind, Usage
from cupola.model.system import System

_EXPORTED = (Kind.SHARED, Kind.STATIC, Kind.HEADERS)
_PREFIX = "\0"
"""In a flag, this character stands for the tree's prefix."""
_WHOLE_ARCHIVE = ("-Wl,--whole-archive,", "-Wl,-force_load,", "-WHOLEARCHIVE:")
# The sections in which ELF, Mach-O and COFF objects list their static initializers.
_INITIALIZERS = re.compile(rb"\.init_array|\.ctors|__mod_init_func|\.CRT\$XC")

# A later version will do, if its first number is the same.
_VERSION_FILE = """\
set(PACKAGE_VERSION "{version}")
if(PACKAGE_FIND_VERSION_MAJOR EQUAL {major}
   AND NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""


@dataclass(frozen=True)
class _Export:
    """Holds what a program outside the project needs in order to use one library."""

    name: str
    includes: list[str]
    compiling: list[str]
    linking: list[str]
    standard: int


def install_tree(resolved: ResolvedProject, prefix: Path) -> int:
    """Installs the project under `prefix`, and returns the number of files."""
    workspace, layout = resolved.workspace, resolved.layout
    home = prefix.resolve()
    if home == workspace.root:
        raise CupolaError(
            "the prefix is the project's own folder, whose files would be written over",
            fix="name a folder of its own",
        )
    # An earlier install may lie inside one of the include folders.
    inside = home.is_relative_to(workspace.root) and not workspace.build_dir.is_relative_to(home)
    files: dict[PurePosixPath, Path | bytes] = {
        place: path
        for place, path in resolved.shipping.files().items()
        if not (inside and path.is_relative_to(home))
    }
    libraries = [name for name in layout.chosen if resolved.graph.kind(name) in _EXPORTED]
    folders = {folder for place in files for folder in place.parents}
    exports = {
        name: _export(resolved, name, folders) for name in libraries if name in resolved.names
    }
    texts = {
        f"lib/pkgconfig/{each.name}.pc": _pkg_config(each, str(workspace.version))
        for each in exports.values()
    }
    if exports:
        package, version = workspace.name.lower(), workspace.version
        start = f"lib/cmake/{package}/{package}-config"
        texts[f"{start}.cmake"] = "".join(_cmake(workspace.name, exports))
        texts[f"{start}-version.cmake"] = _VERSION_FILE.format(
            version=version.base_version, major=version.major
        )
    files |= {PurePosixPath(place): os.fsencode(text) for place, text in texts.items()}
    for place, source in files.items():
        with replacing(prefix / place) as partial:
            partial.write_bytes(content_of(source))
            partial.chmod(mode_of(source))
    return len(files)


def _export(resolved: ResolvedProject, name: str, folders: Collection[PurePosixPath]) -> _Export:
    """`folders` are the tree's own. CMake refuses an include folder that does not exist."""
    workspace, graph, layout = resolved.workspace, resolved.graph, resolved.layout
    usage, linked = resolved.usages.exported(name), graph.exported_links(name)
    visible, cuda = graph.exported(name), workspace.facts.cuda_if_asked_for
    own_headers = (layout.header_folder(each) for each in visible if each in graph.targets)
    includes = [f"{_PREFIX}/{each}" for each in own_headers if each in folders]
    includes += [
        str(each) for each in usage.includes if each.is_absolute() and not workspace.owns(each)
    ]
    if cuda and not set(cuda.includes).isdisjoint(usage.includes):
        includes += map(str, cuda.system_includes)
    sanitizers = [f"-fsanitize={each.value}" for each in resolved.sanitizers(linked)]
    common_flags = (each for each in usage.flags.c if each in usage.flags.cxx)
    compiling = [*map(macro_flag, usage.macros), *common_flags]
    linking = [*sanitizers, *_link_flags(resolved, linked, usage)]
    return _Export(
        graph.targets[name].output_name or name,
        list(dict.fromkeys(includes)),
        compiling,
        linking,
        resolved.usages.oldest_standard(visible),
    )


def _link_flags(resolved: ResolvedProject, linked: Sequence[str], usage: Usage) -> Iterator[str]:
    workspace, graph, layout = resolved.workspace, resolved.graph, resolved.layout
    cuda, system = workspace.facts.cuda_if_asked_for, workspace.facts.system

    on_windows, files = system is System.WINDOWS, graph.files_among(linked)

    def searched(folder: str, *, at_run_time: bool = True) -> Iterator[str]:
        yield f"-L{folder}"
        if at_run_time and not on_windows:
            yield f"-Wl,-rpath,{folder}"

    for each in files:
        place, is_static = layout.places[each], graph.kind(each) is Kind.STATIC
        if on_windows:
            folder = place.parent if is_static else layout.archive_folder
            path = f"{_PREFIX}/{folder}/{place.stem}.lib"
            yield _archive_flag(resolved, each, path) if is_static else path
            continue
        yield from searched(f"{_PREFIX}/{place.parent}", at_run_time=not is_static)
        # The other kind of library may be there too, from an earlier install.
        exactly = f"-l:{place.name}" if system is System.LINUX else f"{_PREFIX}/{place}"
        by_name = f"-l{place.stem.removeprefix('lib')}"
        yield _archive_flag(resolved, each, exactly) if is_static else by_name
    by_path = [Path(each) for each in usage.libraries if os.path.dirname(each)]
    folders = [
        f"{_PREFIX}/lib" if workspace.owns(each) else str(each)
        for each in (*usage.library_folders, *(one.parent for one in by_path))
    ]
    # Libraries from NVIDIA's wheels have only their versioned names.
    libraries = cuda.versioned_libraries if cuda else ()
    versioned = {each.name.partition(".so")[0][3:]: each for each in libraries}
    if cuda and any(each.startswith(("cu", "nv", "nccl")) for each in usage.libraries):
        folders += map(str, cuda.library_folders)
        folders += [str(versioned[each].parent) for each in usage.libraries if each in versioned]
    yield from (flag for folder in dict.fromkeys(folders) for flag in searched(folder))
    for library in reversed(dict.fromkeys(reversed(usage.libraries))):
        file = versioned.get(library) or (Path(library) if Path(library) in by_path else None)
        if file and system is System.LINUX:
            yield f"-l:{file.name}"
        else:
            yield f"-l{file.stem.removeprefix('lib') if file else library}"
    yield from usage.flags.link
    if any(graph.kind(each) is Kind.STATIC for each in files):
        if system is System.MACOS:
            yield "-lc++"
        elif not workspace.facts.compiler.has_msvc_dialect:
            if "openmp" in linked:
                yield "-fopenmp"
            yield from ("-pthread", "-lstdc++", "-lm")


def _archive_flag(resolved: ResolvedProject, name: str, archive: str) -> str:
    """Returns the flag for a static library, which is linked whole if it has static initializers.

    The flag is one word, which pkg-config and CMake drop if a second library repeats it.
    """
    facts = resolved.workspace.facts
    wants_whole = resolved.graph.targets[name].whole_archive is not False
    if not (wants_whole and _INITIALIZERS.search(resolved.outputs[name].read_bytes())):
        return archive
    if facts.system is System.MACOS:
        return f"-Wl,-force_load,{archive}"
    if facts.compiler.has_msvc_dialect:
        return f"-WHOLEARCHIVE:{archive}"
    return f"-Wl,--whole-archive,{archive},--no-whole-archive"


def _pkg_config(export: _Export, version: str) -> str:
    def words(flags: Iterable[str]) -> str:
        escaped = (
            re.sub(r"""([\s"'\\#])""", r"\\\1", flag).replace("${", "$\\{") for flag in flags
        )
        return " ".join(escaped).replace(_PREFIX, "${prefix}")

    compiling = [*(f"-I{each}" for each in export.includes), *export.compiling]
    return (
        "prefix=${pcfiledir}/../..\n\n"
        f"Name: {export.name}\nDescription: {export.name}\nVersion: {version}\n"
        f"Cflags: {words(compiling)}\nLibs: {words(export.linking)}\n"
    )


def _cmake(package: str, exports: dict[str, _Export]) -> Iterator[str]:
    def items(texts: Iterable[str]) -> str:
        listed = ";".join(each.replace("$<", "$<1:$><").replace(";", "\\;") for each in texts)
        return re.sub(r'(["$]|\\(?!;))', r"\\\1", listed).replace(_PREFIX, "${_cupola_prefix}")

    yield 'get_filename_component(_cupola_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)\n'
    for name, export in exports.items():
        options = ("-L", "-Wl,-rpath,", *_WHOLE_ARCHIVE)
        properties = {
            "INCLUDE_DIRECTORIES": export.includes,
            "COMPILE_OPTIONS": export.compiling,
            "COMPILE_FEATURES": [f"cxx_std_{export.standard}"] if export.standard else [],
            # CMake gives these folders to the linker, and to the program as run paths.
            "LINK_DIRECTORIES": [each[2:] for each in export.linking if each.startswith("-L")],
            "LINK_OPTIONS": [each for each in export.linking if each.startswith(_WHOLE_ARCHIVE)],
            "LINK_LIBRARIES": [each for each in export.linking if not each.startswith(options)],
        }
        target = f"{package}::{name}"
        yield f"\nif(NOT TARGET {target})\n  add_library({target} INTERFACE IMPORTED)\n"
        for key, values in properties.items():
            if values:
                value = f'INTERFACE_{key} "{items(values)}"'
                yield f"  set_property(TARGET {target} PROPERTY {value})\n"
        yield "endif()\n"
    yield "\nunset(_cupola_prefix)\n"
