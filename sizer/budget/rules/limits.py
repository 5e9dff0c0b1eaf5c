"""Limits on the size and growth of one part of an image."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from sizer.budget.absence import unowned_error
from sizer.budget.blame import SHOWN, largest, reasons
from sizer.budget.bounds import growth, maximum, minimum, not_compared
from sizer.budget.case import Case
from sizer.budget.keys import Limit
from sizer.budget.parts import Part, measure_part, part_growth, require_visible, unmatched
from sizer.model.errors import SizerError
from sizer.model.verdict import Verdict


def limits(case: Case) -> Iterator[Verdict]:
    errors = []
    for limit in case.budget.limits:
        try:
            verdicts = list(_verdicts(case, limit))
            if all(verdict.ok or verdict.warn for verdict in verdicts):
                require_visible(case, limit)
            for verdict in verdicts:
                yield replace(verdict, subject=limit.subject[1], warn=verdict.warn or limit.warn)
        except SizerError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _verdicts(case: Case, limit: Limit) -> Iterator[Verdict]:
    what = " ".join(limit.subject)
    part = measure_part(case, limit, case.head, case.head.basis)
    base = case.base_for(f"max_growth of {what}") if limit.max_growth is not None else None
    change = part_growth(case, limit, base) if base else None
    if not part.found and not (change and change.sizes[0]):
        problem, hint = unmatched(case, limit)
        if limit.min is not None:
            raise SizerError(f"{problem}, so its min cannot be checked", hint)
        yield Verdict(rule="limits", ok=False, warn=True, message=f"{problem}. {hint}".strip())
        return

    what += f" in {limit.space}" if limit.space else ""
    if limit.max is not None:
        verdict = maximum("limits.max", what, part.size, limit.max, part.length)
        yield _blaming(_sure(case, verdict, what, part.unowned), part)
    if limit.min is not None:
        yield minimum("limits.min", what, part.size, limit.min)
    if limit.min_headroom is not None:
        free, rule = part.headroom, "limits.min_headroom"
        verdict = minimum(rule, f"the headroom of {what}", free, limit.min_headroom, part.length)
        yield _blaming(verdict, part)
    if limit.max_growth is not None and change is None:
        yield not_compared("limits.max_growth")
    elif limit.max_growth is not None and change:
        rule = "limits.max_growth"
        verdict = growth(
            case, rule, what, change.sizes, limit.max_growth, part.space, " ".join(limit.subject)
        )
        if not verdict.ok:
            verdict = _blaming_growth(case, verdict, part, change.symbols, limit.subject[1])
        yield _sure(case, verdict, what, change.unowned)


def _sure(case: Case, verdict: Verdict, what: str, unowned: int) -> Verdict:
    """The verdict, unless it would turn if the bytes of no known library were the part's."""
    if verdict.ok and (verdict.value or 0) + unowned > (verdict.limit or 0):
        raise unowned_error(case, case.head, unowned, f"whether {what} keeps to its limit")
    return verdict


def _blaming(verdict: Verdict, part: Part) -> Verdict:
    if verdict.ok:
        return verdict
    return replace(verdict, space=part.space, blame=largest(part.symbols, 2 * SHOWN))


def _blaming_growth(
    case: Case, verdict: Verdict, part: Part, grown: Counter[str], subject: str
) -> Verdict:
    diff = case.diff(part.space)
    blame = largest(grown, 2 * SHOWN)
    account = reasons(diff, {subject, *(name for name, size in grown.items() if size > 0)})
    return replace(verdict, space=part.space, blame=blame, grown=True, account=account)
