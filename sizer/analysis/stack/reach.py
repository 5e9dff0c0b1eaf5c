"""What some code can call or read, for `never_reach`.

Items keep their numbers here. Code outside the file and the choices come after them.
"""

from collections import defaultdict, deque
from collections.abc import Container, Iterator
from typing import NamedTuple

from sizer.analysis.graph import search
from sizer.analysis.labels import item_label
from sizer.analysis.stack.network import BROAD, Network
from sizer.analysis.stack.places import Place
from sizer.model.calls import ChoiceKind, DoubtKind
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind

_CALLS = (ReferenceKind.CALL, ReferenceKind.TAIL_CALL)
_READS = (ReferenceKind.ADDRESS, ReferenceKind.POINTER)


class Violation(NamedTuple):
    """A start, and the first forbidden thing on a way from it."""

    start: str
    target: str
    chain: tuple[str, ...]  # labels, from the start to the target
    is_inlined: bool  # the target only hosts what is forbidden
    pointers: int  # how many calls on the way go through a pointer
    guesser: str | None  # the function on the way whose call through a pointer only may lead there

    @property
    def identity(self) -> tuple[str, str | None]:
        """What makes it the same violation in another build."""
        return (self.guesser, None) if self.guesser else (self.start, self.target)


class Reach:
    def __init__(self, network: Network, starts: Place, forbidden: Place, excepted: Place) -> None:
        self._network, self._snapshot = network, network.functions.snapshot
        self._count = len(self._snapshot.items)
        self._excepted = self._all(excepted)
        code = {item for item in starts.items if self._snapshot.items[item].kind == Kind.CODE}
        self._whole_starts = (code or starts.items) - self._excepted
        self._starts = self._whole_starts | starts.hosts - self._excepted
        self._hosts = forbidden.hosts - self._excepted - excepted.hosts
        self._forbidden = (self._all(forbidden) - self._excepted) | self._hosts
        self._broad = {self._number(node) for node in network.choices(*BROAD)}
        self._edges = self._find_edges(excepted.inlined)
        # Of a function that only hosts what is meant, that part alone is a start.
        self._first_edges = {
            host: list(self._inlined_edges(host, starts.inlined))
            for host in self._starts - self._whole_starts
        }
        # A start also reads what its callers hand it.
        calls = network.functions.calls
        for function, item in calls.handed:
            if calls.items[function] in self._whole_starts and item not in self._excepted:
                self._edges[calls.items[function]].append(item)

    def violations(self) -> list[Violation]:
        """Those that are sure come first, then those by fewer pointers."""
        callers = defaultdict(list)
        for source, targets in self._edges.items():
            for target in targets if source not in self._broad else ():
                callers[target].append(source)
        leads_there = search(callers, self._forbidden).keys()
        found = [
            violation
            for start in sorted(self._starts & leads_there)
            for violation in self._from([start], leads_there)
        ]
        found += (each for each in self._from(sorted(self._starts), None) if each.guesser)
        found.sort(
            key=lambda each: (bool(each.guesser), each.pointers, len(each.chain), each.chain)
        )
        first: dict[tuple[str, str | None], Violation] = {}
        for each in found:
            first.setdefault(each.identity, each)
        return list(first.values())

    def blind_spots(self) -> list[str]:
        """The functions that are reached, and of which it is not known where they lead."""
        network = self._network
        unknown = network.choices(ChoiceKind.UNKNOWN)
        reached = self._search(sorted(self._starts), None)
        return sorted(
            {
                network.name(node)
                for node, item in enumerate(network.functions.calls.items)
                if item in reached
                and (
                    unknown.intersection(network.callees[node])
                    or network.doubts_of(node, DoubtKind.NOT_UNDERSTOOD)
                )
            }
        )

    def left_out(self) -> set[int]:
        """The nodes that stack.calls rules out on the way, and that no line accounts for."""
        network, reached = self._network, self._search(sorted(self._starts), None)
        callers = (each for each in network.left_out if self._number(each) in reached)
        return set[int]().union(*(network.left_out[each] for each in callers))

    def _from(self, starts: list[int], within: Container[int] | None) -> Iterator[Violation]:
        came_from = self._search(starts, within)
        for target in came_from.keys() & self._forbidden:
            chain = [target]
            while came_from[chain[-1]] >= 0:
                chain.append(came_from[chain[-1]])
            chain.reverse()
            guessers = (chain[n - 1] for n, node in enumerate(chain) if node in self._broad)
            labels = list(filter(None, map(self._label, chain)))
            yield Violation(
                start=self._name(chain[0]),
                target=self._name(target),
                chain=tuple(labels),
                is_inlined=target in self._hosts,
                pointers=sum(node - self._count in self._network.kinds for node in chain),
                guesser=next(map(self._name, guessers), None),
            )

    def _search(self, starts: list[int], within: Container[int] | None) -> dict[int, int]:
        """Breadth first. What another start reaches is put down to that one."""
        came_from = dict.fromkeys(starts, -1)
        queue = deque(starts)
        while queue:
            node = queue.popleft()
            if node in self._forbidden and node not in self._hosts:
                continue
            is_start = came_from[node] < 0
            edges = self._first_edges if is_start and node in self._first_edges else self._edges
            for target in edges.get(node, ()):
                is_new = target not in came_from and target not in self._whole_starts
                if is_new and (within is None or target in within):
                    came_from[target] = node
                    queue.append(target)
        return came_from

    def _find_edges(self, excepted: set[int]) -> dict[int, list[int]]:
        """Taking a function's address is no way into it. A call through a pointer is."""
        graph, items, network = self._snapshot.graph, self._snapshot.items, self._network
        followed: dict[int, set[int]] = defaultdict(set)
        left_out: dict[int, set[int]] = defaultdict(set)
        rows = zip(graph.sources, graph.targets, graph.kinds, graph.inlined, strict=True)
        for source, target, kind, call in rows:
            if kind in _CALLS or (kind in _READS and items[target].kind != Kind.CODE):
                is_excepted = excepted and self._is_within(call, excepted)
                (left_out if is_excepted else followed)[source].add(target)
        for node, callees in enumerate(network.callees):
            source = self._number(node)
            followed[source] |= set(map(self._number, callees)) - left_out[source]
        return {
            source: sorted(targets - self._excepted - {source})
            for source, targets in followed.items()
            if source not in self._excepted
        }

    def _inlined_edges(self, host: int, functions: set[int]) -> Iterator[int]:
        graph = self._snapshot.graph
        rows = [r for r in graph.rows_from(host) if self._is_within(graph.inlined[r], functions)]
        own = {graph.targets[row] for row in rows}
        # The graph has no rows for what lies outside the file, so all such calls may be meant.
        calls_pointer = any(graph.kinds[row] == ReferenceKind.INDIRECT_CALL for row in rows)
        first_choice = self._number(self._network.functions.calls.first_choice)
        for target in self._edges.get(host, ()):
            is_choice = target >= first_choice
            if target in own or (calls_pointer if is_choice else target >= self._count):
                yield target

    def _is_within(self, call: int, functions: set[int]) -> bool:
        source = self._snapshot.source
        return any(source.calls.function[each] in functions for each in source.enclosing(call))

    def _all(self, place: Place) -> set[int]:
        return place.items | set(map(self._number, place.outside))

    def _number(self, node: int) -> int:
        items = self._network.functions.calls.items
        return items[node] if node < len(items) else self._count + node

    def _name(self, number: int) -> str:
        if number < self._count:
            return self._snapshot.items[number].name
        return self._network.name(number - self._count)

    def _label(self, number: int) -> str:
        if number < self._count:
            return item_label(self._snapshot, number)
        return "[a pointer]" if number in self._broad else self._name(number)
