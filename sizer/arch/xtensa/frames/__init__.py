"""The stack on Xtensa, with the windowed or the call0 convention. The core pushes nothing."""

from sizer.arch.frames import Frames
from sizer.arch.xtensa.frames.instructions import decode_instructions
from sizer.arch.xtensa.frames.operations import SP

FRAMES = Frames(
    decode=decode_instructions,
    stack_pointer=SP,
    frame_pointers=(7, 15),
    links=(0,),
    arguments=range(2, 8),
)
