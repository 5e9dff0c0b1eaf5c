"""A snapshot's calls as a graph to walk, with what the user states put in."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sizer.analysis.stack.floats import floats_printed_once
from sizer.analysis.stack.functions import Functions
from sizer.model.calls import NO_NODE, ChoiceKind, Doubt, DoubtKind, FoundThread
from sizer.model.errors import SizerError
from sizer.model.sizes import exact
from sizer.model.stack import FORMATTING, POINTERS, ROM, StackSettings

# The choices whose members are only all those that cannot be ruled out.
BROAD = (ChoiceKind.TAKEN, ChoiceKind.SLOT)
_WIDE = 32  # members
_PANIC_HANDLERS = ("rust_begin_unwind", "__rustc::rust_begin_unwind")
# Where the handler is inlined into them.
_PANIC_ENTRIES = ("core::panicking::panic_fmt", "core::panicking::panic_nounwind_fmt")
_SLICE_ERROR = "core::str::slice_error_fail"  # it slices the string again, to quote it
# core's sorts recurse on a part of their slice, and how often follows from its length.
_SORT_STEP = re.compile(r"core::slice::sort::(?:un)?stable::quicksort::quicksort\b")
_PIVOT_STEP = re.compile(r"core::slice::sort::shared::pivot::median3_rec\b")
STATED = "stack.threads"


class Bound(NamedTuple):
    """These nodes are on the stack at most so many times, all together."""

    nodes: frozenset[int]
    times: int


class Vector(NamedTuple):
    """As `Interrupts` describes it."""

    handler: int
    levels: Sequence[int] = ()
    dispatched: int = NO_NODE


class Network:
    """Node n calls `callees[n]`, while it holds the bytes at the same place in `held[n]`.

    A strict network refuses a line whose name it cannot find. That of a base is not strict.
    """

    def __init__(self, functions: Functions, settings: StackSettings, strict: bool = True) -> None:
        calls = functions.calls
        self.functions, self._strict = functions, strict
        self.kinds = {calls.first_choice + n: each.kind for n, each in enumerate(calls.choices)}
        rows: list[int] = np.searchsorted(calls.callers, range(calls.first_choice + 1)).tolist()
        ranges = list(map(slice, rows, rows[1:]))
        self._rows = rows
        self.callees = [calls.callees[each] for each in ranges]
        self.held = [calls.held[each] for each in ranges]
        self.frames = calls.frames + [0] * (len(calls.outside) + len(calls.choices))
        self.doubts: dict[int, list[Doubt]] = defaultdict(list)
        for doubt in calls.doubts:
            self.doubts[doubt.function].append(doubt)
        self.without_cost = set(range(len(calls.items), calls.first_choice))

        self.settings = settings
        self.threads = self._threads(settings)
        stated_handlers = [
            node
            for name in settings.interrupts or ()
            for node in self._originals(self._needed("stack.interrupts", name))
        ]
        interrupts = calls.interrupts
        self.handlers = list(dict.fromkeys([*interrupts.handlers, *stated_handlers]))
        # A handler that is in no vector of the file counts as if it had one.
        placed = {*interrupts.vectors, *interrupts.unmaskable}
        self.vectors = [
            *map(Vector, interrupts.vectors, interrupts.priorities, interrupts.dispatched)
        ] or [*map(Vector, interrupts.vectors)]
        self.vectors += (Vector(each) for each in self.handlers if each not in placed)
        self.uncalled = {
            node for name in settings.uncalled for node in self._needed("stack.uncalled", name)
        }
        # Their addresses are taken for the scheduler or the core, which starts them elsewhere.
        elsewhere = {
            *(thread.entry for thread in self.threads if thread.api == STATED),
            *stated_handlers,
        }
        for choice in calls.choices:
            is_broad = choice.kind in BROAD and elsewhere
            members = (
                [n for n in choice.members if n not in elsewhere] if is_broad else choice.members
            )
            self.callees.append(members)
            self.held.append([0] * len(members))
        # For each caller with a line in stack.calls: the candidates that no line accounts for.
        self.left_out: dict[int, set[int]] = {}
        self._state_calls(settings)
        # A stated cost stands for what a function calls, which still runs.
        self.all_callees = list(self.callees)
        self._state_sizes(settings)
        self.bounds = self._bounds(settings)

    @cached_property
    def surely_called(self) -> set[int]:
        """The nodes that something calls other than through a broad choice."""
        sure = (each for n, each in enumerate(self.callees) if self.kinds.get(n) not in BROAD)
        return set().union(*sure)

    @property
    def roots(self) -> list[int]:
        """What the core or a scheduler starts."""
        threads = (node for each in self.threads for node in (each.entry, each.trampoline))
        found = [*self.functions.calls.starts, *self.handlers, *threads]
        found.append(self.functions.calls.idle)
        return [node for node in dict.fromkeys(found) if node != NO_NODE]

    def without(self, nodes: Container[int]) -> "Network":
        """A copy in which these nodes take nothing and call nothing."""
        other = copy(self)
        other.callees = [[] if n in nodes else each for n, each in enumerate(self.callees)]
        other.held = [[] if n in nodes else each for n, each in enumerate(self.held)]
        other.frames = [0 if n in nodes else each for n, each in enumerate(self.frames)]
        return other

    def is_wide(self, node: int) -> bool:
        """Whether it is a guess among so many functions that it tells nothing of a path."""
        return self.kinds.get(node) in BROAD and len(self.callees[node]) > _WIDE

    def without_wide_guesses(self) -> "Network":
        """A copy in which a function that makes such a guess makes none."""
        other, wide = self.without(()), set(filter(self.is_wide, self.kinds))
        for node, callees in enumerate(self.callees):
            if not wide.isdisjoint(callees):
                edges = zip(callees, self.held[node], strict=True)
                kept = [e for e in edges if not (e[0] in self.kinds and self.is_guess(node, e[0]))]
                other.callees[node], other.held[node] = [e[0] for e in kept], [e[1] for e in kept]
        return other

    def drop_guesses(self) -> None:
        """Keep only the calls that are certain, and no recursion."""
        self.bounds = []
        for node, kind in self.kinds.items():
            if kind not in (ChoiceKind.KNOWN, ChoiceKind.TASKS):
                self.callees[node], self.held[node] = [], []

    def has_stated_calls(self, node: int) -> bool:
        calls = self.functions.calls
        return any(each >= calls.first_choice + len(calls.choices) for each in self.callees[node])

    def doubts_of(self, node: int, *kinds: DoubtKind) -> list[Doubt]:
        return [doubt for doubt in self.doubts.get(node, ()) if doubt.kind in kinds]

    def site(self, caller: int, callee: int) -> int | None:
        """The offset of a call into its caller."""
        calls = self.functions.calls
        start, end = self._rows[caller : caller + 2]
        row = bisect_left(calls.callees, callee, start, end)
        return calls.sites[row] if row < end and calls.callees[row] == callee else None

    def is_guess(self, caller: int, choice: int) -> bool:
        """A call that may lead anywhere has the `fmt` methods and writers as choices apart."""
        kind = self.kinds[choice]
        if kind in (ChoiceKind.FORMATTERS, ChoiceKind.WRITERS):
            is_formatting = "fmt" in self.name(caller)
            others = (self.kinds.get(callee) for callee in self.callees[caller])
            return not is_formatting and any(other in BROAD for other in others)
        return kind in BROAD

    def name(self, node: int) -> str:
        return "" if node in self.kinds else self.functions.names[node]

    def choices(self, *kinds: ChoiceKind) -> frozenset[int]:
        return frozenset(node for node, kind in self.kinds.items() if kind in kinds)

    def formatting_bounds(self, nesting: int) -> list[Bound]:
        """Each value that is printed over several lines wraps the writer in one more."""
        values, writers = self.choices(ChoiceKind.FORMATTERS), self.choices(ChoiceKind.WRITERS)
        return [Bound(values, nesting), Bound(writers, nesting + 1)]

    def panic_reporters(self) -> list[int]:
        """The functions that run again only if reporting a panic panics."""
        names = self.functions.names
        has_handler = any(name in names for name in _PANIC_HANDLERS)
        wanted = (*(_PANIC_HANDLERS if has_handler else _PANIC_ENTRIES), _SLICE_ERROR)
        return [node for node, name in enumerate(names) if name in wanted]

    def _threads(self, settings: StackSettings) -> list[FoundThread]:
        """A line of the budget adds a thread, or gives a size that was not found."""
        threads = list(self.functions.calls.threads)
        for name, size in (settings.threads or {}).items():
            for node in self._originals(self._needed(STATED, name)):
                found = [each.size for each in threads if each.entry == node]
                if found and None not in found and size not in found and self._strict:
                    raise SizerError(
                        f"{STATED} gives {self.name(node)} {exact(size)}, and "
                        f"{self.functions.snapshot.name} gives it {exact(found[0] or 0)}",
                        "Remove that line. The thread is found without it.",
                    )
                threads = [
                    replace(each, size=size) if each.entry == node and each.size is None else each
                    for each in threads
                ]
                if not found:
                    threads.append(FoundThread(node, size, STATED, node, 0))
        return threads

    def _originals(self, nodes: Iterable[int]) -> list[int]:
        functions = self.functions
        inside = (node for node in nodes if not functions.is_outside(node))
        return sorted({functions.node_of_item[functions.calls.items[node]] for node in inside})

    def _matching(self, name: str) -> list[int]:
        """With every further node of those functions."""
        nodes = self.functions.matching(name)
        items = self.functions.calls.items
        wanted = {items[node] for node in nodes if node < len(items)}
        copies = range(len(self.functions.node_of_item), len(items))
        return sorted({*nodes, *(node for node in copies if items[node] in wanted)})

    def _needed(self, key: str, name: str) -> list[int]:
        nodes = self._matching(name)
        if self._strict and not nodes:
            raise self.functions.missing(key, name)
        return nodes

    def _state_calls(self, settings: StackSettings) -> None:
        targets: dict[int, list[int]] = defaultdict(list)
        for name, callees in settings.calls.items():
            for caller in self._needed("stack.calls", name):
                targets[caller] += (
                    n for each in callees for n in self._needed("stack.calls", each)
                )
        named = {*self.uncalled, *self.roots}.union(*targets.values())
        for caller, members in targets.items():
            edges = list(zip(self.callees[caller], self.held[caller], strict=True))
            replaced = {*BROAD, ChoiceKind.UNKNOWN, ChoiceKind.TASKS}
            is_open = [
                self.kinds.get(callee) in replaced or self._reads_outside(callee)
                for callee, _ in edges
            ]
            kept = [edge for edge, drop in zip(edges, is_open, strict=True) if not drop]
            held = [edge[1] for edge, drop in zip(edges, is_open, strict=True) if drop]
            dropped = {callee for callee, _ in edges} - {callee for callee, _ in kept}
            still = {n for callee, _ in kept if callee in self.kinds for n in self.callees[callee]}
            candidates = {n for callee in dropped for n in self.callees[callee]} - named - still
            if left_out := set(self._originals(candidates)):
                self.left_out[caller] = left_out
            choice = len(self.frames)
            self.kinds[choice] = ChoiceKind.KNOWN
            self.frames.append(0)
            self.callees.append(sorted(set(members)))
            self.held.append([0] * len(self.callees[choice]))
            kept.append((choice, max(held, default=self.frames[caller])))
            self.callees[caller] = [callee for callee, _ in kept]
            self.held[caller] = [held for _, held in kept]

    def _reads_outside(self, choice: int) -> bool:
        """Whether a choice stands for nothing but pointers that lie outside the file."""
        functions, first = self.functions, len(self.functions.calls.items)
        return choice in self.kinds and all(
            functions.is_outside(node) and functions.calls.outside[node - first].is_pointer
            for node in self.callees[choice]
        )

    def _state_sizes(self, settings: StackSettings) -> None:
        for name, size in settings.frame.items():
            for node in self._needed("stack.frame", name):
                self.frames[node] = max(self.frames[node], size)
                self.held[node] = [self.frames[node]] * len(self.held[node])
                self.doubts.pop(node, None)
        costs: dict[int, int] = {}
        for name, size in settings.cost.items():
            for node in self._needed("stack.cost", name) if name != ROM else ():
                costs[node] = max(costs.get(node, 0), size)
        if ROM in settings.cost:
            costs = dict.fromkeys(self.without_cost, settings.cost[ROM]) | costs
        for node, size in costs.items():
            self.frames[node] = max(self.frames[node], size)
            self.callees[node], self.held[node] = [], []
            self.doubts.pop(node, None)
            self.without_cost.discard(node)

    def _bounds(self, settings: StackSettings) -> list[Bound]:
        """A node counts for the first bound that has it."""
        recursion = dict(settings.recursion)
        formatting, pointers = recursion.pop(FORMATTING, None), recursion.pop(POINTERS, None)
        bounds = [
            Bound(frozenset([node]), times)
            for name, times in recursion.items()
            for node in self._needed("stack.recursion", name)
        ]
        bounds += self._sort_bounds()
        if formatting is not None:
            bounds += self.formatting_bounds(formatting)
            bounds += (Bound(frozenset([node]), 1) for node in self.panic_reporters())
            bounds.append(Bound(floats_printed_once(self.functions, self.callees, self.kinds), 1))
        if pointers is not None:
            bounds.append(Bound(self.choices(*BROAD), pointers))
            bounds.append(Bound(self.choices(ChoiceKind.TASKS), 1))
        return bounds

    def _sort_bounds(self) -> list[Bound]:
        """Quicksort gives up after 2 log2(n) levels, and each level of the pivot's takes an eighth.

        What is sorted lies in one region of RAM, if the regions are known.
        """
        snapshot = self.functions.snapshot
        bits = max(
            (region.length for region in snapshot.regions), default=(1 << 31) - 1
        ).bit_length()
        bounds = []
        for node, name in enumerate(self.functions.names):
            if name.startswith("core::slice::sort::"):
                times = (
                    2 * bits + 1
                    if _SORT_STEP.match(name)
                    else bits // 3
                    if _PIVOT_STEP.match(name)
                    else 0
                )
                bounds += [Bound(frozenset([node]), times)] * (times > 0)
        return bounds
