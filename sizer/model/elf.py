"""An ELF file, as plain records."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SHF_WRITE = 0x1
SHF_ALLOC = 0x2
SHF_EXECINSTR = 0x4
SHF_TLS = 0x400
SHF_COMPRESSED = 0x800
SHN_ABS = 0xFFF1
_MAX_NOTE = 1 << 16


def bank_of(address: int) -> int:
    """Which memory an address is in, roughly: chips give each kind 16 MiB of addresses or more."""
    return address >> 24


class Section(Struct, frozen=True):
    """A section header. `type` is readelf's word for it, such as "PROGBITS" or "NOBITS"."""

    index: int
    name: str
    type: str
    flags: int
    address: int
    load_address: int
    size: int
    offset: int = 0
    align: int = 1
    compressed: bool = False  # its variables have initial values that cannot be read from the file

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def allocated(self) -> bool:
        return bool(self.flags & SHF_ALLOC)

    @property
    def writable(self) -> bool:
        return bool(self.flags & SHF_WRITE)

    @property
    def executable(self) -> bool:
        return bool(self.flags & SHF_EXECINSTR)

    @property
    def has_contents(self) -> bool:
        return self.type != "NOBITS"


class Symbol(Struct, frozen=True, gc=False):
    """A defined symbol. A Thumb function's address has bit 0 cleared."""

    name: str
    address: int
    size: int
    section: int  # a Section.index, or SHN_ABS
    type: Literal["func", "object", "label"]
    binding: Literal["global", "weak", "local"]


class Marks(Struct, frozen=True):
    """Mapping symbols ($t, $a, $x, $d): where code and data begin. Sorted by address."""

    address: NDArray[np.int64]
    section: NDArray[np.int64]
    letter: NDArray[np.uint8]


class Locals(Struct, frozen=True):
    """Every local symbol and label that follows an STT_FILE symbol, which names its object."""

    names: tuple[str, ...]
    file: NDArray[np.int64]  # an index into `names`
    address: NDArray[np.int64]
    section: NDArray[np.int64]
    starts: NDArray[np.bool_]  # it has a size, or is a mapping symbol or a jump table's label
    private: NDArray[np.bool_]  # no other object can refer to it


class Elf(Struct, frozen=True):
    """A linked program. `machine` is "ARM", "RISCV", "XTENSA", "X86_64" and so on."""

    path: str
    data: bytes
    machine: str
    bits: int
    little_endian: bool
    flags: int
    entry: int
    sections: tuple[Section, ...]  # all of them, in header order
    symbols: tuple[Symbol, ...]  # without mapping symbols and the assembler's line labels
    marks: Marks
    local: Locals
    notes: tuple[str, ...] = ()

    def contents(self, section: Section) -> memoryview:
        size = section.size if section.has_contents else 0
        return memoryview(self.data)[section.offset : section.offset + size]

    @property
    def locals_discarded(self) -> bool:
        """Whether it was linked with -x or stripped likewise, which keeps only global names."""
        # The linker also makes the compiler's hidden helpers local, and -x keeps those.
        statics = (s for s in self.symbols if s.binding == "local" and not s.name.startswith("__"))
        return not any(self.local.names) and not any(symbol.size for symbol in statics)

    def section_named(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def note_section(self, name: str) -> bytes:
        """The start of a small section such as .comment, or nothing if there is none."""
        section = self.section_named(name)
        return bytes(self.contents(section)[:_MAX_NOTE]) if section else b""


def read_uleb(data: bytes, position: int) -> tuple[int, int]:
    """A variable-length integer and the position after it. Raises IndexError or ValueError."""
    value = data[position]
    if value < 0x80:
        return value, position + 1
    value &= 0x7F
    for count in range(1, 19):
        byte = data[position + count]
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("a number is too long")
