"""Limits on the size and growth of one region, section, crate, group or symbol."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from sizer.analysis.selection import Subject, group_named
from sizer.analysis.tally import spans_in
from sizer.budget.absence import (
    has_c_lto,
    may_be_library,
    members_of,
    require_inlining_seen,
    require_seen,
    sees_inlined,
    select,
    unowned,
    unowned_error,
)
from sizer.budget.bounds import (
    MAX_BLAMED,
    by_symbol,
    each_judged,
    growth,
    growth_by_symbol,
    largest,
    maximum,
    minimum,
    not_compared,
    reasons,
)
from sizer.budget.case import Case
from sizer.budget.keys import Limit
from sizer.budget.measure import memory_name, require_window, window_named
from sizer.image.ledger.settle import settle
from sizer.model.arrays import summed
from sizer.model.errors import SizerError
from sizer.model.ledger import Purpose
from sizer.model.names import name_pattern
from sizer.model.snapshot import UNATTRIBUTED, Basis, Kind, Placed, Snapshot, Space, shared_basis
from sizer.model.text import did_you_mean
from sizer.model.verdict import Verdict


def limits(case: Case) -> Iterator[Verdict]:
    return each_judged(case.budget.limits, lambda limit: _sure_verdicts(case, limit))


def _sure_verdicts(case: Case, limit: Limit) -> list[Verdict]:
    verdicts = list(_verdicts(case, limit))
    if all(verdict.ok or verdict.warn for verdict in verdicts):
        _require_visible(case, limit)
    return [replace(v, subject=limit.subject[1], warn=v.warn or limit.warn) for v in verdicts]


def _verdicts(case: Case, limit: Limit) -> Iterator[Verdict]:
    what = " ".join(limit.subject)
    part = _measure_part(case, limit, case.head, case.head.basis)
    base = case.base_for(f"max_growth of {what}") if limit.max_growth is not None else None
    change = _part_growth(case, limit, base) if base else None
    if not part.found and not (change and change.sizes[0]):
        problem, hint = _unmatched(case, limit)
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
    return replace(verdict, space=part.space, blame=largest(part.symbols, 2 * MAX_BLAMED))


def _blaming_growth(
    case: Case, verdict: Verdict, part: Part, grown: Counter[str], subject: str
) -> Verdict:
    diff = case.diff(part.space)
    blame = largest(grown, 2 * MAX_BLAMED)
    account = reasons(diff, {subject, *(name for name, size in grown.items() if size > 0)})
    return replace(verdict, space=part.space, blame=blame, grown=True, account=account)


@dataclass(frozen=True)
class Part:
    size: int
    found: bool
    space: Space
    symbols: Counter[str]
    length: int = 0  # of a region
    headroom: int = 0  # of a region
    unowned: int = 0  # the bytes of no known library, which may be the part's too


@dataclass(frozen=True)
class Growth:
    sizes: tuple[int, int]
    symbols: Counter[str]
    unowned: int = 0  # by how much the bytes of no known library grew


def _measure_part(case: Case, limit: Limit, snapshot: Snapshot, basis: Basis) -> Part:
    case.require_elf("limits", snapshot)
    kind, name = limit.subject
    if kind == "region":
        return _region(case, name, snapshot)
    if kind == "section":
        return _sections(limit, snapshot)
    case.require_names(f"the limit on {kind} {name}", snapshot)
    names, subject = case.names(snapshot, basis), Subject(kind)
    spans = select(case, names, subject, name)
    if kind == "crate" and not spans and not _knows_crates(snapshot, basis):
        raise SizerError(
            f"{snapshot.name} does not tell which library owns a symbol, so the limit on crate "
            f"{name} cannot be measured",
            f"Build with -g, or set map {case.budget.where}.",
        )
    is_built_in = (
        kind == "group" and group_named(name, case.budget.groups) not in case.budget.groups
    )
    if not (spans or is_built_in or kind == "crate") and "dwarf" in basis:
        spans = names.inlined(name)
    space = limit.space or "flash"
    counted = spans_in(snapshot, spans, space)
    members = () if is_built_in or kind == "symbol" else members_of(case, subject, name)
    doubtful = (
        spans_in(snapshot, unowned(names), space) if any(map(may_be_library, members)) else []
    )
    own = {span.item for span in counted}
    sizes = by_symbol(snapshot, counted)
    reads_text = any(each.startswith('"') for each in members_of(case, subject, name))
    return Part(
        size=sizes.total(),
        # An empty built-in group is good news, and no misspelling.
        found=bool(spans if limit.space else counted) or is_built_in,
        space=space,
        symbols=Counter() if reads_text else sizes,  # a finding must not quote the strings
        unowned=sum(span.size for span in doubtful if kind == "crate" or span.item not in own),
    )


def _require_visible(case: Case, limit: Limit) -> None:
    """Raise if the part may be there although nothing was found, or be larger than it seems."""
    (kind, name), head = limit.subject, case.head
    if kind in ("region", "section"):
        return
    names, subject = case.names(head, head.basis), Subject(kind)
    if spans := select(case, names, subject, name):
        is_own = kind == "crate" or group_named(name, case.budget.groups) in case.budget.groups
        if is_own and any(head.items[span.item].origin == "rust" for span in spans):
            require_inlining_seen(head, name)
        return
    require_seen(case, names, subject, name)
    members = members_of(case, subject, name)
    has_symbols = any(not (each.startswith('"') or group_named(each, ())) for each in members)
    if kind != "symbol" and has_symbols and any(map(may_be_library, members)) and has_c_lto(head):
        raise SizerError(
            f'{kind} "{name}" matches nothing in {head.name}, whose LTO hides archives',
            f"{_unmatched(case, limit)[1]} Name it as `sizer report` does.".strip(),
        )
    if kind != "crate" and has_symbols and not sees_inlined(head):
        raise SizerError(
            f'{kind} "{name}" matches nothing in {head.name}, which has no DWARF to tell whether '
            "it was inlined",
            f"{_unmatched(case, limit)[1]} Build with -g, or remove the limit.".strip(),
        )


def _knows_crates(snapshot: Snapshot, basis: Basis) -> bool:
    has_nothing = basis == "plain" or (basis == "archives" and not snapshot.archives)
    return snapshot.has_rust or not has_nothing


def _part_growth(case: Case, limit: Limit, base: Snapshot) -> Growth:
    basis = shared_basis(base, case.head)
    before, after = (_measure_part(case, limit, side, basis) for side in (base, case.head))
    symbols = Counter(after.symbols)
    symbols.subtract(before.symbols)
    diff = case.diff(after.space)
    doubt = max(after.unowned - before.unowned, 0)
    if not (limit.crate and diff):
        return Growth((before.size, after.size), symbols, doubt)
    _require_seen_in_both(case, limit.crate, basis)
    # The diff does not count bytes that only changed owner, and the limit must agree with it.
    crates = {
        span.crate
        for side, evidence in ((base, basis), (case.head, basis), (case.head, case.head.basis))
        for span in case.names(side, evidence).select(Subject.CRATE, limit.crate)
    }
    if _is_part(case, limit.crate, crates, basis):
        return Growth((before.size, after.size), symbols, doubt)
    symbols = growth_by_symbol(row for row in diff.rows if row.name in crates)
    return Growth((before.size, before.size + symbols.total()), symbols, doubt)


def _is_part(case: Case, name: str, crates: Collection[str], basis: Basis) -> bool:
    """Whether the name is that of a folder or an archive with only some of these libraries."""
    names = case.names(case.head, basis)
    selected = names.select(Subject.CRATE, name)
    return 0 < len(selected) < sum(span.crate in crates for span in names.spans)


def _require_seen_in_both(case: Case, crate: str, basis: Basis) -> None:
    """Raise if only evidence that the base lacks tells that changed code is this library's."""
    head, matching = case.head, case.matching
    items = {span.item for span in case.names(head, head.basis).select(Subject.CRATE, crate)}
    if matching:
        resized = (right for (_, right), status in matching.statuses.items() if status.resized)
        items &= {*matching.new, *resized}
    unowned = (span for span in head.spans[basis] if span.crate == UNATTRIBUTED)
    if basis != head.basis and any(s.item in items and s.kind == Kind.CODE for s in unowned):
        raise SizerError(
            f"the base was measured without the DWARF, map or archives that name {crate}, "
            "so its growth cannot be measured",
            "Measure the base again in its build folder, with the same settings as head.",
        )


