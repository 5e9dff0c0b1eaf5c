"""A build as the rules see it, and what a rule finds."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from enum import IntEnum
from functools import cached_property

from msgspec import Struct, field

from sizer.analysis.graph import Cut, GraphIndex
from sizer.analysis.labels import function_label, item_label
from sizer.analysis.places import Places
from sizer.analysis.savings.essentials import Essentials
from sizer.model.clues import Compiled
from sizer.model.graph import ReferenceKind
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind, Snapshot, Space
from sizer.model.source import NO_CALL

_MIN_BYTES = 64
_MIN_SHARE = 0.001
_PLACES = 20

# For each item, how many of its bytes go.
Freed = Mapping[int, int]


class Effort(IntEnum):
    """A plan tries the lower ones first."""

    SETTING = 0  # the program does what it did
    DIAGNOSTICS = 1  # it says less about itself
    CODE = 2  # the source must change


class Finding(Struct, frozen=True, kw_only=True):
    """A saving, with the bytes behind it, so that overlaps can be counted once."""

    rule: str
    subject: str
    label: str | None = None
    freed: Freed
    surely_freed: Freed | None = None  # where `freed` is only a bound
    figure: Figure
    effort: Effort
    how: str
    cost: str = ""
    rows: Collection[int] = ()  # of the graph: the references to change
    calls: Collection[int] = ()  # inlined calls to change

    @property
    def bytes(self) -> int:
        return sum(self.freed.values())


class Program:
    """One build, with the size of each item in the space that is to shrink."""

    def __init__(self, snapshot: Snapshot, space: Space) -> None:
        self.snapshot, self.space = snapshot, space
        self.items, self.graph, self.clues = snapshot.items, snapshot.graph, snapshot.clues
        self.has_rust, self.index = snapshot.has_rust, GraphIndex(snapshot)
        self.lines = Places(self.index)
        counted = [placed.counts_in(space) for placed in snapshot.sections]
        self.sizes = [item.size if counted[item.section] else 0 for item in self.items]
        self.least = max(_MIN_BYTES, int(snapshot.total(space) * _MIN_SHARE))
        self.owners, self.essentials = self.index.owners, Essentials(self.index)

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
    def own_compiled(self) -> list[Compiled]:
        """The user's C files by their options, where the compiler recorded those."""
        own = {file.whole for file in self.snapshot.source.files if self.owners.is_own_file(file)}
        return [
            Compiled(each.options, files)
            for each in self.clues.compiled
            if each.options and (files := tuple(path for path in each.files if path in own))
        ]

    def named(self, *names: str) -> set[int]:
        return {index for name in names for index in self.symbols.get(name, ())}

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

    def maker(self, row: int) -> str:
        """The label of the function, inlined or not, that makes a reference."""
        inlined = self.snapshot.reference(row).inlined
        if inlined:
            return function_label(self.snapshot, inlined.name)
        return self.label(self.graph.sources[row])

    def places(self, rows: Iterable[int] = (), calls: Iterable[int] = ()) -> tuple[str, ...]:
        """The user's lines, those with the most references first."""
        lines = (
            *map(self.lines.of_reference, rows),
            *map(self.lines.of_call, calls),
        )
        counts = Counter(line for line in lines if line)
        most = sorted(counts, key=lambda line: (-counts[line], line.file.path, line.number))
        return tuple(dict.fromkeys(filter(None, map(self.lines.spelled, most[:_PLACES]))))


def defined_in(program: Program, item: int) -> str:
    """A sentence to follow an edit, if the item's file is known."""
    file = program.owners.files[item]
    return f". It is defined in {file.partition('/')[2] or file}" if file else ""


# The code and constants of one statement that ends in a call, such as a panic or a log line.
#
# The compiler loads a call's arguments right before it. So the statement is taken to be the call
# and the unbroken run of references to constants that leads up to it.

# Between two references of one statement, there are only the stores that build its arguments.
_MAX_GAP_LENGTH = 48
_INSTRUCTION = 4  # bytes of a call, or of one half of an address


class Statements(Struct):
    rows: set[int] = field(default_factory=set)  # of the graph
    code: Counter[int] = field(default_factory=Counter)  # the bytes in each function


def statements(
    program: Program,
    last_rows: Iterable[int],
    first: Container[int] = (),
    whole_lines: bool = False,
) -> Statements:
    """The statements that end in these rows. One that reads an item of `first` starts there.

    With `whole_lines`, each also has the code right before it that comes from the same line.
    """
    graph, found = program.graph, Statements()
    for last in sorted(last_rows, reverse=True):
        function = graph.sources[last]
        if last in found.rows:
            continue
        row = last
        while row and _follows(program, row) and graph.targets[row] not in first:
            if not (graph.targets[row - 1] in first or _is_argument(program, row - 1)):
                break
            row -= 1
        start = graph.sites[row] - _INSTRUCTION  # a reference's site is its last instruction
        if whole_lines and program.snapshot.source.lines.first:
            start = _start_of_line(program, row, last)
            row = next(n for n in graph.rows_from(function) if graph.sites[n] >= start)
        found.rows.update(range(row, last + 1))
        if program.items[function].kind is Kind.CODE:
            found.code[function] += graph.sites[last] + _INSTRUCTION - max(start, 0)
    return found


def last_argument(program: Program, row: int) -> int:
    """The end of the run of references to constants that this one is in."""
    rows = len(program.graph.sources)
    while row + 1 < rows and _follows(program, row + 1) and _is_argument(program, row + 1):
        row += 1
    return row


def _start_of_line(program: Program, first: int, last: int) -> int:
    """Where the code of a statement's lines begins, but not before an earlier call like its own."""
    graph, source = program.graph, program.snapshot.source
    lines, function, start = source.lines, graph.sources[last], graph.sites[first]
    earlier = range(graph.rows_from(function).start, first)
    like = (row for row in reversed(earlier) if graph.targets[row] == graph.targets[last])
    limit = next((graph.sites[row] + _INSTRUCTION for row in like), 0)
    runs = lines.first[function], lines.first[function + 1]
    run, end = (bisect_right(lines.offset, site, *runs) for site in (start, graph.sites[last]))

    def written_at(run: int) -> tuple[int, int]:
        """A run's file and line. For code inlined from the log crate, those of the macro."""
        call = lines.call[run]
        if call != NO_CALL and source.function_of(call).crate == "log":
            return source.calls.file[call], source.calls.line[call]
        return lines.file[run], lines.line[run]

    own = set(map(written_at, range(max(run - 1, runs[0]), end)))
    while run > runs[0] and start > limit:
        run -= 1
        if lines.line[run] and written_at(run) not in own:
            break
        start = lines.offset[run]
    return min(max(start, limit), graph.sites[first])


def _follows(program: Program, row: int) -> bool:
    sources, sites = program.graph.sources, program.graph.sites
    return sources[row - 1] == sources[row] and sites[row] - sites[row - 1] <= _MAX_GAP_LENGTH


def _is_argument(program: Program, row: int) -> bool:
    if program.graph.kinds[row] != ReferenceKind.ADDRESS:
        return False
    target = program.items[program.graph.targets[row]]
    if target.kind is Kind.CODE:
        return "fmt" in target.name
    return target.kind is Kind.STRING or (
        target.origin == "anonymous" and target.kind is not Kind.JUMP_TABLE
    )
