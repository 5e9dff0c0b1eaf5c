"""References in x86-64 code, for the host builds that teams try features on.

Instructions are not decoded. A call counts if it lands exactly on a function's start, and a
rip-relative operand if it follows the opcode of a lea, a mov, or a call through the GOT.
"""

import numpy as np

from sizer.attribution.arch.found import Found
from sizer.attribution.extents import Extents
from sizer.attribution.intervals import among
from sizer.attribution.memory import Flags, Ints, Memory


def scan(memory: Memory, extents: Extents) -> Found:
    raw = np.frombuffer(memory.data, np.uint8)
    operand = np.ndarray(len(raw) - 3, "<i4", raw, strides=1)
    functions = extents.functions
    # The three bytes before each position where a 32-bit operand could start.
    third, second, first = raw[:-7], raw[1:-6], raw[2:-5]

    def operands(after: Flags) -> tuple[Ints, Ints]:
        site = np.flatnonzero(after) + 3
        site = site[functions.holds(site)]
        return site, memory.address_at(site) + 4 + operand[site]

    found = Found()
    site, target = operands((first & 0xFE == 0xE8) | ((second == 0x0F) & (first & 0xF0 == 0x80)))
    lands = among(memory.position(target), functions.start)
    found.calls.append((site[lands], target[lands]))

    from_rip = first & 0xC7 == 0x05
    moves = np.isin(second, (0x89, 0x8B, 0x8D)) | (third == 0x0F)
    found.addresses.append(operands(from_rip & moves))
    through_pointer = (second == 0xFF) & np.isin(first, (0x15, 0x25))
    site, target = operands(through_pointer | (from_rip & (second == 0x8B)))
    got = memory.elf.section_named(".got")
    if got:
        in_got = (target >= got.address) & (target < got.end)
        found.literals.append((site[in_got], target[in_got]))
    return found
