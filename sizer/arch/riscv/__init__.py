"""RISC-V, with or without compressed instructions."""

from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.riscv.effects import effect_of
from sizer.arch.riscv.encodings import INSTRUCTION_SET
from sizer.arch.riscv.floats import read_float_use
from sizer.arch.riscv.frames import FRAMES
from sizer.arch.riscv.listing import list_branches, list_steps
from sizer.arch.riscv.opcodes import address_bits
from sizer.arch.riscv.references import scan

R_RISCV_32, R_RISCV_64, R_RISCV_RELATIVE, R_RISCV_LO12_I, R_RISCV_LO12_S = 1, 2, 3, 27, 28


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    register = (10 + argument) << 7  # a0 is x10
    c_li, li = 0x4001 | register | value << 2, 0x13 | register | value << 20
    return c_li.to_bytes(2, "little"), li.to_bytes(4, "little")


RISCV = Architecture(
    machine="RISCV",
    instruction_set=INSTRUCTION_SET,
    scan=scan,
    frames=FRAMES,
    address_bits=address_bits,
    list_steps=list_steps,
    list_branches=list_branches,
    effect_of=effect_of,
    sleigh_language="RISCV:LE:{bits}:default",
    encode_argument=_encode_argument,
    instruction_alignment=2,
    has_mapping_symbols=True,
    relocations=RelocationTypes(
        absolute_word=(R_RISCV_32, R_RISCV_64),
        relative_word=(R_RISCV_RELATIVE,),
        lower_half=(R_RISCV_LO12_I, R_RISCV_LO12_S),
    ),
    read_float_use=read_float_use,
)
