"""Tile every section: one item for each symbol, and the rest cut where something points."""

from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sizer.measure.layout.extents import Extent, Extents
from sizer.measure.layout.text import format_template, quoted, text_length
from sizer.measure.layout.unwind import UNWIND_SECTION, Unwind
from sizer.measure.references.pointers import names_rust_file
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Flags, Ints, Ranges, among, distinct, firsts, ints
from sizer.model.contents import Contents
from sizer.model.errors import SizerError
from sizer.model.snapshot import Kind

_MAX_ALIGNMENT = 4096
MAX_ITEMS = 2_000_000

# What linkers and assemblers fill gaps with: zeros, erased flash, traps and no-ops.
_FILLS = (
    b"\0",
    b"\xff",
    b"\xd4",
    b"\xcc",
    b"\x90",
    b"\0\x01",
    b"\0\x01\x13",
    b"\0\xbf",
    b"\xc0\x46",
)
_MAX_PADDING_AFTER_TEXT = 15
_KIND_NUMBERS = {kind: number for number, kind in enumerate(Kind)}


class _Shapes(Struct, frozen=True):
    """Where objects of each kind start. All sorted."""

    panic_locations: Ints
    panic_location_size: int
    vtables: Ints
    jump_tables: Ints
    literals: Ints


def _find_shapes(contents: Contents, extents: Extents, sites: Sites) -> _Shapes:
    return _Shapes(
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
    sound = is_power_of_two & (alignment <= _MAX_ALIGNMENT) & (size & alignment - 1 == 0)
    vtables: Ints = start[sound & ((drop == 0) | among(start, methods)) & extents.is_rust]
    return vtables


class ItemTable(Struct, frozen=True, dict=True):
    ranges: Ranges
    kind: tuple[Kind, ...]
    text: tuple[str, ...]  # the quoted contents of a string; otherwise ""
    extent: tuple[Extent | None, ...]
    panic_locations: Ints

    @cached_property
    def _kinds(self) -> Ints:
        return ints(map(_KIND_NUMBERS.__getitem__, self.kind))

    def of_kind(self, kind: Kind) -> Flags:
        flags: Flags = self._kinds == _KIND_NUMBERS[kind]
        return flags


def cut_items(contents: Contents, extents: Extents, sites: Sites, unwind: Unwind) -> ItemTable:
    shapes = _find_shapes(contents, extents, sites)
    targets = distinct(sites.target, unwind.target)
    entries = sites.jump_tables
    ends_table = firsts(entries[::-1] + contents.word_size * np.arange(len(entries)))[::-1]
    inner = distinct(
        targets,
        sites.literals + contents.word_size,
        entries[ends_table] + contents.word_size,
        shapes.panic_locations + shapes.panic_location_size,
        extents.data_marks,
        extents.jump_tables,
        extents.constants,
    )
    unwound = distinct(unwind.entries.start, unwind.entries.end)
    inner = distinct(inner[~unwind.entries.holds(inner)], unwound)
    inner = inner[~extents.ranges.holds(inner)]
    cuts = distinct(contents.start, contents.end, extents.ranges.start, extents.ranges.end, inner)
    if len(cuts) > MAX_ITEMS:
        raise _too_many(contents)
    start, end = cuts[:-1], cuts[1:]
    inside = Ranges(contents.start, contents.end).holds(start)
    start, end = start[inside], end[inside]

    known = _known_kinds(contents, extents, shapes, unwind, start)
    cutter = _Cutter(contents, extents.is_rust, sites.pointer_site)
    columns = (start, end, extents.ranges.find(start), among(start, targets), known)
    for first, last, number, used, kind in zip(*(c.tolist() for c in columns), strict=True):
        if number >= 0:
            cutter.add_extent(extents.rows[number], kind)
        else:
            cutter.add_gap(first, last, used, kind)
    starts, ends, kinds, texts, named = zip(*cutter.rows, strict=True)
    return ItemTable(Ranges(ints(starts), ints(ends)), kinds, texts, named, shapes.panic_locations)


def _too_many(contents: Contents) -> SizerError:
    return SizerError(
        f"{contents.elf.path} has more than {MAX_ITEMS:,} symbols and constants, which is the limit"
    )


def _known_kinds(
    contents: Contents, extents: Extents, shapes: _Shapes, unwind: Unwind, start: Ints
) -> NDArray[np.object_]:
    """What each item is, as far as its place and pointers tell. Later rows win."""
    section = contents.section_at(start)

    def in_sections(flags: list[bool]) -> Flags:
        return np.array(flags, bool)[section]

    kind = np.empty(len(start), object)
    kind.fill(Kind.TABLE)
    for name, where in (
        (Kind.CODE, contents.executable[section] & ~extents.data_in_code.holds(start)),
        (Kind.VARIABLE, in_sections([not s.has_contents for s in contents.sections])),
        (Kind.LITERAL_POOL, among(start, shapes.literals)),
        (Kind.VTABLE, among(start, shapes.vtables)),
        (Kind.PANIC_LOCATION, among(start, shapes.panic_locations)),
        (Kind.JUMP_TABLE, among(start, shapes.jump_tables)),
        (Kind.UNWIND, unwind.entries.holds(start)),
        (
            Kind.UNWIND,
            in_sections([bool(UNWIND_SECTION.search(s.name)) for s in contents.sections]),
        ),
    ):
        kind[where] = name
    return kind


class _Cutter:
    def __init__(self, contents: Contents, is_rust: bool, pointers: Ints) -> None:
        self.rows: list[tuple[int, int, Kind, str, Extent | None]] = []
        self._contents, self._data, self._is_rust = contents, contents.data, is_rust
        self._pointers = set(pointers.tolist())
        self._variables = [
            (int(start), int(end))
            for section, start, end in zip(
                contents.sections, contents.start, contents.end, strict=True
            )
            if section.writable and "rodata" not in section.name and "data" in section.name
        ]

    def _add(self, start: int, end: int, kind: Kind, text: str = "") -> None:
        self.rows.append((start, end, kind, text, None))

    def add_extent(self, extent: Extent, kind: Kind) -> None:
        start, end, name, text = extent.start, extent.end, extent.name, ""
        if extent.code:
            kind = Kind.CODE
        elif name.text.startswith("_binary_"):
            kind = Kind.BLOB
        elif name.text.startswith(("vtable for ", "construction vtable for ")):
            kind = Kind.VTABLE
        elif kind in (Kind.TABLE, Kind.CODE):
            text, text_end = self._string(start, end)
            if name.text and any(first <= start < last for first, last in self._variables):
                kind = Kind.VARIABLE
            else:
                kind = Kind.STRING if text and end - text_end <= 1 else Kind.TABLE
        self.rows.append((start, end, kind, text if kind == Kind.STRING else "", extent))

    def add_gap(self, start: int, end: int, used: bool, kind: Kind) -> None:
        while start < end:
            if len(self.rows) > MAX_ITEMS:
                raise _too_many(self._contents)
            if not used and self._is_padding(start, end):
                return self._add(start, end, Kind.PADDING)
            may_be_text = kind == Kind.TABLE or (kind == Kind.CODE and used)
            text, after = self._string(start, end) if may_be_text else ("", start)
            if not text:
                return self._add(start, end, Kind.TABLE if may_be_text else kind)
            # Several C strings in a row: something may point at only the first.
            following = after
            while following < end and not self._data[following]:
                following += 1
            terminated = after + (
                after < following and not self._ends_unterminated(start, after, end)
            )
            self._add(start, terminated, Kind.STRING, text)
            if terminated < following:
                self._add(terminated, following, Kind.PADDING)
            start, used = following, False
        return None

    def _ends_unterminated(self, start: int, after: int, end: int) -> bool:
        """A Rust string has no terminator, so zeros up to the next aligned object are padding."""
        is_path = self._data.endswith(b".rs", start, after)
        return self._is_rust and not is_path and end % 4 == 0 and end - after < 4

    def _string(self, start: int, end: int) -> tuple[str, int]:
        """The quoted text that an item starts with, and where that ends. "" if it is no string."""
        data = self._data
        if start in self._pointers:
            return "", start
        if data[end - 1] == 0 and (template := format_template(data, start, end)):
            text, after = template
            if len(text) > 5 or not data[after:end].strip(b"\0"):
                return quoted(text), after
        length = text_length(data, start, end)
        after = start + length
        if length and after < end:
            if data[after]:
                return "", start
            rest = data[after : min(end, after + _MAX_PADDING_AFTER_TEXT + 2)].lstrip(b"\0")
            if rest:
                # More follows, so a short run of letters is more likely a table's first number.
                credible = length >= 4 and text_length(rest, 0, len(rest)) > 0
            else:
                credible = end - after <= _MAX_PADDING_AFTER_TEXT and (
                    length > 1 or end - after < 3
                )
            if not credible:
                return "", start
        return (quoted(data[start:after]) if length else ""), after

    def _is_padding(self, start: int, end: int) -> bool:
        """Fill bytes, and fewer of them than the alignment that they lead up to."""
        size, boundary = end - start, end
        if size >= 16:  # positions share only their lowest bits with addresses
            boundary = int(self._contents.address_at(np.array([start]))[0]) + size
        if size >= min(boundary & -boundary, 1 << 16) and size >= 4:
            return False
        contents = self._data[start:end]
        return any(not contents.strip(fill) for fill in _FILLS)
