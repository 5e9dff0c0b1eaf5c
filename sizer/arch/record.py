"""The record that describes an instruction set."""

from collections.abc import Callable

from msgspec import Struct, field

from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import InstructionSet
from sizer.arch.listing import Listing, Veneer
from sizer.arch.program import Program
from sizer.arch.references import Scan
from sizer.model.arrays import Ints
from sizer.model.elf import Elf
from sizer.model.snapshot import FloatUse, Medium


class RelocationTypes(Struct, frozen=True, kw_only=True):
    """The relocation numbers that tell where a linker or a loader wrote an address."""

    absolute_word: tuple[int, ...] = ()
    relative_word: tuple[int, ...] = ()  # a loader adds the program's base address
    upper_half: tuple[int, ...] = ()  # completes an address, whose target the code tells
    lower_half: tuple[int, ...] = ()  # completes an address, whose target the addend tells
    relaxed: tuple[int, ...] = ()  # all that is left of an address in two halves


class Architecture(Struct, frozen=True, kw_only=True):
    machine: str  # as in `Elf.machine`
    instruction_set: InstructionSet | None = None  # of little-endian code
    width_of: Callable[[Ints], Ints] = lambda word: word * 0 + 4  # each instruction's, in bytes
    upper_half_first: bool = False  # of a 32-bit instruction, in memory
    # For instructions that have no address bits: those that hold a part of a computed address.
    part_bits: Callable[[Ints], Ints] = lambda word: word * 0
    # It makes a listing the same however the linker relaxed the code.
    undo_relaxation: Callable[[Listing, FlowGraph], None] = lambda listing, graph: None
    # These stand in for an `instruction_set`, where the instructions are not decoded.
    scan_bytes: Callable[[Program], Scan] | None = None
    list_bytes: Callable[[Program], Listing] | None = None
    read_veneer: Callable[[bytes, int], Veneer | None] = lambda code, address: None
    sleigh_language: str = ""  # pypcode's name for it, with {bits} for the word size
    code_bit: int = 0  # set in every pointer to a function, and no part of its address
    instruction_alignment: int = 1
    linker_recodes: bool = False  # it may widen or narrow any instruction, to keep alignment
    has_mapping_symbols: bool = False
    relocations: RelocationTypes = field(default_factory=RelocationTypes)
    read_float_use: Callable[[Elf], FloatUse] | None = None  # from ELF flags and attributes
    read_core: Callable[[Elf], str] = lambda elf: ""  # for `Target.core`
    # The instructions that set a call's nth argument to a number from 1 to 15.
    encode_argument: Callable[[int, int], tuple[bytes, ...]] | None = None
    has_one_fpu: bool = False  # code is built for the chip's FPU or for none, never for a larger
    # Where the linker gives each kind of memory addresses of its own: [start, end) of each.
    address_spaces: tuple[tuple[Medium, int, int], ...] = ()

    def reads_code(self, little_endian: bool) -> bool:
        """Otherwise, only equal bytes at equal addresses are equal code."""
        return little_endian and bool(self.instruction_set or self.scan_bytes)
