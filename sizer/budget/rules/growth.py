"""The most that flash and RAM may grow."""

from collections.abc import Iterator

from sizer.budget.accepted import total_of
from sizer.budget.blame import blamed
from sizer.budget.bounds import growth, not_compared
from sizer.budget.case import Case
from sizer.budget.values import Amount
from sizer.model.snapshot import Space
from sizer.model.verdict import Verdict


def max_growth(case: Case) -> Iterator[Verdict]:
    return _growth(case, "max_growth", "flash", case.budget.max_growth)


def max_ram_growth(case: Case) -> Iterator[Verdict]:
    return _growth(case, "max_ram_growth", "ram", case.budget.max_ram_growth)


def _growth(case: Case, rule: str, space: Space, amount: Amount | None) -> Iterator[Verdict]:
    if amount is None:
        return
    base, head = case.base_for(rule), case.head
    if base is None:
        yield not_compared(rule)
        return
    # Two ready-made images compare by length. One does not compare with an ELF file's flash.
    if space == "ram" or base.sections or head.sections:
        case.require_elf(rule, head)
        case.require_elf(rule, base)
    sizes = total_of(base, space), total_of(head, space)
    what = space if head.sections else "the image"
    yield blamed(growth(case, rule, what, sizes, amount, space, rule), case, space)
