"""The stack's depth, what it leaves free, its growth, and the largest frame.

A known path that breaks a limit fails. One that keeps to it passes only if there is no hole.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, pairwise

from msgspec.structs import replace

from sizer.analysis.stack import analyse_stack
from sizer.analysis.stack.room import stack_ceiling
from sizer.budget.bounds import maximum, minimum, not_compared
from sizer.budget.case import Case
from sizer.budget.values import Amount, at_most
from sizer.model.errors import SizerError
from sizer.model.sizes import exact, signed
from sizer.model.stack import Entry, Hole, Stack
from sizer.model.verdict import Verdict

_BLAMED = 3
_HOLES_SHOWN = 6
_CHAIN_ENDS = 6


Rule = Callable[[Case], Iterator[Verdict]]


class _UnconfirmedError(SizerError):
    """What is known keeps to a limit, but there are holes."""


def _max_stack(case: Case) -> Iterator[Verdict]:
    if (limit := case.budget.max_stack) is None:
        return
    stack = case.stack("max_stack", case.head)
    verdict = maximum("max_stack", _depth_words(stack.complete), stack.depth, limit)
    if verdict.ok:
        _require_closed(case, "max_stack", _main_holes(stack), f"{exact(stack.depth)} are known")
    yield _explained(verdict, _deepest(stack))
    if verdict.ok and stack.available is not None and stack.depth > stack.available:
        message = f"that is more than the {exact(stack.available)} that are available"
        yield Verdict(rule="max_stack", ok=False, warn=True, message=message)


def overflow(case: Case) -> Iterator[Verdict]:
    """A sure overflow fails without being asked for, as an overrun region does."""
    budget, calls = case.budget, case.head.calls
    if not calls or (
        budget.min_stack_headroom is not None and "min_stack_headroom" not in budget.warn
    ):
        return  # that rule fails too, and says more
    try:
        stack = analyse_stack(
            case.head, budget.stack, groups=budget.groups, strict=False, only_certain=True
        )
    except SizerError:  # nobody asked, so a stack that cannot be read is no error
        return
    interrupts = calls.interrupts
    # Only a core that pushes registers itself is known to run its handlers on this stack.
    entries = stack.entries if interrupts.pushed else [stack.start] * interrupts.shares_start
    is_stated = budget.stack.size is not None or interrupts.stack
    room = stack.available if is_stated else stack_ceiling(case.head, calls)
    stacks = [
        ("the stack", "", entry, room)
        for entry in sorted(entries, key=lambda entry: -entry.depth)[:1]
    ]
    if not budget.stack.threads:  # with those, min_stack_headroom looks at every thread
        stacks += (
            (f"the stack of {each.root.label}", each.entry, each.root, each.available)
            for each in stack.threads
        )
    for what, subject, entry, size in stacks:
        if size is not None and entry.depth > size:
            taken = f"a path from {entry.label} takes {exact(entry.depth)} of {exact(size)}"
            verdict = Verdict(
                rule="stack",
                ok=False,
                subject=subject or None,
                limit=size,
                value=entry.depth,
                excess=entry.depth - size,
                message=f"{what} overflows: {taken}",
            )
            yield _explained(verdict, entry)


def _min_stack_headroom(case: Case) -> Iterator[Verdict]:
    """A thread that is named must fit its stack, even without this key."""
    rule, amount = "min_stack_headroom", case.budget.min_stack_headroom
    if amount is None and not case.budget.stack.threads:
        return
    stack = case.stack(rule, case.head)
    holes: list[Hole] = []
    for thread in stack.threads:
        if thread.available is None:
            holes += (hole for hole in stack.holes if hole.kind == "threads")
            continue
        what = f"the stack headroom of {thread.root.label}"
        verdict = _headroom(what, thread.depth, thread.available, thread.complete, amount or 0)
        if thread.complete or not verdict.ok:
            yield _explained(replace(verdict, subject=thread.entry), thread.root)
        else:
            holes += _holes_of(stack, [thread.root]) or stack.holes
    if amount is not None:
        if stack.available is None:
            raise SizerError(
                f"{rule} needs the size of the stack, which {case.head.name} does not tell",
                f"Set memory to its linker script or map, or set stack.size, {case.budget.where}.",
            )
        verdict = _headroom("stack headroom", stack.depth, stack.available, stack.complete, amount)
        if stack.complete or not verdict.ok:
            yield _explained(verdict, _deepest(stack))
        else:
            holes += _main_holes(stack)
    _require_closed(case, rule, holes, "the known paths fit")


def _max_stack_growth(case: Case) -> Iterator[Verdict]:
    rule, amount = "max_stack_growth", case.budget.max_stack_growth
    if amount is None:
        return
    before = case.base_for(rule)
    if before is None:
        yield not_compared(rule)
        return
    head, base = case.stack(rule, case.head), case.stack(rule, before)
    verdicts = [_growth("the stack's depth", base.depth, head.depth, amount, _deepest(head))]
    threads = {thread.entry: thread.depth for thread in base.threads}
    for thread in head.threads:
        if (depth := threads.pop(thread.entry, None)) is not None:  # once for each entry
            what = f"the depth of {thread.root.label}"
            verdict = _growth(what, depth, thread.depth, amount, thread.root)
            verdicts.append(replace(verdict, subject=thread.entry))
    if all(verdict.ok for verdict in verdicts):
        new = [part for hole in head.holes if (part := _new_part(hole, base.holes))]
        _require_closed(case, rule, new, "what is known has not grown too much", "new ")
    yield from verdicts


def _max_frame(case: Case) -> Iterator[Verdict]:
    if (limit := case.budget.max_frame) is None:
        return
    frames = case.stack("max_frame", case.head).frames
    over = [frame for frame in frames if frame.bytes > limit]
    unbounded = [frame.name for frame in frames if not frame.complete]
    if unbounded and not over:
        raise _UnconfirmedError(
            f"max_frame cannot be checked: the frame of {', '.join(unbounded[:_HOLES_SHOWN])} "
            "is sized at run time, or its code is not understood",
            f"State the most that it takes in stack.frame {case.budget.where}.",
        )
    what = f"the largest frame, that of {frames[0].label},"
    verdict = maximum("max_frame", what, frames[0].bytes, limit)
    blame = tuple((frame.name, frame.bytes) for frame in over[:_HOLES_SHOWN] if len(over) > 1)
    yield replace(verdict, subject=frames[0].name, blame=blame)


_RULES: dict[str, Rule] = {
    "max_stack": _max_stack,
    "min_stack_headroom": _min_stack_headroom,
    "max_stack_growth": _max_stack_growth,
    "max_frame": _max_frame,
}


def _applied(name: str, case: Case) -> Iterator[Verdict]:
    """Where one of these rules fails for sure, the holes that stop another only warn."""
    try:
        yield from _RULES[name](case)
    except _UnconfirmedError as error:
        if not any(
            _fails(rule, case) for other, rule in _RULES.items() if other not in case.budget.warn
        ):
            raise
        yield Verdict(rule=name, ok=False, warn=True, message=error.message)


def _fails(rule: Rule, case: Case) -> bool:
    with suppress(SizerError):
        return any(not (verdict.ok or verdict.warn) for verdict in rule(case))
    return False


max_stack = partial(_applied, "max_stack")
min_stack_headroom = partial(_applied, "min_stack_headroom")
max_stack_growth = partial(_applied, "max_stack_growth")
max_frame = partial(_applied, "max_frame")


def _depth_words(complete: bool) -> str:
    return "the stack's depth" if complete else "the stack's deepest known path"


def _headroom(what: str, depth: int, available: int, complete: bool, amount: Amount) -> Verdict:
    verdict = minimum("min_stack_headroom", what, available - depth, amount, available)
    used = f"{_depth_words(complete)} is {exact(depth)} of {exact(available)}"
    return replace(verdict, message=f"{verdict.message}: {used}")


def _growth(what: str, before: int, after: int, amount: Amount, entry: Entry) -> Verdict:
    limit, delta = at_most(amount, before), after - before
    excess = max(delta - limit, 0)
    how = f"{exact(excess)} over" if excess else "within"
    message = (
        f"{what} changed by {signed(delta)} to {exact(after)}, {how} the limit of {exact(limit)}"
    )
    verdict = Verdict(
        rule="max_stack_growth",
        ok=not excess,
        limit=limit,
        value=delta,
        excess=excess,
        message=message,
    )
    return _explained(verdict, entry)


def _deepest(stack: Stack) -> Entry:
    counted = [entry for entry in stack.entries if entry.name in stack.interrupts.handlers]
    return max((stack.start, *counted), key=lambda entry: entry.depth)


def _explained(verdict: Verdict, entry: Entry) -> Verdict:
    if verdict.ok:
        return verdict
    frames = {step.label: step.frame for step in sorted(entry.path, key=lambda step: step.frame)}
    largest = sorted(frames.items(), key=lambda frame: -frame[1])[:_BLAMED]
    chain = [label for label, _ in groupby(step.label for step in entry.path)]
    if len(chain) > 2 * _CHAIN_ENDS + 1:
        chain[_CHAIN_ENDS:-_CHAIN_ENDS] = ["…"]
    message = verdict.message
    steps = pairwise(entry.path)
    if guesser := next((caller for caller, callee in steps if callee.via == "any pointer"), None):
        guessed = entry.depth - entry.sure_depth
        message += (
            f". {exact(guessed)} of that follow a pointer in {guesser.label}, whose targets are a "
            "guess unless stack.calls gives them"
        )
    blame = tuple(frame for frame in largest if frame[1])
    return replace(verdict, message=message, blame=blame, chain=tuple(chain))


def _holes_of(stack: Stack, entries: Sequence[Entry]) -> list[Hole]:
    titles = {title for entry in entries for title in entry.unknown}
    return [hole for hole in stack.holes if hole.title in titles]


def _main_holes(stack: Stack) -> list[Hole]:
    return _holes_of(stack, stack.entries if stack.interrupts.levels else [stack.start])


def _new_part(hole: Hole, old: Sequence[Hole]) -> Hole | None:
    """Each function in ROM or without a caller is a hole of its own, though they share a line."""
    known = {name for each in old if each.kind == hole.kind for name in each.functions}
    if hole.kind == "rom":
        names = [name for name in hole.functions if name not in known][:_BLAMED]
        return replace(hole, title=f"calls into ROM: {', '.join(names)}") if names else None
    if hole.kind == "uncalled":
        return None if known.issuperset(hole.functions) else hole
    keys = {line.rpartition(" = ")[0] for each in old for line in each.lines}
    lines = tuple(line for line in hole.lines if line.rpartition(" = ")[0] not in keys)
    return replace(hole, lines=lines) if lines else None


def _require_closed(
    case: Case, rule: str, holes: Sequence[Hole], known: str, age: str = ""
) -> None:
    holes = list({hole.title: hole for hole in holes}.values())
    if not holes:
        return
    titles = "; ".join(hole.title for hole in holes[:_BLAMED]) + "; …" * (len(holes) > _BLAMED)
    advice = [
        f"Put these lines, which sizer stack explains, with your values {case.budget.where}",
        *dict.fromkeys(line for hole in holes for line in hole.lines),
    ]
    raise _UnconfirmedError(
        f"{rule} cannot be confirmed: {known}, but the stack has {age}holes ({titles})",
        "\n  ".join(advice),
    )
