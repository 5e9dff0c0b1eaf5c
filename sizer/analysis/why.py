"""What keeps something linked, and what cutting it frees."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sizer.analysis.account.objects import linked_along
from sizer.analysis.chains import Chain, Chains
from sizer.analysis.graph import search, successors
from sizer.analysis.labels import labelled_reference
from sizer.analysis.places import Places
from sizer.analysis.report import describe
from sizer.analysis.selection import Names, calls_inside
from sizer.analysis.tally import report_rows, spans_in
from sizer.model.account import Through
from sizer.model.graph import NO_TARGET
from sizer.model.groups import LINKED_ON_REQUEST
from sizer.model.labels import label_of
from sizer.model.names import TASK_POOL
from sizer.model.results import Matched, Why
from sizer.model.sizes import exact
from sizer.model.snapshot import Kind, Snapshot, Space, Span
from sizer.model.source import NO_CALL, SourceLine
from sizer.model.view import View

_NO_ROW = -1
_MAX_WEIGHED = 2000
_MAX_TRIED = 20


class _Subject(NamedTuple):
    """What a name stands for."""

    matched: Matched
    matches: tuple[str, ...]
    own: list[Span]
    items: set[int]  # those that would go whole
    calls: set[int]  # the inlined calls that would go, with all that is inlined into them


class _Entrance(NamedTuple):
    """A reference to the subject from outside it, or an inlined call of it."""

    row: int  # _NO_ROW for an inlined call
    call: int
    line: SourceLine | None  # in the user's code


class Questions:
    """Answers `why` for one build. Several names share the search for chains."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._names = snapshot, Names(snapshot)
        self._chains, self._places = Chains(snapshot), Places(snapshot)
        self._linked_along = list(linked_along(snapshot))

    def why(self, name: str, space: Space | None = None) -> Why:
        """Without a space, that is flash, but RAM for what lives there."""
        snapshot, subject = self._snapshot, self._subject(name)
        flash, ram = (self._total(subject.own, each) for each in ("flash", "ram"))
        is_variable = subject.matched == "symbol" and ram > flash
        space = space or ("ram" if is_variable or (ram and not flash) else "flash")
        freed = self._freed([subject])
        retained = self._retained([subject], freed)
        entrances = self._ranked(subject, list(self._entrances(subject, freed)))
        root, chain = self._chain(subject, entrances)
        if len(subject.items) == 1 and name in snapshot.items[min(subject.items)].aliases:
            chain = (*chain[:-1], replace(chain[-1], label=name))
        return Why(
            build=describe(snapshot),
            name=name,
            matched=subject.matched,
            matches=subject.matches,
            space=space,
            bytes=flash if space == "flash" else ram,
            flash=flash,
            ram=ram,
            retained=self._total(retained, space),
            retained_other=self._total(retained, "ram" if space == "flash" else "flash"),
            root=root,
            chain=chain,
            referrers=tuple(sorted({snapshot.items[self._host(e)].name for e in entrances})),
            through=tuple(dict.fromkeys(map(self._through, entrances))),
            rows=report_rows(snapshot, retained, View(("crate", "symbol"), space)),
            notes=snapshot.notes + self._notes(subject),
        )

    def retained_together(self, names: Sequence[str], space: Space) -> int:
        """What several keep linked, with all that they share and nothing else uses."""
        subjects = [self._subject(name) for name in names]
        return self._total(self._retained(subjects, self._freed(subjects)), space)

    def _total(self, spans: list[Span], space: Space) -> int:
        return sum(span.size for span in spans_in(self._snapshot, spans, space))

    def _subject(self, name: str) -> _Subject:
        snapshot, (matched, own) = self._snapshot, self._names.find(name)
        items, functions = snapshot.items, snapshot.source.functions
        if matched == "inlined":
            numbers = self._names.typed_functions(name)
            matches = tuple(sorted({functions[number].name for number in numbers}))
            return _Subject(matched, matches, own, set(), calls_inside(snapshot, numbers))
        whole = {span.item for span in own}
        largest_first = sorted(whole, key=lambda index: (-items[index].size, items[index].name))
        matches = tuple(dict.fromkeys(items[index].name for index in largest_first))
        if matched != "crate":
            return _Subject(matched, matches, own, whole, set())
        # Inlined code goes when its crate goes, but the function around it stays.
        crates = {span.crate for span in own}  # an archive's name may stand for several
        whole = {index for index in whole if self._chains.homes[index] in crates}
        numbers = {number for number, function in enumerate(functions) if function.crate in crates}
        return _Subject(matched, matches, own, whole, calls_inside(snapshot, numbers))

    def _notes(self, subject: _Subject) -> tuple[str, ...]:
        if subject.matched != "crate":
            asked = (name for name in subject.matches if name in LINKED_ON_REQUEST)
            flags = (f"To free {name}, drop -u {name} from the link." for name in asked)
            return (*flags, *self._pool_notes(subject))
        crates = sorted({span.crate for span in subject.own})
        notes = [f"It stands for code of {', '.join(crates)}."] if len(crates) > 1 else []
        inlined = sum(span.size for span in subject.own if span.item not in subject.items)
        if inlined:
            notes.append(f"{inlined:,} B of {' or '.join(crates)} are inlined into other code.")
        return tuple(notes)

    def _pool_notes(self, subject: _Subject) -> Iterator[str]:
        """The code that spawns an embassy task is what keeps its POOL linked."""
        tasks = {label_of(name).removeprefix("task ") for name in subject.matches}
        for item in (each for each in self._snapshot.items if each.name.endswith(TASK_POOL)):
            if (pool := label_of(item.name)).removesuffix(TASK_POOL) in tasks:
                yield f"The task's locals are in {pool}, which takes {exact(item.size)} of RAM."

    def _freed(self, subjects: Sequence[_Subject]) -> set[int]:
        """The items that the subjects lead to, and that nothing else does without them."""
        graph = self._snapshot.graph
        cut = set[int]().union(*(subject.items for subject in subjects))
        calls = set[int]().union(*(subject.calls for subject in subjects))
        starts, edges = set(cut), defaultdict(list)
        for source, target, call in zip(graph.sources, graph.targets, graph.inlined, strict=True):
            if target != NO_TARGET and call in calls:
                starts.add(target)
            elif target != NO_TARGET:
                edges[source].append(target)
        for keeper, unused in self._linked_along:
            edges[keeper].append(unused)
        below = search(edges, starts)
        others = [index for index in range(len(self._snapshot.items)) if index not in below]
        kept = search(edges, [*others, *(root.item for root in graph.roots)], cut)
        return set(below).difference(kept)

    def _retained(self, subjects: Sequence[_Subject], freed: set[int]) -> list[Span]:
        spans = [span for span in self._names.spans if span.item in freed]
        room = [item.size for item in self._snapshot.items]
        for span in dict.fromkeys(span for subject in subjects for span in subject.own):
            if span.item not in freed and span.size <= room[span.item]:
                room[span.item] -= span.size
                spans.append(span)
        return spans

    def _entrances(self, subject: _Subject, freed: set[int]) -> Iterator[_Entrance]:
        graph, calls = self._snapshot.graph, self._snapshot.source.calls
        for row, target in enumerate(graph.targets):
            if target in subject.items and not (
                graph.sources[row] in freed or graph.inlined[row] in subject.calls
            ):
                yield _Entrance(row, graph.inlined[row], self._places.of_reference(row))
        for call in sorted(subject.calls):
            if calls.parent[call] not in subject.calls and calls.host[call] not in freed:
                yield _Entrance(_NO_ROW, call, self._places.of_call(call))

    def _ranked(self, subject: _Subject, entrances: list[_Entrance]) -> list[_Entrance]:
        """Those that lead to the most of the subject's code first, then the user's, then the near.

        The nearest alone may be a constant or a tiny function that the linker merged with another.
        """
        reach = _Reach(self._snapshot, subject)
        nearness = {item: place for place, item in enumerate(self._chains.came_from)}

        def rank(entrance: _Entrance) -> tuple[int, bool, int]:
            return -reach.behind(entrance), not entrance.line, nearness[self._host(entrance)]

        return sorted(entrances, key=rank)

    def _host(self, entrance: _Entrance) -> int:
        if entrance.row == _NO_ROW:
            return self._snapshot.source.calls.host[entrance.call]
        return self._snapshot.graph.sources[entrance.row]

    def _chain(self, subject: _Subject, entrances: list[_Entrance]) -> Chain:
        """The chain to a single symbol, or else the first entrance's that starts at a root."""
        nearest = self._chains.to_nearest(subject.items or {span.item for span in subject.own})
        if subject.matched == "symbol" and len(subject.items) == 1:
            return nearest
        chains = (
            self._chains.to_inlined(call) if row == _NO_ROW else self._chains.through(row)
            for row, call, _ in entrances[:_MAX_TRIED]
        )
        return next((chain for chain in chains if chain[0]), nearest)

    def _through(self, entrance: _Entrance) -> Through:
        items, source = self._snapshot.items, self._snapshot.source
        if entrance.row == _NO_ROW:
            caller = source.calls.parent[entrance.call]
            target = source.function_of(entrance.call).name
        else:
            caller, target = entrance.call, items[self._snapshot.graph.targets[entrance.row]].name
        host = items[self._host(entrance)]
        name = host.name if caller == NO_CALL else source.function_of(caller).name
        return labelled_reference(self._snapshot, name, target, self._places.spelled(entrance.line))


