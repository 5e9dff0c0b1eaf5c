"""Prove that two builds cost the same, or that they are the same program."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sizer.analysis.account import Accounts
from sizer.analysis.diff import changed_sizes, comparison_notes, image_change
from sizer.analysis.matching import Matching, match
from sizer.analysis.proof import residue
from sizer.analysis.proof.code import (
    Comparison,
    ItemChange,
    UndecidableError,
    compare_code,
    saved_without_code,
    side_of,
)
from sizer.analysis.report import describe
from sizer.analysis.selection import Names, Subject
from sizer.model.arrays import summed
from sizer.model.errors import SizerError
from sizer.model.results import Change, DiffRow, Level, Proof, Residue
from sizer.model.sizes import signed
from sizer.model.snapshot import Kind, Medium, Placed, Snapshot
from sizer.model.text import counted

_PASSED = {
    "size": "The image and every section are the same size.",
    "symbols": "The image, every section and every symbol and table are the same size.",
    "code": "The instructions and data are the same.",
    "bytes": "Every loaded byte is the same.",
}
_UNDECIDED = "Whether the code is the same cannot be decided."
_USE_RELOCATIONS = "Link both builds with --emit-relocs, which tells addresses from numbers."
_RESIZED = ("new", "gone", "size")
_SECTIONS_NAMED = 4


@dataclass(frozen=True)
class _Outcome:
    ok: bool
    summary: str
    residue: Sequence[Residue] = ()
    relaxed: Sequence[Residue] = ()
    notes: tuple[str, ...] = ()


def prove(base: Snapshot, head: Snapshot, level: Level, stamps: Sequence[str] = ()) -> Proof:
    """`stamps` are patterns for symbols whose contents may differ."""
    # An edited string has another name, but it is the same span.
    matching = match(base, head).then(
        lambda item, section, crate: (
            (section, item.kind, item.size, crate) if item.origin == "anonymous" else None
        )
    )
    sections = changed_sizes(_sizes(base), _sizes(head))
    image = image_change(base, head)
    if level == "code":
        outcome = _prove_code(matching, stamps)
    else:
        outcome = _prove_sizes(matching, level, stamps, _size_difference(sections, image))
    masked = (*dict.fromkeys(base.stamps + head.stamps), *stamps)
    accounts = None if outcome.ok else Accounts(matching)
    return Proof(
        ok=outcome.ok,
        level=level,
        base=describe(base),
        head=describe(head),
        base_sha256=base.sha256,
        head_sha256=head.sha256,
        masked={"bytes": masked, "code": ("addresses", "panic lines", *masked)}.get(level, ()),
        image=image,
        flash=Change.between(base.flash, head.flash),
        ram=Change.between(base.ram, head.ram),
        summary=outcome.summary,
        sections=sections,
        residue=residue.ranked(outcome.residue),
        relaxed=residue.ranked(outcome.relaxed),
        account=accounts.of("flash") if accounts else (),
        ram_account=accounts.of("ram") if accounts else (),
        notes=comparison_notes(matching) + outcome.notes,
    )


def _prove_code(matching: Matching, stamps: Sequence[str]) -> _Outcome:
    base, head = matching.base, matching.head
    comparison = _compared(matching, stamps)
    if comparison.is_equal:
        relaxed = residue.rows_of(
            matching, (ItemChange(*two, "relaxed") for two in comparison.relaxed)
        )
        return _Outcome(True, _PASSED["code"] + _cost_of_moving(base, head, relaxed), (), relaxed)
    rows = residue.rows_of(matching, residue.in_code(matching, comparison))
    rows += residue.outside_items(matching, comparison)
    lacking = [s.name for s in (base, head) if s.locals_discarded or s.calls_nameless_code]
    notes = tuple(
        f"{name} lacks some local symbols, so moved code may look edited." for name in lacking
    )
    if all(row.change == "undecided" for row in rows):
        is_relocated = all(side.loaded and side.loaded.relocated for side in (base, head))
        summary = _UNDECIDED if is_relocated else f"{_UNDECIDED} {_USE_RELOCATIONS}"
        return _Outcome(False, summary, rows, (), notes)
    return _Outcome(False, "The instructions or data differ.", rows, (), notes)


def _compared(matching: Matching, stamps: Sequence[str]) -> Comparison:
    base, head = matching.base, matching.head
    in_head = _stamped(head, stamps)
    in_base = {left for left, right in matching.pairs if right in in_head}
    return compare_code(side_of(base, in_base), side_of(head, in_head))


def _cost_of_moving(base: Snapshot, head: Snapshot, relaxed: Sequence[Residue]) -> str:
    if relaxed:
        count = counted(len(relaxed), "function")
        return f" The linker relaxed {count} differently."
    return " Only padding differs in size." if _sizes(base) != _sizes(head) else ""


def _prove_sizes(matching: Matching, level: Level, stamps: Sequence[str], grown: str) -> _Outcome:
    """The levels that ask for equal sizes. `grown` says how those of the sections differ."""
    base, head = matching.base, matching.head
    if level == "bytes" and (lacking := [side for side in (base, head) if not side.sha256]):
        raise saved_without_code(lacking[0])
    if not grown:
        _require_evidence(base, head, level)
    findings = residue.resized(matching) if level != "size" or grown else []
    if level != "bytes":
        rows = residue.rows_of(matching, findings)
        is_same = not (grown or rows)
        return _Outcome(is_same, _PASSED[level] if is_same else grown or _what_differs(rows), rows)

    findings += residue.rewritten(matching, _stamped(head, stamps))
    padding = [] if findings else residue.other_padding(base, head)
    if padding:
        return _Outcome(False, grown or _what_differs(padding), padding)
    if not (grown or findings or _layout(base) != _layout(head)):
        return _Outcome(True, _PASSED[level])
    try:
        comparison = _compared(matching, stamps)
    except UndecidableError as error:
        rows = residue.rows_of(matching, findings)
        notes = () if grown else (f"The code is not compared, because {error.message}.",)
        return _Outcome(False, grown or _what_differs(rows), rows, (), notes)
    findings = residue.explained(matching, findings, residue.in_code(matching, comparison))
    rows = [*residue.rows_of(matching, findings), *residue.outside_items(matching, comparison)]
    return _Outcome(False, grown or _what_differs(rows, comparison.is_equal), rows)


def _sections(snapshot: Snapshot) -> list[Placed]:
    return [p for p in snapshot.sections if p.medium is not Medium.NONE and not p.left_out]


def _sizes(snapshot: Snapshot) -> Counter[str]:
    return summed((placed.header.name, placed.header.size) for placed in _sections(snapshot))


def _layout(snapshot: Snapshot) -> list[tuple[str, int, int]]:
    headers = (placed.header for placed in _sections(snapshot))
    return [("", snapshot.entry, 0), *((h.name, h.address, h.load_address) for h in headers)]


def _require_evidence(base: Snapshot, head: Snapshot, level: Level) -> None:
    """A proof must not pass only because something could not be seen."""
    # Sections of the same sizes at the same addresses give the same image on any chip.
    if image_change(base, head) is None and _layout(base)[1:] != _layout(head)[1:]:
        raise SizerError(
            f"the sections of {head.name} have moved, and without the chip its image is unknown",
            "Name the chip with --chip.",
        )
    stripped = [side for side in (base, head) if side.is_stripped]
    unequal = residue.stored_sections(head).keys() - residue.equal_sections(base, head)
    if level == "symbols" and stripped and unequal:
        raise SizerError(
            f"{stripped[0].name} is stripped, so its symbols cannot be compared",
            "Keep its symbols, or prove at the size or bytes level.",
        )


def _stamped(snapshot: Snapshot, patterns: Sequence[str]) -> set[int]:
    """The symbols that the patterns name, and their text."""
    if not patterns:
        return set()
    items, graph, names = snapshot.items, snapshot.graph, Names(snapshot)
    found: set[int] = set()
    for pattern in patterns:
        named = {span.item for span in names.select(Subject.SYMBOL, pattern)}
        if not named:
            raise SizerError(
                f'{snapshot.name} has no symbol "{pattern}" to mask as a stamp',
                "`sizer report --by symbol` lists the names.",
            )
        # A &str or char * stamp keeps its text elsewhere.
        rows = (row for n in named if items[n].kind != Kind.CODE for row in graph.rows_from(n))
        pointed_at = (graph.targets[row] for row in rows if not graph.possible[row])
        found.update(named, (t for t in pointed_at if items[t].origin == "anonymous"))
    return found


def _size_difference(sections: Sequence[DiffRow], image: Change | None) -> str:
    if sections:
        named = sections[:_SECTIONS_NAMED]
        listed = ", ".join(f"{row.name} {signed(row.delta)}" for row in named)
        return f"Sections differ in size: {listed}{', and more' if named != sections else ''}."
    if image and image.delta:
        return f"The sections are the same size, but the image differs by {signed(image.delta)}."
    return ""


def _what_differs(rows: Sequence[Residue], same_code: bool = False) -> str:
    changes = {row.change for row in rows}
    if not changes.isdisjoint(_RESIZED):
        return "The sections are the same size, but what they hold is not."
    if "content" in changes:
        return "All sizes are the same, but contents differ."
    if not same_code:
        return "All sizes are the same, but whether only addresses moved cannot be decided."
    if changes == {"line numbers"}:
        return "Only panic line numbers moved."
    return f"Only addresses{' and panic line numbers' if 'line numbers' in changes else ''} moved."
