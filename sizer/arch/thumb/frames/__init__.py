"""The stack on a Cortex-M."""

from sizer.arch.frames import Frames
from sizer.arch.thumb.frames.instructions import decode_instructions
from sizer.arch.thumb.frames.vectors import read_vectors
from sizer.arch.thumb.opcodes import LR, SP

FRAMES = Frames(
    decode=decode_instructions,
    stack_pointer=SP,
    frame_pointers=(7, 11),
    links=(LR,),
    arguments=range(4),
    read_vectors=read_vectors,
    interrupts_nest=True,
    # Eight words, or 26 with the FPU's registers, and one more that aligns them.
    pushed=(36, 108),
    # r4 to r11 and the return code, and then s16 to s31.
    context=(36, 100),
)
