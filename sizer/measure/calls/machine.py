"""What the steps that find frames and calls all look at."""

from msgspec import Struct

from sizer.arch.frames import Frames
from sizer.arch.scan import Program
from sizer.measure.calls.listing import Listing
from sizer.measure.calls.memory import Memory
from sizer.measure.layout.extents import Extent


class Machine(Struct, frozen=True, kw_only=True):
    program: Program
    extents: list[Extent]  # of each function
    frames: Frames
    code_bit: int
    listing: Listing
    memory: Memory

    @property
    def code_mask(self) -> int:
        """Turns a pointer to code into its address."""
        return self.memory.mask >> (self.memory.mask.bit_length() == 64) & ~self.code_bit
