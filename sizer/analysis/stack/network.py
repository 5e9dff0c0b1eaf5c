"""A snapshot's calls as a graph to walk, with what the user states put in."""

from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sizer.analysis.stack.floats import floats_printed_once
from sizer.analysis.stack.functions import Functions
from sizer.analysis.stack.installed import signs_of_installing
from sizer.model.calls import ChoiceKind, Doubt
from sizer.model.stack import FORMATTING, POINTERS, ROM, StackSettings

# The choices whose members are only all those that cannot be ruled out.
BROAD = (ChoiceKind.TAKEN, ChoiceKind.SLOT)
_PANIC_HANDLERS = ("rust_begin_unwind", "__rustc::rust_begin_unwind")
# Where the handler is inlined into them.
_PANIC_ENTRIES = ("core::panicking::panic_fmt", "core::panicking::panic_nounwind_fmt")
_SLICE_ERROR = "core::str::slice_error_fail"  # it slices the string again, to quote it


class Bound(NamedTuple):
    """These nodes are on the stack at most so many times, all together."""

    nodes: frozenset[int]
    times: int


class Network:
    """Node n calls `callees[n]`, while it holds the bytes at the same place in `held[n]`.

    A strict network refuses a name that it needs and cannot find. That of a base is not strict.
    """

    def __init__(self, functions: Functions, settings: StackSettings, strict: bool = True) -> None:
        calls = functions.calls
        self.functions, self._strict = functions, strict
        self.unused: list[str] = []  # the settings that name nothing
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

        self.threads = {
            node: size
            for name, size in settings.threads.items()
            for node in self._needed("stack.threads", name)
        }
        stated_handlers = [
            node
            for name in settings.interrupts or ()
            for node in self._needed("stack.interrupts", name)
        ]
        self._handlers_are_stated = settings.interrupts is not None or settings.nesting == 0
        self.handlers = list(dict.fromkeys([*calls.interrupts.handlers, *stated_handlers]))
        # Their addresses are taken for the scheduler or the core, which starts them elsewhere.
        elsewhere = self.threads.keys() | stated_handlers
        for choice in calls.choices:
            is_broad = choice.kind in BROAD and elsewhere
            members = (
                [n for n in choice.members if n not in elsewhere] if is_broad else choice.members
            )
            self.callees.append(members)
            self.held.append([0] * len(members))
        self._state_calls(settings)
        self._state_sizes(settings)
        self.bounds = self._bounds(settings)

    @cached_property
    def surely_called(self) -> set[int]:
        """The nodes that something calls other than through a broad choice."""
        sure = (each for n, each in enumerate(self.callees) if self.kinds.get(n) not in BROAD)
        return set().union(*sure)

    @cached_property
    def signs_of_missing_handlers(self) -> tuple[str, ...]:
        """The names that show `handlers` to lack some that are installed at run time."""
        if self._handlers_are_stated or not self.functions.calls.interrupts.nest:
            return ()
        return signs_of_installing(self.functions.snapshot)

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

    def _needed(self, key: str, name: str) -> list[int]:
        nodes = self.functions.matching(name)
        if self._strict and not nodes:
            raise self.functions.missing(key, name)
        return nodes

    def _described(self, key: str, name: str) -> list[int]:
        """A statement about a function that is gone does no harm."""
        nodes = self.functions.matching(name)
        if not nodes:
            self.unused.append(f'{key} names "{name}", which is no function of this build.')
        return nodes

    def _state_calls(self, settings: StackSettings) -> None:
        targets: dict[int, list[int]] = defaultdict(list)
        for name, callees in settings.calls.items():
            for caller in self._described("stack.calls", name):
                targets[caller] += (
                    n for each in callees for n in self._needed("stack.calls", each)
                )
        for caller, members in targets.items():
            edges = list(zip(self.callees[caller], self.held[caller], strict=True))
            replaced = {*BROAD, ChoiceKind.UNKNOWN}
            is_open = [
                self.kinds.get(callee) in replaced or self._reads_outside(callee)
                for callee, _ in edges
            ]
            kept = [edge for edge, drop in zip(edges, is_open, strict=True) if not drop]
            held = [edge[1] for edge, drop in zip(edges, is_open, strict=True) if drop]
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
            for node in self._described("stack.frame", name):
                self.frames[node] = max(self.frames[node], size)
                self.held[node] = [self.frames[node]] * len(self.held[node])
                self.doubts.pop(node, None)
        costs: dict[int, int] = {}
        for name, size in settings.cost.items():
            for node in self._described("stack.cost", name) if name != ROM else ():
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
            for node in self._described("stack.recursion", name)
        ]
        if formatting is not None:
            bounds += self.formatting_bounds(formatting)
            bounds += (Bound(frozenset([node]), 1) for node in self.panic_reporters())
            bounds.append(Bound(floats_printed_once(self.functions, self.callees, self.kinds), 1))
        if pointers is not None:
            bounds.append(Bound(self.choices(*BROAD), pointers))
            bounds.append(Bound(self.choices(ChoiceKind.TASKS), 1))
        return bounds
