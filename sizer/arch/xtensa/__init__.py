"""Xtensa, with the windowed or the call0 convention."""

from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.xtensa.opcodes import address_bits
from sizer.arch.xtensa.references import scan

R_XTENSA_32 = 1

XTENSA = Architecture(
    machine="XTENSA",
    scan=scan,
    address_bits=address_bits,
    relocations=RelocationTypes(absolute_word=(R_XTENSA_32,)),
    has_one_fpu=True,
)
