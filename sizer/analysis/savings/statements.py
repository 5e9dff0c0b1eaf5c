"""The code and constants of one statement that ends in a call, such as a panic or a log line.

The compiler loads a call's arguments right before it. So the statement is taken to be the call and
the unbroken run of references to constants that leads up to it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from sizer.analysis.savings.program import Program
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind
from sizer.model.source import NO_CALL

# Between two references of one statement, there are only the stores that build its arguments.
_LONGEST_GAP = 48
_INSTRUCTION = 4  # bytes of a call, or of one half of an address


@dataclass
class Statements:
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
    return sources[row - 1] == sources[row] and sites[row] - sites[row - 1] <= _LONGEST_GAP


def _is_argument(program: Program, row: int) -> bool:
    if program.graph.kinds[row] != ReferenceKind.ADDRESS:
        return False
    target = program.items[program.graph.targets[row]]
    if target.kind is Kind.CODE:
        return "fmt" in target.name
    return target.kind is Kind.STRING or (
        target.origin == "anonymous" and target.kind is not Kind.JUMP_TABLE
    )
