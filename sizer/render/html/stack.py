"""The stack: whether it holds, and the deepest path from each entry."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from sizer.analysis.inventory import Inventory
from sizer.model.errors import SizerError
from sizer.model.sizes import exact, signed
from sizer.model.stack import Entry, Frame, Stack, Step
from sizer.render.document import Bar, Column, Toned, symbol
from sizer.render.html.markup import Content, Html, draw_blocks, element, fold, symbol_link, table
from sizer.render.views.account import place
from sizer.render.views.rows import tone_of
from sizer.render.views.stack import VIA_WORDS, bounded, hole_blocks, summary_blocks

_LONGEST_NAME = 120
_ENTRIES_SHOWN, _FRAMES_SHOWN = 8, 15
_MOST_HOLES = 50
_LONGEST_REPEAT = 8  # steps
_STEP_COLUMNS = (
    Column("function"),
    Column("frame", True),
    Column("depth", True),
    Column(""),
    Column("calls the next at"),
)


def stack_sections(
    head: Stack | SizerError, base: Stack | SizerError | None, inventory: Inventory
) -> Iterator[Content]:
    """Head's figures. Where base has an entry or a function too, they come with their change."""
    if isinstance(head, SizerError):
        yield element("p", f"The stack is not known: {head.message}.")
        yield element("p", head.fix, class_="faint") if head.fix else ""
        return
    before = base if isinstance(base, Stack) else None
    yield draw_blocks(summary_blocks(head))
    depths = {entry.label: entry.depth for entry in _entries(before)} if before else None
    for title, entries in _groups(head).items():
        folds = list(_folds(entries, depths, head.start, inventory))
        yield (element("h3", title), folds[:_ENTRIES_SHOWN]) if folds else ""
        if rest := folds[_ENTRIES_SHOWN:]:
            yield fold(f"{len(rest):,} more", rest, class_="further")
    yield element("h3", "Largest frames"), _frames(head, before, inventory)
    yield draw_blocks(hole_blocks(head.holes, _MOST_HOLES))


def _groups(stack: Stack) -> dict[str, Sequence[Entry]]:
    return {
        "From the start": [entry for entry in stack.entries if entry.kind == "start"],
        "Async tasks": stack.tasks,
        "Threads": [thread.root for thread in stack.threads],
        "Interrupt handlers": [entry for entry in stack.entries if entry.kind == "interrupt"],
    }


def _entries(stack: Stack) -> list[Entry]:
    return [entry for entries in _groups(stack).values() for entry in entries]


def _change(name: str, size: int, before: Mapping[str, int] | None) -> Content:
    if before is None or before.get(name) == size:
        return ""
    delta = size - before.get(name, 0)
    return Toned(signed(delta) if name in before else "new", tone_of(delta))


def _folds(
    entries: Sequence[Entry], depths: Mapping[str, int] | None, start: Entry, inventory: Inventory
) -> Iterator[Html]:
    """Many entries end in the same way, such as in a panic. That end is written out only once."""
    told: dict[tuple[Step, ...], Entry] = {}
    for entry in entries:
        summary = (
            element("b", bounded(entry.depth, entry.complete)),
            (symbol(entry.name, entry.label, _LONGEST_NAME), " "),
            _change(entry.label, entry.depth, depths),
        )
        steps = table(_STEP_COLUMNS, _steps(entry, told, inventory))
        yield fold(summary, steps, class_="path", open=entry is start)


def _steps(
    entry: Entry, told: dict[tuple[Step, ...], Entry], inventory: Inventory
) -> Iterator[Sequence[Content]]:
    total = done = 0
    for step, run in groupby(entry.path):
        times, rest = len(list(run)), entry.path[done:]
        function = _link(step, inventory)
        if len(rest) > _LONGEST_REPEAT and (first := told.setdefault(rest, entry)) is not entry:
            same = (function, " and on, as from ", symbol(first.name, first.label))
            yield same, exact(entry.depth - total), exact(entry.depth), "", ""
            return
        size = step.frame * times
        total, done = total + size, done + times
        remark = " ".join(filter(None, (f"× {times}" if times > 1 else "", VIA_WORDS[step.via])))
        name = (function, Toned(f" {remark}", "faint")) if remark else function
        share = Bar(size / entry.depth) if size and size * 100 >= entry.depth else ""
        yield name, exact(size), exact(total), share, place(step.at)


def _link(function: Step | Frame, inventory: Inventory) -> Content:
    name, label = function.name, function.label
    return symbol_link(inventory.function(name, label), symbol(name, label, _LONGEST_NAME))


def _frames(head: Stack, base: Stack | None, inventory: Inventory) -> Html:
    # Of functions that share a label, the largest speaks for all.
    before = {frame.label: frame.bytes for frame in reversed(base.frames)} if base else None
    now = {frame.label: frame.bytes for frame in reversed(head.frames)}
    rows = (
        (
            _link(frame, inventory),
            bounded(frame.bytes, frame.complete),
            _change(frame.label, frame.bytes, before) if now[frame.label] == frame.bytes else "",
        )
        for frame in head.frames[:_FRAMES_SHOWN]
    )
    return table((Column("function"), Column("frame", True), Column("", True)), rows)
