"""Savings from dropping a library or a call, and the code that is never offered for that."""

import re
from collections import Counter
from collections.abc import Iterator

from sizer.analysis.graph import Cut, calls_inside
from sizer.analysis.ownership import RUNTIME
from sizer.analysis.savings.program import Effort, Finding, Freed, Program
from sizer.model.graph import ReferenceKind
from sizer.model.groups import group_of_name, is_compiler_runtime
from sizer.model.names import bare_name
from sizer.model.savings import Figure
from sizer.model.snapshot import NO_OWNER, Kind
from sizer.model.text import listed

# A crate or library that only the user's code uses, with all that it keeps linked.

_MAX_LIBRARIES = 12
_MIN_SHARE_FREED = 0.5  # of the library's own bytes; with less, others need it too
_MAX_LIBRARY_USERS = 40  # functions; with more, the program is built on the library
_WITH_OWN_RULE = {"log"}
_NOTABLE_SHARE = 0.1


def drop_library(program: Program) -> Iterator[Finding]:
    sizes: Counter[str] = Counter()
    with_code = set()
    for span in program.snapshot.spans[program.snapshot.basis]:
        sizes[span.crate] += span.size if program.sizes[span.item] else 0
        if span.kind is Kind.CODE:
            with_code.add(span.crate)
    passed_over = program.essentials.crates | RUNTIME | NO_OWNER | {program.owners.application}
    libraries = sorted(with_code - passed_over - _WITH_OWN_RULE)
    found = (_library_finding(program, crate) for crate in libraries)
    kept = [each for each in found if each and each.bytes >= _MIN_SHARE_FREED * sizes[each.subject]]
    kept.sort(key=lambda finding: -finding.bytes)
    # A library's own dependencies go with it, and not by themselves.
    named = {other for each in kept for other in _notable_others(program, each.subject, each.freed)}
    outermost = [each for each in kept if each is kept[0] or each.subject not in named]
    yield from outermost[:_MAX_LIBRARIES]


def _cut_of_own_uses(program: Program, crate: str) -> tuple[Cut, list[int], list[int]]:
    """What goes when the user stops using a library, and the rows and inlined calls to edit."""
    index, owners = program.index, program.owners
    whole = index.library_cut({crate})
    rows, calls = index.entrances(whole, index.freed(whole))
    is_only_own = all(map(owners.is_own_row, rows)) and all(map(owners.is_own_call, calls))
    if crate in owners.own_crates:  # a library reaches it only with what the user's line hands over
        lines = (*map(program.lines.of_reference, rows), *map(program.lines.of_call, calls))
        is_only_own = is_only_own or all(lines)
    if is_only_own and index.roots.keys().isdisjoint(whole.items):
        return whole, rows, calls
    rows, calls = index.entrances(whole, whole.items)
    own_calls = calls_inside(program.snapshot, filter(owners.is_own_call, calls))
    cut = Cut(rows=set(filter(owners.is_own_row, rows)), calls=own_calls)
    # Code that goes anyway, such as what a derive wrote, needs no edit.
    rows, calls = index.entrances(whole, index.freed(cut))
    return cut, [n for n in rows if n in cut.rows], [n for n in calls if n in cut.calls]


def _library_finding(program: Program, crate: str) -> Finding | None:
    cut, rows, calls = _cut_of_own_uses(program, crate)
    hosts, sources = program.snapshot.source.calls.host, program.graph.sources
    users = {sources[row] for row in rows} | {hosts[call] for call in calls}
    if not 0 < len(users) <= _MAX_LIBRARY_USERS:
        return None
    gone = program.index.freed(cut)
    if program.essentials.takes_platform(gone):
        return None
    if crate in program.owners.own_crates and program.essentials.takes_application(gone):
        return None
    freed = program.without(cut)
    how = f"Stop using {crate}"
    if others := _notable_others(program, crate, freed):
        how += f", which also links {listed(others)}"
    if cut != program.index.library_cut({crate}):
        how += ". The part of it that other code needs stays"
    return Finding(
        rule="drop-library",
        subject=crate,
        freed=freed,
        figure=Figure.COUNTED,
        effort=Effort.CODE,
        how=how,
        cost="What it does for you. A replacement takes some of the bytes back",
        rows=rows,
        calls=calls,
    )


