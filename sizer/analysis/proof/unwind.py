"""Compare unwind tables by what they say about each function, since linkers sort and merge them."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from sizer.analysis.proof.matches import CodePairing, Match, Operand, Two
from sizer.analysis.proof.side import Side, Sides
from sizer.arch.listing import Role
from sizer.model.arrays import sign_extend
from sizer.model.elf import read_uleb
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind

EXIDX_CANTUNWIND = 1
_INLINE_ENTRY = 1 << 31

DW_CFA_advance_loc, DW_CFA_offset = 0x40, 0x80
_ADVANCE_SIZES = {0x02: 1, 0x03: 2, 0x04: 4}  # DW_CFA_advance_loc1, 2 and 4
# How many LEB128 operands the other instructions have, from DW_CFA_nop to DW_CFA_GNU_args_size.
_OPERANDS = {
    0x00: 0, 0x05: 2, 0x06: 1, 0x07: 1, 0x08: 1, 0x09: 2, 0x0A: 0, 0x0B: 0, 0x0C: 2, 0x0D: 1,
    0x0E: 1, 0x11: 2, 0x12: 2, 0x13: 1, 0x2E: 1,
}  # fmt: skip
_OTHER_RULES = "it is unwound in another way"


def is_sorted_table(side: Side, index: int) -> bool:
    """Whether the item is part of an index that the linker writes."""
    section = side.section_of(index)
    return section.type == "ARM_EXIDX" or section.name == ".eh_frame_hdr"


class Unwinding:
    def __init__(self, pairing: CodePairing) -> None:
        self._sides = pairing.sides
        self._indexes = [_index_table(side) for side in self._sides]
        self._frames = [_frame_entries(side) for side in self._sides]

    def compare(self, function: Match) -> list[Match]:
        """Adds operands or a mismatch to the function, and returns the matches of its entries."""
        self._compare_index(function)
        old, new = (
            frames.get(item, [])
            for frames, item in zip(self._frames, function.items or (-1, -1), strict=True)
        )
        if len(old) != len(new):
            function.mismatch = function.mismatch or function.differs(_OTHER_RULES)
            return []
        return [
            m
            for entry in zip(old, new, strict=True)
            for m in _compare_frames(self._sides, function, entry)
        ]

    def _compare_index(self, function: Match) -> None:
        old, new = (
            list(_rules(table, function.start[which], function.end[which]))
            for which, table in enumerate(self._indexes)
        )
        if [rule[:2] for rule in old] != [rule[:2] for rule in new]:
            function.mismatch = function.mismatch or function.differs(_OTHER_RULES)
            return
        for left, right in zip(old, new, strict=True):
            if not left.inline:
                value = left.table, right.table
                function.operands.append(Operand(function, Role.ADDRESS, value, function.start))


class _Rule(NamedTuple):
    start: int
    inline: int  # the instructions, or 0 if they are in a table
    table: int = 0


def _index_table(side: Side) -> list[_Rule]:
    """The entries of .ARM.exidx."""
    rules = []
    for header in (placed.header for placed in side.snapshot.sections):
        for at in range(header.address, header.end - 7, 8) if header.type == "ARM_EXIDX" else ():
            start = (
                at + sign_extend(side.word(at) & ~_INLINE_ENTRY, 31) & ~side.architecture.code_bit
            )
            entry = side.word(at + 4)
            if entry == EXIDX_CANTUNWIND or entry & _INLINE_ENTRY:
                rules.append(_Rule(start, entry))
            else:
                rules.append(_Rule(start, 0, at + 4 + sign_extend(entry, 31)))
    return sorted(rules)


def _rules(table: list[_Rule], start: int, end: int) -> Iterator[_Rule]:
    """The rules that hold in a function, each from its offset. An entry holds up to the next."""
    first, last = (bisect_right(table, at, key=lambda rule: rule.start) for at in (start, end - 1))
    rule = table[first - 1] if first else _Rule(start, EXIDX_CANTUNWIND)
    yield rule._replace(start=0)
    for following in table[first:last]:
        if following[1:] != rule[1:]:
            yield following._replace(start=following.start - start)
        rule = following


def _frame_entries(side: Side) -> dict[int, list[int]]:
    """For each function, the addresses of its entries in .eh_frame."""
    graph = side.snapshot.graph
    entries: dict[int, list[int]] = {}
    for source, target, kind in zip(graph.sources, graph.targets, graph.kinds, strict=True):
        is_entry = kind == ReferenceKind.UNWIND and side.items[source].kind == Kind.CODE
        if is_entry and not is_sorted_table(side, target):
            entries.setdefault(source, []).append(side.items[target].address)
    return entries


class _FrameEntry(NamedTuple):
    """An FDE with its CIE, apart from where things lie."""

    extents: tuple[Two, Two]  # of the two
    text: list[bytes]  # all that must be equal
    places: list[int]  # in the function: its start, where each rule begins, and its end
    pointers: list[int]  # to the personality routine and the function's handlers


def _compare_frames(sides: Sides, function: Match, entry: Two) -> list[Match]:
    try:
        old, new = map(_read_frame, sides, entry)
    except (IndexError, KeyError, ValueError):
        unread = function.differs("its unwind entry cannot be read", "undecided")
        function.mismatch = function.mismatch or unread
        return []
    places = zip(old.places, new.places, strict=False)
    if old.text != new.text or not all(_is_same_place(function, at) for at in places):
        function.mismatch = function.mismatch or function.differs(_OTHER_RULES)
    for value in zip(old.pointers, new.pointers, strict=False):
        function.operands.append(Operand(function, Role.ADDRESS, value, function.start))
    return [
        Match((left[0], right[0]), (left[1], right[1]), is_derived=True)
        for left, right in zip(old.extents, new.extents, strict=True)
    ]


def _is_same_place(function: Match, place: Two) -> bool:
    # In assembly, one entry may cover several entry points that run on into each other.
    beyond = place[0] - function.end[0], place[1] - function.end[1]
    return function.maps(place) or 0 <= beyond[0] == beyond[1]


def _read_frame(side: Side, fde: int) -> _FrameEntry:
    """Pointers are taken to be four bytes and relative, as every linker for firmware has them."""

    def relative(at: int) -> int:
        distance = side.word(at, 4, signed=True)
        return at + distance if distance else 0

    cie = fde + 4 - side.word(fde + 4, 4)
    cie_end, fde_end = (at + 4 + side.word(at, 4) for at in (cie, fde))
    common, own = side.read(cie + 8, cie_end - cie - 8), side.read(fde + 16, fde_end - fde - 16)
    augmentation = common[1 : common.index(0, 1)]
    code_alignment, at = read_uleb(common, len(augmentation) + 2)
    for _ in range(3):  # the data alignment, the return address, and the augmentation's length
        _, at = read_uleb(common, at)
    pointers = []
    if augmentation.startswith(b"zP"):
        pointers.append(relative(cie + 8 + at + 1))
        common = common[: at + 1] + common[at + 5 :]
    if own[0] not in (0, 4):
        raise ValueError("an unknown augmentation")
    pointers += [relative(fde + 17)] if own[0] else []

    text, places = [common.rstrip(b"\0"), own[:1]], [relative(fde + 8)]
    for instruction, advance in _instructions(own, 1 + own[0]):
        text += [instruction] if instruction != b"\0" else []
        places += [places[-1] + advance * code_alignment] if not instruction else []
    places.append(places[0] + side.word(fde + 12, 4))
    return _FrameEntry(((cie, cie_end), (fde, fde_end)), text, places, pointers)


def _instructions(data: bytes, at: int) -> Iterator[tuple[bytes, int]]:
    """Each call frame instruction, or b"" and the distance for one that advances."""
    while at < len(data):
        first, opcode = at, data[at]
        at += 1
        if opcode & 0xC0 == DW_CFA_advance_loc:
            yield b"", opcode & 0x3F
        elif size := _ADVANCE_SIZES.get(opcode):
            yield b"", int.from_bytes(data[at : at + size], "little")
            at += size
        else:
            count = int(opcode & 0xC0 == DW_CFA_offset) if opcode & 0xC0 else _OPERANDS[opcode]
            for _ in range(count):
                _, at = read_uleb(data, at)
            yield data[first:at], 0
