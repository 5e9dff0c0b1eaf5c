"""Lay out the stack: whether it holds, the deepest path, and what is not known."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from sizer.model.sizes import exact
from sizer.model.stack import Entry, Hole, Stack, Step, Thread
from sizer.render.document import (
    Bar,
    Block,
    Cell,
    Column,
    Document,
    Heading,
    Line,
    Name,
    Paragraph,
    Part,
    Records,
    Table,
    Tone,
    Toned,
    symbol,
)

_ENTRIES, _FRAMES, _HOLES, _STEPS, _NAMES = 6, 5, 8, 16, 3  # how many are shown by default
VIA_WORDS = {"call": "", "pointer": "by pointer", "any pointer": "maybe, by pointer"}
_LONGEST_PLACE, _LONGEST_NAME = 30, 50


def stack_document(stack: Stack, top: int | None = None) -> Document:
    def most(default: int) -> int | None:
        return default if top is None else top or None

    asked = [entry for entry in stack.entries if entry.kind == "named"]
    blocks: list[Block] = []
    if asked:
        for entry in asked[: most(_NAMES)]:
            blocks += _path_blocks(entry, most(_STEPS))
            blocks += _local_tables(stack, entry, most(_ENTRIES))
        if len(asked) > 1:
            blocks.append(_entry_table(asked, "function", most(_ENTRIES)))
        reached = {title for entry in asked for title in entry.unknown}
        blocks += hole_blocks([h for h in stack.holes if h.title in reached], most(_HOLES))
        return Document(stack.build.name, tuple(blocks))

    blocks += summary_blocks(stack)
    fullest = stack.threads[0] if stack.threads else None
    is_fuller = fullest and fullest.share >= stack.depth / (stack.available or 1 << 62)
    shown = [fullest.root if fullest and is_fuller else stack.start]
    handlers = [entry for entry in stack.entries if entry.kind == "interrupt"]
    if handlers and not is_fuller and handlers[0].depth > stack.start.depth:
        shown.append(handlers[0])
    for entry in shown:
        blocks += (_likely_blocks if entry.likely_path else _path_blocks)(entry, most(_STEPS))
    if fullest and is_fuller and (added := fullest.depth - fullest.root.depth):
        remark = f"The kernel and interrupts add {exact(added)} on this stack."
        blocks.append(Paragraph((Toned(remark, "faint"),), tight=True))
    for entries, title in ((handlers, "interrupt handler"), (stack.tasks, "async task")):
        blocks += [_entry_table(entries, title, most(_ENTRIES))] if entries else []
    blocks.append(_frame_table(stack, most(_FRAMES)))
    blocks += hole_blocks(stack.holes, most(_HOLES))
    return Document(stack.build.name, tuple(blocks))


def stack_records(stack: Stack) -> Records:
    rows = ((f.name, f.address, f.bytes, str(f.complete).lower(), f.depth) for f in stack.frames)
    return [("function", "address", "bytes", "complete", "depth"), *rows]


def bounded(depth: int, complete: bool) -> str:
    return exact(depth) if complete else f"≥ {exact(depth)}"


def summary_blocks(stack: Stack) -> list[Block]:
    if stack.threads:
        return [_verdict_with_threads(stack), _stack_table(stack), _sum(stack)]
    return [_verdict(stack), _sum(stack)]


def _verdict_with_threads(stack: Stack) -> Paragraph:
    name, count = Name(stack.build.name), len(stack.threads) + 1
    over = [thread for thread in stack.threads if thread.share > 1]
    main_is_over = stack.available is not None and stack.depth > stack.available
    if not over and main_is_over:
        return _verdict(stack)
    if over:
        worst = max(over, key=lambda thread: thread.root.sure_depth > (thread.available or 0))
        verb = "overflows" if worst.root.sure_depth > (worst.available or 0) else "may overflow"
        stacks = (
            "one stack" if len(over) + main_is_over == 1 else f"{len(over) + main_is_over} stacks"
        )
        is_guess = verb != "overflows" and any(
            step.via == "any pointer" for step in worst.root.path
        )
        through = " through a pointer" if is_guess else ""
        needs = f" needs {exact(worst.depth)}{through} and has {exact(worst.available or 0)}."
        return Paragraph(
            (name, " ", Toned(f"{verb} {stacks}", "bad"), ": ", symbol(worst.entry), needs)
        )
    every: list[Stack | Thread] = [stack, *stack.threads]
    is_sure = [each.complete and each.available is not None for each in every]
    if not all(is_sure):
        doubt = Toned(f"has no sure bound on {is_sure.count(False)} of its {count} stacks", "warn")
        return Paragraph((name, " ", doubt, ". The known paths fit."))
    spare = min((each.available or 0) - each.depth for each in every)
    rests = " That rests on the budget's stack lines." if stack.stated else ""
    fits = Toned(f"fits all {count} stacks", "good")
    return Paragraph((name, " ", fits, f", with at least {exact(spare)} to spare on each.{rests}"))


def _verdict(stack: Stack) -> Paragraph:
    depth, available = exact(stack.depth), stack.available
    parts: tuple[Part, ...]
    if available is not None and stack.depth > available:
        condition = _condition(stack, available)
        # The path that is shown below is the entry point's alone.
        takes = "and interrupts take" if stack.interrupts.bytes else "takes"
        parts = (
            Toned(f"{'may' if condition else 'can'} overflow its stack", "bad"),
            f"{condition}: a path {takes} {depth}, {exact(stack.depth - available)} too much.",
        )
    elif not stack.complete:
        of = "" if available is None else f" of {exact(available)}"
        parts = (
            Toned("has no sure bound on its stack", "warn"),
            f": the known depth is {depth}{of}.",
        )
    elif available is None:
        parts = ("takes at most ", Toned(depth, "strong"), " of stack.")
    else:
        spare = exact(available - stack.depth)
        fits = Toned("fits its stack", "good")
        parts = (fits, f": at most {depth}, with {spare} to spare.")
    if stack.stated and stack.complete and (available is None or stack.depth <= available):
        parts += (" That rests on the budget's stack lines.",)
    return Paragraph((Name(stack.build.name), " ", *parts))


def _condition(stack: Stack, available: int) -> str:
    """What an overflow hangs on, if the file does not show it for sure."""
    nesting, start = stack.interrupts, stack.start
    counted = [start]
    if start.depth + stack.spill <= available:
        counted += (entry for entry in stack.entries if entry.name in nesting.handlers[:1])
        one_handler = sum(entry.depth for entry in counted) + nesting.pushed + stack.spill
        if not nesting.stated and one_handler <= available:
            return " if its handlers nest"
    guessed = sum(entry.depth - entry.sure_depth for entry in counted)
    hangs_on_guess = guessed and sum(entry.sure_depth for entry in counted) <= available
    return " through a pointer" if hangs_on_guess else ""


def _sum(stack: Stack) -> Table:
    start, nesting = stack.start, stack.interrupts
    is_apart = start.depth + nesting.bytes > stack.depth
    remark = Toned("never on this stack together with handlers" if is_apart else "", "faint")
    lines = [Line((symbol(start.name, start.label), bounded(start.depth, start.complete), remark))]
    if nesting.levels or nesting.stated:
        handlers = (entry for entry in stack.entries if entry.kind == "interrupt")
        size = bounded(nesting.bytes, not nesting.levels or all(e.complete for e in handlers))
        lines.append(Line(("interrupts", size, Toned(_assumed(stack), "faint"))))
    if stack.spill:
        lines.append(Line(("register windows", exact(stack.spill), "")))
    lines.append(Line(("depth", Toned(bounded(stack.depth, stack.complete), "strong"), "")))
    if stack.available is None:
        lines.append(
            Line(
                (
                    "available",
                    "unknown",
                    Toned("give --memory, or stack.size in the budget", "faint"),
                )
            )
        )
    else:
        gauge = Bar(
            stack.depth / max(stack.available, 1),
            "bad" if stack.depth > stack.available else "plain",
            True,
        )
        source = Toned(f"  {stack.available_from}", "faint")
        lines.append(Line(("available", exact(stack.available), (gauge, source))))
    return Table((Column(""), Column("size", True), Column("")), tuple(lines), titled=False)


def _assumed(stack: Stack) -> str:
    nesting = stack.interrupts
    text = "one handler at a time" if nesting.levels == 1 else f"{nesting.levels} handlers nested"
    if nesting.pushed:
        text += f", and the core's {exact(nesting.pushed)}{' each' * (nesting.levels > 1)}"
    return f"{'' if nesting.stated else 'assumes '}{text} (stack.nesting)"


def _path_blocks(entry: Entry, most: int | None) -> list[Block]:
    known = "" if entry.complete else " known"
    heading = Heading(f"Deepest{known} path from {entry.label}: {exact(entry.depth)}")
    return [heading, _path_table(entry.path, most)]


def _likely_blocks(entry: Entry, most: int | None) -> list[Block]:
    """A path through a call that may lead almost anywhere counts, but is seldom a real one."""
    depth = sum(step.frame for step in entry.likely_path)
    guessed = (
        f"Its depth is {exact(entry.depth)} with the calls whose targets are only a wide guess. "
        "--entry shows that path."
    )
    return [
        Heading(f"Deepest likely path from {entry.label}: {exact(depth)}"),
        _path_table(entry.likely_path, most),
        Paragraph((Toned(guessed, "faint"),), tight=True),
    ]


def _path_table(path: Sequence[Step], most: int | None) -> Table:
    """A long path keeps its ends, its largest frames and its guesses."""
    runs = (list(run) for _, run in groupby(path, lambda step: (step.label, step.frame)))
    steps = [(run[0], len(run)) for run in runs]
    by_size = sorted(range(len(steps)), key=lambda n: -steps[n][0].frame * steps[n][1])
    is_cut = most is not None and len(steps) > most + 2
    shown = {0, len(steps) - 1, *by_size[: most if is_cut else None]}
    shown.update(n for n, (step, _) in enumerate(steps) if step.via == "any pointer")
    lines: list[Line] = []
    for is_shown, run in groupby(range(len(steps)), shown.__contains__):
        part = [steps[n] for n in run]
        if is_shown or len(part) == 1:
            lines += (_step_line(step, times, step is path[0]) for step, times in part)
        else:
            hidden = Toned(f"… {sum(times for _, times in part)} more", "faint")
            size = exact(sum(step.frame * times for step, times in part))
            lines.append(Line((("  ", hidden), size, "")))
    columns = (Column("function"), Column("frame", True), Column("calls on at"))
    return Table(columns, tuple(lines), titled=False)


def _step_line(step: Step, times: int, is_first: bool) -> Line:
    name: tuple[Part, ...] = ("  " if is_first else "→ ", symbol(step.name, step.label))
    if times > 1:
        name += (f" × {times}",)
    remark = "  ".join(filter(None, (VIA_WORDS[step.via], _place(step.at))))
    return Line((name, exact(step.frame * times), Toned(remark, "faint")))


def _place(at: str | None) -> str:
    """A whole path is in a toolchain or a registry, and the function's name says more."""
    if not at or at.startswith("/") or at[1:2] == ":":
        return ""
    return _tail(at)


