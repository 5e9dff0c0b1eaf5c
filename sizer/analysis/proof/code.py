"""Decide whether two builds hold the same instructions and data, wherever those lie.

`search` guesses a partner for every function, variable and stretch of nameless data. Each pair must
be equal apart from its operands, `addresses` must find that both values of each operand mean the
same, and no byte but padding may be left without a partner. A wrong guess therefore fails the
proof, and cannot pass it. A place matters only where hardware finds vectors by it, or code walks a
table in order.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from typing import NamedTuple

from sizer.analysis.proof.addresses import LinkerSymbols, OperandJudge, section_pairs
from sizer.analysis.proof.matches import CodePairing, Match, Mismatch, Operand, Two
from sizer.analysis.proof.search import Leftovers, PartnerSearch
from sizer.analysis.proof.side import Side, Sides
from sizer.analysis.proof.unwind import Unwinding, is_sorted_table
from sizer.arch.listing import Role
from sizer.model.elf import SHF_TLS
from sizer.model.errors import SizerError
from sizer.model.graph import RootKind
from sizer.model.results import Difference
from sizer.model.snapshot import Kind, Medium, Snapshot

_VECTORS = re.compile(r"vector|intvec", re.IGNORECASE)


class UndecidableError(SizerError):
    """These builds cannot be compared as code at all."""


class ItemChange(NamedTuple):
    base: int | None  # items
    head: int | None
    change: Difference
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    findings: list[ItemChange] = field(default_factory=list)
    unpaired: list[ItemChange] = field(default_factory=list)  # each of base alone, or of head
    relaxed: list[Two] = field(default_factory=list)  # equal functions of different sizes
    reserves: list[str] = field(default_factory=list)  # the stacks and heaps that were resized
    other_entry: bool = False

    @property
    def is_equal(self) -> bool:
        return not (self.findings or self.unpaired or self.reserves or self.other_entry)


def saved_without_code(snapshot: Snapshot) -> UndecidableError:
    return UndecidableError(
        f"{snapshot.name} was saved without its code",
        "Give its ELF file, or take the snapshot with --code.",
    )


def side_of(snapshot: Snapshot, stamped: Collection[int] = ()) -> Side:
    if snapshot.loaded is None:
        raise saved_without_code(snapshot)
    return Side(snapshot, snapshot.loaded, stamped)


def compare_code(base: Side, head: Side) -> Comparison:
    sides = base, head
    if _placement(base) == _placement(head) and base.memory == head.memory:
        return Comparison()
    for side in sides:
        require_decodable(side)
    if base.snapshot.target.machine != head.snapshot.target.machine:
        raise UndecidableError(
            f"{base.snapshot.name} is for {base.snapshot.target.machine}, and "
            f"{head.snapshot.name} for {head.snapshot.target.machine}"
        )

    pairing, labels = CodePairing(sides), LinkerSymbols(sides)
    search = PartnerSearch(pairing, labels, Unwinding(pairing))
    entry = _entry(sides)
    search.add(entry)
    search.pair_by_name()
    leftovers = Leftovers(pairing, labels, search)
    while True:
        leftovers.pair()
        judge = OperandJudge(pairing, labels)
        if not _drop_wrong_guesses(pairing, judge):
            break

    mismatches = {
        match: match.mismatch or _first_mismatch(match, judge) for match in pairing.matches
    }
    for match, mismatch in _misplaced(pairing, labels, judge.bounds.pointed_at):
        mismatches[match] = mismatches[match] or mismatch
    other_entry = mismatches.pop(entry) is not None
    findings = (
        _finding(sides, match, mismatch) for match, mismatch in mismatches.items() if mismatch
    )
    unpaired = dict.fromkeys(_unpaired(leftovers, sides))
    return Comparison(
        findings=[each for each in findings if _is_in_image(sides, each)],
        unpaired=[each for each in unpaired if _is_in_image(sides, each)],
        relaxed=[m.items for m in mismatches if m.items and not mismatches[m] and _is_resized(m)],
        reserves=_resized_reserves(sides),
        other_entry=other_entry,
    )


def _placement(side: Side) -> list[object]:
    snapshot = side.snapshot
    headers = (p.header for p in snapshot.sections if p.medium is not Medium.NONE)
    places = ((header.name, header.address, header.load_address, header.size) for header in headers)
    return [snapshot.target.machine, snapshot.entry, *places]


def require_decodable(side: Side) -> None:
    snapshot = side.snapshot
    name, machine = snapshot.name, snapshot.target.machine
    if not side.architecture.reads_code(side.loaded.little_endian):
        order = "" if side.loaded.little_endian else "big-endian "
        raise UndecidableError(
            f"{name} is for {order}{machine}, whose instructions sizer cannot read",
            "Code is compared for Thumb, RISC-V, Xtensa and x86-64. Try the bytes level.",
        )
    if snapshot.is_stripped:
        raise UndecidableError(
            f"{name} is stripped, so its code cannot be told from its data",
            "Keep its symbols (in Cargo, strip = false). They are not flashed.",
        )
    with_items = (snapshot.sections[index].header for index in {i.section for i in side.items})
    headers = sorted(with_items, key=lambda header: (header.address, header.index))
    for first, second in pairwise(headers):
        if second.address < first.end:
            raise UndecidableError(
                f"{first.name} and {second.name} of {name} share addresses, "
                "so a pointer could mean either",
                "Prove at the bytes level.",
            )


def _entry(sides: Sides) -> Match:
    """The ELF header, as a match of no bytes whose one operand is the entry point."""
    old, new = (side.snapshot.entry & ~side.architecture.code_bit for side in sides)
    header = Match((-1, -1), (-1, -1), is_derived=True)
    header.operands.append(Operand(header, Role.JUMP, (old, new), header.start))
    return header


def _first_mismatch(match: Match, judge: OperandJudge) -> Mismatch | None:
    """A difference that is certain comes before one that is undecided."""
    mismatches = list(filter(None, map(judge.mismatch_of, match.operands)))
    return min(mismatches, key=lambda mismatch: mismatch.change == "undecided", default=None)


def _drop_wrong_guesses(pairing: CodePairing, judge: OperandJudge) -> bool:
    """Nameless data is no pair after all if it points at different things. Returns if any was."""
    guesses = (match for match in pairing.matches if not (match.items or match.is_derived))
    wrong = [
        m
        for m in guesses
        if (mismatch := _first_mismatch(m, judge)) and mismatch.change == "content"
    ]
    for match in wrong:
        pairing.remove(match)
    return bool(wrong)


def _is_in_image(sides: Sides, finding: ItemChange) -> bool:
    """A budget can leave sections to another image of the same file."""
    return any(
        index is not None and not side.snapshot.sections[side.items[index].section].left_out
        for side, index in zip(sides, finding[:2], strict=True)
    )


def _is_resized(match: Match) -> bool:
    return match.end[0] - match.start[0] != match.end[1] - match.start[1]


def _finding(sides: Sides, match: Match, mismatch: Mismatch) -> ItemChange:
    old, new = map(Side.item_at, sides, match.start)
    offset = mismatch.address - (sides[1].items[new].address if new is not None else 0)
    detail = f"at +{offset:#x}: {mismatch.reason}" if mismatch.reason else ""
    return ItemChange(old, new, mismatch.change, detail)


def _unpaired(leftovers: Leftovers, sides: Sides) -> Iterator[ItemChange]:
    for which, side in enumerate(sides):
        for index, (start, end) in leftovers.ranges(which):
            is_terminator = side.items[index].kind == Kind.UNWIND and side.is_fill(
                start, end - start
            )
            if not (is_terminator or is_sorted_table(side, index)):
                yield ItemChange(None, index, "new") if which else ItemChange(index, None, "gone")


def _misplaced(
    pairing: CodePairing, labels: LinkerSymbols, pointed_at: set[Match | None]
) -> Iterator[tuple[Match, Mismatch]]:
    yield from _fixed_places(pairing)
    yield from _merged_variables(pairing)
    yield from _walked_tables(pairing, labels, pointed_at)
    yield from _padding(pairing)


def _fixed_places(pairing: CodePairing) -> Iterator[tuple[Match, Mismatch]]:
    """Vectors and thread-local variables are found by their offset in their section.

    So is data that the script keeps although nothing points at it, such as a boot header.
    """
    base = pairing.sides[0]
    shifts = {old: new.address - old.address for old, new in section_pairs(pairing.sides)}
    roots = {root.item: root.kind for root in base.snapshot.graph.roots}
    fixed = {old for old in shifts if _VECTORS.search(old.name) or old.flags & SHF_TLS}
    for index in base.objects():
        section, root = base.section_of(index), roots.get(index)
        is_table = root is RootKind.VECTOR_TABLE and base.items[index].address == section.address
        is_kept = root is RootKind.KEPT_SECTION and section.has_contents and not section.executable
        if section in fixed or is_table or is_kept:
            matches = pairing.covering(0, index)
            if matches and all(match.shift != shifts.get(section) for match in matches):
                yield matches[0], matches[0].differs(f"it has another place in {section.name}")


def _merged_variables(pairing: CodePairing) -> Iterator[tuple[Match, Mismatch]]:
    """Code reaches each of the variables that LLVM merged from the address of the first."""
    base = pairing.sides[0]
    for start, end in base.loaded.merged:
        members = base.items_in(start, end)
        matches = [match for index in members for match in pairing.covering(0, index)]
        for before, match in pairwise(matches):
            if before.shift != match.shift:
                yield match, match.differs("it was merged with other variables")


def _walked_tables(
    pairing: CodePairing, labels: LinkerSymbols, pointed_at: set[Match | None]
) -> Iterator[tuple[Match, Mismatch]]:
    """Entries that the linker collects after a label, and that code walks from there."""
    base = pairing.sides[0]
    values = {operand.value for match in pairing.matches for operand in match.operands}
    bounds = sorted(value[0] for value in values if labels.shared(value))
    for start, next_bound in zip_longest(bounds, bounds[1:], fillvalue=1 << 64):
        if (first := base.item_at(start)) is None:
            continue
        section = base.section_of(first)
        members = list(filter(base.is_whole, base.items_in(start, min(next_bound, section.end))))
        entries = [match for index in members for match in pairing.covering(0, index)]
        if not section.has_contents or any(match.is_code for match in entries):
            continue
        is_array = len({base.items[index].size for index in members}) == 1
        unreferenced = sum(match not in pointed_at for match in entries[1:])
        signs = is_array, 2 * unreferenced >= len(entries) - 1
        # Ordinary data also lies between the bounds that start-up code copies, and after a label
        # that ends something else. There one sign is too little.
        is_copied = section.load_address != section.address
        is_variables = is_copied and (start, next_bound) == (section.address, section.end)
        if all(signs) if is_variables or next_bound > section.end else any(signs):
            for before, match in pairwise(entries):
                if before.start[1] > match.start[1]:
                    yield match, match.differs("its table is in another order")


def _padding(pairing: CodePairing) -> Iterator[tuple[Match, Mismatch]]:
    """Where both neighbours stayed in place, a linker would have filled the gap as before."""
    base, head = pairing.sides
    for match in pairing.matches:
        start, end = match.end[0], base.past_padding(match.end[0])
        stayed = start == match.end[1] and start < end and pairing.match_of((end, end))
        if stayed and base.read(start, end - start) != head.read(start, end - start):
            yield match, Mismatch("content", start, "other bytes follow it")


def _resized_reserves(sides: Sides) -> list[str]:
    """The stacks and heaps whose size changed by more than padding elsewhere can explain."""
    base, head = (side.snapshot for side in sides)
    pairs = section_pairs(sides)
    names = base.reserves.keys() | head.reserves.keys()
    slack = sum(
        abs(new.size - old.size) + max(old.align, 16) * (new.size != old.size)
        for old, new in pairs
        if old.name not in names
    )
    old, new = ({p.header.name: p.header.size for p in side.sections} for side in (base, head))
    return sorted(name for name in names if abs(new.get(name, 0) - old.get(name, 0)) > slack)
