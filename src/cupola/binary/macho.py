"""Reads what a Mach-O file exports, and what it leaves for the program that loads it."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cupola.model.errors import CupolaError

_FAT, _THIN = b"\xca\xfe\xba\xbe", b"\xcf\xfa\xed\xfe"
_SYMBOL_TABLE = 2
_UNDEFINED, _DEFINED = 0x01, 0x0F
_WEAK_REFERENCE = 0x40
_IN_ANY_LIBRARY = 0xFE


class Symbols(NamedTuple):
    """The names are without the underscore that Apple's compilers put first."""

    exported: set[str]
    looked_up: set[str]
    """Those that no library was found for, under `-undefined dynamic_lookup`."""


def read_symbols(path: Path) -> Symbols:
    """Of all its architectures together."""
    found = Symbols(set(), set())
    try:
        for name, kind, about in (
            each for one in _slices(path.read_bytes()) for each in _table(one)
        ):
            if kind == _DEFINED:
                found.exported.add(name)
            elif kind == _UNDEFINED and about >> 8 == _IN_ANY_LIBRARY:
                found.looked_up.update([name] * (not about & _WEAK_REFERENCE))
    except (struct.error, ValueError) as error:
        raise CupolaError(
            f"{path.name} is not a whole 64-bit Mach-O file",
            fix="set CC and CXX to compilers that build for macOS",
        ) from error
    return found


def _slices(data: bytes) -> Iterator[bytes]:
    if not data.startswith(_FAT):
        yield data
        return
    for index in range(struct.unpack_from(">I", data, 4)[0]):
        start, size = struct.unpack_from(">II", data, 16 + 20 * index)
        yield data[start : start + size]


def _table(data: bytes) -> Iterator[tuple[str, int, int]]:
    if not data.startswith(_THIN):
        raise ValueError("no header")
    at = 32
    for _ in range(struct.unpack_from("<I", data, 16)[0]):
        command, size = struct.unpack_from("<II", data, at)
        if command == _SYMBOL_TABLE:
            table, count, strings = struct.unpack_from("<III", data, at + 8)
            for index in range(count):
                name, kind, about = struct.unpack_from("<IBxH", data, table + 16 * index)
                text = data[strings + name : data.index(b"\0", strings + name)]
                yield os.fsdecode(text).removeprefix("_"), kind, about
        at += max(size, 8)
