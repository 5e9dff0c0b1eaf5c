"""How the rows of the account add up to the whole."""

from itertools import accumulate
from typing import NamedTuple

from sizer.analysis.tally import FILTERED_OUT, cut
from sizer.model.account import Reason
from sizer.model.results import Change, Diff
from sizer.model.sizes import exact, signed
from sizer.render.charts.sheet import (
    INK,
    INNER,
    MARGIN,
    MUTED,
    NEUTRAL,
    PLAIN,
    SMALL,
    STRONG,
    THICKNESS,
    WIDTH,
    Bars,
    Pen,
    Sheet,
    bar,
    colour_of,
    message_sheet,
    name_pen,
)
from sizer.render.document import shortened, symbol
from sizer.render.views.account import REASON_WORDS

_MAX_ROWS = 16
_MAX_REASONS = 10
_VISIBLE_SHARE = 0.005
_MAX_PLACES = 3
_MAX_OWNERS = 4
_LINE = 0.22
_CAPTION_WIDTH = 0.9


class _WaterfallBar(NamedTuple):
    name: str
    pen: Pen
    bytes: int
    is_rest: bool = False


class _Remark(NamedTuple):
    """A line under the bars."""

    caption: str
    text: str
    figure: str


def draw_waterfall(diff: Diff) -> Sheet:
    """The account is of the whole change, so under a filter the steps are crates."""
    total = diff.flash if diff.space == "flash" else diff.ram
    title, subtitle = _title(diff, total), _subtitle(diff, total)
    by_reason = bool(diff.account) and all(row.name != FILTERED_OUT for row in diff.rows)
    steps = sorted(_reason_steps(diff) if by_reason else _owner_steps(diff), key=_place)
    if not steps:
        return message_sheet(title, subtitle)
    remarks = [*_places(diff), *_owners(diff)] if by_reason else []
    sheet = Bars(title, subtitle, len(steps) + 1, below=len(remarks) * _LINE + 0.1 * bool(remarks))

    left = sheet.names([*((step.name, step.pen) for step in steps), ("Total", STRONG)])
    figures = [(signed(step.bytes), PLAIN) for step in steps]
    right = sheet.figures(WIDTH - MARGIN, [*figures, (signed(total.delta), STRONG)])

    ends = list(accumulate(step.bytes for step in steps))
    axes = sheet.byte_lanes(left, right, ends)
    for n, (step, end) in enumerate(zip(steps, ends, strict=True)):
        colour = NEUTRAL if step.is_rest else colour_of(step.bytes)
        bar(axes, n, end - step.bytes, step.bytes, colour)
        link = (n + THICKNESS / 2, n + 1 - THICKNESS / 2)
        axes.plot((end, end), link, color=MUTED, linewidth=0.6)
    bar(axes, len(steps), 0, total.delta, INK)
    _write_remarks(sheet, remarks)
    return sheet


def _reason_steps(diff: Diff) -> list[_WaterfallBar]:
    steps = []
    least = abs(diff.account[0].bytes) * _VISIBLE_SHARE
    visible = sum(abs(row.bytes) >= least for row in diff.account)
    count = min(max(visible, _MAX_PLACES), _MAX_REASONS)
    for row in diff.account[:count]:
        word, name = REASON_WORDS[row.reason], symbol(row.name, row.operation or row.label, 30).text
        title = word if row.reason is Reason.PADDING else f"{word}: {name}"
        steps.append(_WaterfallBar(title, PLAIN, row.bytes))
    if rest := diff.account[count:]:
        steps.append(_remainder(len(rest), sum(row.bytes for row in rest)))
    return steps


def _owner_steps(diff: Diff) -> list[_WaterfallBar]:
    return [
        _remainder(row.more, row.delta)
        if row.more
        else _WaterfallBar(row.name, name_pen(row.name), row.delta, row.name == FILTERED_OUT)
        for row in cut([row for row in diff.rows if row.delta], _MAX_ROWS)
    ]


def _remainder(count: int, size: int) -> _WaterfallBar:
    return _WaterfallBar(f"… {count:,} more", PLAIN.inked(MUTED), size, is_rest=True)


def _place(step: _WaterfallBar) -> tuple[bool, bool, int]:
    """Growth, then savings, then the rest: the steps go out and come back only once."""
    return step.is_rest, step.bytes < 0, -abs(step.bytes)


def _title(diff: Diff, total: Change) -> str:
    space = "Flash" if diff.space == "flash" else "RAM"
    if not total.delta:
        return f"{space} did not change size"
    share = (
        f" ({total.delta / total.base:+.1%})" if abs(total.delta) * 2000 > total.base > 0 else ""
    )
    return f"{space} {'grew' if total.delta > 0 else 'shrank'} by {exact(abs(total.delta))}{share}"


def _subtitle(diff: Diff, total: Change) -> str:
    base, head = (shortened(side.name, 28) for side in (diff.base, diff.head))
    parts = [f"{base} → {head}", f"{total.base:,} → {exact(total.head)}"]
    if diff.image and diff.space == "flash":
        parts.append(f"image {signed(diff.image.delta)}")
    if diff.ram.delta and diff.space == "flash":
        parts.append(f"RAM {signed(diff.ram.delta)}")
    return "   ·   ".join(parts)


def _places(diff: Diff) -> list[_Remark]:
    """Where to look for the largest rows."""
    remarks: list[_Remark] = []
    for row in diff.account[:_MAX_PLACES]:
        if row.through:
            first = row.through[0]
            ends = (first.source, first.from_label), (first.target, first.to_label)
            text = " → ".join(symbol(name, label, 44).text for name, label in ends)
        elif row.at:
            text = symbol(row.name, row.label, 80).text
        else:
            continue
        remarks.append(_Remark("" if remarks else "Where", text, shortened(row.at or "", 40)))
    return remarks


def _owners(diff: Diff) -> list[_Remark]:
    rows = [row for row in diff.rows if row.delta][:_MAX_OWNERS]
    shares = ", ".join(f"{shortened(row.name, 24)} {row.delta:+,}" for row in rows)
    return [_Remark("Owners", shares, "")] if rows else []


def _write_remarks(sheet: Bars, remarks: list[_Remark]) -> None:
    top = sheet.height - len(remarks) * _LINE - 0.06
    for n, (caption, text, figure) in enumerate(remarks):
        height, room = top + n * _LINE, INNER - _CAPTION_WIDTH - 0.4 - SMALL.width(figure)
        sheet.write(MARGIN, height, caption, SMALL)
        sheet.write(MARGIN + _CAPTION_WIDTH, height, text, Pen(8.5, code=True), room)
        sheet.write(WIDTH - MARGIN, height, figure, SMALL, align="right")
