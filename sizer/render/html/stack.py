"""The stack: whether it holds, and the deepest path from each entry."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from sizer.analysis.inventory import Inventory
from sizer.analysis.stack.change import threads_in_base
from sizer.model.errors import SizerError
from sizer.model.sizes import exact, signed
from sizer.model.stack import Entry, Frame, Stack, Step, Thread
from sizer.render.document import Bar, Column, Tone, Toned, symbol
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


class StackUse(NamedTuple):
    """The main stack or a thread's, with the same one in base if that has it."""

    head: Stack | Thread
    base: Stack | Thread | None

    @property
    def share(self) -> float:
        size = self.head.available
        return 0 if size is None else self.head.depth / max(size, 1)

    @property
    def room_change(self) -> int | None:
        """None if base lacks the stack, or if either size is not known."""
        head, base = self
        if base is None or head.available is None or base.available is None:
            return None
        return (head.available - head.depth) - (base.available - base.depth)


def stack_uses(head: Stack, base: Stack | None) -> list[StackUse]:
    """Every stack of head, the fullest first."""
    before = threads_in_base(base.threads if base else (), head.threads)
    uses = [StackUse(head, base), *map(StackUse, head.threads, before)]
    return sorted(uses, key=lambda use: -use.share)


def stack_sections(
    head: Stack | SizerError, base: Stack | SizerError | None, inventory: Inventory
) -> Iterator[Content]:
    """Head's figures. Where base has an entry or a function too, they come with their change."""
    if isinstance(head, SizerError):
        yield element("p", f"The stack is not known: {head.message}.")
        yield element("p", head.fix, class_="faint") if head.fix else ""
        return
    before = base if isinstance(base, Stack) else None
    verdict, *_, main_stack = summary_blocks(head)
    yield draw_blocks([verdict])
    if head.threads or before:
        yield _stacks(head, before, inventory)
    yield element("h3", "The main stack") if head.threads else ""
    yield draw_blocks([main_stack])
    depths = {entry.label: entry.depth for entry in _entries(before)} if before else None
    for title, entries in _groups(head).items():
        folds = list(_folds(entries, depths, head.start, inventory))
        yield (element("h3", title), folds[:_ENTRIES_SHOWN]) if folds else ""
        if rest := folds[_ENTRIES_SHOWN:]:
            yield fold(f"{len(rest):,} more", rest, class_="further")
    yield element("h3", "Largest frames"), _frames(head, before, inventory)
    yield draw_blocks(hole_blocks(head.holes, _MOST_HOLES))


def _stacks(head: Stack, base: Stack | None, inventory: Inventory) -> Html:
    uses = stack_uses(head, base)
    entries = Counter(thread.entry for thread in head.threads)
    rows = []
    for use in uses:
        name: Content = "start-up, handlers"
        made_at: Content = ""
        if isinstance(thread := use.head, Thread):
            given = f" ({thread.name})" if thread.name and entries[thread.entry] > 1 else ""
            name, made_at = (_link(thread.root, inventory), given), place(thread.at)
        rows.append((name, *_figures(use, base is not None), made_at))
    paired = [use.base for use in uses]
    for thread in base.threads if base else ():
        if all(thread is not each for each in paired):
            gone = Toned("gone", tone_of(-thread.depth))
            rows.append((symbol(thread.entry, thread.root.label), gone, "", "", "", ""))
    numbers = (Column(title, True) for title in ("depth", "size", "room"))
    columns = (Column("stack"), *numbers, Column(""), Column("made at" if head.threads else ""))
    return element("div", table(columns, rows), class_="stacks")


def _figures(use: StackUse, has_base: bool) -> Iterator[Content]:
    """Depth, size, room and a gauge. Each figure that differs from base's has its change below."""

    def below(delta: int | None, tone: Tone) -> Content:
        return (" ", element("small", Toned(signed(delta), tone))) if delta else ""

    head, base = use
    grown = head.depth - base.depth if base else 0
    new = (" ", element("small", Toned("new", "warn"))) if has_base and not base else ""
    yield bounded(head.depth, head.complete), below(grown, tone_of(grown)), new
    if head.available is None:
        yield from ("unknown", "", "")
        return
    resized = head.available - base.available if base and base.available is not None else 0
    yield exact(head.available), below(resized, "plain")
    tone: Tone = "bad" if use.share > 1 else "plain"
    room = f"{'' if head.complete else '≤ '}{exact(head.available - head.depth)}"
    yield Toned(room, tone), below(use.room_change, tone_of(-(use.room_change or 0)))
    yield Bar(use.share, tone, gauge=True), Toned(f" {use.share:.0%}", tone)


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
        steps: Content = table(_STEP_COLUMNS, _steps(entry, told, inventory))
        if entry.likely_path:
            depth = sum(step.frame for step in entry.likely_path)
            likely = replace(entry, path=entry.likely_path, depth=depth)
            steps = (
                element("p", f"The deepest likely path takes {exact(depth)}."),
                table(_STEP_COLUMNS, _steps(likely, {}, inventory)),
                fold("The deepest path, with calls whose targets are only a wide guess", steps),
            )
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


def _link(function: Step | Frame | Entry, inventory: Inventory) -> Content:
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
