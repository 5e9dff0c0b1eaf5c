"""A function or table that few lines use, and that keeps much linked."""

import re
from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, listed
from sizer.model.graph import ReferenceKind
from sizer.model.groups import group_of_name, is_compiler_runtime
from sizer.model.names import bare_name
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_MOST = 8
_MOST_TRIED = 200
_MOST_USERS = 3
_MOST_OWN_CALLS = 2
_MOST_CALLERS = 8
_LEAST_SHARE = 0.01
_LEAST_OWN_SHARE = 0.02
_LEAST_BYTES = 256
_CALLS = (ReferenceKind.CALL, ReferenceKind.TAIL_CALL)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A function with one of these words in its name brings the system up, or drives it.
_VITAL_WORDS = frozenset({
    "init", "initialize", "setup", "start", "begin", "config", "configure", "clock", "hal", "irq",
    "isr", "handler",
})  # fmt: skip
_IMPLICIT = re.compile(
    r"mem(?:cpy|set|move|cmp)$|__|_Unwind|operator |.*drop_in_place|.*::fmt$|<?core::fmt"
)


def find(program: Program) -> Iterator[Finding]:
    least = max(_LEAST_BYTES, _LEAST_SHARE * program.snapshot.total(program.space))
    limits = program.reach.branch_sizes(program.sizes)
    large = sorted(
        (n for n, limit in enumerate(limits) if limit >= least), key=lambda n: -limits[n]
    )
    found: list[Finding] = []
    tried = 0
    for target in large:
        rows = program.reach.rows_into(target)
        if not _can_be_dropped(program, target, rows):
            continue
        if (tried := tried + 1) > _MOST_TRIED:
            break
        if len(found) >= _MOST and limits[target] <= found[_MOST - 1].bytes:
            break
        gone = program.reach.freed(rows)
        freed = program.bytes_of(gone)
        size = sum(freed.values())
        # The next link of a chain is the same saving again.
        repeats = any(target in other.freed and 2 * size > other.bytes for other in found)
        if size < least or repeats or program.foundations.takes_platform(gone):
            continue
        if program.owners.is_own(target) and not _is_addition(program, gone, size):
            continue
        rows = [row for row in rows if program.graph.sources[row] not in freed] or rows
        found.append(_finding(program, target, rows, freed))
        found.sort(key=lambda finding: -finding.bytes)
    yield from found[:_MOST]


def _can_be_dropped(program: Program, target: int, rows: list[int]) -> bool:
    """Not handlers and tasks, set-up code, drivers, or what the compiler calls by itself."""
    item, graph = program.items[target], program.graph
    users = {graph.sources[row] for row in rows}
    if not users or any(program.items[user].kind is not Kind.CODE for user in users):
        return False
    if item.kind is Kind.CODE:
        is_implicit = _IMPLICIT.match(item.name) or is_compiler_runtime(item.name)
        if program.owners.crates[target] in program.foundations.crates:
            return False
        if is_implicit or _is_vital(item.name) or group_of_name(item.name) == "panics":
            return False
        if not all(graph.kinds[row] in _CALLS for row in rows):
            return False
    elif item.kind not in (Kind.TABLE, Kind.BLOB, Kind.STRING):
        return False
    if program.owners.is_own(target):
        is_called_often = item.kind is Kind.CODE and len(rows) > _MOST_OWN_CALLS
        if is_called_often or all(_is_vital(program.items[user].name) for user in users):
            return False
    # What a much-used function needs, such as an allocator, all of its callers need.
    is_basic = any(len(program.reach.rows_into(user)) > _MOST_CALLERS for user in users)
    if (len(users) > _MOST_USERS or is_basic) and not program.owners.is_runtime(target):
        return False
    return all(map(program.owners.is_own_row, rows))


def _is_vital(name: str) -> bool:
    words = _WORD.findall(bare_name(name).rpartition("::")[2])
    return name != "_start" and not _VITAL_WORDS.isdisjoint(map(str.lower, words))


def _is_addition(program: Program, gone: set[int], size: int) -> bool:
    """Whether a part of the user's own code may be one that the rest can do without."""
    # If it mostly keeps the runtime linked, the call into that is the thing to drop.
    runtime = sum(program.sizes[item] for item in gone if program.owners.is_runtime(item))
    if 2 * runtime > size or size < _LEAST_OWN_SHARE * program.snapshot.total(program.space):
        return False
    foundations = program.foundations
    return not (foundations.takes_application(gone) or foundations.is_woven_in(gone))


def _finding(program: Program, target: int, rows: list[int], freed: dict[int, int]) -> Finding:
    item = program.items[target]
    verb = "call" if item.kind is Kind.CODE else "use"
    return Finding(
        rule="drop-reference",
        subject=item.name,
        label=program.label(target),
        freed=freed,
        figure=Figure.COUNTED,
        effort=Effort.CODE,
        how=f"Do not {verb} it in {listed(map(program.maker, rows))}",
        cost="What it does for you. A replacement takes some of the bytes back",
        rows=rows,
    )
