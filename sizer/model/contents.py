"""The sections that count, laid end to end.

Measuring works on positions in that layout, not on addresses: sections can be
gigabytes apart, or share an address. Stored sections come first, so a position below
`len(Contents.data)` is also an index into the bytes.
"""

from collections.abc import Sequence

import numpy as np

from sizer.model.arrays import Flags, Ints, last_up_to
from sizer.model.elf import Elf
from sizer.model.sizes import align_up
from sizer.model.snapshot import Medium, Placed

# Zeros around each section, so that looking a few bytes ahead or behind needs no bounds check.
_MARGIN = 32
# Below this address, everyday integers look like pointers.
LOW_MEMORY = 1 << 20


class Contents:
    def __init__(self, elf: Elf, placed: Sequence[Placed], pointers: tuple[Ints, Ints]) -> None:
        """`pointers` are the addresses that a loader writes to, and the values that it writes."""
        # A section with variables is cut even if an overlay or a linker script keeps it out of RAM.
        real = [n for n, p in enumerate(placed) if p.medium is not Medium.NONE]
        counted = [n for n in real if placed[n].ram or not placed[n].bare]
        counted.sort(key=lambda n: (not placed[n].holds_bytes, placed[n].header.address, n))
        self.elf = elf
        self.placed_index = counted
        self.sections = [placed[n].header for n in counted]
        self.word_size = elf.bits // 8

        data = bytearray(_MARGIN)
        starts, end = [], _MARGIN
        for section in self.sections:
            # Positions keep the low bits of addresses, so alignment means the same in both.
            starts.append(align_up(end, _MARGIN) + section.address % _MARGIN)
            end = align_up(starts[-1] + section.size, _MARGIN) + _MARGIN
            if section.has_contents:
                data += bytes(starts[-1] - len(data))
                data += elf.contents(section)
                data += bytes(end - len(data))
        self.data = bytes(data)
        self.start = np.array(starts, np.int64)
        self.end = self.start + np.array([section.size for section in self.sections], np.int64)
        self.address = np.array([section.address for section in self.sections], np.int64)
        self.executable = np.array([s.executable and s.has_contents for s in self.sections], bool)
        self._by_address = np.argsort(self.address, kind="stable")

        self.words = np.frombuffer(data, f"{'<' if elf.little_endian else '>'}u{self.word_size}")
        sites, values = pointers
        sites = self.position(sites)
        stored = (sites >= 0) & (sites < len(data))
        self.words[sites[stored] // self.word_size] = values[stored]

    def word_at(self, position: Ints) -> Ints:
        return self.words[position // self.word_size].astype(np.int64)

    def position(self, address: Ints) -> Ints:
        """-1 for an address outside every section."""
        nearest = np.searchsorted(self.address[self._by_address], address, "right") - 1
        section = self._by_address[nearest]
        position = address + (self.start - self.address)[section]
        return np.where((nearest >= 0) & (position < self.end[section]), position, -1)

    def section_at(self, position: Ints) -> Ints:
        return last_up_to(self.start, position)

    def address_at(self, position: Ints) -> Ints:
        return position + (self.address - self.start)[self.section_at(position)]

    def is_low(self, position: Ints) -> Flags:
        return self.address_at(position) < LOW_MEMORY

    def position_in(self, section_index: Ints, address: Ints) -> Ints:
        """The position of a symbol, by its own section's header index. -1 if it lies outside."""
        slots = np.full(1 << 16, -1)
        slots[[section.index for section in self.sections]] = np.arange(len(self.sections))
        slot = slots[section_index]
        position = address + (self.start - self.address)[slot]
        inside = (slot >= 0) & (position >= self.start[slot]) & (position < self.end[slot])
        return np.where(inside, position, -1)
