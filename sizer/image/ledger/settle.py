"""Bring a snapshot's charges and ledger in line with its plan."""

from msgspec.structs import replace

from sizer.image.ledger.charges import charge
from sizer.image.ledger.facts import ROUND
from sizer.image.ledger.items import with_borrowed_names, with_missing_items, with_named_reserves
from sizer.image.ledger.regions import draw_up
from sizer.image.repack import repacked, signed
from sizer.model.memory import Plan, Sizing
from sizer.model.snapshot import (
    Placed,
    Snapshot,
)


def settle(snapshot: Snapshot, plan: Plan | None = None) -> Snapshot:
    """Place the sections again, under `plan` or else under the snapshot's own."""
    plan = plan or snapshot.plan
    sections = charge(snapshot.sections, snapshot.target, snapshot.image.chip, plan)
    snapshot = replace(
        snapshot, sections=sections, regions=plan.regions, statements=plan.statements
    )
    snapshot = with_named_reserves(with_missing_items(snapshot))
    return replace(snapshot, ledger=draw_up(snapshot))


def on_equal_terms(base: Snapshot, head: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Two builds, with what only one of them knows about memory applied to both."""
    base, head = _informed(base, head), _informed(head, base)
    return with_borrowed_names(base, head), with_borrowed_names(head, base)


def _informed(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    if snapshot.format < other.format:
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
    twins = {placed.header.name: placed for placed in other.sections}
    sections = tuple(
        _sized_like(placed, twins.get(placed.header.name)) for placed in snapshot.sections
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


def _sized_like(placed: Placed, twin: Placed | None) -> Placed:
    """A section that kept its size is fixed. One that kept only its end takes the rest."""
    if not (twin and placed.bare and twin.bare and (placed.fills or twin.fills)):
        return placed
    own, other = placed.header, twin.header
    if placed.fills and twin.fills:
        # Both are guesses, and a change of size alone confirms them.
        is_confirmed = own.size != other.size and own.end == other.end and not own.size % ROUND
        return replace(placed, sizing=Sizing.FILLS) if is_confirmed else placed
    fills = own.size != other.size and (placed.fills or own.end == other.end)
    if fills == placed.fills:
        return placed
    return replace(placed, sizing=Sizing.FILLS if fills else Sizing.FIXED)
