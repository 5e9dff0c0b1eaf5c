"""A crate or library that only the user's code uses, with all that it keeps linked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from sizer.analysis.savings.ownership import RUNTIME
from sizer.analysis.savings.program import Effort, Finding, Freed, Program, listed
from sizer.model.savings import Figure
from sizer.model.snapshot import NO_OWNER
from sizer.model.source import NO_CALL

_MOST = 12
_LEAST_GONE = 0.5  # of the library's own bytes; with less, others need it too
_CRATE_IN_NAME = re.compile(r"(?<![\w:])(\w+)::")


def find(program: Program) -> Iterator[Finding]:
    owners, foundations = program.owners, program.foundations
    sizes: Counter[str] = Counter()
    for span in program.snapshot.spans[program.snapshot.basis]:
        sizes[span.crate] += span.size if program.sizes[span.item] else 0
    passed_over = foundations.crates | RUNTIME | NO_OWNER | {owners.application}
    uses = _Uses(program, {c for c in sizes if c not in passed_over and not c.startswith("[")})
    found = []
    for crate in sorted(uses.rows.keys() | uses.calls.keys()):
        rows, calls = uses.rows[crate], uses.calls[crate]
        inlined: Counter[int] = Counter()
        for call in calls:
            inlined[uses.inlined.host[call]] += uses.inlined.size[call]
        cut = [*rows, *uses.rows_inside(calls)]
        gone = program.reach.freed(cut)
        freed = program.bytes_of(gone, inlined)
        if sum(freed.values()) < max(_LEAST_GONE * sizes[crate], program.least):
            continue
        if foundations.takes_platform(gone) or (
            crate in owners.own_crates and foundations.takes_application(gone)
        ):
            continue
        found.append(
            Finding(
                rule="drop-library",
                subject=crate,
                freed=freed,
                figure=Figure.COUNTED,
                effort=Effort.CODE,
                how=f"Stop using {crate}{_with_others(program, crate, freed)}",
                cost="What it does for you. A replacement takes some of the bytes back",
                rows=[
                    row
                    for row in rows
                    if program.graph.sources[row] not in freed
                    or program.graph.sources[row] in inlined
                ]
                or rows,
                calls=calls,
            )
        )
    yield from sorted(found, key=lambda finding: -finding.bytes)[:_MOST]


class _Uses:
    """Where the user's code, outside each of some crates, uses that crate."""

    def __init__(self, program: Program, crates: set[str]) -> None:
        source, owners, graph = program.snapshot.source, program.owners, program.graph
        self._graph, self.inlined = graph, source.calls
        self.rows: dict[str, list[int]] = defaultdict(list)
        self.calls: dict[str, list[int]] = defaultdict(list)  # the outermost ones
        crate_of = [source.functions[function].crate for function in source.calls.function]

        def is_inside(crate: str, item: int, call: int) -> bool:
            around = (crate_of[outer] for outer in source.enclosing(call))
            return owners.crates[item] == crate or crate in around

        for call, crate in enumerate(crate_of):
            is_use = crate in crates and owners.is_own_call(call)
            if is_use and not is_inside(crate, source.calls.host[call], source.calls.parent[call]):
                self.calls[crate].append(call)
        for index, item in enumerate(program.items):
            # Such as the drop glue for one of its types.
            is_made_for = item.origin == "rust" and owners.crates[index] in RUNTIME
            named = _CRATE_IN_NAME.findall(item.name) if is_made_for else (owners.crates[index],)
            for crate in crates.intersection(named):
                for row in program.reach.rows_into(index):
                    user = graph.sources[row]
                    if owners.crates[user] == crate or is_inside(crate, user, graph.inlined[row]):
                        continue
                    if owners.is_own_row(row):
                        self.rows[crate].append(row)

    def rows_inside(self, calls: list[int]) -> Iterator[int]:
        """The references that these inlined calls make."""
        outermost, parent = set(calls), self.inlined.parent
        for host in {self.inlined.host[call] for call in calls}:
            for row in self._graph.rows_from(host):
                call = self._graph.inlined[row]
                while call != NO_CALL and call not in outermost:
                    call = parent[call]
                if call != NO_CALL:
                    yield row


def _with_others(program: Program, crate: str, freed: Freed) -> str:
    shares: Counter[str] = Counter()
    for item, size in freed.items():
        shares[program.owners.crates[item]] += size if size == program.sizes[item] else 0
    least = sum(freed.values()) / 10
    others = [
        o for o, size in shares.most_common() if size > least and o != crate and o not in NO_OWNER
    ]
    return f", which also keeps code of {listed(others)} linked" if others else ""
