"""Recognise what compilers lay out in data, by where its pointers lead."""

from msgspec import Struct

from sizer.measure.layout.extents import Extents
from sizer.measure.references.pointers import names_rust_file
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Flags, Ints, among, distinct
from sizer.model.contents import Contents

_LARGEST_ALIGNMENT = 4096


class Shapes(Struct, frozen=True):
    """Where objects of each kind start. All sorted."""

    panic_locations: Ints
    panic_location_size: int
    vtables: Ints
    jump_tables: Ints
    literals: Ints


def find_shapes(contents: Contents, extents: Extents, sites: Sites) -> Shapes:
    return Shapes(
        _panic_locations(contents, sites),
        2 * contents.word_size + 8,
        _vtables(contents, extents, sites),
        distinct(sites.jump_tables, extents.jump_tables),
        distinct(sites.literals, extents.constants),
    )


def _panic_locations(contents: Contents, sites: Sites) -> Ints:
    """A core::panic::Location is a &str that names a Rust file, then a line and a column."""
    site = sites.pointer_site
    site = site[names_rust_file(contents, site, sites.pointer_target)]
    line = site + 2 * contents.word_size
    has_line: Flags = (contents.word_at(line) != 0) & ~among(line, sites.pointer_site)
    return site[has_line]


def _vtables(contents: Contents, extents: Extents, sites: Sites) -> Ints:
    """A Rust vtable is drop glue or zero, a size, an alignment, and then methods."""
    word = contents.word_size
    methods = sites.pointer_site[among(sites.pointer_target, extents.functions.start)]
    start = methods - 3 * word
    drop, size, alignment = (contents.word_at(start + n * word) for n in range(3))
    is_power_of_two = (alignment > 0) & (alignment & alignment - 1 == 0)
    sound = is_power_of_two & (alignment <= _LARGEST_ALIGNMENT) & (size & alignment - 1 == 0)
    vtables: Ints = start[sound & ((drop == 0) | among(start, methods)) & extents.is_rust]
    return vtables
