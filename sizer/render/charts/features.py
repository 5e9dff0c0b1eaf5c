"""What each Cargo feature costs in flash and in RAM."""

from collections.abc import Sequence

from sizer.model.features import Price, Prices
from sizer.model.results import Change
from sizer.model.sizes import exact, signed
from sizer.render.charts.bars import GAP, Bars, bar
from sizer.render.charts.sheet import (
    CODE,
    MARGIN,
    MUTED,
    PLAIN,
    SMALL,
    STRONG,
    WIDTH,
    Pen,
    Sheet,
    colour_of,
    message_sheet,
)
from sizer.render.document import shortened

_MOST_ROWS = 40
_RAM_SHARE = 0.36  # of the room beside the names


def draw_prices(prices: Prices) -> Sheet:
    baseline, shown = prices.baseline, list(prices.features)
    title = f"What each feature of {shortened(baseline.package, 40)} costs"
    subtitle = f"The baseline has {exact(baseline.flash)} of flash and {exact(baseline.ram)} of RAM"
    if not shown:
        return message_sheet("No feature was priced", subtitle)
    footnotes = []
    if len(shown) > _MOST_ROWS:
        largest = sorted(shown, key=lambda p: -abs(_delta(p.flash)))[:_MOST_ROWS]
        footnotes.append(f"These are the {_MOST_ROWS} largest of {len(shown):,} features.")
        shown = [price for price in shown if price in largest]
    if any(price.in_baseline for price in shown):
        footnotes.append("* On in the baseline, and priced by turning it off.")

    sheet = Bars(title, subtitle, len(shown), above=0.25, below=0.22 * bool(footnotes))
    left = sheet.names([(price.name + " *" * price.in_baseline, CODE) for price in shown])
    heading, right = "Flash (RAM does not change)", WIDTH - MARGIN
    if any(_delta(price.ram) for price in shown):
        split = right - (right - left) * _RAM_SHARE
        _panel(sheet, "RAM", split + GAP, right, [price.ram for price in shown])
        heading, right = "Flash", split - GAP
    zero, end = _panel(sheet, heading, left, right, [price.flash for price in shown])
    for row, price in enumerate(shown):
        if remark := _remark(price):
            start = zero if zero < (left + end) / 2 else left
            room = (right if price.error else end) - start - GAP
            sheet.write(start + GAP / 2, sheet.middle(row), remark, SMALL, room)
    sheet.write(MARGIN, sheet.height - 0.24, "  ".join(footnotes), SMALL)
    return sheet


def _delta(change: Change | None) -> int:
    return change.delta if change else 0


def _remark(price: Price) -> str:
    if price.error:
        return "no price: " + price.error.strip().partition("\n")[0]
    return "changes nothing" if price.unchanged else ""


def _figure(change: Change | None) -> tuple[str, Pen]:
    return signed(change.delta) if change else "", PLAIN if _delta(change) else PLAIN.inked(MUTED)


def _panel(
    sheet: Bars, heading: str, left: float, right: float, changes: Sequence[Change | None]
) -> tuple[float, float]:
    """Draw the bars and their figures. Returns where zero is and where the plot ends."""
    sheet.write(left, sheet.top - 0.15, heading, STRONG)
    end = sheet.figures(right, [_figure(change) for change in changes])
    deltas = [_delta(change) for change in changes]
    axes = sheet.byte_lanes(left, end, deltas)
    for row, delta in enumerate(deltas):
        bar(axes, row, 0, delta, colour_of(delta))
    low, high = axes.get_xlim()
    return left + (end - left) * -low / (high - low), end
