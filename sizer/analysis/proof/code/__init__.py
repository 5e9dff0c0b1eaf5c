"""Decide whether two builds hold the same instructions and data, wherever those lie.

`search` and `leftovers` guess a partner for every function, variable and stretch of nameless data.
Each pair must be equal apart from its operands, `addresses` must find that both values of each
operand mean the same, and no byte but padding may be left without a partner. A wrong guess
therefore fails the proof, and cannot pass it.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from sizer.analysis.proof.code.addresses import Judge
from sizer.analysis.proof.code.labels import Labels
from sizer.analysis.proof.code.layout import misplaced, resized_reserves
from sizer.analysis.proof.code.leftovers import Leftovers
from sizer.analysis.proof.code.pairing import Fault, Match, Operand, Pairing, Two
from sizer.analysis.proof.code.search import Search
from sizer.analysis.proof.code.side import Side, Sides
from sizer.analysis.proof.code.unwind import Unwinding, is_sorted_table
from sizer.arch.listing import Role
from sizer.model.errors import SizerError
from sizer.model.results import Difference
from sizer.model.snapshot import Kind, Medium, Snapshot


class UndecidableError(SizerError):
    """These builds cannot be compared as code at all."""


class Finding(NamedTuple):
    base: int | None  # items
    head: int | None
    change: Difference
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    findings: list[Finding] = field(default_factory=list)
    unpaired: list[Finding] = field(default_factory=list)  # each has one item, of base or of head
    relaxed: list[Two] = field(default_factory=list)  # equal functions of different sizes
    reserves: list[str] = field(default_factory=list)  # the stacks and heaps that were resized
    other_entry: bool = False

    @property
    def is_equal(self) -> bool:
        return not (self.findings or self.unpaired or self.reserves or self.other_entry)


def side_of(snapshot: Snapshot, stamped: Collection[int] = ()) -> Side:
    if snapshot.format == 1:
        raise UndecidableError(
            f"{snapshot.name} is a snapshot of format 1, which does not hold the code",
            "Give its ELF file, or take the snapshot again.",
        )
    if snapshot.loaded is None:
        raise UndecidableError(
            f"{snapshot.name} was saved without its code",
            "Give its ELF file, or take the snapshot without --no-code.",
        )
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

    pairing, labels = Pairing(sides), Labels(sides)
    search = Search(pairing, labels, Unwinding(pairing))
    entry = _entry(sides)
    search.add(entry)
    search.pair_by_name()
    leftovers = Leftovers(pairing, labels, search)
    while True:
        leftovers.pair()
        judge = Judge(pairing, labels)
        if not _drop_wrong_guesses(pairing, judge):
            break

    faults = {match: match.fault or _first_fault(match, judge) for match in pairing.matches}
    for match, fault in misplaced(pairing, labels, judge.bounds.pointed_at):
        faults[match] = faults[match] or fault
    other_entry = faults.pop(entry) is not None
    findings = (_finding(sides, match, fault) for match, fault in faults.items() if fault)
    unpaired = dict.fromkeys(_unpaired(leftovers, sides))
    return Comparison(
        findings=[each for each in findings if _is_in_image(sides, each)],
        unpaired=[each for each in unpaired if _is_in_image(sides, each)],
        relaxed=[m.items for m in faults if m.items and not faults[m] and _is_resized(m)],
        reserves=resized_reserves(sides),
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


def _first_fault(match: Match, judge: Judge) -> Fault | None:
    """A difference that is certain comes before one that is undecided."""
    faults = list(filter(None, map(judge.fault_of, match.operands)))
    return min(faults, key=lambda fault: fault.change == "undecided", default=None)


def _drop_wrong_guesses(pairing: Pairing, judge: Judge) -> bool:
    """Nameless data is no pair after all if it points at different things. Returns if any was."""
    guesses = (match for match in pairing.matches if not (match.items or match.is_derived))
    wrong = [m for m in guesses if (fault := _first_fault(m, judge)) and fault.change == "content"]
    for match in wrong:
        pairing.remove(match)
    return bool(wrong)


def _is_in_image(sides: Sides, finding: Finding) -> bool:
    """A budget can leave sections to another image of the same file."""
    return any(
        index is not None and not side.snapshot.sections[side.items[index].section].left_out
        for side, index in zip(sides, finding[:2], strict=True)
    )


def _is_resized(match: Match) -> bool:
    return match.end[0] - match.start[0] != match.end[1] - match.start[1]


def _finding(sides: Sides, match: Match, fault: Fault) -> Finding:
    old, new = map(Side.item_at, sides, match.start)
    offset = fault.address - (sides[1].items[new].address if new is not None else 0)
    detail = f"at +{offset:#x}: {fault.reason}" if fault.reason else ""
    return Finding(old, new, fault.change, detail)


def _unpaired(leftovers: Leftovers, sides: Sides) -> Iterator[Finding]:
    for which, side in enumerate(sides):
        for index, (start, end) in leftovers.ranges(which):
            is_terminator = side.items[index].kind == Kind.UNWIND and side.is_fill(
                start, end - start
            )
            if not (is_terminator or is_sorted_table(side, index)):
                yield Finding(None, index, "new") if which else Finding(index, None, "gone")
