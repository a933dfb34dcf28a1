"""Reads one arch's machine code and device data into a graph."""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from collections.abc import Iterator

from cupola.binary import elf_spec
from cupola.binary.elf import Elf, Section, Symbol
from cupola.verify import sass
from cupola.verify.graph import Atom, AtomRole, ObjectGraph, Reference
from cupola.verify.normalize import Normalizer, is_nameless, is_static

_ADDRESSES, _USER_CONSTANTS = ".nv.constant4", ".nv.constant3"
_VARIABLES = (".nv.global", ".nv.global.init", _USER_CONSTANTS)
_PART = re.compile(r"\.nv\.(constant\d+|shared|local|info)\.(.+)")
_PART_LABELS = {"shared": "shared memory", "local": "local memory", "info": "launch information"}
_EMPTY = re.compile(r"\.nv\.(global$|shared|local)")
_STO_CUDA_ENTRY = 0x10

# Attribute records. Some name symbols by index, which differs from one compile to the next.
_HAS_PAYLOAD = 4
_LEADING_SYMBOL = frozenset({0x0A, 0x11, 0x12, 0x23, 0x2F})
_ALL_SYMBOLS = 0x0F


class CubinReader:
    def __init__(self, elf: Elf, arch: int, normalizer: Normalizer) -> None:
        self._elf = elf
        self._arch = arch
        self._normalizer = normalizer
        self._graph = ObjectGraph()
        self._sections: dict[int, Atom] = {}
        self._functions: dict[str, Atom] = {}
        self._symbols: dict[int, Atom] = {}
        self._variables: dict[int, list[tuple[Symbol, Atom]]] = defaultdict(list)

    def read(self) -> ObjectGraph:
        elf = self._elf
        for index, section in enumerate(elf.sections):
            # The .nv.merc sections hold the same program once more, in another encoding.
            if section.flags & elf_spec.SHF_ALLOC and not section.name.startswith(".nv.merc."):
                self._add_section(index, section)
        for index, symbol in enumerate(elf.symbols):
            self._add_symbol(index, symbol)
        for index in self._sections:
            self._link(index)
        self._attach_parts()
        self._attach_addresses()
        return self._graph

    def _add_section(self, index: int, section: Section) -> None:
        empty = section.type == elf_spec.SHT_NOBITS or _EMPTY.match(section.name)
        body = b"%d zeros" % section.size if empty else self._elf.data(section)
        atom = self._sections[index] = Atom("a constant bank", AtomRole.DATA, body)
        if section.name.startswith(".text."):
            atom.role, atom.label = AtomRole.CODE, section.name.removeprefix(".text.")
            atom.names = frozenset([self._normalizer.name(atom.label)])
            # Older archs keep the counts of barriers and registers in the section's header.
            atom.traits = (section.flags, section.info >> 24)
            self._functions[atom.label] = atom
            self._graph.atoms.append(atom)

    def _add_symbol(self, index: int, symbol: Symbol) -> None:
        if symbol.section <= 0:
            names = frozenset([self._normalizer.name(symbol.name)])
            self._symbols[index] = Atom(symbol.name, AtomRole.EXTERNAL, names=names)
        elif symbol.type == elf_spec.STT_SECTION:
            return
        elif function := self._functions.get(symbol.name):
            function.traits += (symbol.binding, symbol.other)
            is_root = symbol.other & _STO_CUDA_ENTRY or symbol.binding == elf_spec.STB_GLOBAL
            (self._graph.required if is_root else self._graph.optional).append(function)
        elif self._elf.sections[symbol.section].name in _VARIABLES:
            self._symbols[index] = self._add_variable(symbol)

    def _add_variable(self, symbol: Symbol) -> Atom:
        section = self._elf.sections[symbol.section]
        if _EMPTY.match(section.name):
            body = b"%d zeros" % symbol.size
        else:
            content = self._sections[symbol.section].body
            body = self._normalizer.data(content[symbol.value : symbol.value + symbol.size])
        atom = Atom("a string or constant", AtomRole.DATA, body)
        self._variables[symbol.section].append((symbol, atom))
        # Code reads __constant__ variables at fixed or computed offsets, so none can be shown dead.
        is_placed = section.name == _USER_CONSTANTS
        if is_placed or not is_nameless(symbol.name):
            atom.label, atom.names = symbol.name, frozenset([self._normalizer.name(symbol.name)])
            atom.traits = (symbol.binding, symbol.other, symbol.value if is_placed else None)
            atom.writable = bool(section.flags & elf_spec.SHF_WRITE)
            self._graph.atoms.append(atom)
            is_root = is_placed or (
                symbol.binding == elf_spec.STB_GLOBAL and not is_static(symbol.name)
            )
            (self._graph.required if is_root else self._graph.optional).append(atom)
        return atom

    def _link(self, index: int) -> None:
        for site, kind, number, addend in self._elf.relocations.get(index, ()):
            symbol = self._elf.symbols[number]
            if number in self._symbols:
                target = self._symbols[number]
            else:
                target, addend = self._sections[symbol.section], addend + symbol.value
            self._sections[index].references.append(Reference(site, kind, addend, target))
            for variable, atom in self._variables[index]:
                if 0 <= site - variable.value < variable.size:
                    atom.references.append(Reference(site - variable.value, kind, addend, target))

    def _attach_parts(self) -> None:
        """Makes each function's banks, memory sizes and attributes parts of that function."""
        parts: dict[Atom, list[tuple[str, Atom]]] = defaultdict(list)
        for index, section in enumerate(self._elf.sections):
            match = _PART.fullmatch(section.name)
            if match and match[2] in self._functions:
                if match[1] == "info":
                    records = sorted(record for _, record in self._attributes(section))
                    part = Atom("", AtomRole.DATA, repr(records).encode())
                else:
                    part = self._sections[index]
                part.label = _PART_LABELS.get(match[1], "a constant bank")
                parts[self._functions[match[2]]].append((match[1], part))
            elif section.name == ".nv.info":
                for owner, record in self._attributes(section):
                    if owner in self._functions:
                        part = Atom("register or stack use", AtomRole.DATA, record.encode())
                        parts[self._functions[owner]].append((f"usage {record}", part))
        for function, found in parts.items():
            # Attributes come last, since a change in any other part shows in them as well.
            found.sort(key=lambda each: (each[0] == "info", each[0]))
            function.references += (Reference(-1, 0, 0, part) for _, part in found)

    def _attributes(self, section: Section) -> Iterator[tuple[str, str]]:
        """Yields the symbol that each record is about, if any, and the record as text."""
        data, at = self._elf.data(section), 0
        while at < len(data):
            form, attribute, value = struct.unpack_from("<BBH", data, at)
            payload = data[at + 4 : at + 4 + value] if form == _HAS_PAYLOAD else b""
            at += 4 + len(payload)
            leading = 4 if attribute in _LEADING_SYMBOL else 0
            count = len(payload) if attribute == _ALL_SYMBOLS else leading
            indices = struct.iter_unpack("<I", payload[:count])
            symbols = [self._elf.symbols[index].name for (index,) in indices]
            names = sorted(map(self._normalizer.name, symbols))
            yield next(iter(symbols), ""), f"{attribute} {value} {names} {payload[count:].hex()}"

    def _attach_addresses(self) -> None:
        sections = self._elf.sections
        table = next((a for i, a in self._sections.items() if sections[i].name == _ADDRESSES), None)
        if table is None:
            return
        table.label = "the table of device addresses"
        slots = {reference.site: reference for reference in table.references}
        only_addresses = not any(table.body) and len(slots) * sass.SLOT_SIZE == len(table.body)
        callees = {slot for slot, each in slots.items() if each.target.role is AtomRole.EXTERNAL}
        decodable = self._arch in sass.KNOWN_ARCHS and only_addresses
        for function in self._functions.values():
            if decodable and (lifted := sass.lift_slot_reads(function.body, slots, callees)):
                function.body, reads = lifted
                function.references += (
                    Reference(site, within, slots[slot].addend, slots[slot].target)
                    for site, slot, within in reads
                )
            else:
                function.references.append(Reference(-1, 0, 0, table))
