"""Find the region of a script that each section runs in, and the one that it is loaded from."""

from collections.abc import Sequence

from msgspec import Struct

from sizer.model.memory import Plan, Region, Statement
from sizer.model.sizes import align_up
from sizer.model.snapshot import Medium, Placed

# Scripts align to this much without telling the section's header.
_LEAST_ALIGNMENT = 8


class Spot(Struct, frozen=True):
    """A section where it runs, or the copy that it is loaded from."""

    index: int  # into the snapshot's sections
    start: int
    end: int
    align: int
    is_copy: bool
    statement: Statement

    @property
    def key(self) -> tuple[int, bool]:
        return self.index, self.is_copy

    def follows(self, end: int) -> bool:
        """Whether no more than alignment lies between `end` and this."""
        return end <= self.start <= align_up(end, max(self.align, _LEAST_ALIGNMENT))


Homes = dict[tuple[int, bool], Region]  # by Spot.key


def spots_of(sections: Sequence[Placed], plan: Plan) -> list[Spot]:
    """By address. Placeholders have none."""
    statements = {statement.section: statement for statement in plan.statements}
    spots = []
    for index, placed in enumerate(sections):
        header = placed.header
        if placed.medium is Medium.NONE:
            continue
        statement = statements.get(header.name) or Statement(header.name)
        spots.append(Spot(index, header.address, header.end, header.align, False, statement))
        if header.has_contents and header.load_address != header.address:
            start = header.load_address
            spots.append(Spot(index, start, start + header.size, header.align, True, statement))
    return sorted(spots, key=lambda spot: (spot.start, spot.end))


def find_homes(spots: Sequence[Spot], regions: Sequence[Region]) -> Homes:
    """A spot that is in no region is left out. One that has run over a region's end is in it."""
    by_name = {name: region for region in regions for name in (*region.aliases, region.name)}
    homes: Homes = {}
    for run in _runs(spots):
        before: Region | None = None
        reached = run[0].start
        for spot in run:
            told = spot.statement
            named = by_name.get(told.load_region if spot.is_copy else told.region)
            if named and (_holds(named, spot.start) or named is before):
                home: Region | None = named
            elif before and reached > before.end:
                home = before
            else:
                home = _by_address(spot, run[-1].end, before, regions)
            if home:
                homes[spot.key] = home
            before, reached = home, max(reached, spot.end)
    return homes


def _runs(spots: Sequence[Spot]) -> list[list[Spot]]:
    runs: list[list[Spot]] = []
    end = 0
    for spot in spots:
        if not runs or not (spot.start < end or spot.follows(end)):
            runs.append([])
        runs[-1].append(spot)
        end = max(end, spot.end)
    return runs


def _holds(region: Region, address: int) -> bool:
    return region.origin <= address < region.end


def _by_address(
    spot: Spot, run_end: int, before: Region | None, regions: Sequence[Region]
) -> Region | None:
    """Regions may overlap. The linker fills one from its origin, so that one is the likeliest."""
    holding = [region for region in regions if _holds(region, spot.start)]
    opened = [region for region in holding if spot.follows(region.origin)]
    if before in holding and not any(spot.end <= region.end for region in opened):
        return before
    if before and not opened and not spot.statement.pinned:
        return before  # it was pushed out of that region, whatever lies beyond
    return min(
        opened or holding,
        key=lambda region: (spot.end > region.end, run_end > region.end, region.length),
        default=None,
    )
