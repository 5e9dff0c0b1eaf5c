"""Accepted growth, which is spent once it is in the base."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sizer.budget.keys import Acceptance, ImageBudget
from sizer.model.sizes import signed
from sizer.model.snapshot import Snapshot, Space
from sizer.model.verdict import Verdict


@dataclass(frozen=True)
class Allowance:
    """What an entry of `accept` is worth against one base."""

    entry: Acceptance
    bytes: int
    doubt: str = ""  # why it is worth nothing, although it may not be spent

    def raises(self, limit: str, space: Space) -> bool:
        return self.entry.raises(limit) if self.entry.limit else self.entry.space == space


def in_force(budget: ImageBudget) -> tuple[tuple[Space, str, int], ...]:
    """What a snapshot records."""
    return tuple((entry.space, entry.reason, entry.growth) for entry in budget.accept)


def allowances(budget: ImageBudget, base: Snapshot) -> Iterator[Allowance]:
    spent: Counter[tuple[str, str]] = Counter()
    for space, reason, growth in base.accepted or ():
        spent[space, _plain(reason)] += growth
    for entry in budget.accept:
        if base.accepted is not None:
            identity = entry.space, _plain(entry.reason)
            used = min(spent[identity], entry.growth)
            spent[identity] -= used
            yield Allowance(entry, entry.growth - used)
            continue
        total = total_of(base, entry.space)
        doubt = (
            f'The accepted growth "{entry.reason}" excuses nothing, because {base.name} does not '
            f"record whether it is spent. If it is new, add over = {total} to it."
        )
        growth = entry.growth if entry.over == total else 0
        yield Allowance(entry, growth, doubt if entry.over is None else "")


def total_of(snapshot: Snapshot, space: Space) -> int:
    """A ready-made image without its ELF file has only a length."""
    return snapshot.total(space) if snapshot.sections else snapshot.image.length or 0


def _plain(reason: str) -> str:
    return " ".join(reason.casefold().split()).rstrip(".")


def notes_on_side_effects(
    all_allowances: Sequence[Allowance], verdicts: Iterable[Verdict]
) -> list[str]:
    """A note on the limits of parts that hold only through an entry that names no limit."""
    reasons = [f'"{e.entry.reason}"' for e in all_allowances if e.bytes and not e.entry.limit]
    aimed_at = {e.entry.limit.rpartition(" ")[2] for e in all_allowances if e.entry.limit}
    parts = [
        f"{verdict.subject} ({signed(verdict.value)})"
        for verdict in verdicts
        if verdict.rule == "limits.max_growth"
        and verdict.subject not in aimed_at
        and verdict.value is not None
        and verdict.limit is not None
        and verdict.limit - verdict.accepted < verdict.value <= verdict.limit
    ]
    if not (reasons and parts):
        return []
    return [
        f"The accepted growth {' and '.join(reasons)} also excused the growth of "
        f"{', '.join(parts)}. To raise one limit only, name it in the entry, as in "
        'limit = "max_growth".'
    ]
