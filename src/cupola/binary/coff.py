"""Reads the symbols that Windows objects and static libraries define."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from cupola.model.errors import CupolaError

_ARCHIVE = b"!<arch>\n"
_BIG = b"\0\0\xff\xff\x02\0"
_MACHINES = (b"\x64\x86", b"\x64\xaa")
_EXTERNAL = 2
_EXECUTES = 0x20000000
# Constants, tables and deleting destructors, of which every user of a class makes its own.
_COMPILERS_OWN = re.compile(r"\?\?_[CEGR7]|__(?:real|[xyz]mm|imp)[@_]|_TI\d|_CT|\$|.*[.\s\"]")


def export_list(paths: Sequence[Path]) -> str:
    """Returns a .def file that exports all that these define, as a library on Linux would."""
    is_code: dict[str, bool] = {}
    for path in paths:
        try:
            for member in _objects(path.read_bytes()):
                is_code.update(_defined(member))
        except (struct.error, ValueError, LookupError) as error:
            raise CupolaError(
                f"the symbols of {path} can't be listed, so they can't all be exported",
                evidence=["it is damaged, or was compiled for link-time optimization (/GL)"],
                fix='give the library visibility = "hidden", and mark its exports with dllexport',
            ) from error
    names = (name for name in sorted(is_code) if not _COMPILERS_OWN.match(name))
    lines = (f'"{name}"\n' if is_code[name] else f'"{name}" DATA\n' for name in names)
    return "".join(["EXPORTS\n", *lines])


def _objects(data: bytes) -> Iterator[bytes]:
    if not data.startswith(_ARCHIVE):
        yield data
        return
    at = len(_ARCHIVE)
    while at < len(data):
        name, size = data[at : at + 16], abs(int(data[at + 48 : at + 58]))
        # The archive's own tables have names that start with a slash and no number.
        if not re.match(rb"/\D", name):
            yield data[at + 60 : at + 60 + size]
        at += 60 + size + size % 2


def _defined(data: bytes) -> Iterator[tuple[str, bool]]:
    """Yields each name, and whether it is a function's."""
    if data.startswith(_BIG) and data[6:8] in _MACHINES:
        start, entry = 56, struct.Struct("<8sIi2xBB")
        sections, table, count = struct.unpack_from("<III", data, 44)
    elif data[:2] in _MACHINES:
        start, entry = 20, struct.Struct("<8sIh2xBB")
        sections, table, count = struct.unpack_from("<2xH4xII", data)
    else:
        raise ValueError("not an object")
    flags = [struct.unpack_from("<I", data, start + 40 * n + 36)[0] for n in range(sections)]
    strings, index = table + count * entry.size, 0
    while index < count:
        name, value, section, storage, more = entry.unpack_from(data, table + index * entry.size)
        index += 1 + more
        # With no section, a symbol that has a size is a common variable.
        if storage == _EXTERNAL and (section > 0 or (section == 0 and value)):
            if name.startswith(b"\0\0\0\0"):
                first = strings + int.from_bytes(name[4:], "little")
                name = data[first : data.index(b"\0", first)]
            yield name.rstrip(b"\0").decode(), bool(section and flags[section - 1] & _EXECUTES)
