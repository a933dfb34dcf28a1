"""Reads what one binary holds and needs, without running it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cupola.binary import elf_spec
from cupola.binary.dynamic import demangle, needed_names, unresolved
from cupola.binary.elf import Elf, reading
from cupola.binary.fatbin import image_names
from cupola.model.toolchain import BUILT_FOR_TORCH


@dataclass(frozen=True)
class Contents:
    machine: str
    is_program: bool
    images: list[str]
    """Its GPU images, as `sm_90a`, or `compute_90` for PTX."""
    libraries: list[str]
    versions: dict[str, tuple[int, ...]]
    """The newest version that it requires of `GLIBC` and of `GLIBCXX`."""
    cxx11_abi: bool | None
    """It is None if no symbol shows the ABI."""
    torch: str
    """The version of torch that it was built for, if it says so."""
    missing: list[str]
    undefined: list[str]


def read_contents(path: Path, search: Sequence[Path], providers: Sequence[Path]) -> Contents:
    with reading(path):
        elf = Elf.open(path)
        images = image_names(elf)
        dynamic = elf.find(elf_spec.SHT_DYNAMIC)
        strings = elf.data(elf.sections[dynamic.link]) if dynamic else b""
    versions: dict[str, tuple[int, ...]] = {}
    for name, number in re.findall(rb"\0(GLIBC|GLIBCXX)_(\d+(?:\.\d+)+)(?=\0)", strings):
        known = versions.get(name.decode(), ())
        versions[name.decode()] = max(known, tuple(map(int, number.split(b"."))))
    missing, undefined = unresolved(path, search, providers) if dynamic else ([], [])
    has_new_abi = b"__cxx11" in strings
    has_old_abi = re.search(rb"\0_ZNK?Ss|\0_Z\w*(?:RKSs|ESs\b)", strings)
    built_for = re.search(BUILT_FOR_TORCH.encode() + rb"([\d_]{1,30})", strings)
    return Contents(
        machine="aarch64" if elf.machine == elf_spec.EM_AARCH64 else "x86_64",
        is_program=any(each.name == ".interp" for each in elf.sections),
        images=images,
        libraries=needed_names(path) if dynamic else [],
        versions=versions,
        cxx11_abi=has_new_abi if has_new_abi or has_old_abi else None,
        torch=built_for[1].decode().replace("_", ".") if built_for else "",
        missing=missing,
        undefined=demangle(undefined),
    )
