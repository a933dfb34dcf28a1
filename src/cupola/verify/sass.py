"""Finds the instructions that read the table of addresses, constant bank 4.

Every device variable has a slot there, used or not, and code holds a slot's offset with no
relocation. An unused variable thus changes the bytes of kernels that have nothing to do with it.
NVIDIA does not publish the encoding; these fields agree with `nvdisasm` for `KNOWN_ARCHS`.
"""

from __future__ import annotations

import struct
from collections.abc import Container, Sequence
from typing import NamedTuple

KNOWN_ARCHS = range(75, 122)
SLOT_SIZE = 8

_INSTRUCTION = struct.Struct("<QQ")
_ADDRESS_BANK = 4
_CONSTANT_FORMS = (3, 5)
_LDC, _LDCU = 0xB82, 0x7AC
_WIDTH_128 = 6
_ZERO_REGISTER = 0xFF
_ALWAYS_MOVE_IMMEDIATE = 0x7802
_IMMEDIATE = 0xFFFFFFFF << 32
# Comparisons, uniform arithmetic, NOP, branches, stores and LDCU, whose destination field
# does not name a general register.
_WRITES_NO_REGISTER = frozenset(
    [0x0B, 0x0C, *range(0x80, 0xC0), 0x118, 0x141, 0x145, 0x147, 0x14D, *range(0x185, 0x189), 0x1AC]
)


class SlotRead(NamedTuple):
    site: int
    slot: int
    within: int


def lift_slot_reads(
    code: bytes, slots: Container[int], function_slots: Container[int]
) -> tuple[bytes, list[SlotRead]] | None:
    """Returns the code with the offsets of slots blanked, and the slots that were there.

    Returns None if the code picks a slot at run time, and so depends on the table's whole layout.
    """
    instructions = list(_INSTRUCTION.iter_unpack(code))
    blanked = bytearray(code)
    reads = []
    for number, (low, high) in enumerate(instructions):
        if low >> 54 & 0x1F != _ADDRESS_BANK or low >> 9 & 7 not in _CONSTANT_FORMS:
            continue
        opcode, register = low & 0xFFF, low >> 24 & 0xFF
        is_load = opcode in (_LDC, _LDCU)
        shift = 37 if opcode == _LDCU else 38
        holder, field = number, (1 << 54) - (1 << shift)
        offset = (low & field) >> shift
        if is_load and register != _ZERO_REGISTER:
            # The address of printf, assert or malloc is read through a register set just before.
            move = _find_move(instructions, number, register) if opcode == _LDC else None
            if move is None or offset or instructions[move][0] >> 32 not in function_slots:
                return None
            holder, field, offset = move, _IMMEDIATE, instructions[move][0] >> 32
        within = offset % SLOT_SIZE
        read = [offset - within]
        if is_load and high >> 9 & 7 == _WIDTH_128:
            read.append(read[0] + SLOT_SIZE)
        if read[0] in slots:
            site = holder * _INSTRUCTION.size
            struct.pack_into("<Q", blanked, site, instructions[holder][0] & ~field)
            reads += [SlotRead(site, slot, within) for slot in read if slot in slots]
    return bytes(blanked), reads


def _find_move(instructions: Sequence[tuple[int, ...]], user: int, register: int) -> int | None:
    """Returns the last instruction before `user` to write `register`, if it writes a constant."""
    for number in reversed(range(user)):
        low = instructions[number][0]
        if low >> 16 & 0xFF == register and low & 0x1FF not in _WRITES_NO_REGISTER:
            return number if low & 0xFFFF == _ALWAYS_MOVE_IMMEDIATE else None
    return None
