"""Depths in made-up call graphs, against a search of every path."""

from collections import Counter
from functools import cache
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sizer.analysis.stack import analyse_stack
from sizer.model.calls import Calls
from sizer.model.snapshot import Item, Kind
from sizer.model.source import SourceMap
from sizer.model.stack import StackSettings
from tests.builds import built


def stack_of(frames, edges, **settings):
    """Function n is named fn, and f0 is the entry point."""
    edges = sorted(edges)
    calls = Calls(
        items=list(range(len(frames))),
        frames=frames,
        callers=[caller for caller, _ in edges],
        callees=[callee for _, callee in edges],
        held=[frames[caller] for caller, _ in edges],
        sites=[0] * len(edges),
        starts=[0],
        escaped=[],
    )
    items = [Item(0, 4 * n, 4, f"f{n}", Kind.CODE, "symbol", 0, 0) for n in range(len(frames))]
    snapshot = replace(built("c-m0")._measured, items=items, calls=calls, source=SourceMap())
    return analyse_stack(snapshot, StackSettings(**settings))


def deepest(frames, edges, times):
    """The deepest walk from f0 that has no function more than `times` times."""

    @cache
    def search(node, used):
        if used[node] == times:
            return 0
        used = (*used[:node], used[node] + 1, *used[node + 1 :])
        return frames[node] + max((search(b, used) for a, b in edges if a == node), default=0)

    return search(0, (0,) * len(frames))


NODE = st.integers(0, 4)
GRAPHS = st.lists(st.integers(1, 99), min_size=5, max_size=5), st.sets(st.tuples(NODE, NODE))


@given(*GRAPHS)
def test_a_known_path_is_a_real_one_without_repeats(frames, edges):
    stack = stack_of(frames, edges)
    path = [int(step.name[1:]) for step in stack.start.path]
    assert len(set(path)) == len(path)
    assert set(pairwise(path)) <= edges
    assert sum(frames[node] for node in path) == stack.depth
    has_cycle = deepest(frames, edges, 2) > deepest(frames, edges, 1)
    assert not (has_cycle and stack.complete)
    if stack.complete:
        assert stack.depth == deepest(frames, edges, 1)


@given(*GRAPHS)
def test_the_suggested_lines_close_every_cycle_with_a_sound_bound(frames, edges):
    named = {name: 2 for hole in stack_of(frames, edges).holes for name in hole.functions}
    stack = stack_of(frames, edges, recursion=named)
    assert stack.complete
    assert stack.depth >= deepest(frames, edges, 2)
    assert all(Counter(step.name for step in stack.start.path)[name] <= 2 for name in named)


def test_a_long_chain_needs_no_recursion():
    count = 20_000
    stack = stack_of([8] * count, [(n, n + 1) for n in range(count - 1)])
    assert (stack.depth, stack.complete) == (8 * count, True)


def test_a_long_ring_and_a_dense_cycle_end():
    ring = stack_of([8] * 5000, [(n, (n + 1) % 5000) for n in range(5000)])
    assert (ring.depth, ring.complete) == (40_000, False)
    dense = stack_of([8] * 120, [(a, b) for a in range(120) for b in range(120)])
    assert (dense.depth, dense.complete) == (8 * 120, False)


def test_a_ring_too_long_to_follow_whole_still_gives_a_lower_bound():
    ring = stack_of([8] * 10_000, [(n, (n + 1) % 10_000) for n in range(10_000)])
    assert 8 < ring.depth <= 80_000
    assert not ring.complete