def _unmatched(case: Case, limit: Limit) -> tuple[str, str]:
    """The problem with a limit that found nothing, and a hint."""
    (kind, name), head = limit.subject, case.head
    problem = f'{kind} "{name}" matches nothing in {head.name}'
    if kind == "section":
        known: Collection[str] = dict.fromkeys(placed.header.name for placed in head.sections)
        return problem, f"{did_you_mean(name, known)}Its sections are: {', '.join(known)}."
    names = case.names(head, head.basis)
    if select(case, names, Subject(kind), name):
        return f"{problem}'s flash", 'It is in RAM: add space = "ram" to the limit.'
    known = () if kind == "group" else names.known(Subject(kind))
    return problem, did_you_mean(name, known).strip()


def _region(case: Case, name: str, snapshot: Snapshot) -> Part:
    if not case.head.ledger.windows:
        raise SizerError(
            f'the limit on region "{name}" needs the regions of {case.head.name}',
            f"Set memory {case.budget.where}.",
        )
    if not window_named(snapshot.ledger.windows, name):  # the base's script may call it otherwise
        snapshot = settle(snapshot, case.head.plan)
    use = require_window(snapshot, name, memory_name(case.budget) or snapshot.name)
    held = {part.name for part in use.parts if part.kind is not Purpose.TAKEN}
    symbols = _symbols_in(snapshot, [p for p in snapshot.sections if p.header.name in held])
    return Part(use.occupied, True, use.space, symbols, use.length, use.headroom)


def _sections(limit: Limit, snapshot: Snapshot) -> Part:
    matches = name_pattern(limit.subject[1]).match
    named = [p for p in snapshot.sections if matches(p.header.name)]
    counted = [
        p
        for p in named
        if (p.counts_in(limit.space) if limit.space else p.flash or p.ram)
        or (p.reserve and limit.space != "flash")
    ]
    space = limit.space or ("flash" if any(p.flash for p in counted) else "ram")
    size = sum(placed.header.size for placed in counted)
    return Part(size, bool(named), space, _symbols_in(snapshot, counted))


def _symbols_in(snapshot: Snapshot, sections: Collection[Placed]) -> Counter[str]:
    headers = {placed.header.index for placed in sections}
    wanted = {n for n, placed in enumerate(snapshot.sections) if placed.header.index in headers}
    return summed((item.name, item.size) for item in snapshot.items if item.section in wanted)
