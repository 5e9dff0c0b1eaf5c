"""The objects of an image by address: where each ends, what it holds, and what points at it."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sizer.arch.constants import Constants, Making
from sizer.arch.program import Program
from sizer.measure.flow.value import Value
from sizer.measure.layout.items import ItemTable
from sizer.model.arrays import Ints, among, distinct, expand, ints
from sizer.model.elf import SHN_ABS, Section
from sizer.model.snapshot import Kind, Placed

# How far a load's offset, or a constant that a compiler folds into an index, takes it from the
# address that the code holds. An object that nothing refers to at all may be any distance away.
REACH = 4096
LOWEST_OUTSIDE = 1 << 16  # a smaller number is no address outside the file
_DATA_ALIGNMENT = 8  # of .data, unless a variable in it asks for more
_CONSTANT_KINDS = (Kind.JUMP_TABLE, Kind.VTABLE, Kind.LITERAL_POOL, Kind.PANIC_LOCATION)
# How linkers and their scripts name the two ends of what they line up.
_FIRST_LABEL = re.compile(r"start|begin|\$\$Base", re.IGNORECASE)
_LAST_LABEL = re.compile(r"stop|end|\$\$Limit", re.IGNORECASE)
# IAR's sections of variables have no contents. These routines fill them from a packed copy.
_IAR_COPIES = re.compile(r"__iar_(?:copy|packbits|lz77)_init\w*")
_OFFSET_TABLE = ".got"  # by the ABI, each of its words is a variable of its own
_COMMON_SECTION = re.compile(r"text|data|bss", re.IGNORECASE)


class Extent(NamedTuple):
    """Addresses. A pointer to one of them may be used to reach the others."""

    start: int
    end: int


class Pointers(NamedTuple):
    """The words of data that may hold an address, sorted by that."""

    value: Ints
    address: Ints


class Memory:
    def __init__(
        self, program: Program, placed: tuple[Placed, ...], items: ItemTable, constants: Constants
    ) -> None:
        contents = self.contents = program.contents
        self._program, self._items, self._constants = program, items, constants
        self.word_size, self.mask = contents.word_size, (1 << 8 * contents.word_size) - 1
        order = np.argsort(contents.address, kind="stable").tolist()
        self._addresses = [contents.sections[n].address for n in order]
        self._sections = [(placed[contents.placed_index[n]], int(contents.start[n])) for n in order]
        self._item_starts = items.ranges.start.data
        self._function_starts = program.functions.start.data
        self._function_ends = program.functions.end.data
        self._extents: dict[int, Extent] = {}

    def position(self, address: int) -> int | None:
        found = self._find(address)
        return found[1] if found else None

    def section_at(self, address: int) -> Section | None:
        found = self._find(address)
        return found[0].header if found else None

    @property
    def has_code_in_ram(self) -> bool:
        return any(placed.ram and placed.header.executable for placed, _ in self._sections)

    @cached_property
    def has_unread_values(self) -> bool:
        """Whether the first values of some variables are compressed. They may point anywhere."""
        is_copied = any(_IAR_COPIES.fullmatch(each) for each in self._program.names)
        return is_copied or any(placed.header.compressed for placed, _ in self._sections)

    def is_text(self, address: int) -> bool:
        item = self.item_at(address)
        return item is not None and self._items.kind[item] is Kind.STRING

    def is_instruction(self, address: int) -> bool:
        """Only mapping symbols tell code from the literals and tables that lie among it."""
        position, data = self.position(address), self._program.data_in_code
        if position is None or not self.function_at(address):
            return False
        return (
            bool(len(self.contents.elf.marks.address)) and not data.holds(ints([position])).item()
        )

    def whole_string_at(self, address: int) -> int | None:
        """The item, if it is the whole of the C string there. Linkers let strings share a tail."""
        item = self.item_at(address)
        if item is None or not self.is_text(address):
            return None
        start, end = self._own_bounds(item, address)
        return item if start == address and not self.read(end - 1, 1) else None

    def item_at(self, address: int) -> int | None:
        position = self.position(address)
        return None if position is None else bisect_right(self._item_starts, position) - 1

    def function_at(self, address: int) -> tuple[int, int] | None:
        """The function that holds an address, and the offset into it."""
        position = self.position(address)
        function = -1 if position is None else bisect_right(self._function_starts, position) - 1
        if position is None or function < 0 or position >= self._function_ends[function]:
            return None
        return function, position - self._function_starts[function]

    def is_constant(self, address: int) -> bool:
        """What lies in RAM can be written, whatever the flags of its section say."""
        found, item = self._find(address), self.item_at(address)
        if found is None or item is None or not found[0].header.has_contents:
            return False
        return not found[0].ram or self._items.kind[item] in _CONSTANT_KINDS

    def read(self, address: int, size: int, signed: bool = False) -> int:
        """What the image holds there before it runs."""
        position = self.position(address)
        stored = b"" if position is None else self.contents.data[position : position + size]
        return int.from_bytes(stored, "little", signed=signed) & self.mask

    def extent_at(self, address: int) -> Extent | None:
        """The variable or table there. Nameless data has no known bounds, so it counts as one."""
        item = self.item_at(address)
        if item is None:
            return None
        if (section := self.section_at(address)) and section.name == _OFFSET_TABLE:
            start = address - address % self.word_size
            return Extent(start, start + self.word_size)
        if item not in self._extents:
            start, end = self._item_bounds(item, address)
            for run in self._runs:
                if run.start < end and start < run.end:
                    start, end = min(start, run.start), max(end, run.end)
            self._extents[item] = Extent(start, end)
        return self._extents[item]

    def starts_array(self, address: int, stride: int) -> bool:
        """Whether an address that is indexed lies in the first element of something.

        If it does not, it may be that of a later table, with a constant of the index folded in.
        """
        item = self.item_at(address)
        if item is None or any(0 <= address - run.start < stride for run in self._runs):
            return item is not None
        start, end = self._own_bounds(item, address)
        if self._items.kind[item] is Kind.CODE:
            return self._table_in_code(address)[1] > address
        is_nameless = not self._items.extent[item]
        return address - start < stride and (end - start > stride or is_nameless)

    def bounds_array(self, address: Value) -> bool:
        """Whether it lies in an array's first element, or goes down from the last."""
        start, stride = address.offset, address.stride
        extent = self.extent_at(start) if address.descends else None
        is_last = extent and 0 < extent.end - start <= stride < extent.end - extent.start
        return bool(is_last) or self.starts_array(start, stride)

    def may_mean_later_table(self, address: Value) -> bool:
        """A loop from a label of the linker script runs over a section, as start-up code's does."""
        is_labelled = self._has_label(address.offset, 2 * address.stride)
        return not (self.bounds_array(address) or is_labelled)

    def elements(self, address: int, stride: int) -> range:
        """The places that indexing from an address reaches, in the table that it means."""
        runs = [
            run for run in self._runs if 0 <= address - run.start < stride and run.start < run.end
        ]
        item, extent = self.item_at(address), self.extent_at(address)
        if item is None or extent is None:
            return range(0)
        start, end = self._own_bounds(item, address)
        if runs:
            start, end = address, max(run.end for run in runs)
        elif self._items.kind[item] is Kind.CODE:
            start, end = self._table_in_code(address)
        elif self._items.extent[item] and not self.starts_array(address, stride):
            start, end = extent
        found = range(start + (address - start) % stride, end, stride)
        # Where no symbol ends the table, it goes on for as long as its entries are alike.
        is_open = not self._items.extent[item] or (self._has_label(address, stride) and not runs)
        if not (is_open and found and stride >= self.word_size and self.section_at(address)):
            return found
        kinds = {self._kind_of_word(each) for each in (*found[:8], found[-1])} - {"null", "number"}
        end = found[-1] + stride
        while self.section_at(end) == self.section_at(address) and self._kind_of_word(end) in kinds:
            end += stride
        return range(found.start, end, stride)

    def addresses_in(self, places: range) -> tuple[list[int], bool]:
        """The words there that are null or may be an address, and whether there are others."""
        contents, first = self.contents, self.position(places.start) or 0
        if first >= len(contents.data):
            return [0], False
        words = np.ndarray(
            len(contents.data) - self.word_size, contents.words.dtype, contents.data, strides=1
        )
        found = distinct(words[first :: places.step][: len(places)].astype(np.int64))
        is_kept = (
            (contents.position(found) >= 0)
            | (found == 0)
            | among(found & ~1, self._outside_addresses)
        )
        return found[is_kept].tolist(), not is_kept.all()

    def variables_in(self, places: range) -> Iterator[Extent]:
        """The objects there that can be written."""
        address = places.start
        while address <= places[-1] and (extent := self.extent_at(address)):
            if not self.is_constant(address):
                yield extent
            address = extent.end

    @cached_property
    def _outside_addresses(self) -> Ints:
        return ints(sorted(self.outside_symbols))

    def is_empty_table(self, address: int, stride: int) -> bool:
        """Whether labels show that the linker has lined up nothing there, as in .init_array."""
        return any(0 <= address - run.start < stride for run in self._runs if run.start == run.end)

    def is_lined_up(self, address: int) -> bool:
        """Whether it lies in a table that the linker has made from separate variables."""
        return any(start <= address < end for start, end in self._runs)

    def is_load_address(self, address: int) -> bool:
        """Whether the first values of variables are stored there, or would be if there were any."""
        if self.position(address) is not None:
            return False
        stored = [placed for placed, _ in self._sections if placed.header.has_contents]
        margin = 0 if any(each.ram for each in stored) else _DATA_ALIGNMENT - 1
        headers = (each.header for each in stored)
        return any(0 <= address - each.load_address <= each.size + margin for each in headers)

    def may_be_called(self, pointer: int) -> bool:
        """Whether it lies in a function, or at a symbol outside the file."""
        return self.function_at(pointer) is not None or pointer & ~1 in self.outside_symbols

    def starts_function(self, pointer: int) -> bool:
        place = self.function_at(pointer)
        return place is not None and place[1] <= 1

    @cached_property
    def outside_symbols(self) -> dict[int, list[str]]:
        """By address. An absolute symbol that is small or is an object is a size or a setting."""
        found: dict[int, list[str]] = {}
        for symbol in self.contents.elf.symbols:
            is_code = symbol.section == SHN_ABS and symbol.type != "object"
            if is_code and symbol.address >= LOWEST_OUTSIDE and not self._find(symbol.address):
                found.setdefault(symbol.address & ~1, []).append(symbol.name)
        return found

    def unreferenced_after(self, address: int) -> list[Extent]:
        """The objects that hold pointers, and that only an address before them can lead to."""
        starts = self._unreferenced
        nearby = starts[bisect_right(starts, address) : bisect_left(starts, address + REACH)]
        return [extent for start in nearby if (extent := self.extent_at(start))]

    def is_referenced(self, extent: Extent) -> bool:
        first, last = np.searchsorted(self._referenced, extent)
        return bool(first < last)

    def words_pointing_into(self, extent: Extent) -> list[tuple[int, int]]:
        """The address and the value of each."""
        first, last = np.searchsorted(self.pointers.value, extent)
        value, address = (column[first:last].tolist() for column in self.pointers)
        return list(zip(address, value, strict=True))

    @cached_property
    def words(self) -> Pointers:
        """Every word that is no instruction and no literal, also of packed structs. Unsorted."""
        contents, items, size = self.contents, self._items, self.word_size
        program, constants = self._program, self._constants
        is_data = ~items.of_kind(Kind.CODE) & ~items.of_kind(Kind.UNWIND)
        is_data &= items.ranges.end <= len(contents.data)
        inner = program.data_in_code.only(program.functions.holds(program.data_in_code.start))
        start = -(-np.append(items.ranges.start[is_data], inner.start) // size)
        end = -(-np.append(items.ranges.end[is_data], inner.end) // size)
        aligned = size * expand(start, end - start)
        literals = contents.position(constants.source[constants.making == Making.LITERAL])
        aligned = aligned[~among(aligned, distinct(literals))]

        is_named = np.array([bool(extent) for extent in items.extent], bool)
        may_be_packed = (
            is_data & is_named & (items.of_kind(Kind.TABLE) | items.of_kind(Kind.VARIABLE))
        )
        start, end = items.ranges.start[may_be_packed], items.ranges.end[may_be_packed]
        unaligned = expand(start, np.maximum(end - start - size + 1, 0))
        site = np.append(aligned, unaligned[unaligned % size != 0])
        count = len(contents.data) - size
        value = np.ndarray(count, contents.words.dtype, contents.data, strides=1)[site]
        # A loader's pointers are only in `contents.words`.
        value = np.where(site % size, value.astype(np.int64), contents.word_at(site))
        return Pointers(value[value != 0], contents.address_at(site[value != 0]))

    @cached_property
    def pointers(self) -> Pointers:
        value, address = self.words
        inside = np.flatnonzero(self.contents.position(value) >= 0)
        order = inside[np.argsort(value[inside], kind="stable")]
        return Pointers(value[order], address[order])

    @cached_property
    def _referenced(self) -> Ints:
        return distinct(self._constants.value, self.pointers.value)

    @cached_property
    def _unreferenced(self) -> list[int]:
        contents, ranges = self.contents, self._items.ranges
        holders = distinct(ranges.find(contents.position(self.pointers.address)))
        referenced = distinct(ranges.find(contents.position(self._referenced)))
        starts = contents.address_at(ranges.start[holders[~among(holders, referenced)]]).tolist()
        extents = filter(None, map(self.extent_at, starts))
        return sorted({extent.start for extent in extents if not self.is_referenced(extent)})

    @cached_property
    def _labels(self) -> dict[str, int]:
        symbols = self.contents.elf.symbols
        return {s.name: s.address for s in symbols if not s.size and not s.name.startswith(".L")}

    @cached_property
    def _label_addresses(self) -> list[int]:
        return sorted(set(self._labels.values()))

    def _has_label(self, address: int, stride: int) -> bool:
        labels = self._label_addresses
        return bisect_right(labels, address) > bisect_right(labels, address - stride)

    @cached_property
    def _runs(self) -> list[Extent]:
        """The tables that the linker lines up between two labels, from separate variables."""
        firsts_by_stem, runs = defaultdict(list), []
        for name, address in self._labels.items():
            if _FIRST_LABEL.search(name):
                firsts_by_stem[_FIRST_LABEL.sub("", name)].append(address)
        for name, end in self._labels.items():
            for start in firsts_by_stem.get(_LAST_LABEL.sub("", name), ()):
                if _LAST_LABEL.search(name) and (start == end or self._is_table(start, end)):
                    runs.append(Extent(start, end))
        return runs

    def _is_table(self, start: int, end: int) -> bool:
        """Start-up code has such labels too, for the whole of .data or .bss."""
        found = self._find(start)
        if not found or not start < end <= found[0].header.end:
            return False
        header = found[0].header
        is_whole = start == header.address and header.end - end < 2 * self.word_size
        return not (is_whole and _COMMON_SECTION.match(header.name.lstrip("._")))

    def _table_in_code(self, address: int) -> tuple[int, int]:
        """From an address to the end of the data that lies there among the instructions."""
        data, position = self._program.data_in_code, self.position(address) or 0
        found = data.find(np.array([position])).item()
        return address, address + (data.end.item(found) - position if found >= 0 else 0)

    def _kind_of_word(self, address: int) -> str:
        word = self.read(address, self.word_size)
        if not word or self.position(word) is None:
            return "number" if word else "null"
        function = self.function_at(word & ~1)
        return "data" if not function else f"case of {function[0]}" if function[1] else "function"

    def _own_bounds(self, item: int, address: int) -> tuple[int, int]:
        shift = address - (self.position(address) or 0)
        return self._item_starts[item] + shift, self._items.ranges.end.item(item) + shift

    def _item_bounds(self, item: int, address: int) -> tuple[int, int]:
        start, end = self._own_bounds(item, address)
        extents, ranges = self._items.extent, self._items.ranges
        if extents[item]:
            return start, end
        first, last = self._nameless_runs[0].item(item), self._nameless_runs[1].item(item)
        shift = start - self._item_starts[item]
        return self._item_starts[first] + shift, ranges.end.item(last) + shift

    @cached_property
    def _nameless_runs(self) -> tuple[Ints, Ints]:
        """For each item without a symbol, the first and the last of its unbroken row of such."""
        ranges = self._items.ranges
        is_named = np.array([bool(extent) for extent in self._items.extent], bool)
        is_first = np.append(
            True, is_named[1:] | is_named[:-1] | (ranges.start[1:] != ranges.end[:-1])
        )
        starts, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        return starts[run], np.append(starts[1:], len(is_first))[run] - 1

    def _find(self, address: int) -> tuple[Placed, int] | None:
        index = bisect_right(self._addresses, address) - 1
        placed, start = self._sections[index]
        offset = address - placed.header.address
        return (placed, start + offset) if index >= 0 and offset < placed.header.size else None
