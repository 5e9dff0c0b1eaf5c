"""Bring a snapshot's charges and ledger in line with its plan."""

from collections.abc import Sequence
from hashlib import blake2b

from msgspec.structs import replace

from sizer.image.ledger.charges import charge, is_set_aside
from sizer.image.ledger.regions import draw_up
from sizer.model.memory import Plan, Sizing
from sizer.model.snapshot import (
    STACK_AND_HEAP,
    UNATTRIBUTED,
    Evidence,
    Item,
    Kind,
    Placed,
    Snapshot,
    Span,
)

_NO_BYTES = int.from_bytes(blake2b(digest_size=8).digest())  # an Item.digest


def settle(snapshot: Snapshot, plan: Plan | None = None) -> Snapshot:
    """Place the sections again, under `plan` or else under the snapshot's own."""
    plan = plan or snapshot.plan
    sections = charge(snapshot.sections, snapshot.target, snapshot.image.chip, plan)
    snapshot = replace(
        snapshot, sections=sections, regions=plan.regions, statements=plan.statements
    )
    snapshot = _with_named_reserves(_with_missing_items(snapshot))
    return replace(snapshot, ledger=draw_up(snapshot))


def on_equal_terms(base: Snapshot, head: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Two builds, with what only one of them knows about memory applied to both."""
    return _informed(base, head), _informed(head, base)


def _informed(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    plan = snapshot.plan
    lies_in = (
        region.origin <= placed.header.address < region.end
        for region in other.regions
        for placed in snapshot.sections
    )
    if not plan.regions and any(lies_in):
        plan = other.plan
    twins = {placed.header.name: placed for placed in other.sections}
    sections = tuple(
        _sized_like(placed, twins.get(placed.header.name)) for placed in snapshot.sections
    )
    if plan == snapshot.plan and sections == snapshot.sections:
        return snapshot
    return settle(replace(snapshot, sections=sections), plan)


def _sized_like(placed: Placed, twin: Placed | None) -> Placed:
    """A section that kept its size is fixed. One that kept only its end takes the rest."""
    if not (twin and placed.bare and twin.bare and placed.fills != twin.fills):
        return placed
    own, other = placed.header, twin.header
    fills = own.size != other.size and (placed.fills or own.end == other.end)
    if fills == placed.fills:
        return placed
    return replace(placed, sizing=Sizing.FILLS if fills else Sizing.FIXED)


def _with_missing_items(snapshot: Snapshot) -> Snapshot:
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


def _with_named_reserves(snapshot: Snapshot) -> Snapshot:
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
