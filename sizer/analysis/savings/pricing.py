"""A build as the rules see it, what a rule finds, and the bytes of a statement."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sizer.analysis.graph import Cut, GraphIndex
from sizer.analysis.labels import item_label
from sizer.analysis.places import UserLines
from sizer.analysis.selection import calls_of, inlined_functions
from sizer.model.arrays import grouped, summed
from sizer.model.clues import Compiled
from sizer.model.graph import ReferenceKind
from sizer.model.savings import Effect, Figure, SavedFrom
from sizer.model.settings import Setting, SettingGroup
from sizer.model.snapshot import Kind, Snapshot, Space
from sizer.model.source import NO_CALL
from sizer.model.stack import Stack
from sizer.model.text import listed

_MAX_PLACES = 20

# For each item, how many of its bytes go.
Freed = Mapping[int, int]
Sdk = Literal["zephyr", "esp-idf"]
_SDK_MARKS: dict[str, Sdk] = {
    "z_cstart": "zephyr",
    "_Cstart": "zephyr",
    "esp_startup_start_app": "esp-idf",
    "start_cpu0_default": "esp-idf",
}


class BuildOption(NamedTuple):
    """An edit that a trial can make by itself."""

    kind: Literal["kconfig", "c", "c++", "link", "log-feature"]
    words: tuple[str, ...]  # lines of Kconfig, flags, or a feature of the log crate


class PricedEdit(Struct, frozen=True, kw_only=True):
    """A saving, with the items behind it, so that overlaps can be counted once."""

    rule: str
    subject: str
    label: str | None = None
    freed: Freed
    surely_freed: Freed | None = None  # where `freed` is only a bound
    besides: int = 0  # bytes that are in no item; negative for the code that takes the place
    figure: Figure
    effect: Effect
    needs: str | None = None
    how: str
    cost: str = ""
    choice: str = ""  # of the edits that share this, only one can be made
    options: tuple[BuildOption, ...] = ()  # all of `how`, if that is a matter of settings
    rows: Collection[int] = ()  # of the graph: the references to change
    calls: Collection[int] = ()  # inlined calls to change
    at: tuple[str, ...] = ()  # further lines to change
    of: SavedFrom | None = None  # if that is not the space which is to shrink
    undoes: int | None = None

    @property
    def bytes(self) -> int:
        return sum(self.freed.values()) + self.besides


class BuildToShrink:
    """One build, with the size of each item in the space that is to shrink."""

    def __init__(self, snapshot: Snapshot, space: Space, stack: Stack | None = None) -> None:
        self.snapshot, self.space, self.stack = snapshot, space, stack
        self.items, self.graph, self.clues = snapshot.items, snapshot.graph, snapshot.clues
        self.has_rust, self.index = snapshot.has_rust, GraphIndex(snapshot)
        self.lines, self.owners = UserLines(self.index), self.index.owners
        counted = [placed.counts_in(space) for placed in snapshot.sections]
        self.sizes = [item.size if counted[item.section] else 0 for item in self.items]

    @cached_property
    def symbols(self) -> dict[str, list[int]]:
        """The items of each name and alias, without anonymous data."""
        symbols = defaultdict(list)
        for index, item in enumerate(self.items):
            if item.origin != "anonymous":
                for name in (item.name, *item.aliases):
                    symbols[name].append(index)
        return dict(symbols)

    @cached_property
    def sdk(self) -> Sdk | None:
        """The one whose Kconfig decides the compiler's flags."""
        return next((sdk for mark, sdk in _SDK_MARKS.items() if mark in self.symbols), None)

    @property
    def needs_nightly(self) -> str | None:
        """What an unstable option of rustc needs: nothing, if this build's compiler takes it."""
        compilers = (tool for tool in self.snapshot.toolchain if tool.startswith("rustc"))
        return None if any(re.search("-nightly|-dev", tool) for tool in compilers) else "nightly"

    @cached_property
    def own_compiled(self) -> list[Compiled]:
        """The user's C files by their options, where the compiler recorded those."""
        own = {file.whole for file in self.snapshot.source.files if self.owners.is_own_file(file)}
        return [
            Compiled(each.options, files)
            for each in self.clues.compiled
            if each.options and (files := tuple(path for path in each.files if path in own))
        ]

    @cached_property
    def not_for_size(self) -> dict[str, list[str]]:
        """The user's C files by their optimization level, unless that is one for size."""
        levels: dict[str, list[str]] = {}
        for compiled in self.own_compiled:
            given = [option for option in compiled.options if option.startswith("-O")] or ["-O0"]
            if given[-1] not in ("-Os", "-Oz"):
                levels.setdefault(given[-1], []).extend(compiled.files)
        return levels

    @cached_property
    def kconfig(self) -> Mapping[str, Setting]:
        """The build's options. It is empty if they are not known."""
        groups = self.snapshot.settings.groups
        return groups.get(SettingGroup.KCONFIG_FILE) or groups.get(SettingGroup.KCONFIG_SYMBOLS, {})

    def is_set(self, *options: str) -> bool:
        """Whether any of these options of Kconfig has a value."""
        return any(name in self.kconfig and self.kconfig[name].value for name in options)

    @cached_property
    def float_formats(self) -> list[int]:
        """The strings with a conversion such as %f, but for the C library's."""
        return [n for n in self.clues.float_formats if not self.owners.is_runtime(n)]

    @cached_property
    def literal_pools(self) -> dict[int, int]:
        """The bytes of constants that each function holds among its instructions."""
        spans = self.snapshot.spans[self.snapshot.basis]
        return summed((span.item, span.size) for span in spans if span.kind is Kind.LITERAL_POOL)

    def named(self, *names: str) -> set[int]:
        return {index for name in names for index in self.symbols.get(name, ())}

    def named_by(self, is_named: Callable[[str], object]) -> set[int]:
        return self.named(*filter(is_named, self.symbols))

    def matching(self, pattern: str) -> set[int]:
        """The items with a name whose start matches. An empty pattern matches none."""
        return self.named_by(re.compile(pattern).match) if pattern else set()

    def inlined(self, is_named: Callable[[str], object]) -> set[int]:
        """The inlined calls of the functions with such a name, and all that is inlined in those."""
        return calls_of(self.snapshot, inlined_functions(self.snapshot, is_named))

    def of_kind(self, kind: Kind) -> list[int]:
        return [index for index, item in enumerate(self.items) if item.kind is kind]

    def editable_uses(self, items: Iterable[int]) -> list[int]:
        """The references to these items, but for the runtime's: no option or edit changes that."""
        rows = self.index.rows_into(items)
        return [row for row in rows if not self.owners.is_runtime(self.graph.sources[row])]

    def in_files(self, pattern: str) -> set[int]:
        """The functions that start in a file whose path holds a match."""
        files = self.snapshot.source.files
        found = {n for n, file in enumerate(files) if pattern and re.search(pattern, file.whole)}
        return {item for item, file in enumerate(self.owners.first_files) if file in found}

    def without(self, cut: Cut) -> dict[int, int]:
        """The bytes that a cut frees in this space."""
        freed = self.index.bytes_freed(cut)
        return {item: size for item, size in freed.items() if self.sizes[item]}

    def bytes_of(self, items: Iterable[int]) -> dict[int, int]:
        return {item: self.sizes[item] for item in items if self.sizes[item]}

    def with_padding(self, freed: Freed) -> Freed:
        """Also the padding after each item that goes whole."""
        after = (item + 1 for item, size in freed.items() if size == self.sizes[item])
        padding = (n for n in after if n < len(self.items) and self.items[n].kind is Kind.PADDING)
        return {**freed, **self.bytes_of(padding)}

    def label(self, item: int) -> str:
        return item_label(self.snapshot, item)

    def places(self, rows: Iterable[int] = (), calls: Iterable[int] = ()) -> tuple[str, ...]:
        """The user's lines, those with the most references first."""
        lines = (
            *map(self.lines.of_reference, rows),
            *map(self.lines.of_call, calls),
        )
        counts = Counter(line for line in lines if line)
        most = sorted(counts, key=lambda line: (-counts[line], line.file.path, line.number))
        return tuple(dict.fromkeys(filter(None, map(self.lines.spelled, most[:_MAX_PLACES]))))


