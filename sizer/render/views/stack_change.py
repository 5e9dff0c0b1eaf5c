"""Lay out what a diff says of the stack."""

from collections.abc import Sequence

from sizer.model.sizes import exact, signed
from sizer.model.stack_change import StackChange, StackRow, ThreadChange
from sizer.render.document import Block, Cell, Column, Line, Paragraph, Table, Toned, symbol
from sizer.render.views.account import place
from sizer.render.views.rows import tone_of

_SHOWN = 2  # of the frames, and of the entries
_THREADS = 4
_DWARFED = 100  # a change this many times smaller than the largest is only counted
_LONGEST_NAME = 50


def stack_change_blocks(change: StackChange | None, top: int | None = None) -> list[Block]:
    if change is None:
        return []
    lines = [
        _line("depth" if change.complete else "deepest known path", change.depth),
        *map(_thread_line, change.threads[: _THREADS if top is None else top or None]),
        *_lines("frame", change.frames, top),
        *_lines("depth", change.entries, top),
    ]
    numbers = (Column("base", True), Column("head", True), Column("change", True))
    blocks: list[Block] = [Table((Column("stack"), *numbers, Column("")), tuple(lines))]
    if change.overflows:
        room = f": there are {exact(change.available or 0)}. `sizer stack` shows the path."
        blocks.append(
            Paragraph((Toned(f"The stack {overflow_words(change)}", "bad"), room), tight=True)
        )
    return blocks


def overflow_words(change: StackChange) -> str:
    return "can overflow" if change.sure_depth > (change.available or 0) else "may overflow"


def room_words(thread: ThreadChange) -> Toned:
    """Such as "of 512 B, was 2,400 B: overflows"."""
    words = "of an unknown size" if thread.available is None else f"of {exact(thread.available)}"
    if thread.base_available not in (None, thread.available):
        words += f", was {exact(thread.base_available or 0)}"
    return Toned(f"{words}: too much", "bad") if thread.overflows else Toned(words, "faint")


def _thread_line(thread: ThreadChange) -> Line:
    name = ("thread ", symbol(thread.entry, thread.label, _LONGEST_NAME))
    delta = thread.head - (thread.base or 0)
    base = "new" if thread.base is None else f"{thread.base:,}"
    change = Toned(signed(delta), tone_of(delta))
    return Line((name, base, f"{thread.head:,}", change, room_words(thread)))


def _lines(what: str, rows: Sequence[StackRow], top: int | None) -> list[Line]:
    most = top or None
    if top is None:
        most = sum(abs(row.delta) * _DWARFED >= abs(rows[0].delta) for row in rows[:_SHOWN])
    shown = rows if len(rows) - 1 == most else rows[:most]
    lines = [_line((f"{what} of ", symbol(r.name, r.label, _LONGEST_NAME)), r) for r in shown]
    if rest := len(rows) - len(lines):
        more = f"… {rest:,} more {what}{'s' if rest > 1 else ''}"
        lines.append(Line((Toned(more, "faint"), "", "", "", "")))
    return lines


def _line(name: Cell, row: StackRow) -> Line:
    delta = Toned(signed(row.delta), tone_of(row.delta))
    return Line((name, f"{row.base:,}", f"{row.head:,}", delta, place(row.at)))
