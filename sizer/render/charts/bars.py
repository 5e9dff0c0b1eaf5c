"""What the bar charts share: one row for each name, with columns of text beside the plots."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes

from sizer.render.charts.sheet import CODE, HEADER, INK, MARGIN, MUTED, Pen, Sheet, mark_bytes

GAP = 0.18
THICKNESS = 0.62
_WIDEST_NAMES = 2.5
_FOOT = 0.5


class Bars(Sheet):
    def __init__(
        self,
        title: str,
        subtitle: str,
        rows: int,
        pitch: float = 0.32,
        above: float = 0,
        below: float = 0,
    ) -> None:
        self.rows, self.pitch, self.top = rows, pitch, HEADER + above
        super().__init__(self.top + rows * pitch + _FOOT + below, title, subtitle)

    def middle(self, row: float) -> float:
        return self.top + (row + 0.5) * self.pitch

    def names(self, names: Sequence[tuple[str, Pen]], shift: float = 0) -> float:
        """Write the first column, and return where the next may start."""
        room = min(_widest(names), _WIDEST_NAMES)
        for row, (name, pen) in enumerate(names):
            self.write(MARGIN, self.middle(row + shift), name, pen, room)
        return MARGIN + room + GAP

    def figures(self, right: float, figures: Sequence[tuple[str, Pen]], shift: float = 0) -> float:
        """Write a column that ends at `right`, and return where the one before must end."""
        for row, (text, pen) in enumerate(figures):
            self.write(right, self.middle(row + shift), text, pen, align="right")
        return right - _widest(figures) - GAP

    def lanes(self, left: float, right: float) -> Axes:
        """A plot whose y is the number of the row."""
        axes = self.plot(left, self.top, right - left, self.rows * self.pitch)
        axes.set_ylim(self.rows - 0.5, -0.5)
        axes.set_yticks([])
        return axes

    def byte_lanes(self, left: float, right: float, ends: Sequence[int]) -> Axes:
        """Lanes for changes in size, wide enough for 0 and for all of `ends`."""
        axes = self.lanes(left, right)
        low, high = min(0, *ends), max(0, *ends)
        mark_bytes(axes.xaxis, low, high, max(int((right - left) / 0.75), 2), "+")
        slack = (high - low) * 0.01
        axes.set_xlim(low - slack, (high + slack) if high > low else 1.0)
        axes.axvline(0, color=MUTED, linewidth=0.8, clip_on=False)
        return axes


def bar(axes: Axes, row: int, start: float, length: float, colour: str, hatch: str = "") -> None:
    if length:
        # The outline keeps one byte visible beside a megabyte.
        axes.barh(row, float(length), THICKNESS, float(start), color=colour, ec=colour, lw=0.6)
    if length and hatch:
        axes.barh(row, length, THICKNESS, start, fill=False, hatch=hatch, ec="white", lw=0)


def _widest(texts: Iterable[tuple[str, Pen]]) -> float:
    return max((pen.width(text) for text, pen in texts), default=0)


def name_pen(name: str) -> Pen:
    """Rows such as [padding] are not anybody's name."""
    return CODE.inked(MUTED if name.startswith("[") else INK)