def _tail(at: str) -> str:
    return at if len(at) <= _LONGEST_PLACE else "…/" + "/".join(at.split("/")[-2:])


def _more(count: int, most: int | None, cells: int) -> Iterator[Line]:
    if most is not None and count > most:
        yield Line((Toned(f"… {count - most:,} more", "faint"), *[""] * (cells - 1)))


def _entry_table(entries: Sequence[Entry], title: str, most: int | None) -> Table:
    lines = [Line((symbol(e.name, e.label), bounded(e.depth, e.complete))) for e in entries[:most]]
    lines += _more(len(entries), most, 2)
    return Table((Column(title), Column("depth", True)), tuple(lines))


def _stack_table(stack: Stack) -> Table:
    """Every stack, the fullest first."""

    def line(name: Cell, each: Stack | Thread, remark: str) -> tuple[float, Line]:
        depth = f"{'' if each.complete else '≥ '}{each.depth:,}"
        if each.available is None:
            return 0, Line((name, depth, "unknown", "", "", Toned(remark, "faint")))
        share = each.depth / max(each.available, 1)
        tone: Tone = "bad" if share > 1 else "plain"
        gauge = (Bar(share, tone, True), Toned(f"{share:.0%}", tone))
        return share, Line((name, depth, f"{each.available:,}", *gauge, Toned(remark, "faint")))

    entries = Counter(thread.entry for thread in stack.threads)
    lines = [line("start-up, handlers", stack, "")]
    for thread in stack.threads:
        name: tuple[Part, ...] = (symbol(thread.entry, thread.root.label),)
        if entries[thread.entry] > 1 and thread.name:
            name += (" (", Name(thread.name), ")")
        lines.append(line(name, thread, _tail(thread.at) if thread.at else thread.found))
    lines.sort(key=lambda each: -each[0])
    numbers = (Column("depth", True), Column("size", True), Column(""), Column("", True))
    return Table((Column("stack"), *numbers, Column("made at")), tuple(each for _, each in lines))


