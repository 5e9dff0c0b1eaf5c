"""The stack on RISC-V. The core pushes nothing for an interrupt, and masks further ones."""

from sizer.arch.frames import Frames
from sizer.arch.riscv.frames.instructions import decode_instructions
from sizer.arch.riscv.frames.operations import A0, S0
from sizer.arch.riscv.opcodes import RA, SP, T0

FRAMES = Frames(
    decode=decode_instructions,
    stack_pointer=SP,
    frame_pointers=(S0,),
    links=(RA, T0),
    arguments=range(A0, A0 + 8),
)
