"""How the regions of memory changed between two builds."""

from sizer.model.ledger import RegionUse
from sizer.model.results import Change, RegionChange
from sizer.model.snapshot import Snapshot


def changed_regions(base: Snapshot, head: Snapshot) -> tuple[RegionChange, ...]:
    """Every region of either build, matched by name. One that a build lacks has zeros there."""
    before, after = ({r.name: r for r in side.ledger.regions} for side in (base, head))
    regions = after | {name: region for name, region in before.items() if name not in after}
    return tuple(_change(each, before.get(name), after.get(name)) for name, each in regions.items())


def _change(region: RegionUse, base: RegionUse | None, head: RegionUse | None) -> RegionChange:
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
