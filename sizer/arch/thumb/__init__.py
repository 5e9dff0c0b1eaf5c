"""ARM in Thumb state, as on every Cortex-M."""

from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.thumb.attributes import read_core
from sizer.arch.thumb.effects import effect_of
from sizer.arch.thumb.encodings import INSTRUCTION_SET
from sizer.arch.thumb.floats import read_float_use
from sizer.arch.thumb.frames import FRAMES
from sizer.arch.thumb.listing import list_steps
from sizer.arch.thumb.opcodes import address_bits
from sizer.arch.thumb.references import scan
from sizer.arch.thumb.veneers import read_veneer

R_ARM_ABS32, R_ARM_TARGET1, R_ARM_THM_MOVT_ABS = 2, 38, 48


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    movs, mov_w = (value, 0x20 | argument), (0x4F, 0xF0, value, argument)
    return bytes(movs), bytes(mov_w)


THUMB = Architecture(
    machine="ARM",
    instruction_set=INSTRUCTION_SET,
    scan=scan,
    frames=FRAMES,
    address_bits=address_bits,
    list_steps=list_steps,
    effect_of=effect_of,
    read_veneer=read_veneer,
    sleigh_language="ARM:LE:32:v8-m",
    encode_argument=_encode_argument,
    code_bit=1,
    instruction_alignment=2,
    has_mapping_symbols=True,
    relocations=RelocationTypes(
        absolute_word=(R_ARM_ABS32, R_ARM_TARGET1), upper_half=(R_ARM_THM_MOVT_ABS,)
    ),
    read_float_use=read_float_use,
    read_core=read_core,
)
