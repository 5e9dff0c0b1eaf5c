"""Lay out the ledger of memory."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sizer.model.ledger import Purpose, RegionPart, RegionUse, Share
from sizer.model.results import Change, RegionChange
from sizer.model.sizes import signed
from sizer.render.document import Bar, Block, Cell, Column, Line, Name, Part, Table, Tone, Toned

SHARES: tuple[Share, ...] = ("used", "reserved", "free")
_NEARLY_FULL = 0.95


def region_blocks(regions: Sequence[RegionUse], with_parts: bool = False) -> list[Block]:
    """A line for each region, and with `with_parts` one under it for each thing in it."""
    if not regions:
        return []
    lines: list[Line] = []
    for region in regions:
        figures = (f"{region.length:,}", f"{region.used:,}", f"{region.reserved:,}")
        free = Toned(f"{region.free:,}", "bad" if region.free < 0 else "plain")
        remark = () if with_parts else remark_on(region.parts, region.free, region.headroom)
        lines.append(Line((Name(region.name), *figures, free, (*_gauge(region), *remark))))
        if with_parts and any(part.kind is not Purpose.FREE for part in region.parts):
            lines += _part_lines(region.parts)
    return [Table(_columns(), tuple(lines))]


def changed_region_blocks(regions: Sequence[RegionChange]) -> list[Block]:
    """Head's figures for each region that changed, with the change beside them."""
    lines = [
        Line(
            (
                Name(region.name),
                *map(_changed, (region.length, region.used, region.reserved, region.free)),
                remark_on(region.parts, region.free.head, region.headroom.head, gap=""),
            )
        )
        for region in regions
        if region.has_changed
    ]
    return [Table(_columns(), tuple(lines))] if lines else []


def remark_on(
    parts: Sequence[RegionPart], free: int, headroom: int, gap: str = "  "
) -> tuple[Part, ...]:
    """What a reader must know before counting on the free bytes."""
    if free < 0:
        return (Toned(f"{gap}overrun", "bad"),)
    if fillers := [part.name for part in parts if part.is_filler]:
        return (f"{gap}free goes to ", Name(", ".join(dict.fromkeys(fillers))))
    return (f"{gap}room to grow: {headroom:,}",) if headroom != free else ()


def _columns() -> tuple[Column, ...]:
    return (Column("region"), *(Column(title, True) for title in ("length", *SHARES)), Column(""))


def _gauge(region: RegionUse) -> tuple[Part, ...]:
    share = 1 - region.free / region.length if region.length else 0
    tone: Tone = "bad" if region.free < 0 else "warn" if share >= _NEARLY_FULL else "good"
    return Bar(share, tone, gauge=True, width=10), f" {share:6.1%}"


def _part_lines(parts: Sequence[RegionPart]) -> Iterator[Line]:
    """Parts of one name are summed, at the place of the first."""
    sizes: Counter[tuple[str, Purpose, Share]] = Counter()
    for part in parts:
        sizes[part.name, part.kind, part.share] += part.bytes
    for (name, kind, share), size in sizes.items():
        figures = (f"{size:,}" if share == column else "" for column in SHARES)
        what = "" if kind in (Purpose.FREE, Purpose.PADDING, Purpose.TAKEN) else kind.value
        what += ", takes what is left" if what and share == "free" else ""
        yield Line((Name(name), "", *figures, Toned(what, "faint")), depth=1)


def _changed(change: Change) -> Cell:
    delta = signed(change.delta).removesuffix(" B")
    return f"{change.head:,} ({delta})" if change.delta else f"{change.head:,}"