def _frame_table(stack: Stack, most: int | None) -> Table:
    frames = stack.frames[:most]
    lines = (
        Line(
            (
                symbol(frame.name, frame.label),
                bounded(frame.bytes, frame.complete),
                exact(frame.depth),
            )
        )
        for frame in frames
    )
    return Table(
        (Column("largest frames"), Column("frame", True), Column("depth", True)), tuple(lines)
    )


def _local_tables(stack: Stack, entry: Entry, most: int | None) -> Iterator[Table]:
    """What is in its own frame, and in the largest one on its path."""
    largest = max(entry.path, key=lambda step: step.frame)
    for frame in stack.frames:
        if frame.locals and frame.label in (entry.label, largest.label):
            *named, last = frame.locals
            shown = [*named[:most], last]
            lines = [
                Line((Name(each.name), exact(each.bytes), _sharing(each.shares))) for each in shown
            ]
            if hidden := named[len(shown) - 1 :]:
                more = Toned(f"… {len(hidden):,} more", "faint")
                lines.insert(-1, Line((more, exact(sum(each.bytes for each in hidden)), "")))
            columns = (Column(f"in the frame of {frame.label}"), Column("size", True), Column(""))
            yield Table(columns, tuple(lines))


def _sharing(other: str) -> Cell:
    return (Toned("shared with ", "faint"), Name(other)) if other else ""


