"""Describes what is to be built, in the same way for every entry point."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from cupola.model.settings import Variable

Flags = tuple[str, ...]


class Kind(enum.Enum):
    EXTENSION = "extension"
    PLUGIN = "plugin"
    SHARED = "shared"
    STATIC = "static"
    HEADERS = "headers"
    EXECUTABLE = "executable"
    TEST = "test"
    COMMAND = "command"
    GROUP = "group"

    @property
    def is_program(self) -> bool:
        return self in (Kind.EXECUTABLE, Kind.TEST)


class Sanitizer(enum.Enum):
    ADDRESS = "address"
    LEAK = "leak"
    THREAD = "thread"
    UNDEFINED = "undefined"


class Language(enum.Enum):
    C = "c"
    CXX = "c++"
    CUDA = "cuda"
    HIP = "hip"
    ASSEMBLY = "assembly"

    @classmethod
    def of(cls, source: Path) -> Language | None:
        return _SUFFIXES.get(source.suffix) or _SUFFIXES.get(source.suffix.lower())


_SUFFIXES = {
    ".c": Language.C,
    ".S": Language.ASSEMBLY,
    **dict.fromkeys((".C", ".cc", ".cpp", ".cxx", ".c++"), Language.CXX),
    **dict.fromkeys((".cu", ".cuh"), Language.CUDA),
}


class Macro(NamedTuple):
    name: str
    value: str | None = "1"
    """A value of None undefines the macro."""


@dataclass(frozen=True)
class LanguageFlags:
    c: Flags = ()
    cxx: Flags = ()
    cuda: Flags = ()
    link: Flags = ()
    hip: Flags = ()

    @classmethod
    def joined(cls, *parts: LanguageFlags) -> LanguageFlags:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(tuple(chain(*column)) for column in columns))


@dataclass(frozen=True)
class Usage:
    """Holds what it takes to compile and link against something."""

    includes: tuple[Path, ...] = ()
    macros: tuple[Macro, ...] = ()
    flags: LanguageFlags = LanguageFlags()
    library_folders: tuple[Path, ...] = ()
    libraries: tuple[str, ...] = ()
    run_folders: tuple[str, ...] = ()
    """The dynamic loader looks for libraries in these."""

    @classmethod
    def joined(cls, *parts: Usage) -> Usage:
        return cls(
            tuple(dict.fromkeys(each for part in parts for each in part.includes)),
            tuple(each for part in parts for each in part.macros),
            LanguageFlags.joined(*(part.flags for part in parts)),
            tuple(dict.fromkeys(each for part in parts for each in part.library_folders)),
            tuple(each for part in parts for each in part.libraries),
            tuple(dict.fromkeys(each for part in parts for each in part.run_folders)),
        )

    @property
    def for_linking(self) -> Usage:
        return replace(self, includes=(), macros=(), flags=LanguageFlags(link=self.flags.link))


@dataclass(frozen=True)
class Profile:
    """Holds build options by their meaning. The planner spells them in each dialect."""

    debug: bool = False
    hidden: bool = False
    """Symbols are exported only where the source says so."""
    openmp: bool = False
    relocatable: bool = False
    """Device code may call device code of other files."""
    sanitizers: tuple[Sanitizer, ...] = ()


@dataclass(frozen=True)
class FileOptions:
    language: Language | None = None
    flags: LanguageFlags = LanguageFlags()
    supported_archs: tuple[str, ...] = ()


_NO_OPTIONS = FileOptions()


class Library(NamedTuple):
    """Names another target's output, to link against."""

    path: Path
    whole: bool = False
    """Every object of the archive is linked, as it would be in a shared library."""
    relocatable: bool = False


@dataclass(frozen=True)
class Target:
    """Describes one file to make. Relative paths start from the project's root."""

    name: str
    output: Path
    sources: tuple[Path, ...]
    usage: Usage = Usage()
    inherited: LanguageFlags = LanguageFlags()
    """These come from Python and the environment, and the target's own flags override them."""
    standard: int = 17
    """This C++ standard applies unless a flag names another."""
    objects: tuple[Path, ...] = ()
    depends: tuple[Path, ...] = ()
    """It depends on these files, although the compilers don't report reading them."""
    device_link: Flags | None = None
    own_lerp: str = ""
    """At this file and line it has a `lerp` that clashes with C++20's in libstdc++'s <math.h>."""
    foreign_kernel: str = ""
    """At this file and line it uses a kernel template that another of its files instantiates."""
    optional: bool = False
    """The build goes on without it if it fails."""
    kind: Kind = Kind.EXTENSION
    profile: Profile | None = None
    """With None, only its flags decide optimization, symbols and the like."""
    files: Mapping[Path, FileOptions] = field(default_factory=dict)
    archs: Variable | None = None
    """They apply where neither the settings nor its flags name any."""
    supported_archs: tuple[str, ...] = ()
    lean: bool = True
    generated: tuple[Path, ...] = ()
    """Its sources may include these products of commands."""
    linked: tuple[Library, ...] = ()
    """They are linked in this order."""
    indirect_folders: tuple[Path, ...] = ()
    """These hold the libraries that its libraries need."""
    host_symbols: Literal["python", "any", "none"] = "python"
    """It may leave these symbols for the program that loads it to define."""
    depth: int | None = None
    """It lies this many folders below site-packages. By default its dotted name tells."""
    command: Flags = ()
    products: tuple[Path, ...] = ()
    """The command writes these, in the folder that is the target's output."""
    always_runs: bool = False
    """What the command reads is not known, so it runs in every build."""
    entry: str = ""
    """It must export this symbol."""
    exports: tuple[str, ...] = ()
    """MSVC's linker exports these symbols too, whether or not the source says so."""
    reloadable: bool = False
    """Another version of it may be loaded into the same process."""
    translated: tuple[Path, ...] | None = None
    """Unless this is None, torch's hipify translates its sources and the headers in these."""
    tries_c_as_cxx: bool = False
    """Its `.c` files are compiled as C++, and as C only if the target does not build that way."""
    has_loader: bool = False
    """A Python file beside it checks torch's version, so the module needs no mark for that."""
    links_by_name: bool = False
    """It finds a shared library by its file name at run time, even if it was given as a path."""
    conforming_msvc: bool = False
    """MSVC reads its sources as UTF-8 and gives `__cplusplus` its true value, as gcc does."""
    for_all_python_cpus: bool = True
    """On macOS it is built for every CPU that Python was built for, as setuptools does."""

    @property
    def visibility(self) -> Literal["default", "hidden"] | None:
        """Tells which symbols it exports. With None, the toolchain and its own flags decide."""
        if self.profile is None:
            return None
        return "hidden" if self.profile.hidden else "default"

    def options(self, source: Path) -> FileOptions:
        return self.files.get(source, _NO_OPTIONS)

    def language(self, source: Path) -> Language | None:
        return self.options(source).language or Language.of(source)


class Destination(enum.Enum):
    """Says where the outputs are used from, which decides how they find their libraries."""

    WHEEL = "wheel"
    IN_PLACE = "in-place"
    TREE = "tree"


@dataclass(frozen=True)
class Project:
    root: Path
    build_folder: Path
    targets: tuple[Target, ...]
    destination: Destination = Destination.WHEEL