def after_float_formats(build: BuildToShrink, edit: PricedEdit) -> PricedEdit:
    """An edit that takes floats out of printf is a rewrite, if some format string has one."""
    if not build.float_formats:
        return replace(edit, how=f"{edit.how}: no format string has %f, %e or %g")
    formats = listed(build.items[n].name for n in build.float_formats)
    return replace(
        edit,
        effect=Effect.REWRITE,
        how=f"Print the floats in {formats} as scaled integers. {edit.how}",
        cost="%f, %e and %g no longer work",
        options=(),
        rows=build.index.rows_into(build.float_formats),
    )


# The code and constants of a statement that ends in a call, such as a panic or a log line.

_CALL_BYTES = _WORD = 4
_ADDRESS_BYTES = 8  # two instructions, or one and a word in a literal pool
_PlaceInSource = tuple[int, int, int]  # a file, a line, and the inlined call that holds the line


def with_arguments(build: BuildToShrink, calls: Iterable[int], kept: Collection[int] = ()) -> Cut:
    """These rows, each with the run of references to constants that leads up to it on its line.

    References to the items in `kept` stay.
    """
    graph, rows, code = build.graph, set[int](), Counter[int]()
    for last in sorted(calls, reverse=True):
        function = graph.sources[last]
        if last in rows:
            continue
        row = last
        while row and _follows(build, row) and _is_argument(build, row - 1):
            row -= 1
        arguments = [each for each in range(row, last) if graph.targets[each] not in kept]
        rows.update((*arguments, last))
        if build.items[function].kind is Kind.CODE:
            code[function] += _CALL_BYTES + _ADDRESS_BYTES * len(arguments)
    return Cut(rows=rows, parts=code)


