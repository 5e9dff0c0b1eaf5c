"""References in x86-64 code, for the host builds that teams try features on.

Instructions are not decoded. A call counts if it lands exactly on a function's start, and a
rip-relative operand if it follows the opcode of a lea, a mov, or a call through the GOT.
"""

import numpy as np

from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.scan import Program, Scan, Uses
from sizer.model.arrays import Flags, among

R_X86_64_64, R_X86_64_RELATIVE = 1, 8
_CALL, _JMP = 0xE8, 0xE9


def scan(program: Program) -> Scan:
    contents = program.contents
    raw = np.frombuffer(contents.data, np.uint8)
    operand = np.ndarray(len(raw) - 3, "<i4", raw, strides=1)
    functions = program.functions
    # The three bytes before each position where a 32-bit operand could start.
    third, second, first = raw[:-7], raw[1:-6], raw[2:-5]

    def operands(after: Flags) -> Uses:
        site = np.flatnonzero(after) + 3
        site = site[functions.holds(site)]
        return Uses(site, contents.address_at(site) + 4 + operand[site])

    found = Scan()
    is_jump = (first == _JMP) | ((second == 0x0F) & (first & 0xF0 == 0x80))
    for transfers, opcode in ((found.calls, first == _CALL), (found.jumps, is_jump)):
        uses = operands(opcode)
        transfers.append(uses.only(among(contents.position(uses.target), functions.start)))

    from_rip = first & 0xC7 == 0x05
    moves = np.isin(second, (0x89, 0x8B, 0x8D)) | (third == 0x0F)
    found.addresses.append(operands(from_rip & moves))
    through_pointer = (second == 0xFF) & np.isin(first, (0x15, 0x25))
    site, target = operands(through_pointer | (from_rip & (second == 0x8B)))
    got = contents.elf.section_named(".got")
    if got:
        in_got = (target >= got.address) & (target < got.end)
        found.literals.append(Uses(site[in_got], target[in_got]))
    return found


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    edi, esi, edx, ecx = 7, 6, 2, 1
    return (bytes((0xB8 | (edi, esi, edx, ecx)[argument], value, 0, 0, 0)),)


X86_64 = Architecture(
    machine="X86_64",
    scan=scan,
    encode_argument=_encode_argument,
    relocations=RelocationTypes(absolute_word=(R_X86_64_64,), relative_word=(R_X86_64_RELATIVE,)),
)
