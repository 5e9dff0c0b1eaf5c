"""The constants of an image, by address, one at a time."""

from bisect import bisect_right

import numpy as np

from sizer.arch.scan import Program
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.sites import Sites
from sizer.model.arrays import distinct
from sizer.model.snapshot import Kind, Placed

_LARGEST_TABLE = 1 << 16
_LOW_MEMORY = 1 << 20


class Memory:
    def __init__(
        self, program: Program, placed: tuple[Placed, ...], items: ItemTable, sites: Sites
    ) -> None:
        contents, self._data_in_code = program.contents, program.data_in_code
        self.mask = (1 << 8 * contents.word_size) - 1
        self._contents, self._items = contents, items
        order = np.argsort(contents.address, kind="stable").tolist()
        self._addresses = [contents.sections[n].address for n in order]
        self._sections = [(placed[contents.placed_index[n]], int(contents.start[n])) for n in order]
        self._starts = items.ranges.start.data
        used = items.ranges.find(distinct(sites.target))
        self._is_used = (np.bincount(used[used >= 0], minlength=len(items.kind)) > 0).tolist()
        edges = (edge for s in contents.elf.sections if s.allocated for edge in (s.address, s.end))
        self._ends = {edge + offset for edge in edges for offset in (0, contents.word_size)}
        self._tables: dict[int, tuple[int, ...]] = {}

    def position(self, address: int) -> int | None:
        return found[1] if (found := self._find(address)) else None

    def holds(self, address: int) -> bool:
        return self._find(address) is not None

    def literal(self, address: int) -> int | None:
        """A word that the compiler put beside the code, which is constant in RAM too."""
        found = self._find(address)
        return self._word(found[1]) if found and found[0].flash else None

    def constant(self, address: int) -> int | None:
        found = self._find(address)
        return self._word(found[1]) if found and _is_constant(found[0]) else None

    def is_outside(self, address: int) -> bool:
        """An empty array, such as .init_array, lies just past a section and is not outside."""
        return not self.holds(address) and address not in self._ends

    def is_address(self, number: int) -> bool:
        """Whether a number that code adds to another is a place in the image, and no offset."""
        position = self.position(number)
        if position is None or number >= _LOW_MEMORY:
            return position is not None
        item = bisect_right(self._starts, position) - 1
        is_table = self._items.kind[item] in (Kind.TABLE, Kind.JUMP_TABLE)
        is_table = is_table and self._starts[item] == position and self._is_used[item]
        return number > 0 and (is_table or bool(self._table_in_code(position)))

    def table(self, address: int) -> tuple[int, ...]:
        """Every word of the constant table that is read at this address plus an index."""
        if address not in self._tables:
            self._tables[address] = self._read_table(address)
        return self._tables[address]

    def _read_table(self, address: int) -> tuple[int, ...]:
        found = self._find(address)
        if not found:
            return ()
        position, ranges = found[1], self._items.ranges
        item = bisect_right(self._starts, position) - 1
        start, end = int(ranges.start[item]), int(ranges.end[item])
        kind = self._items.kind[item]
        if kind is Kind.CODE:
            return self._table_in_code(position)
        if kind is Kind.PADDING or not (_is_constant(found[0]) or kind is Kind.JUMP_TABLE):
            return ()
        # Compilers fold the constant of table[i - 1] into the address, which then lies before it.
        if 2 * (position - start) >= end - start:
            return ()
        # The linker makes tables from entries that each have a symbol, and that nothing names.
        while kind is Kind.TABLE and item + 1 < len(ranges) and ranges.start[item + 1] == end:
            item += 1
            if self._is_used[item] or self._items.kind[item] not in (Kind.TABLE, Kind.PADDING):
                break
            end = int(ranges.end[item])
        size = self._contents.word_size
        if end - start > _LARGEST_TABLE or position % size:
            return ()
        return tuple(set(self._contents.words[-(-start // size) : end // size].tolist()))

    def _table_in_code(self, position: int) -> tuple[int, ...]:
        ranges, size = self._data_in_code, self._contents.word_size
        index = bisect_right(ranges.start.data, position) - 1
        if index < 0 or position % size or position - ranges.start[index] >= size:
            return ()
        return tuple(
            set(self._contents.words[position // size : ranges.end[index] // size].tolist())
        )

    def _find(self, address: int) -> tuple[Placed, int] | None:
        address &= self.mask
        index = bisect_right(self._addresses, address) - 1
        placed, start = self._sections[index]
        offset = address - placed.header.address
        return (placed, start + offset) if index >= 0 and offset < placed.header.size else None

    def _word(self, position: int) -> int:
        stored = self._contents.data[position : position + self._contents.word_size]
        return int.from_bytes(stored, "little")


def _is_constant(placed: Placed) -> bool:
    """Some linkers mark flash as writable. A section that runs where it is stored may be RAM."""
    header = placed.header
    if placed.ram and "data" in header.name and "rodata" not in header.name:
        return False  # whatever its flags say: the Pico SDK's .data is not marked as writable
    is_named_so = "rodata" in header.name or not header.writable
    return placed.flash and (is_named_so or not (placed.ram or "data" in header.name))
