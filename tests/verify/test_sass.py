"""A slot's offset is taken out of the code only where its meaning is certain."""

import struct

from cupola.verify.sass import SlotRead, lift_slot_reads

SLOTS, FUNCTION_SLOTS = {0, 8, 16}, {16}
LOAD_THROUGH_R0 = 0x0100000000027B82  # LDC.64 R2, c[0x4][R0]
SELECT_INTO_R0 = 0x00000001FF007807  # SEL R0, RZ, 0x1, P0
STORE = 0x0000000208007386  # STG.E [R8], R2


def set_r0(value):
    return value << 32 | 0x7802  # MOV R0, value


def code(*instructions):
    return b"".join(struct.pack("<QQ", low, 0xA00) for low in instructions)


def lift(*instructions):
    return lift_slot_reads(code(*instructions), SLOTS, FUNCTION_SLOTS)


def test_function_address_is_followed_through_its_register():
    assert lift(set_r0(16), STORE, LOAD_THROUGH_R0) == (
        code(set_r0(0), STORE, LOAD_THROUGH_R0),
        [SlotRead(site=0, slot=16, within=0)],
    )


def test_slot_that_may_be_computed_is_not_guessed():
    assert lift(set_r0(16), SELECT_INTO_R0, LOAD_THROUGH_R0) is None
    assert lift(set_r0(8), LOAD_THROUGH_R0) is None
    assert lift(LOAD_THROUGH_R0) is None


def test_immediate_that_looks_like_a_slot_is_left_alone():
    lookalike = set_r0(0x01000200)
    assert lift(lookalike) == (code(lookalike), [])
