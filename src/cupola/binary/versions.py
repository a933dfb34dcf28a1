"""Reads the symbol versions, such as `GLIBCXX_3.4.32`, that a binary requires or defines."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cupola.binary import elf_spec
from cupola.binary.dynamic import needed_names, soname
from cupola.binary.elf import Elf, reading

_HIDDEN_BIT = 0x8000


class Requirement(NamedTuple):
    symbol: str
    library: str = ""
    """The soname of the library that must define the version. Both are empty if any will do."""
    version: str = ""


_STREAM = re.compile(r"_ZSt\dw?c(?:in|out|err|log)")
_MAKES_STREAMS = "_ZNSt8ios_base4InitC1Ev"
_STREAMS_MADE = Requirement("_ZSt21ios_base_library_initv", "libstdc++.so.6", "GLIBCXX_3.4.32")


def requirements(binary: Path) -> list[Requirement]:
    """Returns the symbols that it leaves undefined."""
    with reading(binary):
        elf = Elf.open(binary)
        table, numbers = elf.find(elf_spec.SHT_DYNSYM), elf.find(elf_spec.SHT_GNU_VERSYM)
        symbols = elf.read_symbols(table) if table else []
        required = dict(_required_versions(elf))
        indexes = struct.unpack(f"<{len(symbols)}H", elf.data(numbers)) if numbers else ()
        versions = {at: required.get(index & ~_HIDDEN_BIT, ()) for at, index in enumerate(indexes)}
    return [
        Requirement(symbol.name, *versions.get(at, ()))
        for at, symbol in enumerate(symbols)
        if symbol.name and not symbol.section
    ]


def unmet_by(library: Path, binary: Path) -> list[Requirement]:
    """Returns what the binary requires of a library of this name, in versions that it lacks."""
    with reading(binary):
        if Elf.open(binary).machine != Elf.open(library).machine:
            return []
    name, defined = soname(library), defined_versions(library)
    required = requirements(binary)
    required += [_STREAMS_MADE] if _leaves_streams_to_library(binary, required) else []
    return [each for each in required if each.library == name and each.version not in defined]


def _leaves_streams_to_library(binary: Path, required: Sequence[Requirement]) -> bool:
    """From gcc 13, code counts on libstdc++ to construct std::cout, and an older one does not.

    The symbol that should say so is lost under --gc-sections. Torch's libraries construct it too.
    """
    symbols = {each.symbol for each in required}
    if symbols & {_STREAMS_MADE.symbol, _MAKES_STREAMS} or not any(map(_STREAM.fullmatch, symbols)):
        return False
    return "libc10.so" not in needed_names(binary)


def defined_versions(library: Path) -> set[str]:
    found: set[str] = set()
    with reading(library):
        elf = Elf.open(library)
        if section := elf.find(elf_spec.SHT_GNU_VERDEF):
            at = section.offset
            for _ in range(section.info):
                names, step = struct.unpack_from("<12xII", elf.image, at)
                (name,) = struct.unpack_from("<I", elf.image, at + names)
                found.add(elf.string(elf.sections[section.link], name).decode("latin-1"))
                if not step:
                    break
                at += step
    return found


def _required_versions(elf: Elf) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yields the number by which symbols refer to each version, with its library and its name."""
    if (section := elf.find(elf_spec.SHT_GNU_VERNEED)) is None:
        return

    def text(offset: int) -> str:
        return elf.string(elf.sections[section.link], offset).decode("latin-1")

    data, at = elf.data(section), 0
    for _ in range(section.info):
        count, library, first, step = struct.unpack_from("<2xHIII", data, at)
        entry = at + first
        for _ in range(count):
            number, name, entry_step = struct.unpack_from("<6xHII", data, entry)
            yield number, (text(library), text(name))
            entry += entry_step
        if not step:
            break
        at += step
