"""Reads what a Mach-O file exports, and what it leaves for the program that loads it."""

from __future__ import annotations

import os
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cupola.model.errors import CupolaError

_FAT, _THIN = b"\xca\xfe\xba\xbe", b"\xcf\xfa\xed\xfe"
_SYMBOL_TABLE, _OWN_NAME = 0x2, 0xD
_NEEDED_NAMES = (0xC, 0x80000018, 0x8000001F)
_UNDEFINED, _DEFINED = 0x01, 0x0F
_WEAK_REFERENCE = 0x40
_IN_ANY_LIBRARY = 0xFE


class Symbols(NamedTuple):
    """The names are without the underscore that Apple's compilers put first."""

    exported: set[str]
    looked_up: set[str]
    """The symbols that no library was found for, under `-undefined dynamic_lookup`."""


def read_symbols(path: Path) -> Symbols:
    """Reads the symbols of all its architectures together."""
    found = Symbols(set(), set())
    with _reading(path):
        for data, at in _commands(path, [_SYMBOL_TABLE]):
            table, count, strings = struct.unpack_from("<III", data, at + 8)
            for index in range(count):
                start, kind, about = struct.unpack_from("<IBxH", data, table + 16 * index)
                name = _string(data, strings + start).removeprefix("_")
                is_required = kind == _UNDEFINED and not about & _WEAK_REFERENCE
                if kind == _DEFINED:
                    found.exported.add(name)
                elif is_required and about >> 8 == _IN_ANY_LIBRARY:
                    found.looked_up.add(name)
    return found


def library_names(path: Path) -> list[str]:
    """Returns the library's own install name and then those that it needs, without folders."""
    with _reading(path):
        commands = (*_commands(path, [_OWN_NAME]), *_commands(path, _NEEDED_NAMES))
        starts = ((data, at + struct.unpack_from("<I", data, at + 8)[0]) for data, at in commands)
        return list(dict.fromkeys(_string(*each).rpartition("/")[2] for each in starts))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (struct.error, ValueError) as error:
        raise CupolaError(
            f"{path.name} is not a whole 64-bit Mach-O file",
            fix="make it with a compiler that builds for macOS",
        ) from error


def _slices(data: bytes) -> Iterator[bytes]:
    if not data.startswith(_FAT):
        yield data
        return
    for index in range(struct.unpack_from(">I", data, 4)[0]):
        start, size = struct.unpack_from(">II", data, 16 + 20 * index)
        yield data[start : start + size]


def _commands(path: Path, kinds: Collection[int]) -> Iterator[tuple[bytes, int]]:
    """Yields each load command of these kinds, as its architecture's bytes and an offset."""
    for data in _slices(path.read_bytes()):
        if not data.startswith(_THIN):
            raise ValueError("no header")
        at = 32
        for _ in range(struct.unpack_from("<I", data, 16)[0]):
            kind, size = struct.unpack_from("<II", data, at)
            if kind in kinds:
                yield data, at
            at += max(size, 8)


def _string(data: bytes, start: int) -> str:
    return os.fsdecode(data[start : data.index(b"\0", start)])
