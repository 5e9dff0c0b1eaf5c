"""Xtensa, with the windowed or the call0 convention."""

from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.xtensa.effects import effect_of
from sizer.arch.xtensa.encodings import INSTRUCTION_SET
from sizer.arch.xtensa.frames import FRAMES
from sizer.arch.xtensa.listing import list_steps
from sizer.arch.xtensa.opcodes import address_bits
from sizer.arch.xtensa.references import scan

R_XTENSA_32 = 1


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    register = 10 + argument  # call8 passes a10 and up
    movi_n, movi = (0x0C, value << 4 | register), (register << 4 | 0x02, 0xA0, value)
    return bytes(movi_n), bytes(movi)


XTENSA = Architecture(
    machine="XTENSA",
    instruction_set=INSTRUCTION_SET,
    scan=scan,
    frames=FRAMES,
    address_bits=address_bits,
    list_steps=list_steps,
    effect_of=effect_of,
    sleigh_language="Xtensa:LE:32:default",
    encode_argument=_encode_argument,
    relocations=RelocationTypes(absolute_word=(R_XTENSA_32,)),
    linker_recodes=True,
    has_one_fpu=True,
)
