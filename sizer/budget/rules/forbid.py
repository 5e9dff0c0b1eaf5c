"""Crates, symbols and groups that must not be linked."""

from collections.abc import Iterator

from sizer.analysis.why import chain_to
from sizer.budget.blame import SHOWN, by_symbol, largest
from sizer.budget.case import Case
from sizer.model.sizes import exact
from sizer.model.snapshot import Span
from sizer.model.verdict import Verdict


def forbid(case: Case) -> Iterator[Verdict]:
    head = case.head
    for pattern in case.budget.forbid:
        case.require_names("forbid", head)
        if spans := _find(case, pattern):
            yield _linked(case, pattern, spans)
        elif near := _find(case, pattern, any_case=True):
            name = head.items[near[0].item].name
            message = f"{pattern} is not linked, but in other letter case it matches {name}"
            yield Verdict(rule="forbid", ok=False, warn=True, subject=pattern, message=message)
        else:
            unseen = "" if "dwarf" in head.basis else " by name; without DWARF, inlined code hides"
            message = f"{pattern} is not linked{unseen}"
            yield Verdict(
                rule="forbid", ok=True, subject=pattern, limit=0, value=0, message=message
            )


def _find(case: Case, pattern: str, any_case: bool = False) -> list[Span]:
    """DWARF shows a crate inlined elsewhere, but hides one whose bytes are all inlined code."""
    bases = dict.fromkeys((case.head.basis, "plain"))
    found = (case.names(case.head, basis).select("any", pattern, any_case) for basis in bases)
    names = case.names(case.head, case.head.basis)
    return next(filter(None, found), None) or names.inlined(pattern, any_case)


def _linked(case: Case, pattern: str, spans: list[Span]) -> Verdict:
    head, size = case.head, sum(span.size for span in spans)
    sizes = by_symbol(head, spans)
    held: dict[int, int] = {}
    for span in spans:
        held[span.item] = held.get(span.item, 0) + span.size
    # A function that only hosts inlined code is nearer the root, but says less.
    whole = {index for index, taken in held.items() if 2 * taken > head.items[index].size}
    _, chain = chain_to(head, whole or held.keys())
    diff = case.diff("flash")
    causes = [cause for cause in diff.causes if cause.target in sizes] if diff else []
    return Verdict(
        rule="forbid",
        ok=False,
        subject=pattern,
        limit=0,
        value=size,
        excess=size,
        message=f"{pattern} is forbidden, but {exact(size)} of it "
        f"{'are linked' if whole else 'are inlined'}",
        blame=largest(sizes),
        causes=tuple(causes[:SHOWN]),
        chain=tuple(link.name for link in chain),
    )
