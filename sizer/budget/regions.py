"""What lies in each MEMORY region. This needs section headers only, never attribution."""

from collections.abc import Sequence
from dataclasses import dataclass

from sizer.model.elf import SHF_TLS
from sizer.model.errors import SizerError
from sizer.model.memory import Region
from sizer.model.sizes import align_up
from sizer.model.snapshot import Placed, Snapshot, Space
from sizer.model.suggestions import did_you_mean


@dataclass(frozen=True)
class Extent:
    """A section where it runs, or its load copy."""

    placed: Placed
    start: int

    @property
    def end(self) -> int:
        return self.start + self.placed.header.size

    @property
    def stored(self) -> bool:
        return self.placed.flash and self.start == self.placed.header.load_address


@dataclass(frozen=True)
class Use:
    region: Region
    extents: tuple[Extent, ...]

    @property
    def used(self) -> int:
        """From the first byte to the last, as the linker counts, but without a reserve."""
        taken = [extent for extent in self.extents if not extent.placed.reserve]
        return max(e.end for e in taken) - min(e.start for e in taken) if taken else 0

    @property
    def overrun(self) -> int:
        return max(0, max((extent.end for extent in self.extents), default=0) - self.region.end)

    @property
    def space(self) -> Space:
        """RAM if some section takes up RAM here, which a load copy does not."""
        running = (e.placed for e in self.extents if e.start == e.placed.header.address)
        return "ram" if any(placed.ram or placed.reserve for placed in running) else "flash"

    @property
    def stored(self) -> list[Extent]:
        return [extent for extent in self.extents if extent.stored]


def region_uses(snapshot: Snapshot, regions: Sequence[Region]) -> list[Use]:
    held: dict[Region, list[Extent]] = {region: [] for region in regions}
    for extent in _extents(snapshot):
        starts_in = [r for r in regions if r.origin <= extent.start < r.end]
        follows = [r for r, before in held.items() if before and _follows(extent, before[-1])]
        overflowing = [r for r in follows if held[r][-1].end > r.end]
        # Regions may overlap, and a section that fits one of them overruns none.
        fits = [r for r in starts_in if extent.end <= r.end]
        for region in overflowing or fits or starts_in or follows:
            held[region].append(extent)
    return [Use(region, tuple(extents)) for region, extents in held.items()]


def find_use(uses: Sequence[Use], name: str, source: str) -> Use:
    for spell in (str, str.lower):
        for use in uses:
            if spell(name) in map(spell, (use.region.name, *use.region.aliases)):
                return use
    names = [use.region.name for use in uses]
    raise SizerError(
        f'{source} has no region "{name}"',
        f"{did_you_mean(name, names)}Its regions are: {', '.join(names)}.",
    )


def _extents(snapshot: Snapshot) -> list[Extent]:
    extents = []
    for placed in snapshot.sections:
        header = placed.header
        if header.has_contents or not header.flags & SHF_TLS:
            extents.append(Extent(placed, header.address))
        if placed.flash and header.load_address != header.address:
            extents.append(Extent(placed, header.load_address))
    return sorted(extents, key=lambda extent: (extent.start, extent.end))


def _follows(extent: Extent, last: Extent) -> bool:
    return last.end <= extent.start <= align_up(last.end, max(extent.placed.header.align, 8))
