"""What changed between two builds, and who owns the change."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from sizer.analysis.account import Accounts, cut_account
from sizer.analysis.dimensions import field_notes, members_differ, with_same_types
from sizer.analysis.lines import SourceLines, aligned_lines, line_notes, wants_lines
from sizer.analysis.matching import Matching, match
from sizer.analysis.report import (
    MUCH_UNATTRIBUTED,
    coverage,
    describe,
    notes_of,
    section_sizes,
    ways_to_more,
)
from sizer.analysis.tally import GroupedSpans, cut, diff_rows, group_spans, ranked
from sizer.model.ledger import RegionUse
from sizer.model.results import Change, Diff, DiffRow, RegionChange
from sizer.model.snapshot import NO_OWNER, UNATTRIBUTED, Kind, Snapshot, Span
from sizer.model.source import SourceMap
from sizer.model.view import View


def diff(base: Snapshot, head: Snapshot, view: View) -> Diff:
    return diff_of(match(base, head), view)


def diff_of(matching: Matching, view: View) -> Diff:
    """For several views of one pair, call `match` once and this for each."""
    base, head = matching.base, matching.head
    covered = coverage(head, head.spans[matching.basis], view.space)
    accounts = Accounts(matching)
    return Diff(
        image=image_change(base, head),
        flash=Change.between(base.flash, head.flash),
        ram=Change.between(base.ram, head.ram),
        reserves={
            name: Change.between(base.reserves.get(name, 0), head.reserves.get(name, 0))
            for name in sorted({*base.reserves, *head.reserves})
        },
        regions=changed_regions(base, head),
        base=describe(base),
        head=describe(head),
        space=view.space,
        by=view.by,
        coverage=covered,
        settings=accounts.settings.changes,
        sections=changed_sizes(section_sizes(base, view.space), section_sizes(head, view.space)),
        account=accounts.of(view.space),
        ram_account=accounts.of("ram") if view.space == "flash" else (),
        rows=changed_rows(matching, view),
        same_contents=accounts.same_contents,
        notes=comparison_notes(matching)
        + accounts.settings.notes
        + (ways_to_more(head, covered, view.space) if _is_much_unowned(matching) else ())
        + field_notes(view.by, base, head)
        + line_notes(view.by, base, head),
    )


def _is_much_unowned(matching: Matching) -> bool:
    """Of the bytes of flash that came, went or changed."""
    base, head = matching.base, matching.head
    changed: Counter[str] = Counter()
    for side, crates, alone in (
        (base, matching.base_crates, matching.gone),
        (head, matching.head_crates, matching.new),
    ):
        for item in alone:
            changed[crates[item]] += _in_flash(side, item)
    for old, new in matching.statuses:
        changed[matching.head_crates[new]] += abs(_in_flash(head, new) - _in_flash(base, old))
    return changed[UNATTRIBUTED] > changed.total() * MUCH_UNATTRIBUTED


def _in_flash(snapshot: Snapshot, index: int) -> int:
    item = snapshot.items[index]
    return item.size if snapshot.sections[item.section].counts_in("flash") else 0


def cut_diff(whole: Diff, top: int | None) -> Diff:
    if not top:
        return whole
    return replace(
        whole,
        account=cut_account(whole.account, top),
        ram_account=cut_account(whole.ram_account, top),
        rows=cut(whole.rows, top),
    )


def image_change(base: Snapshot, head: Snapshot) -> Change | None:
    if base.image.length is None or head.image.length is None:
        return None
    return Change.between(base.image.length, head.image.length)


def changed_sizes(base: Mapping[str, int], head: Mapping[str, int]) -> tuple[DiffRow, ...]:
    sizes = ((name, base.get(name, 0), head.get(name, 0)) for name in {*base, *head})
    return ranked(DiffRow(name, old, new, new - old, ()) for name, old, new in sizes if old != new)


def changed_rows(matching: Matching, view: View) -> tuple[DiffRow, ...]:
    before, after, *same = sides_of(matching, view)
    return diff_rows(before, after, same, view)


def sides_of(
    matching: Matching, view: View
) -> tuple[GroupedSpans, GroupedSpans, GroupedSpans, GroupedSpans]:
    """What may differ, in base and in head. Then what is in both, as base and as head label it."""
    base, head = matching.base, matching.head
    if "dwarf" not in matching.basis:  # or only one side's tasks would get a row each
        base, head = (replace(side, source=SourceMap()) for side in (base, head))
    by_base, by_head = _unchanged(matching)
    if view.has_fields:
        base, head = with_same_types(base, head)
        by_base = {a: b for a, b in by_base.items() if not members_differ(base, a, head, b)}
        by_head = {b: a for b, a in by_head.items() if not members_differ(base, a, head, b)}
    before, same_as_base = _divide(base.spans[matching.basis], by_base, by_head.values())
    after, same_as_head = _divide(head.spans[matching.basis], by_head, by_base.values())

    changed = (pair for pair in matching.pairs if pair[0] not in by_base and pair[1] not in by_head)
    old, new = aligned_lines(base, head, changed) if wants_lines(view.by) else (None, None)

    def side(snapshot: Snapshot, spans: list[Span], lines: SourceLines | None) -> GroupedSpans:
        return GroupedSpans(snapshot, group_spans(snapshot, spans, view, lines))

    same = (side(base, same_as_base, old), side(head, same_as_head, new))
    return side(base, before, old), side(head, after, new), *same


def _unchanged(matching: Matching) -> tuple[dict[int, int], dict[int, int]]:
    """Pairs that only moved or changed name or owner, split by the side that labels both.

    One set of labels for both sides is what keeps a change of owner from showing as growth. The
    choice is the same whichever side is base: a crate before [shared], then the first by name.
    """
    base, head = matching.base, matching.head
    base_owners, head_owners = (_owners(side, side.spans[matching.basis]) for side in (base, head))
    by_base, by_head = {}, {}
    for left, right in matching.pairs:
        old, new = base.items[left], head.items[right]
        if status := matching.statuses.get((left, right)):
            # Under one name, other contents may hold other inlined code, which is a real change.
            is_rewritten = old.name == new.name and old.kind == Kind.CODE
            if status.resized or status.moved or is_rewritten:
                continue
        if (base_owners[left], old.name, old.address) < (head_owners[right], new.name, new.address):
            by_base[left] = right
        else:
            by_head[right] = left
    return by_base, by_head


def _owners(snapshot: Snapshot, spans: Sequence[Span]) -> list[tuple[object, ...]]:
    owners: list[tuple[object, ...]] = [()] * len(snapshot.items)
    for span in spans:
        crate = span.crate
        owners[span.item] += (
            crate in NO_OWNER,
            crate,
            span.module,
            span.file,
            span.kind,
            span.size,
        )
    return owners


def _divide(
    spans: Sequence[Span], labelling: Mapping[int, int], labelled: Iterable[int]
) -> tuple[list[Span], list[Span]]:
    unchanged = {*labelling, *labelled}
    return (
        [span for span in spans if span.item not in unchanged],
        [span for span in spans if span.item in labelling],
    )


def comparison_notes(matching: Matching) -> tuple[str, ...]:
    base, head = matching.base, matching.head
    notes = list(notes_of(base, head))
    for evidence, word in (("dwarf", "DWARF"), ("map", "a map")):
        having = [side for side in (base, head) if evidence in side.basis]
        if len(having) == 1:
            side = "base" if having[0] is base else "head"
            notes.append(f"Only {side} has {word}, so it is not used for either side.")
    if (
        "archives" not in matching.basis
        and "map" not in matching.basis
        and (base.archives or head.archives)
    ):
        notes.append(
            f"Only {'base' if base.archives else 'head'} was measured beside its archives, "
            "so they are not used for either side."
        )
    if base.toolchain != head.toolchain and base.toolchain and head.toolchain:
        old, new = (
            "; ".join(tool for tool in one.toolchain if tool not in other.toolchain)
            or "nothing else"
            for one, other in ((base, head), (head, base))
        )
        notes.append(f"The toolchains differ, which changes sizes: base has {old}, head has {new}.")
    if _are_one_source(base, head) and (base.flash, base.ram) != (head.flash, head.ram):
        notes.append(
            "Both are builds of one commit, so the change is not in the source. Were they "
            "configured alike? A build folder can hold options that the build command lacks."
        )
    if base.target.machine != head.target.machine:
        notes.append(f"Base is for {base.target.machine}, and head for {head.target.machine}.")
    elif base.target.core and head.target.core and base.target.core != head.target.core:
        notes.append(f"Base is for {base.target.core}, and head for {head.target.core}.")
    elif base.image.length and head.image.length and _packing(base) != _packing(head):
        notes.append("The images are packed differently, so their lengths compare badly.")
    return tuple(notes)


def _are_one_source(base: Snapshot, head: Snapshot) -> bool:
    if base.edited or head.edited or not (base.commit and head.commit):
        return False
    return base.commit.id == head.commit.id and base.features == head.features


def _packing(snapshot: Snapshot) -> tuple[str | None, ...]:
    return snapshot.image.format, snapshot.image.chip, snapshot.image.packer


def changed_regions(base: Snapshot, head: Snapshot) -> tuple[RegionChange, ...]:
    """Every region of either build, matched by name. One that a build lacks has zeros there."""
    before, after = ({r.name: r for r in side.ledger.regions} for side in (base, head))
    regions = after | {name: region for name, region in before.items() if name not in after}
    return tuple(
        _region_change(each, before.get(name), after.get(name)) for name, each in regions.items()
    )


def _region_change(
    region: RegionUse, base: RegionUse | None, head: RegionUse | None
) -> RegionChange:
    def of(figure: str) -> Change:
        return Change.between(getattr(base, figure, 0), getattr(head, figure, 0))

    return RegionChange(
        name=region.name,
        start=region.start,
        length=of("length"),
        used=of("used"),
        reserved=of("reserved"),
        free=of("free"),
        headroom=of("headroom"),
        space=region.space,
        parts=head.parts if head else (),
    )