def last_argument(build: BuildToShrink, row: int) -> int:
    """The end of the run of references to constants that this one is in."""
    rows = len(build.graph.sources)
    while row + 1 < rows and _follows(build, row + 1) and _is_argument(build, row + 1):
        row += 1
    return row


def whole_lines(build: BuildToShrink, calls: Iterable[int], wrappers: str = "") -> Cut:
    """All that comes from the source lines of these calls, wherever in its function it lies.

    That is what goes with a macro: its test, its arguments, and the calls that compute them.
    A call in an inlined function that matches `wrappers` counts as the line that calls that.
    """
    graph, source = build.graph, build.snapshot.source
    lines, arguments = source.lines, with_arguments(build, calls)
    by_function = grouped(arguments.rows, lambda row: graph.sources[row])

    def run_at(row: int) -> int:
        runs = lines.first[graph.sources[row]], lines.first[graph.sources[row] + 1]
        return max(bisect_right(lines.offset, graph.sites[row], *runs) - 1, runs[0])

    def outward(run: int) -> Iterator[_PlaceInSource]:
        """Its own line, and then that of each inlined call which holds it."""
        inlined = source.calls
        yield lines.file[run], lines.line[run], lines.call[run]
        for call in source.enclosing(lines.call[run]):
            yield inlined.file[call], inlined.line[call], inlined.parent[call]

    def is_written_by_hand(place: _PlaceInSource) -> bool:
        call = place[2]
        return call == NO_CALL or not (
            wrappers and re.match(wrappers, source.function_of(call).name)
        )

    def written_at(run: int) -> _PlaceInSource:
        return next(filter(is_written_by_hand, outward(run)))

    rows, code = set(arguments.rows), Counter(arguments.parts)
    for function, known in by_function.items():
        sizes = dict(lines.runs_of(function, build.items[function].size))
        if not sizes:
            continue
        # C's statements that end alike share one call, but each still loads its file's name.
        texts = {graph.targets[row] for row in known if _is_argument(build, row)}
        is_c = build.items[function].origin != "rust"
        if is_c:
            known += (row for row in graph.rows_from(function) if graph.targets[row] in texts)
        places = {written_at(run_at(row)) for row in known}
        places = {place for place in places if place[1]}
        if is_c:
            runs = {run for run in sizes if not places.isdisjoint(outward(run))}
        else:  # Rust often has further statements on a macro's line, so calls are taken to stay
            runs = {run for run in sizes if written_at(run) in places}
        inside = (row for row in graph.rows_from(function) if run_at(row) in runs)
        rows.update(known, (row for row in inside if _goes_with_line(build, row, is_c)))
        # The line table counts a function's literal pool as part of its last line.
        pool = build.literal_pools.get(function, 0)
        sizes[max(sizes)] = max(sizes[max(sizes)] - pool, 0)
        loads = [
            row for row in graph.rows_from(function) if graph.kinds[row] == ReferenceKind.ADDRESS
        ]
        lost = {graph.targets[row] for row in loads} - {
            graph.targets[row] for row in loads if row not in rows
        }
        code[function] = sum(sizes[run] for run in runs) + min(pool, _WORD * len(lost))
    return Cut(rows=rows, parts=code)


def _goes_with_line(build: BuildToShrink, row: int, is_c: bool) -> bool:
    kind, target = build.graph.kinds[row], build.graph.targets[row]
    if kind != ReferenceKind.ADDRESS:
        return is_c and kind == ReferenceKind.CALL
    # Rust's format arguments hold functions. A vtable belongs to an unwrap on the same line.
    return build.items[target].kind is not Kind.VTABLE


def _follows(build: BuildToShrink, row: int) -> bool:
    """Whether a reference comes from the same function and line as the one before it."""
    graph, source = build.graph, build.snapshot.source
    if graph.sources[row - 1] != graph.sources[row]:
        return False
    lines = {source.line_at(graph.sources[row], graph.sites[each]) for each in (row - 1, row)}
    return len(lines) == 1 or None in lines


def _is_argument(build: BuildToShrink, row: int) -> bool:
    if build.graph.kinds[row] != ReferenceKind.ADDRESS:
        return False
    target = build.items[build.graph.targets[row]]
    if target.kind is Kind.CODE:
        return "fmt" in target.name
    return target.kind is Kind.STRING or (
        target.origin == "anonymous" and target.kind is not Kind.JUMP_TABLE
    )
