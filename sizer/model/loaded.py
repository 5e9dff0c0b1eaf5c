"""The loaded bytes of a build, and what only its ELF file tells about them.

Comparing code needs these, and nothing else does. All places are addresses.
"""

from msgspec import Struct


class Label(Struct, frozen=True, array_like=True, gc=False):
    """A symbol that names no item, such as one of a linker script or of ROM."""

    name: str
    address: int
    is_object: bool = False  # a variable or a constant without a size


class Loaded(Struct, frozen=True, kw_only=True):
    sections: list[bytes]  # for each of Snapshot.sections, with stamps masked; empty if not stored
    bits: int
    little_endian: bool
    labels: list[Label] = []
    merged: list[tuple[int, int]] = []  # starts and ends of the variables that LLVM merged
    sized: list[int] = []  # the items without a name whose symbol still gives their size
    undecoded: list[int] = []  # the items that hold code of a second instruction set
    data_in_code: list[tuple[int, int]] = []  # starts and ends, by the mapping symbols
    panic_locations: list[int] = []
    # The words and instructions that seem to hold an address, each as the step from the last.
    pointer_steps: list[int] = []
    numbers: list[int] = []  # the words that look like pointers, but whose type cannot hold one
    without_pointers: list[int] = []  # the items whose type can hold none, at any offset
    relocated: bool = False  # relocations gave the pointers, so they are certain
    # The site of each relocation that names a variable or a table, and the address of that.
    relocated_objects: list[tuple[int, int]] = []
