"""The most flash and RAM."""

from collections.abc import Iterator

from sizer.budget.blame import blamed
from sizer.budget.bounds import maximum
from sizer.budget.case import Case
from sizer.model.snapshot import Space
from sizer.model.verdict import Verdict


def max_flash(case: Case) -> Iterator[Verdict]:
    return _total(case, "max_flash", "flash", case.budget.max_flash)


def max_ram(case: Case) -> Iterator[Verdict]:
    return _total(case, "max_ram", "ram", case.budget.max_ram)


def _total(case: Case, rule: str, space: Space, limit: int | None) -> Iterator[Verdict]:
    if limit is not None:
        case.require_elf(rule, case.head)
        yield blamed(maximum(rule, space, case.head.total(space), limit), case, space)