def _notable_others(program: Program, crate: str, freed: Freed) -> list[str]:
    shares: Counter[str] = Counter()
    for item, size in freed.items():
        shares[program.owners.crates[item]] += size if size == program.sizes[item] else 0
    least = _NOTABLE_SHARE * sum(freed.values())
    unnamed = RUNTIME | NO_OWNER | program.owners.own_crates | {crate}
    return [other for other, size in shares.most_common() if size > least and other not in unnamed]


# A function or table that few lines use, and that keeps much linked.

_MAX_REFERENCES = 8
_MAX_TRIED = 200
_MAX_USERS = 3
_MAX_OWN_CALLS = 2
_MAX_CALLERS = 8
_MIN_SHARE = 0.01
_MIN_OWN_SHARE = 0.02
_MIN_BYTES = 256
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


def drop_reference(program: Program) -> Iterator[Finding]:
    least = max(_MIN_BYTES, _MIN_SHARE * program.snapshot.total(program.space))
    limits = program.index.branch_sizes(program.sizes)
    large = sorted(
        (n for n, limit in enumerate(limits) if limit >= least), key=lambda n: -limits[n]
    )
    found: list[Finding] = []
    tried = 0
    for target in large:
        rows = program.index.rows_to(target)
        if not _can_be_dropped(program, target, rows):
            continue
        if (tried := tried + 1) > _MAX_TRIED:
            break
        if len(found) >= _MAX_REFERENCES and limits[target] <= found[_MAX_REFERENCES - 1].bytes:
            break
        gone = program.index.freed(Cut(rows=rows))
        freed = program.bytes_of(gone)
        size = sum(freed.values())
        # The next link of a chain is the same saving again.
        repeats = any(target in other.freed and 2 * size > other.bytes for other in found)
        if size < least or repeats or program.essentials.takes_platform(gone):
            continue
        if program.owners.is_own(target) and not _is_addition(program, gone, size):
            continue
        rows = [row for row in rows if program.graph.sources[row] not in freed] or rows
        found.append(_reference_finding(program, target, rows, freed))
        found.sort(key=lambda finding: -finding.bytes)
    yield from found[:_MAX_REFERENCES]


def _can_be_dropped(program: Program, target: int, rows: list[int]) -> bool:
    """Not handlers and tasks, set-up code, drivers, or what the compiler calls by itself."""
    item, graph = program.items[target], program.graph
    users = {graph.sources[row] for row in rows}
    if not users or any(program.items[user].kind is not Kind.CODE for user in users):
        return False
    if item.kind is Kind.CODE:
        is_implicit = _IMPLICIT.match(item.name) or is_compiler_runtime(item.name)
        if program.owners.crates[target] in program.essentials.crates:
            return False
        if is_implicit or _is_vital(item.name) or group_of_name(item.name) == "panics":
            return False
        if not all(graph.kinds[row] in _CALLS for row in rows):
            return False
    elif item.kind not in (Kind.TABLE, Kind.BLOB, Kind.STRING):
        return False
    if program.owners.is_own(target):
        is_called_often = item.kind is Kind.CODE and len(rows) > _MAX_OWN_CALLS
        if is_called_often or all(_is_vital(program.items[user].name) for user in users):
            return False
    # What a much-used function needs, such as an allocator, all of its callers need.
    is_basic = any(len(program.index.rows_to(user)) > _MAX_CALLERS for user in users)
    if (len(users) > _MAX_USERS or is_basic) and not program.owners.is_runtime(target):
        return False
    return all(map(program.owners.is_own_row, rows))


def _is_vital(name: str) -> bool:
    words = _WORD.findall(bare_name(name).rpartition("::")[2])
    return name != "_start" and not _VITAL_WORDS.isdisjoint(map(str.lower, words))


def _is_addition(program: Program, gone: set[int], size: int) -> bool:
    """Whether a part of the user's own code may be one that the rest can do without."""
    # If it mostly keeps the runtime linked, the call into that is the thing to drop.
    runtime = sum(program.sizes[item] for item in gone if program.owners.is_runtime(item))
    if 2 * runtime > size or size < _MIN_OWN_SHARE * program.snapshot.total(program.space):
        return False
    essentials = program.essentials
    return not (essentials.takes_application(gone) or essentials.is_woven_in(gone))


def _reference_finding(
    program: Program, target: int, rows: list[int], freed: dict[int, int]
) -> Finding:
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
