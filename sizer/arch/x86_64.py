"""References in x86-64 code, for the host builds that teams try features on.

Instructions are not decoded. A call counts if it lands exactly on a function's start, and a
rip-relative operand if it follows the opcode of a lea, a mov, or a call through the GOT.
"""

import numpy as np

from sizer.arch.listing import Listing, Role
from sizer.arch.program import Program, Uses, words_at
from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.references import Scan
from sizer.model.arrays import Flags, among, expand, sign_extend

R_X86_64_64, R_X86_64_RELATIVE = 1, 8
_CALL, _JMP, _MOV_STORE, _MOV_LOAD, _LEA, _MOV_IMMEDIATE = 0xE8, 0xE9, 0x89, 0x8B, 0x8D, 0xB8
_TWO_BYTE_OPCODE, _JCC = 0x0F, 0x80  # the low four bits of a jcc are its condition
_GROUP_5 = 0xFF  # its ModRM byte chooses the operation
_MODRM_WITHOUT_REGISTER, _RIP_RELATIVE = 0xC7, 0x05
_CALL_FROM_RIP, _JMP_FROM_RIP = 0x15, 0x25
_LOWEST_FIXED_ADDRESS = 0x200000  # of a program that is not position-independent
_OPERAND = 0x100  # a form that no byte has


def _scan(program: Program) -> Scan:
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

    def transfers(opcode: Flags) -> Uses:
        uses = operands(opcode)
        return uses.only(among(contents.position(uses.target), functions.start))

    is_jump = (first == _JMP) | ((second == _TWO_BYTE_OPCODE) & (first & 0xF0 == _JCC))
    from_rip = first & _MODRM_WITHOUT_REGISTER == _RIP_RELATIVE
    moves = np.isin(second, (_MOV_STORE, _MOV_LOAD, _LEA)) | (third == _TWO_BYTE_OPCODE)
    through_pointer = (second == _GROUP_5) & np.isin(first, (_CALL_FROM_RIP, _JMP_FROM_RIP))
    loads = operands(through_pointer | (from_rip & (second == _MOV_LOAD)))
    got = contents.elf.section_named(".got")
    start, end = (got.address, got.end) if got else (0, 0)
    return Scan(
        calls=transfers(first == _CALL),
        jumps=transfers(is_jump),
        addresses=operands(from_rip & moves),
        literals=loads.only((loads.target >= start) & (loads.target < end)),
    )


def _list_bytes(program: Program) -> Listing:
    """A step for each byte, but one for any four that could be a distance or an address.

    That takes some constants for addresses, which can fail a proof but not pass one.
    """
    contents, functions = program.contents, program.functions
    raw = np.frombuffer(contents.data, np.uint8)
    site = expand(functions.start, functions.end - functions.start)
    listing = Listing.plain(site, raw[site].astype(np.int64))
    number = sign_extend(words_at(contents, site, site * 0 + 4), 32)
    relative = contents.address_at(site) + 4 + number

    first, second = raw[site - 1], raw[site - 2]
    is_jcc = (second == _TWO_BYTE_OPCODE) & (first & 0xF0 == _JCC)
    is_transfer = is_jcc | np.isin(first, (_CALL, _JMP))
    is_relative = is_transfer | (first & _MODRM_WITHOUT_REGISTER == _RIP_RELATIVE)
    is_relative &= contents.position(relative) >= 0
    is_absolute = (number >= _LOWEST_FIXED_ADDRESS) & (contents.position(number) >= 0)
    fits = site + 4 <= functions.end[functions.find(site)]
    rows = np.flatnonzero((is_relative | is_absolute) & fits)
    rows = rows[np.diff(rows, prepend=-4) >= 4]

    role = np.where((is_transfer & is_relative)[rows], Role.JUMP, Role.ADDRESS)
    listing.describe(rows, role, _OPERAND, np.where(is_relative, relative, number)[rows])
    listing.remove(expand(rows + 1, rows * 0 + 3))
    return listing


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    edi, esi, edx, ecx = 7, 6, 2, 1
    return (bytes((_MOV_IMMEDIATE | (edi, esi, edx, ecx)[argument], value, 0, 0, 0)),)


X86_64 = Architecture(
    machine="X86_64",
    scan_bytes=_scan,
    list_bytes=_list_bytes,
    encode_argument=_encode_argument,
    relocations=RelocationTypes(absolute_word=(R_X86_64_64,), relative_word=(R_X86_64_RELATIVE,)),
)
