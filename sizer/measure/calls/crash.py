"""Keep a call that is made only after a crash out of the paths of a running program."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from sizer.model.calls import Calls, Choice


def with_crash_apart(calls: Calls, halt: int, late_calls: set[tuple[int, int]]) -> Calls:
    """`late_calls`, from a function to another, are made only under `halt`, which never returns.

    Each node on a way from `halt` to their callers gets a copy, and only the copies keep them.
    """
    count, first_choice = len(calls.items), calls.first_choice
    edges = list(zip(calls.callers, calls.callees, strict=True))
    edges += ((first_choice + n, m) for n, each in enumerate(calls.choices) for m in each.members)
    items = {(calls.items[caller], calls.items[callee]) for caller, callee in late_calls}
    dropped = {
        (caller, callee)
        for caller, callee in edges
        if max(caller, callee) < count and (calls.items[caller], calls.items[callee]) in items
    }
    late = {caller for caller, _ in dropped}
    between = _reached(edges, [halt]) & _reached(((b, a) for a, b in edges), late) - {halt}
    if not dropped or any(each >= count for each in calls.interrupts.handlers):
        return calls
    functions = sorted(node for node in between if node < count)
    choices = sorted(between.difference(functions))

    def moved(node: int) -> int:
        return node if node < count else node + len(functions)

    copies = {node: count + n for n, node in enumerate(functions)}
    copies |= {node: moved(first_choice + len(calls.choices) + n) for n, node in enumerate(choices)}

    def crashed(node: int) -> int:
        return copies.get(node, moved(node))

    rows = []
    for caller, target, *rest in zip(
        calls.callers, calls.callees, calls.held, calls.sites, strict=True
    ):
        if caller == halt or caller in copies:
            rows.append((crashed(caller), crashed(target), *rest))
        if caller != halt and (caller, target) not in dropped:
            rows.append((caller, moved(target), *rest))
    new_callers, new_callees, held, sites = map(list, zip(*sorted(rows), strict=True))
    copied = (calls.choices[node - first_choice] for node in choices)
    doubts = (replace(d, function=copies[d.function]) for d in calls.doubts if d.function in copies)
    return replace(
        calls,
        items=calls.items + [calls.items[node] for node in functions],
        frames=calls.frames + [calls.frames[node] for node in functions],
        choices=[
            *(Choice(each.kind, [*map(moved, each.members)]) for each in calls.choices),
            *(Choice(each.kind, sorted(map(crashed, each.members))) for each in copied),
        ],
        doubts=[*calls.doubts, *doubts],
        callers=new_callers,
        callees=new_callees,
        held=held,
        sites=sites,
    )


def _reached(edges: Iterable[tuple[int, int]], starts: Iterable[int]) -> set[int]:
    following = defaultdict(list)
    for node, other in edges:
        following[node].append(other)
    found, pending = set(starts), list(starts)
    while pending:
        new = set(following[pending.pop()]) - found
        found |= new
        pending += new
    return found
