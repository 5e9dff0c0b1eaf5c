"""ARM in Thumb state, as on every Cortex-M."""

import numpy as np

from sizer.arch.instructions import Flow, Forms, Op
from sizer.arch.listing import Veneer
from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.thumb.encodings import ALIASES, INSTRUCTION_SET, TABLE
from sizer.model.arrays import Ints
from sizer.model.elf import Elf, read_uleb
from sizer.model.snapshot import FloatUse

R_ARM_ABS32, R_ARM_TARGET1, R_ARM_THM_MOVT_ABS, R_ARM_THM_ALU_ABS_G0_NC = 2, 38, 48, 132

_TAG_CPU_RAW_NAME, _TAG_CPU_NAME, _TAG_CPU_ARCH, _TAG_CPU_ARCH_PROFILE = 4, 5, 6, 7
_TAG_COMPATIBILITY = 32
# By Tag_CPU_arch. Extensions, such as the E of ARMv7E-M, are left out: LLD does not merge the tags
# of its inputs, so they can differ between two builds for one chip.
_CORES = {
    10: "ARMv7-M",
    11: "ARMv6-M",
    12: "ARMv6-M",
    13: "ARMv7-M",
    16: "ARMv8-M",
    17: "ARMv8-M",
    21: "ARMv8-M",
}
_TAG_FP_ARCH, _TAG_HARD_FP_USE, _TAG_VFP_ARGS = 10, 27, 28
EF_ARM_ABI_FLOAT_HARD = 0x400
_FP_ARCHS = ("", "VFPv1", "VFPv2", "VFPv3", "VFPv3-D16", "VFPv4", "VFPv4-D16", "FPv8", "FPv8-D16")

# The veneers of GNU ld and lld that are followed by the callee's address.
_BEFORE_ADDRESS = tuple(
    bytes.fromhex(code)
    for code in (
        "5ff800f0",  # ldr.w pc, [pc, #-0]
        "dff800f0",  # ldr.w pc, [pc]
        "01b4 0248 8446 01bc 6047 00bf",  # push {r0}; ldr r0; mov ip, r0; pop {r0}; bx ip; nop
        "03b4 0148 0190 01bd",  # push {r0, r1}; ldr r0; str r0, [sp, #4]; pop {r0, pc}
    )
)
_BX_IP = bytes.fromhex("6047")
_IP = 12


def _read_core(elf: Elf) -> str:
    tags = _read_tags(elf)
    is_cortex_m = tags.get(_TAG_CPU_ARCH_PROFILE) == ord("M")
    return _CORES.get(tags.get(_TAG_CPU_ARCH, 0), "") if is_cortex_m else ""


def _read_tags(elf: Elf) -> dict[int, int]:
    """The numeric attributes of the whole file, from the "aeabi" subsection."""
    data, little_endian = elf.note_section(".ARM.attributes"), elf.little_endian
    start = data.find(b"aeabi\0\x01") + 6
    if start < 6:
        return {}
    length = int.from_bytes(data[start + 1 : start + 5], "little" if little_endian else "big")
    body = data[start + 5 : start + length]
    tags, position = {}, 0
    try:
        while position < len(body):
            tag, position = read_uleb(body, position)
            is_later_text = tag > _TAG_COMPATIBILITY and tag % 2 == 1
            if tag in (_TAG_CPU_RAW_NAME, _TAG_CPU_NAME) or is_later_text:
                position = body.index(0, position) + 1
                continue
            tags[tag], position = read_uleb(body, position)
            if tag == _TAG_COMPATIBILITY:
                position = body.index(0, position) + 1
    except (IndexError, ValueError):
        return {}
    return tags


def _read_float_use(elf: Elf) -> FloatUse:
    tags = _read_tags(elf)
    hard = bool(elf.flags & EF_ARM_ABI_FLOAT_HARD) or tags.get(_TAG_VFP_ARGS) == 1
    arch = tags.get(_TAG_FP_ARCH, 0)
    if not arch:
        if hard:
            return FloatUse("hard", "single", "the hard-float ABI")
        return FloatUse("soft", "none" if tags else "unknown")
    claim = _FP_ARCHS[arch] if arch < len(_FP_ARCHS) else f"FP architecture {arch}"
    single = tags.get(_TAG_HARD_FP_USE) == 1
    return FloatUse("hard" if hard else "soft", "single" if single else "double", claim)


def _read_veneer(code: bytes, address: int) -> Veneer | None:
    """The veneer that this code starts with, if any."""
    for start in filter(code.startswith, _BEFORE_ADDRESS):
        size = len(start) + 4
        return _to_thumb(int.from_bytes(code[len(start) : size], "little"), size)
    halves = np.frombuffer(code[:8].ljust(8, b"\0"), "<u2").astype(np.int64)
    forms = Forms(halves[::2] << 16 | halves[1::2], TABLE, ALIASES)
    first, second = forms[0], forms[1]
    if first.flow == Flow.JUMP and first.word >> 16:
        return Veneer(address + first.imm, 4)
    sets_ip = first.is_upper and second.op == Op.TOP_HALF and first.rd == second.rd == _IP
    if sets_ip and code.startswith(_BX_IP, 8):
        return _to_thumb(second.imm | first.imm, 10)
    return None


def _to_thumb(pointer: int, size: int) -> Veneer | None:
    return Veneer(pointer - 1, size) if pointer & 1 else None


def _part_bits(word: Ints) -> Ints:
    """Execute-only code for ARMv6-M has a byte of an address in each of a MOVS and three ADDS."""
    return np.where(np.isin(word >> 11, (0b00100, 0b00110)), 0xFF, 0)


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    movs, mov_w = (value, 0x20 | argument), (0x4F, 0xF0, value, argument)
    return bytes(movs), bytes(mov_w)


THUMB = Architecture(
    machine="ARM",
    instruction_set=INSTRUCTION_SET,
    width_of=lambda word: np.where(word >> 16, 4, 2),
    upper_half_first=True,
    part_bits=_part_bits,
    read_veneer=_read_veneer,
    sleigh_language="ARM:LE:32:v8-m",
    encode_argument=_encode_argument,
    code_bit=1,
    instruction_alignment=2,
    has_mapping_symbols=True,
    relocations=RelocationTypes(
        absolute_word=(R_ARM_ABS32, R_ARM_TARGET1),
        upper_half=(R_ARM_THM_MOVT_ABS, R_ARM_THM_ALU_ABS_G0_NC),
    ),
    read_float_use=_read_float_use,
    read_core=_read_core,
)