class _Reach:
    """How much of a subject's code each entrance leads to."""

    def __init__(self, snapshot: Snapshot, subject: _Subject) -> None:
        self._snapshot, graph = snapshot, snapshot.graph
        self._edges = {
            source: [target for target in targets if target in subject.items]
            for source, targets in successors(graph).items()
            if source in subject.items
        }
        self._called: dict[int, set[int]] = defaultdict(set)
        for target, call in zip(graph.targets, graph.inlined, strict=True):
            if call in subject.calls and target in subject.items:
                for outer in snapshot.source.enclosing(call):
                    self._called[outer].add(target)
        self._known: dict[frozenset[int], int] = {}

    def behind(self, entrance: _Entrance) -> int:
        if entrance.row != _NO_ROW:
            return self._code_from(frozenset({self._snapshot.graph.targets[entrance.row]}))
        size = self._snapshot.source.calls.size[entrance.call]
        return size + self._code_from(frozenset(self._called[entrance.call]))

    def _code_from(self, starts: frozenset[int]) -> int:
        if starts not in self._known:
            # In a huge build, later entrances are weighed only by what they refer to directly.
            edges = self._edges if len(self._known) < _MAX_WEIGHED else {}
            items = (self._snapshot.items[index] for index in search(edges, starts))
            self._known[starts] = sum(item.size for item in items if item.kind is Kind.CODE)
        return self._known[starts]
