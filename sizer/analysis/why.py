"""What keeps something linked, and what cutting it frees."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from sizer.analysis.chains import Chain, Chains
from sizer.analysis.graph import START, Cut, GraphIndex, search
from sizer.analysis.labels import item_label, item_name, labelled_reference
from sizer.analysis.ownership import RUNTIME
from sizer.analysis.report import describe
from sizer.analysis.selection import Names, calls_of
from sizer.analysis.settings import dependency_path
from sizer.analysis.tally import report_rows, spans_in
from sizer.model.account import Through
from sizer.model.cycles import reachable
from sizer.model.groups import LINKED_ON_REQUEST
from sizer.model.labels import label_of
from sizer.model.names import TASK_POOL, crate_spelling
from sizer.model.results import Matched, Why
from sizer.model.sizes import exact
from sizer.model.snapshot import Evidence, Kind, Snapshot, Space, Span
from sizer.model.source import NO_CALL, SourceLine
from sizer.model.view import View

_NO_ROW = -1
_MAX_WEIGHED = 2000
_MAX_TRIED = 20


class _Resolved(NamedTuple):
    """What a name stands for."""

    matched: Matched
    matches: tuple[str, ...]
    own: list[Span]
    cut: Cut


class _Entrance(NamedTuple):
    """A reference to the subject from outside it, or an inlined call of it."""

    row: int  # _NO_ROW for an inlined call
    call: int
    line: SourceLine | None  # in the user's code


class Questions:
    """Answers `why` for one build. Several names share the search for chains."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._names = snapshot, Names(snapshot)
        self._chains = Chains(snapshot)
        self._index, self._places = self._chains.index, self._chains.places

    def why(self, name: str, space: Space | None = None) -> Why:
        """Without a space, that is flash, but RAM for what lives there."""
        snapshot, subject = self._snapshot, self._subject(name)
        flash, ram = (self._total(subject.own, each) for each in ("flash", "ram"))
        is_crate = subject.matched == "crate"
        is_variable = subject.matched == "symbol" and ram > flash
        space = space or ("ram" if is_variable or (ram and not flash) else "flash")
        retained, gone = self._retained(subject.cut, subject.own), self._index.freed(subject.cut)
        entrances = self._entrances(subject.cut, gone)
        root, chain = self._chain(subject, entrances)
        cuts, held_by = self._cuts(subject.cut, gone, entrances)
        if len(subject.cut.items) == 1 and name in snapshot.items[min(subject.cut.items)].aliases:
            chain = (*chain[:-1], replace(chain[-1], label=name))
        return Why(
            build=describe(snapshot),
            name=name,
            matched=subject.matched,
            matches=subject.matches,
            space=space,
            flash=flash,
            ram=ram,
            retained=self._total(retained, space),
            retained_other=self._total(retained, "ram" if space == "flash" else "flash"),
            root=root,
            chain=chain,
            through=tuple(dict.fromkeys(map(self._through, entrances))),
            cuts=cuts,
            held_by=held_by,
            dependency_path=dependency_path(snapshot, name) if is_crate else (),
            rows=report_rows(snapshot, retained, View(("crate", "symbol"), space)),
            notes=snapshot.notes + self._notes(subject),
        )

    def retained_together(self, names: Sequence[str], space: Space) -> int:
        """What several keep linked, with all that they share and nothing else uses."""
        subjects = [self._subject(name) for name in names]
        own = list(dict.fromkeys(span for subject in subjects for span in subject.own))
        in_crates = (span for each in subjects if each.matched == "crate" for span in each.own)
        cut = Cut(
            items={item for subject in subjects for item in subject.cut.items},
            calls={call for subject in subjects for call in subject.cut.calls},
            parts=_bytes_by_item(dict.fromkeys(in_crates)),
        )
        return self._total(self._retained(cut, own), space)

    def _total(self, spans: list[Span], space: Space) -> int:
        return sum(span.size for span in spans_in(self._snapshot, spans, space))

    def _subject(self, name: str) -> _Resolved:
        snapshot, (matched, own) = self._snapshot, self._names.find(name)
        items, functions = snapshot.items, snapshot.source.functions
        if matched == "inlined":
            numbers = self._names.typed_functions(name)
            matches = tuple(sorted({functions[number].name for number in numbers}))
            return _Resolved(matched, matches, own, Cut(calls=calls_of(snapshot, numbers)))
        whole = {span.item for span in own}
        largest_first = sorted(whole, key=lambda index: (-items[index].size, items[index].name))
        matches = tuple(dict.fromkeys(item_name(snapshot, index) for index in largest_first))
        if matched != "crate":
            return _Resolved(matched, matches, own, Cut(items=whole))
        crates = {span.crate for span in own}
        cut = self._index.library_cut(crates)
        if crates != {crate_spelling(name)}:  # it names an archive, or a part of a library
            cut = Cut(items=whole.intersection(cut.items), parts=_bytes_by_item(own))
        # A C library's start-up code calls `main`, but the program is not there for its sake.
        if crates <= RUNTIME and (main := self._index.owners.main) is not None:
            cut = replace(cut, kept={main})
        return _Resolved(matched, matches, own, cut)

    def _notes(self, subject: _Resolved) -> tuple[str, ...]:
        if subject.matched != "crate":
            asked = (name for name in subject.matches if name in LINKED_ON_REQUEST)
            flags = (f"To free {name}, drop -u {name} from the link." for name in asked)
            return (*flags, *self._pool_notes(subject))
        crates = sorted({span.crate for span in subject.own})
        notes = [f"It stands for code of {', '.join(crates)}."] if len(crates) > 1 else []
        inlined = sum(span.size for span in subject.own if span.item not in subject.cut.items)
        if inlined:
            notes.append(f"{inlined:,} B of {' or '.join(crates)} are inlined into other code.")
        return tuple(notes)

    def _pool_notes(self, subject: _Resolved) -> Iterator[str]:
        """The code that spawns an embassy task is what keeps its POOL linked."""
        tasks = {label_of(name).removeprefix("task ") for name in subject.matches}
        for item in (each for each in self._snapshot.items if each.name.endswith(TASK_POOL)):
            if (pool := label_of(item.name)).removesuffix(TASK_POOL) in tasks:
                yield f"The task's locals are in {pool}, which takes {exact(item.size)} of RAM."

    def _retained(self, cut: Cut, own: Sequence[Span]) -> list[Span]:
        """The bytes that a cut frees, as spans. In an item that stays, they are the subject's."""
        snapshot, freed = self._snapshot, self._index.bytes_freed(cut)
        whole = {item for item, size in freed.items() if size == snapshot.items[item].size}
        spans = [span for span in snapshot.spans[snapshot.basis] if span.item in whole]
        in_host = {span.item: span for span in own}
        for host in sorted(freed.keys() - whole):
            inlined = replace(own[0], item=host, kind=Kind.CODE, evidence=Evidence.INLINE)
            spans.append(replace(in_host.get(host, inlined), size=freed[host]))
        return spans

    def _entrances(self, cut: Cut, gone: set[int]) -> list[_Entrance]:
        """Those that lead to the most of the subject's code first, then the user's, then the near.

        The nearest alone may be a constant or a tiny function that the linker merged with another.
        """
        rows, calls = self._index.entrances(cut, gone)
        entrances = [*map(self._by_reference, rows), *map(self._by_inlining, calls)]
        code = _CodeBehind(self._index, cut)
        nearness = {item: place for place, item in enumerate(self._index.came_from)}

        def rank(entrance: _Entrance) -> tuple[int, bool, int]:
            return -code.behind(entrance), not entrance.line, nearness[self._host(entrance)]

        return sorted(entrances, key=rank)

    def _by_reference(self, row: int) -> _Entrance:
        return _Entrance(row, self._snapshot.graph.inlined[row], self._places.of_reference(row))

    def _by_inlining(self, call: int) -> _Entrance:
        return _Entrance(_NO_ROW, call, self._places.of_call(call))

    def _cuts(
        self, cut: Cut, gone: set[int], entrances: list[_Entrance]
    ) -> tuple[tuple[Through, ...], tuple[str, ...]]:
        """The user's references that lead into a cut, and what leads there without any."""
        index = self._index

        @cache
        def library_callers(item: int) -> list[int]:
            references = map(self._by_reference, index.rows_to(item))
            hosts = (self._host(each) for each in references if not self._is_own(each))
            return [host for host in hosts if host not in gone]

        hosts = [self._host(entrance) for entrance in entrances if not self._is_own(entrance)]
        above = reachable(hosts, library_callers)
        callers, callees = {item: library_callers(item) for item in above}, defaultdict(list)
        for item in above:
            for caller in callers[item]:
                callees[caller].append(item)
        references = map(self._by_reference, index.rows_into({*cut.items, *callers}))
        lost = index.freed(Cut(rows=[each.row for each in references if self._is_own(each)]))
        starts = (item for item in callers if self._is_kept(item) or not index.rows_to(item))
        held = search(callees, starts, avoid=lost)
        between = search(callers, hosts, avoid=held).keys()
        wider = replace(cut, items={*cut.items, *between})
        by_line: dict[object, Through] = {}
        for entrance in filter(self._is_own, self._entrances(wider, gone.union(between))):
            through = self._through(self._as_written(entrance))
            by_line.setdefault(through.at or through, through)
        holders = (
            *filter(self._is_kept, sorted(cut.items)),
            *(self._first_function(host, held) for host in hosts if host in held),
        )
        return tuple(by_line.values()), tuple(dict.fromkeys(map(self._holder_label, holders)))

    def _is_kept(self, item: int) -> bool:
        return item in self._index.roots or self._snapshot.items[item].name in LINKED_ON_REQUEST

    def _holder_label(self, item: int) -> str:
        snapshot, root = self._snapshot, self._index.roots.get(item)
        if root and snapshot.items[item].origin == "anonymous":
            return f"the {snapshot.why_kept(root)}"
        return item_label(snapshot, item)

    def _first_function(self, item: int, came_from: Mapping[int, int]) -> int:
        """On the way to an item. A handler says more than the table of all handlers."""
        first = item
        while (item := came_from[item]) != START:
            first = item if self._snapshot.items[item].kind is Kind.CODE else first
        return first

    def _is_own(self, entrance: _Entrance) -> bool:
        """Whether the user wrote it. Nobody writes a vtable, or a table that has no name."""
        if entrance.line:
            return True
        if entrance.row == _NO_ROW:
            return False
        is_named = self._snapshot.items[self._host(entrance)].origin != "anonymous"
        return is_named and self._index.owners.is_own_row(entrance.row)

    def _as_written(self, entrance: _Entrance) -> _Entrance:
        """For a reference in a library's inlined code, the user's call of that code."""
        source = self._snapshot.source
        for call in source.enclosing(entrance.call) if entrance.line else ():
            if source.line_of_call(call) == entrance.line:
                return self._by_inlining(call)
        return entrance

    def _host(self, entrance: _Entrance) -> int:
        if entrance.row == _NO_ROW:
            return self._snapshot.source.calls.host[entrance.call]
        return self._snapshot.graph.sources[entrance.row]

    def _chain(self, subject: _Resolved, entrances: list[_Entrance]) -> Chain:
        """The chain to a single symbol, or else the first entrance's that starts at a root."""
        nearest = self._chains.to_nearest(subject.cut.items or {span.item for span in subject.own})
        if subject.matched == "symbol" and len(subject.cut.items) == 1:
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
        possible = entrance.row != _NO_ROW and bool(self._snapshot.graph.possible[entrance.row])
        at = self._places.spelled(entrance.line)
        return labelled_reference(self._snapshot, name, target, at, possible)


def _bytes_by_item(spans: Iterable[Span]) -> Counter[int]:
    sizes: Counter[int] = Counter()
    for span in spans:
        sizes[span.item] += span.size
    return sizes


class _CodeBehind:
    """How much of a cut's code each entrance leads to."""

    def __init__(self, index: GraphIndex, cut: Cut) -> None:
        self._snapshot, graph = index.snapshot, index.snapshot.graph
        self._edges: dict[int, list[int]] = defaultdict(list)
        self._called: dict[int, set[int]] = defaultdict(set)
        for row in index.rows_into(cut.items):
            if graph.sources[row] in cut.items:
                self._edges[graph.sources[row]].append(graph.targets[row])
            if graph.inlined[row] in cut.calls:
                for outer in index.snapshot.source.enclosing(graph.inlined[row]):
                    self._called[outer].add(graph.targets[row])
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
