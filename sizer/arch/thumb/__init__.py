"""ARM in Thumb state, as on every Cortex-M."""

from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.thumb.floats import read_float_use
from sizer.arch.thumb.opcodes import address_bits
from sizer.arch.thumb.references import scan

R_ARM_ABS32, R_ARM_TARGET1, R_ARM_THM_MOVT_ABS = 2, 38, 48

THUMB = Architecture(
    machine="ARM",
    scan=scan,
    address_bits=address_bits,
    code_bit=1,
    instruction_alignment=2,
    has_mapping_symbols=True,
    relocations=RelocationTypes(
        absolute_word=(R_ARM_ABS32, R_ARM_TARGET1), upper_half=(R_ARM_THM_MOVT_ABS,)
    ),
    read_float_use=read_float_use,
)
