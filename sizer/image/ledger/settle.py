"""Bring a snapshot's charges, items and ledger in line with its plan."""

from collections.abc import Sequence
from hashlib import blake2b

from msgspec.structs import replace

from sizer.image.ledger.charges import charge, is_set_aside
from sizer.image.ledger.facts import ROUND
from sizer.image.ledger.regions import build_ledger
from sizer.image.repack import repacked, signed
from sizer.model.memory import MemoryPlan, Sizing
from sizer.model.snapshot import (
    STACK_AND_HEAP,
    UNATTRIBUTED,
    Basis,
    Detail,
    Evidence,
    Item,
    Kind,
    Placed,
    Snapshot,
    Span,
)


def settle(snapshot: Snapshot, plan: MemoryPlan | None = None) -> Snapshot:
    """Place the sections again, under `plan` or else under the snapshot's own."""
    plan = plan or snapshot.plan
    sections = charge(snapshot.sections, snapshot.target, snapshot.image.chip, plan)
    snapshot = replace(
        snapshot, sections=sections, regions=plan.regions, statements=plan.statements
    )
    snapshot = with_named_reserves(with_missing_items(snapshot))
    return replace(snapshot, ledger=build_ledger(snapshot))


def on_equal_terms(base: Snapshot, head: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Two builds, with what only one of them knows about memory applied to both."""
    base, head = _with_facts_from(base, head), _with_facts_from(head, base)
    return with_borrowed_names(base, head), with_borrowed_names(head, base)


def _with_facts_from(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    if Detail.PLACES in snapshot.lacks - other.lacks:
        snapshot = _loaded_like(snapshot, other)
    snapshot = signed(snapshot, other.target.signing)
    plan = snapshot.plan
    lies_in = (
        region.origin <= placed.header.address < region.end
        for region in other.regions
        for placed in snapshot.sections
    )
    if not plan.regions and any(lies_in):
        plan = other.plan
    counterparts = {placed.header.name: placed for placed in other.sections}
    sections = tuple(
        _sized_like(placed, counterparts.get(placed.header.name)) for placed in snapshot.sections
    )
    if plan == snapshot.plan and sections == snapshot.sections:
        return snapshot
    return settle(replace(snapshot, sections=sections), plan)


def _loaded_like(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Format 1 lacks the load addresses that only a place in armlink's one segment tells."""
    stored = [placed.header for placed in snapshot.sections if placed.flash]
    if not stored or any(header.load_address != header.address for header in stored):
        return snapshot
    first = min(stored, key=lambda header: header.offset)
    shift = first.address - first.offset
    copied = {
        header.name
        for header in (placed.header for placed in other.sections if placed.flash)
        if header.address != header.load_address == header.offset + shift
    }
    if not copied:
        return snapshot
    sections = tuple(
        replace(p, header=replace(p.header, load_address=p.header.offset + shift))
        if p.flash and p.header.name in copied
        else p
        for p in snapshot.sections
    )
    return settle(repacked(replace(snapshot, sections=sections), snapshot.name))


def _sized_like(placed: Placed, counterpart: Placed | None) -> Placed:
    """A section that kept its size is fixed. One that kept only its end takes the rest."""
    if not (
        counterpart and placed.bare and counterpart.bare and (placed.fills or counterpart.fills)
    ):
        return placed
    own, other = placed.header, counterpart.header
    if placed.fills and counterpart.fills:
        # Both are guesses, and a change of size alone confirms them.
        is_confirmed = own.size != other.size and own.end == other.end and not own.size % ROUND
        return replace(placed, sizing=Sizing.FILLS) if is_confirmed else placed
    fills = own.size != other.size and (placed.fills or own.end == other.end)
    if fills == placed.fills:
        return placed
    return replace(placed, sizing=Sizing.FILLS if fills else Sizing.FIXED)


# Keep a snapshot's items in step with what its sections are charged to.

_NO_BYTES = int.from_bytes(blake2b(digest_size=8).digest())  # an Item.digest


def with_missing_items(snapshot: Snapshot) -> Snapshot:
    """Give one item to each section that counts now and did not when it was measured."""
    cut = {item.section for item in snapshot.items}
    digest = _NO_BYTES if snapshot.sha256 else 0
    added = [
        Item(
            n, p.header.address, p.header.size, UNATTRIBUTED, Kind.VARIABLE, "anonymous", 0, digest
        )
        for n, p in enumerate(snapshot.sections)
        if (p.flash or p.ram) and n not in cut
    ]
    if not added:
        return snapshot
    spans = [
        Span(n, item.size, item.kind, UNATTRIBUTED, "", "", Evidence.NONE)
        for n, item in enumerate(added, len(snapshot.items))
    ]
    lines = snapshot.source.lines
    lines = replace(lines, first=lines.first + lines.first[-1:] * len(added))
    return replace(
        snapshot,
        items=snapshot.items + added,
        spans={basis: own + spans for basis, own in snapshot.spans.items()},
        source=replace(snapshot.source, lines=lines),
        fields=snapshot.fields and snapshot.fields + [()] * len(added),
    )


def with_named_reserves(snapshot: Snapshot) -> Snapshot:
    """A stack or heap of a fixed size counts in RAM, where it is neither padding nor unknown."""
    reserves = {
        n: placed.header.name
        for n, placed in enumerate(snapshot.sections)
        if placed.ram and is_set_aside(placed)
    }
    if not reserves:
        return snapshot
    items = [
        replace(item, name=reserves[item.section], kind=Kind.VARIABLE, origin="anonymous", shape=0)
        if item.section in reserves
        else item
        for item in snapshot.items
    ]

    def owned(spans: Sequence[Span]) -> list[Span]:
        return [
            Span(span.item, span.size, Kind.VARIABLE, STACK_AND_HEAP, "", "", Evidence.SYMBOL)
            if items[span.item].section in reserves
            else span
            for span in spans
        ]

    spans = {basis: owned(spans) for basis, spans in snapshot.spans.items()}
    return replace(snapshot, items=items, spans=spans)


def with_borrowed_names(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Format 1 has no names for an overlay that it left out. Take those of one of the same size."""
    if Detail.PLACES not in snapshot.lacks - other.lacks:
        return snapshot
    counterparts = {
        (p.header.name, p.header.size): n for n, p in enumerate(other.sections) if p.ram
    }
    # What `with_missing_items` has added comes last, has no shape, and is referred to by nothing.
    for index in reversed(range(len(snapshot.items))):
        item = snapshot.items[index]
        if item.shape or item.kind is not Kind.VARIABLE:
            break
        counterpart = counterparts.get((snapshot.sections[item.section].header.name, item.size))
        if item.name == UNATTRIBUTED and counterpart is not None:
            snapshot = _with_items_of(snapshot, index, other, counterpart)
    return snapshot


def _with_items_of(snapshot: Snapshot, index: int, other: Snapshot, section: int) -> Snapshot:
    """Put the items of the other build's section in the place of one item, and after the last."""
    item, count = snapshot.items[index], len(snapshot.items)
    theirs = [n for n, each in enumerate(other.items) if each.section == section]
    place = {n: count + order - 1 if order else index for order, n in enumerate(theirs)}
    shift = item.address - other.sections[section].header.address
    first, *rest = (
        replace(other.items[n], section=item.section, address=other.items[n].address + shift)
        for n in theirs
    )

    def spans(basis: Basis) -> list[Span]:
        kept = [span for span in snapshot.spans[basis] if span.item != index]
        lent = other.spans.get(basis) or other.spans["plain"]
        kept += [replace(span, item=place[span.item]) for span in lent if span.item in place]
        return sorted(kept, key=lambda span: span.item)

    items = [*snapshot.items[:index], first, *snapshot.items[index + 1 :], *rest]
    return replace(snapshot, items=items, spans={basis: spans(basis) for basis in snapshot.spans})
