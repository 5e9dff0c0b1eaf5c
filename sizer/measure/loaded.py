"""Keep what comparing code needs. The code is decoded only when two builds are compared."""

from collections.abc import Sequence

import numpy as np

from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.sites import ARM_STATE, Sites
from sizer.model.arrays import distinct
from sizer.model.contents import Contents
from sizer.model.elf import Symbol
from sizer.model.loaded import Label, Loaded
from sizer.model.snapshot import Item, Kind, Placed
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.sections import damage_reported
from sizer.readers.dwarf.types import Types
from sizer.readers.dwarf.types.records import Array, Composite, Type
from sizer.readers.elf.relocations import read_relocations
from sizer.readers.names import parse_name

_MERGED = ".L_MergedGlobals"


def keep_loaded(
    contents: Contents,
    placed: Sequence[Placed],
    extents: Extents,
    items: ItemTable,
    sites: Sites,
    stamped: bytes,
) -> Loaded:
    """`stamped` is the contents' data with stamps masked."""
    elf, data = contents.elf, extents.data_in_code
    sections = [b""] * len(placed)
    for index, start, end in zip(contents.placed_index, contents.start, contents.end, strict=True):
        sections[index] = stamped[start:end] if placed[index].holds_bytes else b""

    marks = contents.position_in(elf.marks.section, elf.marks.address)
    undecoded = items.ranges.find(marks[elf.marks.letter == ARM_STATE])
    pointers = distinct(contents.address_at(np.append(sites.moving.words, sites.moving.numbers)))
    data_starts = contents.address_at(data.start)
    data_ends = data_starts + data.end - data.start
    counted = {section.index for section in contents.sections}
    linked = read_relocations(elf)
    if linked:
        pointers = distinct(pointers, linked.words)  # which may be unaligned
    objects = zip(linked.sites.tolist(), linked.objects.tolist(), strict=True) if linked else ()
    return Loaded(
        sections=sections,
        bits=elf.bits,
        little_endian=elf.little_endian,
        labels=[_label(s) for s in elf.symbols if _is_label(s, counted)],
        merged=[(s.address, s.address + s.size) for s in elf.symbols if s.name.startswith(_MERGED)],
        sized=[n for n, extent in enumerate(items.extent) if extent and not extent.name.text],
        undecoded=distinct(undecoded[undecoded >= 0]).tolist(),
        data_in_code=list(zip(data_starts.tolist(), data_ends.tolist(), strict=True)),
        panic_locations=contents.address_at(items.panic_locations).tolist(),
        pointer_steps=np.diff(pointers, prepend=0).tolist(),
        relocated=sites.relocated,
        relocated_objects=list(objects),
    )


def _is_label(symbol: Symbol, counted: set[int]) -> bool:
    if symbol.name.startswith(".L") and symbol.type != "object":
        return False
    return not symbol.size or symbol.section not in counted


def _label(symbol: Symbol) -> Label:
    if symbol.type == "object" and not symbol.size:
        return Label(parse_name(symbol.name).text, symbol.address, is_object=True)
    return Label(symbol.name, symbol.address)


def items_without_pointers(entries: Entries, items: Sequence[Item], word_size: int) -> list[int]:
    """The variables and tables, such as fonts, that hold only floats and parts of words."""

    def may_hold_address(type_: Type) -> bool:
        if isinstance(type_, Array):
            return may_hold_address(type_.element)
        if isinstance(type_, Composite):
            members = (member.type for member in type_.members if member.type)
            is_plain = type_.is_complete and not type_.variants
            return not is_plain or any(map(may_hold_address, members))
        return not type_.is_number or (type_.size >= word_size and not type_.is_float)

    # A linker says that what it discarded is at 0.
    addresses = {item.address for item in items if item.kind is not Kind.CODE} - {0}
    with damage_reported():
        variables = Types(entries).variables(addresses)
        found = {(v.address, v.type.size) for v in variables if not may_hold_address(v.type)}
    return [index for index, item in enumerate(items) if (item.address, item.size) in found]
