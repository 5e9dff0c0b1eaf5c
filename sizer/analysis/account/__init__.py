"""Split a change in size into rows that each have a reason.

The steps, in order. Each treats both builds alike, so swapping them negates the account.

    bodies   the items that differ, as source functions and data, and the uses between them
    novelty  which bodies the other build lacks, and the uses that lead to them
    keepers  what keeps each new body linked: such a use, a root, or its object file
    rows     a row for each decision, and for each function or table that changed
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sizer.analysis.account.bodies import bodies_of
from sizer.analysis.account.keepers import find_keepers
from sizer.analysis.account.novelty import find_new, fold_moved_code
from sizer.analysis.account.rows import changed_rows, decision_rows, unexplained_rows
from sizer.analysis.matching import Matching
from sizer.analysis.settings import SettingsDiff
from sizer.model.account import AccountRow, Reason
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Detail, Kind, Snapshot, Space

_SHARES = 5


class Accounts:
    """The accounts of one pair of builds. The spaces share most of the work."""

    def __init__(self, matching: Matching) -> None:
        self._base, self._head = base, head = bodies_of(matching)
        self.settings = SettingsDiff(matching.base, matching.head)
        fold_moved_code(base, head)
        new_uses = find_new(base, head), find_new(head, base)
        self._gone = find_keepers(base, head, new_uses[0])
        self._new = find_keepers(head, base, new_uses[1])

    @property
    def same_contents(self) -> bool | None:
        """Whether no item differs but for addresses. None if the fingerprints cannot tell."""
        programs = self._base, self._head
        is_stripped = any(program.snapshot.is_stripped for program in programs)
        if is_stripped or Detail.WHOLE_SHAPES in self._head.lacks:
            return None
        if any(program.side.differs or program.bodies for program in programs):
            return False
        return None if any(program.snapshot.withheld for program in programs) else True

    def of(self, space: Space, every_part: bool = False) -> tuple[AccountRow, ...]:
        """With `every_part`, a row's parts are not only the largest, and add up to it."""
        base, head = self._base, self._head
        rows = [
            *decision_rows(head, self._new, space),
            *map(_dropped, decision_rows(base, self._gone, space)),
            *changed_rows(base, head, space),
            *unexplained_rows(base, self._gone, head, self._new, space),
        ]
        padding = _padding(head.snapshot, space) - _padding(base.snapshot, space)
        rows.append(AccountRow(Reason.PADDING, PADDING, padding))
        change = head.snapshot.total(space) - base.snapshot.total(space)
        rest = change - sum(row.bytes for row in rows)
        rows.append(AccountRow(Reason.UNEXPLAINED, UNATTRIBUTED, rest))
        most = None if every_part else _SHARES
        return _largest_first(
            replace(row, parts=row.parts[:most], crates=row.crates[:most])
            for row in self.settings.tied(row for row in rows if row.bytes)
            if row.bytes
        )


def cut_account(rows: Sequence[AccountRow], top: int | None) -> tuple[AccountRow, ...]:
    """The largest rows, and then one remainder for each reason, so that all still add up."""
    if not top:
        return tuple(rows)
    by_reason: dict[Reason, list[AccountRow]] = defaultdict(list)
    for row in rows[top:]:
        by_reason[row.reason].append(row)
    return (*rows[:top], *_largest_first(map(_remainder, by_reason.values())))


def _remainder(rows: Sequence[AccountRow]) -> AccountRow:
    more = sum(row.more or 1 for row in rows)
    return AccountRow(rows[0].reason, f"[{more:,} more]", sum(r.bytes for r in rows), more=more)


def _largest_first(rows: Iterable[AccountRow]) -> tuple[AccountRow, ...]:
    return tuple(sorted(rows, key=lambda row: (-abs(row.bytes), row.name, row.at or "")))


def _dropped(row: AccountRow) -> AccountRow:
    return replace(
        row,
        reason=Reason.DROPPED,
        bytes=-row.bytes,
        parts=tuple(replace(share, bytes=-share.bytes) for share in row.parts),
        crates=tuple(replace(share, bytes=-share.bytes) for share in row.crates),
    )


def _padding(snapshot: Snapshot, space: Space) -> int:
    counted = [placed.counts_in(space) for placed in snapshot.sections]
    return sum(i.size for i in snapshot.items if counted[i.section] and i.kind is Kind.PADDING)
