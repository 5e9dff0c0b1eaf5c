"""Cut unwind tables into entries, and tie each to the function that it describes."""

import re
import struct

import numpy as np
from msgspec import Struct

from sizer.measure.layout.extents import Extents
from sizer.model.arrays import Ints, Ranges, ints
from sizer.model.contents import Contents

UNWIND_SECTION = re.compile(r"eh_frame|extab|exidx|except_table")

# A CIE's augmentation string, which follows its length, an ID of zero and a version.
_AUGMENTATION = re.compile(rb"z(?<=\0\0\0\0[\x01\x03]z)[PLRS]{1,4}\0")
_SEARCH_TABLE = b"\x01\x1b\x03\x3b"


class Unwind(Struct, frozen=True):
    """Entries, and references: from a function to its entry, and from an entry onward."""

    entries: Ranges
    site: Ints
    target: Ints
    moving_words: Ints


def find_unwind(contents: Contents, extents: Extents) -> Unwind:
    tables = _Tables(contents)
    bounds = zip(contents.sections, contents.start.tolist(), contents.end.tolist(), strict=True)
    for section, start, end in bounds:
        shift = section.address - start
        if section.type == "ARM_EXIDX":
            tables.index_table(start, end, shift)
        elif section.name == ".eh_frame_hdr" and contents.data.startswith(_SEARCH_TABLE, start):
            tables.search_table(start, end, section.address)
        elif section.has_contents:
            # Linker scripts put .eh_frame inside other sections, so look for its contents.
            done = start
            for found in _AUGMENTATION.finditer(contents.data, start, end):
                if found.start() - 9 >= done:
                    done = tables.frames(found.start() - 9, end, shift)

    first, last, function = np.array(tables.entries, np.int64).reshape(-1, 3).T
    onward_site, onward = np.array(tables.onward, np.int64).reshape(-1, 2).T
    site = np.concatenate([contents.position(function), onward_site])
    target = np.concatenate([first, contents.position(onward)])
    keep = target >= 0
    keep[: len(first)] &= extents.functions.holds(site[: len(first)])
    return Unwind(Ranges(first, last), site[keep], target[keep], ints(tables.moving))


class _Tables:
    """`shift` turns a position into an address."""

    def __init__(self, contents: Contents) -> None:
        self.entries: list[tuple[int, int, int]] = []  # start, end, the function's address
        self.onward: list[tuple[int, int]] = []  # site, address
        self.moving: list[int] = []
        self._data, self._position = contents.data, contents.position
        self._format = "<i" if contents.elf.little_endian else ">i"

    def _word(self, at: int) -> int:
        return int(struct.unpack_from(self._format, self._data, at)[0])

    def index_table(self, start: int, end: int, shift: int) -> None:
        def relative(at: int) -> int:
            return at + shift + self._offset(at)

        for at in range(start, end - 7, 8):
            self.entries.append((at, at + 8, relative(at)))
            self.moving.append(at)
            if self._word(at + 4) > 1:  # neither "cannot unwind" nor instructions in place
                self.onward.append((at + 4, relative(at + 4)))
                self.moving.append(at + 4)
                self._personality(relative(at + 4))

    def _personality(self, address: int) -> None:
        """An entry of .ARM.extab starts with its routine's offset, unless the top bit is set."""
        (at,) = self._position(ints([address])).tolist()
        if 0 <= at <= len(self._data) - 4 and self._word(at) > 0:
            self.onward.append((at, address + self._offset(at)))
            self.moving.append(at)

    def _offset(self, at: int) -> int:
        return (self._word(at) & 0x7FFFFFFF ^ 1 << 30) - (1 << 30)

    def search_table(self, start: int, end: int, address: int) -> None:
        for at in range(start + 12, end - 7, 8):
            self.entries.append((at, at + 8, address + self._word(at)))
            self.moving += (at, at + 4)

    def frames(self, at: int, end: int, shift: int) -> int:
        """Walk CIEs and FDEs from `at`, and return where they end."""
        cies = set()
        while 8 <= (length := self._word(at)) <= end - at - 4:
            back = self._word(at + 4)
            if back == 0:
                cies.add(at)
                self.entries.append((at, at + 4 + length, -1))
            elif at + 4 - back in cies:
                self.entries.append((at, at + 4 + length, at + 8 + shift + self._word(at + 8)))
                self.onward.append((at + 4, at + 4 - back + shift))
                self.moving += (at + 4, at + 8)
                if length >= 17 and self._data[at + 16] == 4 and (handlers := self._word(at + 17)):
                    self.onward.append((at + 17, at + 17 + shift + handlers))
                    self.moving.append(at + 17)
            else:
                break
            at += 4 + length
        return at
