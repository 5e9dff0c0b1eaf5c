"""The memory map: each region as a bar from its first address to its last."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.patches import Rectangle

from sizer.model.arrays import summed
from sizer.model.ledger import Purpose, RegionPart, RegionUse
from sizer.model.results import Report
from sizer.model.sizes import exact, round_size
from sizer.render.charts.sheet import (
    CAUTION,
    GRID,
    GROWTH,
    HEADER,
    INK,
    INNER,
    MARGIN,
    MUTED,
    NEUTRAL,
    PALE,
    PLAIN,
    SAVING,
    SMALL,
    STRONG,
    WIDTH,
    Pen,
    Sheet,
)

_MAX_REGIONS = 16
_MAX_PARTS = 400  # of a region; the smaller ones beyond these are too thin to see
_MAX_LISTED = 12
_COLUMNS = 3
_TITLE, _BAR, _ADDRESSES, _LINE, _GAP, _LEGEND = 0.26, 0.4, 0.26, 0.19, 0.22, 0.4
_LISTED = Pen(8.5, code=True)
_COLOURS = {
    Purpose.CODE: SAVING,
    Purpose.DATA: PALE,
    Purpose.PADDING: MUTED,
    Purpose.STACK: CAUTION,
    Purpose.HEAP: "#009e73",
    Purpose.STORAGE: "#cc79a7",
    Purpose.TAKEN: NEUTRAL,
    Purpose.FREE: GRID,
}


@dataclass(frozen=True)
class _LegendEntry:
    name: str
    colour: str
    size: int


def draw_memory_map(report: Report) -> Sheet:
    """The report must have regions."""
    filled = [region for region in report.regions if region.occupied] or list(report.regions)
    shown = sorted(filled, key=lambda region: region.free >= 0)[:_MAX_REGIONS]
    subtitle = "Each region from its first address to its last"
    if any(part.is_filler for region in shown for part in region.parts):
        subtitle += ". What is hatched takes the free bytes"
    if left_out := len(report.regions) - len(shown):
        subtitle += f". Left out: {left_out:,}" + (" empty" if len(filled) <= len(shown) else "")
    heights = [_height(region) for region in shown]
    sheet = Sheet(HEADER + sum(heights) + _LEGEND, f"Memory of {report.build.name}", subtitle)
    top = HEADER
    for region, height in zip(shown, heights, strict=True):
        _draw_heading(sheet, top, region)
        _draw_bar(sheet, top + _TITLE, region)
        _draw_entries(sheet, top + _TITLE + _BAR + _ADDRESSES, _entries(region))
        top += height
    kinds = {part.kind for region in shown for part in region.parts} - {Purpose.PADDING}
    sheet.legend(top + 0.1, {kind.value: c for kind, c in _COLOURS.items() if kind in kinds})
    return sheet


def _height(region: RegionUse) -> float:
    return _TITLE + _BAR + _ADDRESSES + _LINE * _lines(len(_entries(region))) + _GAP


def _lines(entries: int) -> int:
    return -(-entries // _COLUMNS)


def _entries(region: RegionUse) -> list[_LegendEntry]:
    """The largest parts by address, and one entry for the rest."""
    sizes = summed(((part.name, part.kind), part.bytes) for part in region.parts)
    largest = dict(sizes.most_common(_MAX_LISTED - (len(sizes) > _MAX_LISTED)))
    entries = [
        _LegendEntry(key[0], _COLOURS[key[1]], size)
        for key, size in sizes.items()
        if key in largest
    ]
    if rest := [size for key, size in sizes.items() if key not in largest]:
        entries.append(_LegendEntry(f"{len(rest):,} more", "white", sum(rest)))
    return entries


def _draw_heading(sheet: Sheet, top: float, region: RegionUse) -> None:
    middle = top + _TITLE / 2 - 0.03
    sheet.write(MARGIN, middle, f"{region.name}, {round_size(region.length)}", STRONG, INNER * 0.4)
    room = f"{exact(abs(region.free))} {'over' if region.free < 0 else 'free'}"
    figures = f"{exact(region.used)} used, {exact(region.reserved)} reserved, {room}"
    pen = STRONG.inked(GROWTH) if region.free < 0 else PLAIN
    sheet.write(WIDTH - MARGIN, middle, figures, pen, INNER * 0.58, "right")


def _draw_bar(sheet: Sheet, top: float, region: RegionUse) -> None:
    reach = max([region.length, *(part.end - region.start for part in region.parts), 1])
    axes = sheet.plot(MARGIN, top, INNER, _BAR)
    axes.set_axis_off()
    axes.set(xlim=(0, 1), ylim=(0, 1))
    for part in sorted(region.parts, key=lambda part: -part.bytes)[:_MAX_PARTS]:
        left, width = (part.start - region.start) / reach, part.bytes / reach
        axes.add_patch(_patch(part, left, width))
        pen = _LISTED.inked("white" if part.kind is Purpose.CODE else INK)
        if pen.width(part.name) + 0.1 < width * INNER:
            x = MARGIN + (left + width / 2) * INNER
            sheet.write(x, top + _BAR / 2, part.name, pen, align="center")
    end = region.length / reach
    if reach > region.length:
        over = Rectangle((end, 0), 1 - end, 1, fill=False, color=GROWTH, hatch="////", linewidth=0)
        axes.add_patch(over)
        axes.axvline(end, color=GROWTH, linewidth=1.5, clip_on=False)
    below = top + _BAR + 0.11
    sheet.write(MARGIN, below, f"{region.start:#010x}", SMALL)
    sheet.write(MARGIN + max(end * INNER, 1.8), below, f"{region.end:#010x}", SMALL, align="right")


def _patch(part: RegionPart, left: float, width: float) -> Rectangle:
    colour = _COLOURS[part.kind]
    if part.is_filler:
        return Rectangle(
            (left, 0), width, 1, facecolor=GRID, edgecolor=(colour, 0.6), hatch="///", linewidth=0
        )
    # A line between neighbours would cover a thin part.
    edge = 0.6 if width * INNER > 0.03 else 0
    return Rectangle((left, 0), width, 1, facecolor=colour, edgecolor="white", linewidth=edge)


def _draw_entries(sheet: Sheet, top: float, entries: Sequence[_LegendEntry]) -> None:
    lines, width = _lines(len(entries)), (INNER + 0.3) / _COLUMNS
    for index, entry in enumerate(entries):
        column, line = divmod(index, lines)
        left, middle = MARGIN + column * width, top + (line + 0.5) * _LINE
        sheet.write(left, middle, "■", SMALL.inked(entry.colour))
        sheet.write(left + 0.18, middle, entry.name, _LISTED, width - 1.4)
        sheet.write(left + width - 0.3, middle, exact(entry.size), SMALL, 0.9, "right")
