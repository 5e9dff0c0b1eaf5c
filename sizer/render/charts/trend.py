"""Each image's size over commits, against its budget."""

from collections.abc import Sequence
from math import nan

from matplotlib.axes import Axes

from sizer.model.sizes import round_size, signed
from sizer.model.trend import History, Trend
from sizer.render.charts.sheet import (
    GROWTH,
    HEADER,
    INK,
    INNER,
    MARGIN,
    MUTED,
    NEUTRAL,
    PLAIN,
    SAVING,
    WIDTH,
    Pen,
    Sheet,
    colour_of,
    mark_bytes,
)
from sizer.render.views.history import day_of, labels, summary

_MAX_PANELS = 12
_MAX_JUMPS = 4
_MAX_DOTS = 60
_LABEL = 1.6  # the width of a jump's label
_TICKS = 6
_LEFT = MARGIN + 0.9
_PLOT_WIDTH = WIDTH - MARGIN - 0.7 - _LEFT  # the capacity's label stands to the right
_PLOT_TOP, _PLOT_BOTTOM, _PANEL = 0.85, 2.75, 3.4
# A capacity further than this many times the sizes' range would flatten the line.
_MAX_CAPACITY_DISTANCE = 3
_NAME = Pen(8.5, code=True)


def draw_trend(trend: Trend) -> Sheet:
    histories = list(trend.images)
    subtitle = "Oldest first. The largest jumps are labelled with the crate that moved most."
    if len(histories) > _MAX_PANELS:
        subtitle = f"The {_MAX_PANELS} fullest of {len(histories):,} images. Choose with --image."
        histories = sorted(histories, key=_fullness, reverse=True)[:_MAX_PANELS]
    sheet = Sheet(HEADER + len(histories) * _PANEL, "Size over commits", subtitle)
    for n, history in enumerate(histories):
        _panel(sheet, HEADER + n * _PANEL, history)
    return sheet


def _fullness(history: History) -> float:
    capacity = history.points[-1].capacity
    return history.sizes[-1] / capacity if capacity else 0


def _panel(sheet: Sheet, top: float, history: History) -> None:
    words = summary(history)
    room = INNER - PLAIN.width(words) - 0.3
    sheet.write(MARGIN, top + 0.12, history.name, Pen(10.5, bold=True, code=True), room)
    sheet.write(WIDTH - MARGIN, top + 0.12, words, PLAIN, align="right")

    sizes = history.sizes
    above = _PLOT_TOP if len(set(sizes)) > 1 else _PLOT_TOP / 2  # room for the jumps' labels
    axes = sheet.plot(_LEFT, top + above, _PLOT_WIDTH, _PLOT_BOTTOM - above)
    axes.spines["bottom"].set_visible(True)
    axes.set_xlim(-0.5, len(sizes) - 0.5)
    dot = "o" if len(sizes) <= _MAX_DOTS else ""
    axes.plot(sizes, color=SAVING, linewidth=1.8, drawstyle="steps-post", marker=dot, markersize=4)
    if over := [n for n, point in enumerate(history.points) if (point.headroom or 0) < 0]:
        axes.plot(over, [sizes[n] for n in over], "X", color=GROWTH, markersize=7 if dot else 3)
    _scale_with_capacity(axes, history)
    _write_builds(sheet, axes, top + _PLOT_BOTTOM, history)
    _label_jumps(sheet, axes, top, history)


def _scale_with_capacity(axes: Axes, history: History) -> None:
    """A capacity far above the sizes is drawn at the top, beyond a break in the axis."""
    sizes, capacities = history.sizes, [point.capacity for point in history.points]
    floor = min(sizes) if len(set(sizes)) > 1 else 0  # a level line has nothing to magnify
    furthest = max(sizes) + _MAX_CAPACITY_DISTANCE * (max(sizes) - floor)
    near = {capacity for capacity in capacities if capacity and capacity <= furthest}
    low, high = min((floor, *near)), max((*sizes, *near))
    span = max(high - low, 16)
    bottom, top = max(low - span * 0.12, 0), high + span * 0.18
    mark_bytes(axes.yaxis, bottom, top, 6)

    levels: dict[int | None, float] = {capacity: capacity for capacity in near}
    latest = next((capacity for capacity in reversed(capacities) if capacity), None)
    if latest and latest not in near:
        _draw_break(axes, top + span * 0.08, span * 0.015)
        levels[latest], top = top + span * 0.22, top + span * 0.42
    axes.set_ylim(bottom, top)
    if latest:
        edges = [n - 0.5 for n in range(len(sizes) + 1)]
        line = [levels.get(capacity, nan) for capacity in (*capacities, capacities[-1])]
        axes.step(edges, line, where="post", color=INK, linewidth=1, linestyle=(0, (5, 3)))
        axes.annotate(
            f"capacity\n{round_size(latest)}",
            (1, levels[latest]),
            (5, 0),
            xycoords=axes.get_yaxis_transform(),
            textcoords="offset points",
            verticalalignment="center",
            color=INK,
        )


def _draw_break(axes: Axes, level: float, amplitude: float) -> None:
    across = [n / 160 for n in range(161)]
    zigzag = [level + amplitude * (-1) ** n for n in range(len(across))]
    axes.plot(across, zigzag, color=NEUTRAL, linewidth=0.6, transform=axes.get_yaxis_transform())


def _across(index: int, count: int) -> float:
    """Where the middle of one of `count` equal parts of the plot is, in inches."""
    return _LEFT + _PLOT_WIDTH * (index + 0.5) / count


def _write_builds(sheet: Sheet, axes: Axes, top: float, history: History) -> None:
    names, count = labels(history), len(history.points)
    stride = -(-count // _TICKS)
    room = _PLOT_WIDTH * stride / count - 0.12
    named = range(count - 1, -1, -stride)
    axes.set_xticks(named, [""] * len(named))
    axes.tick_params("x", length=3, color=NEUTRAL)
    for n in named:
        x = _across(n, count)
        sheet.write(x, top + 0.16, names[n], _NAME.inked(MUTED), room, "center")
        sheet.write(x, top + 0.33, day_of(history.points[n]), Pen(7.5, MUTED), room, "center")


def _label_jumps(sheet: Sheet, axes: Axes, top: float, history: History) -> None:
    sizes = history.sizes
    changes = {n: sizes[n] - sizes[n - 1] for n in range(1, len(sizes)) if sizes[n] != sizes[n - 1]}
    jumps = sorted(sorted(changes, key=lambda n: -abs(changes[n]))[:_MAX_JUMPS])
    places = [_across(n, len(sizes)) for n in jumps]
    for n, x in zip(jumps, _spread(places), strict=True):
        step, room = history.points[n].change, _LABEL - 0.1
        pen = Pen(9, colour_of(changes[n]), bold=True)
        sheet.write(x, top + 0.46, signed(changes[n]), pen, room, "center")
        sheet.write(x, top + 0.63, (step and step.crate) or "", _NAME, room, "center")
        axes.annotate(
            "",
            (n, max(sizes[n - 1 : n + 1])),
            ((x - _LEFT) / _PLOT_WIDTH, 1.06),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": NEUTRAL, "linewidth": 0.7, "shrinkB": 4},
        )


def _spread(places: Sequence[float]) -> list[float]:
    """Move labels sideways until none touches another or the edge."""
    spread, free = [], MARGIN + _LABEL / 2
    for n, place in enumerate(places):
        last = WIDTH - MARGIN - _LABEL * (len(places) - n - 0.5)
        spread.append(min(max(place, free), last))
        free = spread[-1] + _LABEL
    return spread
