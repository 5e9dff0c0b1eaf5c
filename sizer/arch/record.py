"""The record that describes an instruction set."""

from collections.abc import Callable

from msgspec import Struct, field

from sizer.arch.frames import Frames
from sizer.arch.instructions import InstructionSet
from sizer.arch.listing import Effect, Flow, Listing, Veneer
from sizer.arch.scan import Program, Scan
from sizer.model.arrays import Ints
from sizer.model.elf import Elf
from sizer.model.snapshot import FloatUse, Medium


class RelocationTypes(Struct, frozen=True, kw_only=True):
    """The relocation numbers that tell where a linker or a loader wrote an address."""

    absolute_word: tuple[int, ...] = ()
    relative_word: tuple[int, ...] = ()  # a loader adds the program's base address
    upper_half: tuple[int, ...] = ()  # completes an address, whose target the code tells
    lower_half: tuple[int, ...] = ()  # completes an address, whose target the addend tells


class Architecture(Struct, frozen=True, kw_only=True):
    machine: str  # as in `Elf.machine`
    instruction_set: InstructionSet | None = None  # of little-endian code
    scan: Callable[[Program], Scan] | None = None  # finds the references in little-endian code
    # For each instruction that holds an address or a part of one, the bits that do.
    address_bits: Callable[[Ints], Ints] | None = None
    # What comparing code needs. Without these, only equal bytes at equal addresses are equal code.
    list_steps: Callable[[Program], Listing] | None = None
    # A quicker `list_steps`, for those who need only the instructions and their branches.
    list_branches: Callable[[Program], Listing] | None = None
    effect_of: Callable[[int], Effect] = lambda word: Effect(flow=Flow.TRAP)
    read_veneer: Callable[[bytes, int], Veneer | None] = lambda code, address: None
    sleigh_language: str = ""  # pypcode's name for it, with {bits} for the word size
    frames: Frames | None = None  # how little-endian code uses the stack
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
