"""The code and constants of one statement that ends in a call, such as a panic or a log line.

The compiler loads a call's arguments right before it. So the statement is taken to be the call and
the unbroken run of references to constants that leads up to it.
"""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from sizer.analysis.savings.program import Program
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind

# Between two references of one statement, there are only the stores that build its arguments.
_LONGEST_GAP = 48
_CALL = 4  # bytes; the shortest instruction that reaches far


@dataclass
class Statements:
    rows: set[int] = field(default_factory=set)  # of the graph
    code: Counter[int] = field(default_factory=Counter)  # the bytes in each function


def statements(
    program: Program, last_rows: Iterable[int], first: Container[int] = ()
) -> Statements:
    """The statements that end in these rows. One that reads an item of `first` starts there."""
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
        found.rows.update(range(row, last + 1))
        if program.items[function].kind is Kind.CODE:
            found.code[function] += graph.sites[last] - graph.sites[row] + 2 * _CALL
    return found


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
