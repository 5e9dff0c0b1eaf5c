"""Prove that two builds cost the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sizer.analysis.causes import find_causes
from sizer.analysis.diff import changed_sizes, comparison_notes, image_change
from sizer.analysis.graph import successors
from sizer.analysis.matching import Matching, match
from sizer.analysis.report import describe
from sizer.model.errors import SizerError
from sizer.model.names import name_pattern
from sizer.model.results import Change, Difference, DiffRow, Level, Proof, Residue
from sizer.model.sizes import signed
from sizer.model.snapshot import PADDING, Item, Kind, Snapshot

_PASSED = {
    "size": "The image and every section are the same size.",
    "symbols": "The image, every section and every symbol and table are the same size.",
    "bytes": "Every loaded byte is the same.",
}
_RESIZED = ("new", "gone", "size")


def prove(base: Snapshot, head: Snapshot, level: Level, stamps: Sequence[str] = ()) -> Proof:
    """`stamps` are patterns for symbols whose contents may differ at the `bytes` level."""
    # An edited string has another name, but it is the same span.
    matching = match(base, head).then(
        lambda item, section, crate: (
            (section, item.kind, item.size, crate) if item.origin == "anonymous" else None
        )
    )
    sections = changed_sizes(_sizes(base), _sizes(head))
    image = image_change(base, head)
    same_size = not sections and not (image and image.delta)
    if same_size:
        _require_evidence(base, head, level)
    stamped = _stamped(head, stamps) if level == "bytes" else set()
    residue = _residue(matching, level, stamped) if level != "size" or not same_size else ()
    moved = level == "bytes" and _layout(base) != _layout(head)
    ok = same_size and not residue and not moved
    masked = (*dict.fromkeys(base.stamps + head.stamps), *stamps) if level == "bytes" else ()
    return Proof(
        ok=ok,
        level=level,
        base=describe(base),
        head=describe(head),
        base_sha256=base.sha256,
        head_sha256=head.sha256,
        masked=masked,
        image=image,
        flash=Change.between(base.flash, head.flash),
        ram=Change.between(base.ram, head.ram),
        summary=_PASSED[level] if ok else _what_differs(sections, image, residue),
        sections=sections,
        residue=residue,
        causes=() if ok else find_causes(matching, "flash"),
        notes=comparison_notes(matching),
    )


def _sizes(snapshot: Snapshot) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for placed in snapshot.sections:
        if placed.flash or placed.ram or placed.reserve:
            sizes[placed.header.name] += placed.header.size
    return sizes


def _layout(snapshot: Snapshot) -> list[tuple[str, int, int]]:
    headers = (placed.header for placed in snapshot.sections if placed.flash or placed.ram)
    return [("", snapshot.entry, 0), *((h.name, h.address, h.load_address) for h in headers)]


def _require_evidence(base: Snapshot, head: Snapshot, level: Level) -> None:
    """A proof must not pass only because something could not be seen."""
    # Sections of the same sizes at the same addresses give the same image on any chip.
    if image_change(base, head) is None and _layout(base)[1:] != _layout(head)[1:]:
        raise SizerError(
            f"the sections of {head.name} have moved, and without the chip its image is unknown",
            "Name the chip with --chip.",
        )
    if level == "bytes" and not (base.sha256 and head.sha256):
        raise SizerError(f"{base.name} or {head.name} was measured without digests")
    stripped = [side for side in (base, head) if side.is_stripped]
    if level == "symbols" and stripped and not _equal_sections(base, head) >= set(_stored(head)):
        raise SizerError(
            f"{stripped[0].name} is stripped, so its symbols cannot be compared",
            "Keep its symbols, or prove at the size or bytes level.",
        )


def _stored(snapshot: Snapshot) -> dict[str, tuple[int, int]]:
    return {p.header.name: (p.header.address, p.digest) for p in snapshot.sections if p.flash}


def _equal_sections(base: Snapshot, head: Snapshot) -> set[str]:
    if not (base.sha256 and head.sha256):
        return set()
    names = Counter(placed.header.name for placed in head.sections)
    return {name for name, _ in _stored(base).items() & _stored(head).items() if names[name] == 1}


def _stamped(snapshot: Snapshot, patterns: Sequence[str]) -> set[int]:
    items, edges = snapshot.items, successors(snapshot.graph)
    found: set[int] = set()
    for pattern in patterns:
        matches = name_pattern(pattern).match
        named = [n for n, item in enumerate(items) if any(map(matches, (item.name, *item.aliases)))]
        if not named:
            raise SizerError(
                f'{snapshot.name} has no symbol "{pattern}" to mask as a stamp',
                "`sizer report --by symbol` lists the names.",
            )
        # A &str or char * stamp keeps its text elsewhere.
        pointed_at = (t for n in named if items[n].kind != Kind.CODE for t in edges.get(n, ()))
        found.update(named, (t for t in pointed_at if items[t].origin == "anonymous"))
    return found


def _residue(matching: Matching, level: Level, stamped: set[int]) -> tuple[Residue, ...]:
    # Where the bytes are equal, a difference could only be in how sizer cut or named them.
    equal = _equal_sections(matching.base, matching.head)
    if matching.base.is_stripped or matching.head.is_stripped:
        equal |= {p.header.name for p in matching.head.sections if not p.flash}
    totals: dict[tuple[str, str, str, Difference], list[int]] = defaultdict(lambda: [0, 0])
    for crate, section, old, new, change in _differences(matching, level, stamped):
        item = new or old
        if item and section not in equal:
            sizes = totals[crate, item.name, section, change]
            sizes[0] += old.size if old else 0
            sizes[1] += new.size if new else 0
    rows = [
        Residue(crate, name, section, before, after, change)
        for (crate, name, section, change), (before, after) in totals.items()
    ]
    if level == "bytes" and not rows:
        rows = _padding(matching.base, matching.head)
    return tuple(sorted(rows, key=lambda r: (-abs(r.head - r.base), r.crate, r.name, r.change)))


def _differences(
    matching: Matching, level: Level, stamped: set[int]
) -> Iterator[tuple[str, str, Item | None, Item | None, Difference]]:
    base, head = matching.base, matching.head

    def section(snapshot: Snapshot, item: Item) -> str:
        return snapshot.sections[item.section].header.name

    for index in matching.gone:
        item = base.items[index]
        yield matching.base_crates[index], section(base, item), item, None, "gone"
    for index in matching.new:
        item = head.items[index]
        yield matching.head_crates[index], section(head, item), None, item, "new"

    edges = successors(head.graph)
    moved = {r for left, r in matching.pairs if base.items[left].address != head.items[r].address}
    for left, right in matching.pairs:
        old, new = base.items[left], head.items[right]
        change: Difference
        if old.size != new.size:
            change = "size"
        elif level != "bytes" or (
            (old.digest == new.digest or right in stamped) and right not in moved
        ):
            continue
        elif old.digest != new.digest and old.shape != new.shape and right not in stamped:
            change = "content"
        elif right in moved or not moved.isdisjoint(edges.get(right, ())):
            change = "addresses"
        else:
            change = "line numbers" if new.kind == Kind.PANIC_LOCATION else "content"
        yield matching.head_crates[right], section(head, new), old, new, change


def _padding(base: Snapshot, head: Snapshot) -> list[Residue]:
    old, new = (
        {
            (s.sections[i.section].header.name, i.address, i.size, i.digest)
            for i in s.items
            if i.kind == Kind.PADDING
        }
        for s in (base, head)
    )
    equal = _equal_sections(base, head)
    names = sorted({name for name, *_ in old ^ new if name in _stored(head)} - equal)
    return [Residue(PADDING, PADDING, name, 0, 0, "content") for name in names]


def _what_differs(
    sections: Sequence[DiffRow], image: Change | None, residue: Sequence[Residue]
) -> str:
    changes = {row.change for row in residue}
    if sections:
        listed = ", ".join(f"{row.name} {signed(row.delta)}" for row in sections[:4])
        return f"Sections differ in size: {listed}{', and more' * (len(sections) > 4)}."
    if image and image.delta:
        return f"The sections are the same size, but the image differs by {signed(image.delta)}."
    if not changes.isdisjoint(_RESIZED):
        return "The sections are the same size, but what they hold is not."
    if "content" in changes:
        return "All sizes are the same, but contents differ."
    if changes == {"line numbers"}:
        return "Only panic line numbers moved."
    return f"Only addresses{' and panic line numbers' * ('line numbers' in changes)} moved."
