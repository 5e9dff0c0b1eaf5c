"""Pair functions that share one name, by what they call and inline.

Rust's legacy mangling leaves out type arguments, so every task of an executor has the same name.
Pairing such functions in address order would take a new task for an old one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sizer.model.columns import rows_with
from sizer.model.graph import NO_TARGET
from sizer.model.snapshot import Kind, Snapshot

_MOST_COMPARED = 10_000  # pairs, for one name


def likely_pairs(
    base: Snapshot, gone: Sequence[int], head: Snapshot, new: Sequence[int], with_dwarf: bool
) -> list[tuple[int, int]]:
    """Of the unpaired items, for each name that leaves a choice, those that are most alike."""
    before, after = _by_name(base, gone), _by_name(head, new)
    names = [
        name
        for name in before
        if 1 < len(before[name]) * len(after.get(name, ())) <= _MOST_COMPARED
    ]
    if not names:
        return []
    old_marks = _marks(base, [index for name in names for index in before[name]], with_dwarf)
    new_marks = _marks(head, [index for name in names for index in after[name]], with_dwarf)

    def rank(pair: tuple[int, int]) -> tuple[float, list[tuple[int, int]]]:
        """The same whichever build is base."""
        one, other = old_marks[pair[0]], new_marks[pair[1]]
        items = base.items[pair[0]], head.items[pair[1]]
        return -len(one & other) / len(one | other), sorted((i.size, i.address) for i in items)

    pairs: list[tuple[int, int]] = []
    for name in names:
        alike = [(a, b) for a in before[name] for b in after[name] if old_marks[a] & new_marks[b]]
        pairs += _each_once(sorted(alike, key=rank))
    return pairs


def _by_name(snapshot: Snapshot, indexes: Sequence[int]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for index in indexes:
        item = snapshot.items[index]
        if item.kind is Kind.CODE and item.origin != "anonymous":
            found[item.name].append(index)
    return found


def _marks(snapshot: Snapshot, functions: list[int], with_dwarf: bool) -> dict[int, set[str]]:
    """For each function, the names of what it refers to and of what is inlined into it."""
    graph, source = snapshot.graph, snapshot.source
    marks = {}
    for index in functions:
        targets = {graph.targets[row] for row in graph.rows_from(index)} - {NO_TARGET}
        marks[index] = {snapshot.items[target].name for target in targets}
    for call in rows_with(source.calls.host, marks) if with_dwarf else ():
        marks[source.calls.host[call]].add(source.function_of(call).name)
    return marks


def _each_once(best_first: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    in_base, in_head = set(), set()
    for left, right in best_first:
        if left not in in_base and right not in in_head:
            in_base.add(left)
            in_head.add(right)
            yield left, right
