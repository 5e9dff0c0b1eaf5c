"""What the charts share: the sheet, its pens and colours, and rows of bars."""

import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from matplotlib import get_data_path, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path

from sizer.model.text import printable
from sizer.render.document import shortened

# Okabe and Ito's palette, which colour-blind readers tell apart. Signs and words repeat it.
GROWTH, SAVING, CAUTION, PALE = "#d55e00", "#0072b2", "#e69f00", "#aad9f4"
INK, MUTED, NEUTRAL, GRID = "#1f2328", "#59636e", "#a8b1bb", "#e6e9ed"

WIDTH = 9.0
MARGIN = 0.3
INNER = WIDTH - 2 * MARGIN
HEADER = 0.95
_DPI = 150
_MAX_TEXT_LENGTH = 240

_STYLE = {
    # The first of each comes with matplotlib. The others are for whatever shows an SVG.
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.monospace": ["DejaVu Sans Mono", "Menlo", "Consolas"],
    "font.size": 8.5,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sizer",
    "axes.axisbelow": True,
    "axes.edgecolor": NEUTRAL,
    "grid.color": GRID,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "hatch.linewidth": 1.2,
}

Align = Literal["left", "center", "right"]

GAP = 0.18
THICKNESS = 0.62
_MAX_NAMES_WIDTH = 2.5
_FOOT = 0.5


def house_style() -> AbstractContextManager[None]:
    """Settings of the user's own would change the bytes."""
    return style.context(["default", _STYLE])


@dataclass(frozen=True)
class Pen:
    size: float = 9.5
    colour: str = INK
    bold: bool = False
    code: bool = False

    def inked(self, colour: str) -> "Pen":
        return replace(self, colour=colour)

    @property
    def font(self) -> FontProperties:
        family = "monospace" if self.code else "sans-serif"
        return FontProperties(
            family=family, weight="bold" if self.bold else "normal", size=self.size
        )

    def width(self, text: str) -> float:
        """In inches, of the text as it would be drawn."""
        points, _, _ = text_to_path.get_text_width_height_descent(
            self._drawn(text), self.font, False
        )
        return points / 72

    def fitted(self, text: str, room: float) -> str:
        text = shown = self._drawn(text)
        while len(shown) > 1 and (width := self.width(shown)) > room + 1e-6:
            length = max(min(int(len(shown) * room / width), len(shown) - 1), 1)
            shown = shortened(text, length)
            # A chart cannot grow, so a word that is too long keeps its start.
            shown = shown if len(shown) <= length else f"{shown[: length - 1]}…"
        return shown

    def _drawn(self, text: str) -> str:
        """Spell out what the font lacks: empty boxes would make all such names look the same."""
        known = _glyphs(self.code, self.bold)
        text = printable(shortened(text, _MAX_TEXT_LENGTH))
        return "".join(c if ord(c) in known else c.encode("unicode_escape").decode() for c in text)


@cache
def _glyphs(code: bool, bold: bool) -> frozenset[int]:
    name = f"DejaVuSans{'Mono' if code else ''}{'-Bold' if bold else ''}.ttf"
    return frozenset(FT2Font(f"{get_data_path()}/fonts/ttf/{name}").get_charmap())


PLAIN = Pen()
STRONG = Pen(bold=True)
CODE = Pen(code=True)
SMALL = Pen(8.5, MUTED)


class Sheet:
    def __init__(self, height: float, title: str, subtitle: str) -> None:
        self.height = height
        self.figure = Figure((WIDTH, height), dpi=_DPI, facecolor="white")
        self.write(MARGIN, 0.36, title, Pen(13.5, bold=True))
        self.write(MARGIN, 0.66, subtitle, PLAIN.inked(MUTED))

    def write(
        self, x: float, y: float, text: str, pen: Pen, room: float = INNER, align: Align = "left"
    ) -> None:
        """`y` is the middle of the line."""
        baseline = y + 0.35 * pen.size / 72
        self.figure.text(
            x / WIDTH,
            1 - baseline / self.height,
            pen.fitted(text, room),
            fontproperties=pen.font,
            color=pen.colour,
            horizontalalignment=align,
        )

    def plot(self, left: float, top: float, width: float, height: float) -> Axes:
        bottom = 1 - (top + height) / self.height
        axes = self.figure.add_axes((left / WIDTH, bottom, width / WIDTH, height / self.height))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, pad=5)
        return axes

    def legend(self, y: float, colours: Mapping[str, str]) -> None:
        self.figure.legend(
            handles=[Patch(color=colour, label=label) for label, colour in colours.items()],
            loc="center left",
            bbox_to_anchor=(MARGIN / WIDTH, 1 - y / self.height),
            ncols=len(colours),
            frameon=False,
            labelcolor=MUTED,
            handlelength=1,
            borderaxespad=0,
            borderpad=0,
        )

    def encoded(self, kind: str) -> bytes:
        out = io.BytesIO()
        stamps = {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
        self.figure.savefig(out, format=kind, metadata=stamps)
        return out.getvalue()


def message_sheet(title: str, subtitle: str) -> Sheet:
    """For a result that has nothing to plot."""
    return Sheet(HEADER, title, subtitle)


def mark_bytes(axis: Axis, low: float, high: float, most: int, sign: str = "") -> None:
    """Put at most `most` ticks at round binary sizes."""
    step = 1
    while (high - low) / step >= most:
        step *= 2
    units: Sequence[tuple[int, str]] = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"))
    unit, name = next(((u, name) for u, name in units if step >= u), (1, "B"))
    ticks = range(int(-(-low // step)) * step, int(high // step) * step + 1, step)
    labels = [f"{tick // unit:{sign},} {name}" if tick else "0" for tick in ticks]
    axis.set_ticks([float(tick) for tick in ticks], labels)
    axis.grid(True)


def colour_of(delta: int) -> str:
    return GROWTH if delta > 0 else SAVING if delta < 0 else MUTED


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
        room = min(_widest(names), _MAX_NAMES_WIDTH)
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
