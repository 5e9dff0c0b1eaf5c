"""Find the strings that a pattern in quotes names, by their whole text.

A name shows only the start of a string, and an array that has a symbol shows none of it. So this
reads the loaded bytes.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

from sizer.measure.layout.text import format_template
from sizer.model.errors import SizerError
from sizer.model.loaded import Loaded
from sizer.model.names import name_pattern
from sizer.model.snapshot import Item, Kind, Snapshot

_TEXT = re.compile(rb"[\t\n\r\x1b\x20-\x7e\x80-\xf4]+")
_ESCAPES = {ord("\n"): r"\n", ord("\r"): r"\r", ord("\t"): r"\t", 0x1B: r"\e"}


def items_with_text(snapshot: Snapshot, pattern: str, any_case: bool = False) -> set[int]:
    """Indexes into `Snapshot.items`. The pattern starts with a quote."""
    if snapshot.loaded is None:
        raise SizerError(
            f"{snapshot.name} holds no text of strings, so {pattern} cannot be looked for",
            "Check the ELF file, or save the snapshot with --code.",
        )
    search = _Search(snapshot.items, pattern, any_case)
    for section, members in groupby(enumerate(snapshot.items), lambda entry: entry[1].section):
        placed = snapshot.sections[section]
        if (data := snapshot.loaded.sections[section]) and not placed.left_out:
            indexes = [index for index, _ in members]
            data = _without_code(data, placed.header.address, snapshot.loaded, snapshot, indexes)
            search.scan(data, placed.header.address, indexes)
    return search.found


def _without_code(
    data: bytes, address: int, loaded: Loaded, snapshot: Snapshot, indexes: Sequence[int]
) -> bytes:
    """Zeros in place of instructions, some of which would spell a short word by chance."""
    kept = bytearray(data)
    for item in map(snapshot.items.__getitem__, indexes):
        if item.kind is Kind.CODE:
            kept[item.address - address : item.address - address + item.size] = bytes(item.size)
    for start, end in loaded.data_in_code:
        if address <= start < address + len(data):
            kept[start - address : end - address] = data[start - address : end - address]
    return bytes(kept)


class _Search:
    def __init__(self, items: Sequence[Item], pattern: str, any_case: bool) -> None:
        self.found: set[int] = set()
        self._items, self._is_anchored = items, not pattern.startswith('"*')
        flags = re.IGNORECASE if any_case else 0
        self._matches = re.compile(name_pattern(pattern[1:]).pattern, flags).match

    def scan(self, data: bytes, address: int, indexes: Sequence[int]) -> None:
        """`indexes` are the items of the section that holds `data` at `address`."""
        starts = [self._items[index].address - address for index in indexes]
        for run in _TEXT.finditer(data):
            first, last = bisect_right(starts, run.start()) - 1, bisect_left(starts, run.end())
            cuts = [run.start(), *starts[first + 1 : last], run.end()]
            pieces = [_shown(data[start:end]) for start, end in pairwise(cuts)]
            self.found.update(indexes[first + piece] for piece in self._matching(pieces))
        for index, start in zip(indexes, starts, strict=True):
            item = self._items[index]
            template = item.kind is Kind.STRING and format_template(data, start, start + item.size)
            if template and self._matches(f'{_shown(template[0])}"'):
                self.found.add(index)

    def _matching(self, pieces: Sequence[str]) -> Iterator[int]:
        """The pieces of one run of text at which a matching string starts.

        Rust's strings have no terminator, so each piece may be one. A linker merges a C string
        into the end of a longer one, so the rest of the run may be one too.
        """
        alone = [n for n, piece in enumerate(pieces) if self._matches(f'{piece}"')]
        yield from alone
        if not alone and len(pieces) > 1:
            text = "".join(pieces) + '"'
            offsets = accumulate(map(len, pieces[:-1]), initial=0) if self._is_anchored else [0]
            yield from (n for n, offset in enumerate(offsets) if self._matches(text, offset))


def _shown(text: bytes) -> str:
    return text.decode(errors="replace").translate(_ESCAPES)
