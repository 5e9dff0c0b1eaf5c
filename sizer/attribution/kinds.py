"""Recognise what compilers lay out in data, by where its pointers lead."""

from dataclasses import dataclass

from sizer.attribution.extents import Extents
from sizer.attribution.intervals import among, distinct
from sizer.attribution.memory import Flags, Ints, Memory
from sizer.attribution.pointers import names_rust_file
from sizer.attribution.references import References

_LARGEST_ALIGNMENT = 4096


@dataclass(frozen=True)
class Shapes:
    """Where objects of each kind start. All sorted."""

    panic_locations: Ints
    panic_location_size: int
    vtables: Ints
    jump_tables: Ints
    literals: Ints


def find_shapes(memory: Memory, extents: Extents, references: References) -> Shapes:
    return Shapes(
        _panic_locations(memory, references),
        2 * memory.word_size + 8,
        _vtables(memory, extents, references),
        distinct(references.jump_tables, extents.jump_tables),
        distinct(references.literals, extents.constants),
    )


def _panic_locations(memory: Memory, references: References) -> Ints:
    """A core::panic::Location is a &str that names a Rust file, then a line and a column."""
    site = references.pointer_site
    site = site[names_rust_file(memory, site, references.pointer_target)]
    line = site + 2 * memory.word_size
    has_line: Flags = (memory.word_at(line) != 0) & ~among(line, references.pointer_site)
    return site[has_line]


def _vtables(memory: Memory, extents: Extents, references: References) -> Ints:
    """A Rust vtable is drop glue or zero, a size, an alignment, and then methods."""
    word = memory.word_size
    methods = references.pointer_site[among(references.pointer_target, extents.functions.start)]
    start = methods - 3 * word
    drop, size, alignment = (memory.word_at(start + n * word) for n in range(3))
    is_power_of_two = (alignment > 0) & (alignment & alignment - 1 == 0)
    sound = is_power_of_two & (alignment <= _LARGEST_ALIGNMENT) & (size & alignment - 1 == 0)
    vtables: Ints = start[sound & ((drop == 0) | among(start, methods)) & extents.is_rust]
    return vtables
