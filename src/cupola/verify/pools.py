"""Splits the sections in which a compiler pools constants into the single constants."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cupola.binary import elf_spec
from cupola.binary.elf import Elf, Relocation, Section, Symbol

_R_X86_64_PC32 = 2
_AARCH64_LOADS = frozenset({273, 278, 284, 285, 286, 299})
_LEA = 0x8D
_TEXT = re.compile(rb"[\t\n\r\x20-\x7e]+")


class PoolUse(NamedTuple):
    """Records the offset in a pool that a relocation refers to."""

    offset: int
    is_load: bool


def is_writable(section: Section) -> bool:
    return bool(section.flags & elf_spec.SHF_WRITE) and not section.name.startswith(".data.rel.ro")


def is_pool(section: Section, symbols: Sequence[Symbol]) -> bool:
    if (
        section.flags & elf_spec.SHF_EXECINSTR
        or section.type == elf_spec.SHT_NOBITS
        or is_writable(section)
    ):
        return False
    return not any(symbol.size == section.size for symbol in symbols)


def locate(elf: Elf, source: Section, relocation: Relocation) -> PoolUse:
    symbol = elf.symbols[relocation.symbol]
    if symbol.type != elf_spec.STT_SECTION:
        return PoolUse(symbol.value, is_load=False)
    if elf.machine != elf_spec.EM_X86_64:
        return PoolUse(relocation.addend, relocation.type in _AARCH64_LOADS)
    if relocation.type != _R_X86_64_PC32 or not source.flags & elf_spec.SHF_EXECINSTR:
        return PoolUse(relocation.addend, is_load=False)
    # The addend counts from the instruction's end: past the displacement and any immediate.
    site = source.offset + relocation.offset
    escape, escape2, opcode = elf.image[site - 4 : site - 1]
    is_sse_form = escape2 == 0x0F and opcode in (0x70, 0xC2, 0xC4, 0xC6)
    has_immediate = is_sse_form or (escape, escape2) == (0x0F, 0x3A)
    return PoolUse(relocation.addend + (5 if has_immediate else 4), opcode != _LEA)


def cut(
    section: Section, data: bytes, symbols: Sequence[Symbol], uses: Iterable[PoolUse]
) -> list[int]:
    """Returns where each constant starts. Each runs to the next, so every byte belongs to one."""
    width = section.entry_size
    if section.flags & elf_spec.SHF_MERGE and width:
        entries = range(0, len(data), width)
        if not section.flags & elf_spec.SHF_STRINGS:
            return list(entries) or [0]
        if width == 1:
            ends = [match.end() for match in re.finditer(b"\0", data)]
        else:
            ends = [at + width for at in entries if not any(data[at : at + width])]
        return [0, *(end for end in ends if end < len(data))]
    labels = {symbol.name.rstrip("0123456789") for symbol in symbols}
    if ".LC" in labels and ".LANCHOR" not in labels:
        # The assembler was asked to keep its labels, which mark each constant exactly.
        return sorted({0, *(symbol.value for symbol in symbols)})
    return _cut_at_uses(data, symbols, set(uses))


def _cut_at_uses(data: bytes, symbols: Sequence[Symbol], uses: set[PoolUse]) -> list[int]:
    # Without optimization, nothing marks where a literal starts but the code that points at it.
    spans = sorted((each.value, each.value + each.size) for each in symbols if each.size)
    edges = {edge for span in spans for edge in span}
    loaded = {use.offset for use in uses if use.is_load}
    starts = [0]
    for offset in sorted(edges | {use.offset for use in uses}):
        if not 0 < offset < len(data):
            continue
        if offset not in edges:
            before = bisect_right(spans, (offset, 0))
            in_variable = before and offset < spans[before - 1][1]
            in_string = starts[-1] not in loaded and _TEXT.fullmatch(data, starts[-1], offset)
            if in_variable or in_string:
                continue
        starts.append(offset)
    return starts
