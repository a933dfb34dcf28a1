"""What is to be built, whichever door described it."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Flags = tuple[str, ...]


class Language(enum.Enum):
    C = "c"
    CXX = "c++"
    CUDA = "cuda"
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
    """None undefines it."""


@dataclass(frozen=True)
class LanguageFlags:
    c: Flags = ()
    cxx: Flags = ()
    cuda: Flags = ()
    link: Flags = ()


@dataclass(frozen=True)
class Usage:
    """What compiling and linking against something takes."""

    includes: tuple[Path, ...] = ()
    macros: tuple[Macro, ...] = ()
    flags: LanguageFlags = LanguageFlags()
    library_folders: tuple[Path, ...] = ()
    libraries: tuple[str, ...] = ()
    run_folders: tuple[str, ...] = ()
    """Where the loader looks for libraries."""


@dataclass(frozen=True)
class Target:
    """A Python extension module. Relative paths start from the project's root."""

    name: str
    """The module's dotted name."""
    output: Path
    sources: tuple[Path, ...]
    usage: Usage = Usage()
    inherited: LanguageFlags = LanguageFlags()
    """Flags from Python and the environment, which the target's own override."""
    standard: int = 17
    """The C++ standard, unless a flag names another."""
    objects: tuple[Path, ...] = ()
    depends: tuple[Path, ...] = ()
    """Files that the compilers don't report reading."""
    device_link: Flags | None = None
    defines_lerp: bool = False
    """Its code has a `lerp` of its own, which clashes with C++20's in libstdc++'s <math.h>."""
    optional: bool = False
    """The build goes on without it if it fails."""


@dataclass(frozen=True)
class Project:
    root: Path
    build_folder: Path
    targets: tuple[Target, ...]
    in_place: bool = False
    """The modules are imported from the source tree, not from an installed wheel."""
