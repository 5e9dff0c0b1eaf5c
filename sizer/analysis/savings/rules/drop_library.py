"""A crate or library that only the user's code uses, with all that it keeps linked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from sizer.analysis.savings.ownership import RUNTIME
from sizer.analysis.savings.program import Effort, Finding, Freed, Program, listed
from sizer.model.savings import Figure
from sizer.model.snapshot import NO_OWNER, Kind

_MOST = 12
_LEAST_GONE = 0.5  # of the library's own bytes; with less, others need it too
_MOST_USERS = 40  # functions; with more, the program is built on the library
_WITH_OWN_RULE = {"log"}
_NOTABLE_SHARE = 0.1
_CRATE_IN_NAME = re.compile(r"(?<![\w:])(\w+)::")


def find(program: Program) -> Iterator[Finding]:
    sizes: Counter[str] = Counter()
    with_code = set()
    for span in program.snapshot.spans[program.snapshot.basis]:
        sizes[span.crate] += span.size if program.sizes[span.item] else 0
        if span.kind is Kind.CODE:
            with_code.add(span.crate)
    passed_over = program.foundations.crates | RUNTIME | NO_OWNER | {program.owners.application}
    uses = _Uses(program, with_code - passed_over - _WITH_OWN_RULE)
    found = (_finding(program, uses, crate) for crate in sorted({*uses.rows, *uses.calls}))
    kept = [each for each in found if each and each.bytes >= _LEAST_GONE * sizes[each.subject]]
    kept.sort(key=lambda finding: -finding.bytes)
    # A library's own dependencies go with it, and not by themselves.
    named = {other for each in kept for other in _notable_others(program, each.subject, each.freed)}
    outermost = [each for each in kept if each is kept[0] or each.subject not in named]
    yield from outermost[:_MOST]


class _Uses:
    """Where the user's code, outside each of some crates, uses that crate."""

    def __init__(self, program: Program, crates: set[str]) -> None:
        self._source, self._graph, self._owners = (
            program.snapshot.source,
            program.graph,
            program.owners,
        )
        self._crate_of = [self._source.functions[n].crate for n in self._source.calls.function]
        self.rows: dict[str, list[int]] = defaultdict(list)
        self.calls: dict[str, list[int]] = defaultdict(list)  # inlined ones; only the outermost
        calls, graph, owners = self._source.calls, self._graph, self._owners
        for call, crate in enumerate(self._crate_of):
            is_use = crate in crates and owners.is_own_call(call)
            if is_use and not self._is_inside(crate, calls.host[call], calls.parent[call]):
                self.calls[crate].append(call)
        for index, item in enumerate(program.items):
            # Such as the drop glue for one of its types.
            is_made_for = item.origin == "rust" and owners.crates[index] in RUNTIME
            named = _CRATE_IN_NAME.findall(item.name) if is_made_for else (owners.crates[index],)
            for crate in crates.intersection(named):
                self.rows[crate] += (
                    row
                    for row in program.reach.rows_into(index)
                    if not self._is_inside(crate, graph.sources[row], graph.inlined[row])
                    if owners.is_own_row(row)
                )

    def rows_inside(self, calls: list[int]) -> Iterator[int]:
        """The references that these inlined calls make."""
        outermost = set(calls)
        for host in {self._source.calls.host[call] for call in calls}:
            for row in self._graph.rows_from(host):
                if not outermost.isdisjoint(self._source.enclosing(self._graph.inlined[row])):
                    yield row

    def _is_inside(self, crate: str, item: int, call: int) -> bool:
        if self._owners.crates[item] == crate:
            return True
        return any(self._crate_of[outer] == crate for outer in self._source.enclosing(call))


def _finding(program: Program, uses: _Uses, crate: str) -> Finding | None:
    calls, sources, foundations = (
        program.snapshot.source.calls,
        program.graph.sources,
        program.foundations,
    )
    inlined: Counter[int] = Counter()
    for call in uses.calls[crate]:
        inlined[calls.host[call]] += calls.size[call]
    gone = program.reach.freed([*uses.rows[crate], *uses.rows_inside(uses.calls[crate])])
    # Code that goes anyway, such as what a derive wrote, needs no edit.
    rows = [row for row in uses.rows[crate] if sources[row] not in gone]
    outer_calls = [call for call in uses.calls[crate] if calls.host[call] not in gone]
    users = {sources[row] for row in rows} | {calls.host[call] for call in outer_calls}
    if not 0 < len(users) <= _MOST_USERS or foundations.takes_platform(gone):
        return None
    if crate in program.owners.own_crates and foundations.takes_application(gone):
        return None
    freed = program.bytes_of(gone, inlined)
    others = _notable_others(program, crate, freed)
    return Finding(
        rule="drop-library",
        subject=crate,
        freed=freed,
        figure=Figure.COUNTED,
        effort=Effort.CODE,
        how=f"Stop using {crate}" + (f", which also links {listed(others)}" if others else ""),
        cost="What it does for you. A replacement takes some of the bytes back",
        rows=rows,
        calls=outer_calls,
    )


def _notable_others(program: Program, crate: str, freed: Freed) -> list[str]:
    shares: Counter[str] = Counter()
    for item, size in freed.items():
        shares[program.owners.crates[item]] += size if size == program.sizes[item] else 0
    least = _NOTABLE_SHARE * sum(freed.values())
    unnamed = RUNTIME | NO_OWNER | program.owners.own_crates | {crate}
    return [other for other, size in shares.most_common() if size > least and other not in unnamed]
