"""What one binary holds and needs, read without running it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cupola.binary.dynamic import demangle, needed_names, unresolved
from cupola.binary.elf import EM_AARCH64, SHT_DYNAMIC, Elf, reading
from cupola.binary.fatbin import image_names

_SHT_GNU_VERNEED = 0x6FFFFFFE


@dataclass(frozen=True)
class Contents:
    machine: str
    images: list[str]
    """Of GPU code, as `sm_90a`, or `compute_90` for PTX."""
    libraries: list[str]
    versions: dict[str, tuple[int, ...]]
    """The newest that it asks for of `GLIBC`, `GLIBCXX` and their like."""
    cxx11_abi: bool | None
    """None if no symbol shows it."""
    missing: list[str]
    undefined: list[str]


def read_contents(path: Path, search: Sequence[Path], providers: Sequence[Path]) -> Contents:
    with reading(path):
        elf = Elf.open(path)
        images, is_linked = image_names(elf), elf.find(SHT_DYNAMIC) is not None
        needs = elf.find(_SHT_GNU_VERNEED)
        strings = elf.data(elf.sections[needs.link]) if needs else b""
    versions: dict[str, tuple[int, ...]] = {}
    for name, number in re.findall(rb"\0(GLIBC|GLIBCXX)_(\d+(?:\.\d+)+)(?=\0)", strings):
        known = versions.get(name.decode(), ())
        versions[name.decode()] = max(known, tuple(map(int, number.split(b"."))))
    missing, undefined = unresolved(path, search, providers) if is_linked else ([], [])
    has_old = re.search(rb"\0_ZNK?Ss|\0_Z\w*(?:RKSs|ESs\b)", strings)
    return Contents(
        machine="aarch64" if elf.machine == EM_AARCH64 else "x86_64",
        images=images,
        libraries=needed_names(path) if is_linked else [],
        versions=versions,
        cxx11_abi=True if b"__cxx11" in strings else False if has_old else None,
        missing=missing,
        undefined=demangle(undefined),
    )