def hole_blocks(holes: Sequence[Hole], most: int | None) -> Iterator[Block]:
    if not holes:
        return
    yield Heading("Not counted")
    advice = (
        "To close these holes, put the lines under [image.NAME] in sizer.toml, with your values. "
        "With min_stack_headroom or max_stack, `sizer check` passes only once all are closed."
    )
    yield Paragraph((advice,), tight=True)
    for hole in holes[:most]:
        yield Paragraph(_described(hole, most), 1, tight=True)
        yield from (Paragraph((Name(line),), 2, tight=True) for line in hole.lines)
        yield Paragraph((Toned(hole.meaning, "faint"),), 2, tight=True)
    if most is not None and len(holes) > most:
        more = f"… {len(holes) - most:,} more, which --top 0 explains"
        yield Paragraph((Toned(more, "faint"),), 1, tight=True)
        rest = (line for hole in holes[most:] for line in hole.lines)
        yield from (Paragraph((Name(line),), 2, tight=True) for line in rest)


def _described(hole: Hole, most: int | None) -> tuple[Part, ...]:
    text = hole.title + (f" ({_place(hole.at)})" if _place(hole.at) else "")
    if not hole.functions or hole.title.endswith(hole.functions[0]):
        return (text,)
    # The shortest names say the most in one line.
    names = sorted(hole.functions, key=len)[:_NAMES] if most else hole.functions
    parts = [part for name in names for part in (", ", symbol(name, length=most and _LONGEST_NAME))]
    rest = len(hole.functions) - len(names)
    return f"{text}: ", *parts[1:], f" and {rest:,} more" if rest else ""
