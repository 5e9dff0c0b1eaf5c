"""The bar charts of headroom and of the prices of features."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from sizer.model.results import Change, Price, Prices
from sizer.model.sizes import exact, round_size, signed
from sizer.model.verdict import Check, ImageVerdict
from sizer.render.charts.sheet import (
    CAUTION,
    CODE,
    GAP,
    GRID,
    GROWTH,
    INK,
    MARGIN,
    MUTED,
    PALE,
    PLAIN,
    SAVING,
    SMALL,
    STRONG,
    WIDTH,
    Bars,
    Pen,
    Sheet,
    bar,
    colour_of,
    message_sheet,
)
from sizer.render.document import shortened

_MAX_IMAGES = 50
_MAX_BAR_LENGTH = 1.5  # times the capacity; beyond it the other bars would shrink to nothing
_HALF_LINE = 0.2  # of a row
_LEGEND = {
    "image": SAVING,
    "growth since base": CAUTION,
    "freed since base": PALE,
    "over capacity": GROWTH,
}

_MAX_FEATURES = 40
_RAM_SHARE = 0.36  # of the room beside the names


def draw_headroom(check: Check) -> Sheet:
    images = list(check.images)
    title, subtitle = _title(check), "Each image as a share of its capacity"
    if len(images) > _MAX_IMAGES:
        subtitle += f": the {_MAX_IMAGES} of {len(images):,} that fail or are fullest"
        images = sorted(images, key=lambda i: (i.ok, -(_share(i) or 0)))[:_MAX_IMAGES]
    if not images:
        return message_sheet(title, "There is no headroom to show")
    sheet = Bars(title, subtitle, len(images), pitch=0.46, below=0.25)
    left = max(
        sheet.names([(image.name, CODE) for image in images], -_HALF_LINE),
        sheet.names([_status(image) for image in images], _HALF_LINE),
    )
    figures = [_figures(image) for image in images]
    right = min(
        sheet.figures(WIDTH - MARGIN, [first for first, _ in figures], -_HALF_LINE),
        sheet.figures(WIDTH - MARGIN, [second for _, second in figures], _HALF_LINE),
    )

    axes = sheet.lanes(left, right)
    reach = min(max(1.0, *(_share(image) or 0 for image in images)), _MAX_BAR_LENGTH)
    axes.set_xlim(0, reach)
    axes.set_xticks((0, 0.25, 0.5, 0.75, 1), ("0", "25%", "50%", "75%", "100%"))
    axes.axvline(1, color=INK, linewidth=1, clip_on=False)
    colours: set[str] = set()
    for row, image in enumerate(images):
        if _share(image) is None:
            room = (right - left) / reach - GAP
            sheet.write(left, sheet.middle(row), _reason(image), SMALL, room)
        else:
            colours |= _gauge(axes, row, image)
    if colours:
        sheet.legend(sheet.height - 0.26, {k: c for k, c in _LEGEND.items() if c in colours})
    return sheet


def _title(check: Check) -> str:
    count, failed = len(check.images), sum(not image.ok for image in check.images)
    if not count:
        return "No image was checked"
    if count == 1:
        return "The image does not pass" if failed else "The image is within budget"
    if failed:
        return f"{failed:,} of {count:,} images {'does' if failed == 1 else 'do'} not pass"
    return f"All {count:,} images are within budget"


def _share(image: ImageVerdict) -> float | None:
    return image.image / image.capacity if image.image is not None and image.capacity else None


def _reason(image: ImageVerdict) -> str:
    if image.error:
        return image.error.partition("\n")[0]
    return "The image's length is not known" if image.image is None else "No capacity is set"


def _status(image: ImageVerdict) -> tuple[str, Pen]:
    if image.error:
        return "✗ not checked", SMALL.inked(GROWTH)
    broken = [rule for rule in image.rules if not rule.ok]
    failed = [rule for rule in broken if not rule.warn]
    names = ", ".join(dict.fromkeys(rule.rule for rule in failed or broken))
    if not image.ok:
        return f"✗ {names or 'fails'}", SMALL.inked(GROWTH)
    return (f"! {names}" if broken else "✓ passes"), SMALL


def _figures(image: ImageVerdict) -> tuple[tuple[str, Pen], tuple[str, Pen]]:
    change = image.diff.image.delta if image.diff and image.diff.image else 0
    since = f" ({signed(change)})" if change else ""
    if image.image is None:
        return ("", PLAIN), ("", SMALL)
    if image.headroom is None or image.capacity is None:
        return (exact(image.image), PLAIN), (since.strip(" ()"), SMALL)
    over = image.headroom < 0
    first = f"{exact(abs(image.headroom))} {'over' if over else 'free'}"
    second = f"{exact(image.image)}{since} of {round_size(image.capacity)}"
    return (first, STRONG.inked(GROWTH) if over else PLAIN), (second, SMALL)


def _gauge(axes: Axes, row: int, image: ImageVerdict) -> set[str]:
    """Draw one bar, and return the colours that it took."""
    size, capacity = image.image or 0, image.capacity or 1
    base = image.diff.image.base if image.diff and image.diff.image else size
    stretches = {
        SAVING: (0, min(base, size, capacity)),
        CAUTION: (base, min(size, capacity)),
        PALE: (size, min(base, capacity)),
        GROWTH: (capacity, size),
    }
    bar(axes, row, 0, 1, GRID)
    colours = set()
    for colour, (start, end) in stretches.items():
        if end > start:
            hatch = "////" if colour == GROWTH else ""
            bar(axes, row, start / capacity, (end - start) / capacity, colour, hatch)
            colours.add(colour)
    return colours


def draw_prices(prices: Prices) -> Sheet:
    baseline, shown = prices.baseline, list(prices.features)
    title = f"What each feature of {shortened(baseline.package, 40)} costs"
    subtitle = f"The baseline has {exact(baseline.flash)} of flash and {exact(baseline.ram)} of RAM"
    if not shown:
        return message_sheet("No feature was priced", subtitle)
    footnotes = []
    if len(shown) > _MAX_FEATURES:
        largest = sorted(shown, key=lambda p: -abs(_delta(p.flash)))[:_MAX_FEATURES]
        footnotes.append(f"These are the {_MAX_FEATURES} largest of {len(shown):,} features.")
        shown = [price for price in shown if price in largest]
    if any(price.in_baseline for price in shown):
        footnotes.append("* On in the baseline, and priced by turning it off.")

    sheet = Bars(title, subtitle, len(shown), above=0.25, below=0.22 * bool(footnotes))
    left = sheet.names(
        [(f"{price.name} *" if price.in_baseline else price.name, CODE) for price in shown]
    )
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
