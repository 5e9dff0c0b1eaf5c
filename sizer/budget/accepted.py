"""Accepted growth, which is spent once it is in the base."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sizer.budget.keys import ImageBudget
from sizer.model.snapshot import Snapshot, Space


@dataclass(frozen=True)
class Excuse:
    """What an entry of `accept` is worth against one base."""

    space: Space
    reason: str
    bytes: int
    doubt: str = ""  # why it is worth nothing, although it may not be spent


def in_force(budget: ImageBudget) -> tuple[tuple[Space, str, int], ...]:
    """What a snapshot records."""
    return tuple((entry.space, entry.reason, entry.growth) for entry in budget.accept)


def excuses(budget: ImageBudget, base: Snapshot) -> Iterator[Excuse]:
    spent: Counter[tuple[str, str]] = Counter()
    for space, reason, growth in base.accepted or ():
        spent[space, _plain(reason)] += growth
    for entry in budget.accept:
        if base.accepted is not None:
            identity = entry.space, _plain(entry.reason)
            used = min(spent[identity], entry.growth)
            spent[identity] -= used
            yield Excuse(entry.space, entry.reason, entry.growth - used)
            continue
        total = total_of(base, entry.space)
        doubt = (
            f'The accepted growth "{entry.reason}" excuses nothing, because {base.name} does not '
            f"record whether it is spent. If it is new, add over = {total} to it."
        )
        growth = entry.growth if entry.over == total else 0
        yield Excuse(entry.space, entry.reason, growth, doubt if entry.over is None else "")


def total_of(snapshot: Snapshot, space: Space) -> int:
    """A ready-made image without its ELF file has only a length."""
    return snapshot.total(space) if snapshot.sections else snapshot.image.length or 0


def _plain(reason: str) -> str:
    return " ".join(reason.casefold().split()).rstrip(".")
