"""Crates, symbols and groups that must not be linked."""

from collections.abc import Iterator

from msgspec.structs import replace

from sizer.analysis.chains import Chains
from sizer.analysis.selection import Subject, group_named
from sizer.budget.absence import Forbidden, near_miss, require_libraries_seen, require_symbols_seen
from sizer.budget.blame import SHOWN, by_symbol, largest, reasons
from sizer.budget.case import Case
from sizer.model.errors import SizerError
from sizer.model.sizes import exact
from sizer.model.snapshot import Span
from sizer.model.verdict import Verdict
from sizer.readers.names import parse_name


def forbid(case: Case) -> Iterator[Verdict]:
    """An entry that cannot be decided does not keep the others from being judged."""
    errors = []
    for entry in case.budget.forbid:
        case.require_names("forbid", case.head)
        try:
            yield replace(_verdict(case, Forbidden.parse(entry)), subject=entry)
        except SizerError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _verdict(case: Case, forbidden: Forbidden) -> Verdict:
    head, (subject, pattern) = case.head, forbidden
    names = case.names(head, head.basis)
    # A symbol may be given as the linker spells it.
    demangled = forbidden._replace(pattern=parse_name(pattern).text or pattern)
    for spelling in dict.fromkeys((forbidden, demangled)):
        if spans := _find(case, spelling):
            return _linked(case, pattern, spans)

    group = group_named(pattern, case.budget.groups) if subject is Subject.ANY else None
    if subject is not Subject.CRATE and not pattern.startswith('"'):
        require_symbols_seen(head, pattern)
    if subject is not Subject.SYMBOL:
        for member in case.budget.groups.get(group, ()) if group else (pattern,):
            require_libraries_seen(names, member, case.budget.where)

    if spans := _find(case, forbidden, any_case=True):
        doubt = f"in other letter case it matches {head.items[spans[0].item].name}"
    elif subject is Subject.ANY and not group and (near := near_miss(names, pattern)):
        doubt = f'it is close to {near}. If it is meant as it is, write "symbol:{pattern}"'
    else:
        sees_inlined = "dwarf" in head.basis and head.source.whole
        unseen = "" if sees_inlined else " by name; without DWARF, inlined code hides"
        message = f"{pattern} is not linked{unseen}"
        return Verdict(rule="forbid", ok=True, limit=0, value=0, message=message)
    message = f"{pattern} is not linked, but {doubt}"
    return Verdict(rule="forbid", ok=False, warn=True, message=message)


def _find(case: Case, forbidden: Forbidden, any_case: bool = False) -> list[Span]:
    """DWARF shows a crate inlined elsewhere, but hides one whose bytes are all inlined code."""
    head = case.head
    for basis in dict.fromkeys((head.basis, *head.spans)):
        if spans := case.names(head, basis).select(*forbidden, any_case):
            return spans
    if forbidden.subject is Subject.CRATE:
        return []
    return case.names(head, head.basis).inlined(forbidden.pattern, any_case)


def _linked(case: Case, pattern: str, spans: list[Span]) -> Verdict:
    head, size = case.head, sum(span.size for span in spans)
    sizes = by_symbol(head, spans)
    held: dict[int, int] = {}
    for span in spans:
        held[span.item] = held.get(span.item, 0) + span.size
    # A function that only hosts inlined code is nearer the root, but says less.
    whole = {index for index, taken in held.items() if 2 * taken > head.items[index].size}
    _, chain = Chains(head).to_nearest(whole or held.keys())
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
        account=reasons(diff, {pattern, *sizes}),
        chain=tuple(link.name for link in chain),
    )
