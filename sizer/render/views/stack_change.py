"""Lay out what a diff says of the stack."""

from collections import Counter
from collections.abc import Sequence

from sizer.model.sizes import exact, signed
from sizer.model.stack_change import StackChange, StackRow, ThreadChange
from sizer.render.document import Block, Cell, Column, Line, Paragraph, Table, Toned, symbol
from sizer.render.views.account import place
from sizer.render.views.rows import tone_of

_SHOWN = 2  # of the frames, and of the entries
_THREADS = 8
_DWARFED = 100  # a change this many times smaller than the largest is only counted
_LONGEST_NAME = 50


def stack_change_blocks(change: StackChange | None, top: int | None = None) -> list[Block]:
    if change is None:
        return []
    lines = [
        _line(depth_words(change), change.depth),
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
    return blocks + thread_blocks(change, _THREADS if top is None else top or None)


def depth_words(change: StackChange) -> str:
    words = "depth" if change.complete else "deepest known path"
    return f"{words} of the main stack" if change.threads else words


def overflow_words(change: StackChange) -> str:
    return "can overflow" if change.sure_depth > (change.available or 0) else "may overflow"


def thread_blocks(change: StackChange, most: int | None) -> list[Block]:
    """Each thread's depth and room. Those that changed come first."""
    if not change.threads:
        return []
    threads = sorted(change.threads, key=lambda each: not each.is_changed)
    sharing = Counter(each.entry for each in threads)
    lines = [_thread_line(each, sharing[each.entry] > 1) for each in threads[:most]]
    if rest := threads[len(lines) :]:
        more = f"… {len(rest):,} more" + ("" if rest[0].is_changed else ", unchanged")
        lines.append(Line((Toned(more, "faint"), *[""] * 6)))
    numbers = (Column(each, True) for each in ("base", "head", "change", "size", "free"))
    return [Table((Column("thread"), *numbers, Column("")), tuple(lines))]


def _thread_line(thread: ThreadChange, shares_entry: bool) -> Line:
    base = "new" if thread.base is None else f"{thread.base:,}"
    head = f"{thread.head:,}" if thread.complete else f"≥ {thread.head:,}"
    delta = thread.head - (thread.base or 0)
    change = Toned(signed(delta), tone_of(delta)) if delta else ""
    size, free = "unknown", Toned("", "plain")
    if thread.available is not None:
        is_resized = thread.base_available not in (None, thread.available)
        was = f"{thread.base_available:,} → " if is_resized else ""
        size, room = f"{was}{thread.available:,}", thread.available - thread.head
        free = Toned(f"{-room:,} too much", "bad") if room < 0 else Toned(f"{room:,}", "plain")
    name = symbol(thread.entry, thread.label, _LONGEST_NAME)
    return Line((name, base, head, change, size, free, place(thread.at if shares_entry else None)))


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
