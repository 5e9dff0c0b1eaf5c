"""Code that must not call or read certain things, however indirectly."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from sizer.analysis.selection import group_named
from sizer.analysis.stack.functions import Functions
from sizer.analysis.stack.holes import holes_of_program, uncalled_hole
from sizer.analysis.stack.network import Network
from sizer.analysis.stack.places import Place, Places
from sizer.analysis.stack.reach import Reach, Violation
from sizer.budget.absence import near_miss, require_symbols_seen
from sizer.budget.case import Case
from sizer.model.errors import SizerError
from sizer.model.labels import label_of
from sizer.model.labels.shortening import shortened
from sizer.model.snapshot import Snapshot
from sizer.model.stack import INTERRUPTS, Barrier, Hole
from sizer.model.text import did_you_mean
from sizer.model.verdict import Verdict

_RULE = "never_reach"
_STARTS_SHOWN, _TARGETS_SHOWN = 8, 8
_LONGEST_NAME = 60


def never_reach(case: Case) -> Iterator[Verdict]:
    if not case.budget.never_reach:
        return
    case.require_names(_RULE, case.head)
    head = _Build(case, case.head)
    base = None
    errors = []
    for barrier in case.budget.never_reach:
        try:
            before = case.base_for(f"{_RULE} with new_only") if barrier.new_only else None
            base = base or (_Build(case, before) if before else None)
            yield from _judged(case, barrier, head, base if before else None)
        except SizerError as error:
            errors.append(error)
    if errors:
        raise errors[0]


class _Build:
    def __init__(self, case: Case, snapshot: Snapshot) -> None:
        stated = case.budget.stack
        # A stated cost hides what a function calls, which is not meant here.
        settings = dataclasses.replace(stated, cost={})
        functions = Functions(snapshot, case.budget.groups)
        self.network = Network(functions, settings, strict=snapshot is case.head)
        self.places = Places(self.network, case.names(snapshot, snapshot.basis))

    def reach(self, barrier: Barrier) -> Reach:
        parts = (barrier.starts, barrier.forbidden, barrier.excepted)
        return Reach(self.network, *map(self._place, parts))

    def _place(self, words: tuple[str, ...]) -> Place:
        place = Place()
        for word in words:
            place.add(self.places.find(word))
        return place


def _judged(case: Case, barrier: Barrier, head: _Build, base: _Build | None) -> Iterator[Verdict]:
    _require_known(case, barrier, head.places)
    starts, forbidden = " or ".join(barrier.starts), " or ".join(barrier.forbidden)
    subject = f"{starts} → {forbidden}"
    reach = head.reach(barrier)
    violations, blind = reach.violations(), reach.blind_spots()
    old = 0
    if base:
        before = base.reach(barrier)
        known = {violation.identity for violation in before.violations()}
        old = sum(violation.identity in known for violation in violations)
        violations = [violation for violation in violations if violation.identity not in known]
        blind = sorted(set(blind) - set(before.blind_spots()))
    if violations:
        yield from _failures(subject, forbidden, violations)
    elif blind:
        raise SizerError(
            f"{_RULE} cannot tell whether {starts} reaches {forbidden}, because it is not known "
            f"where {blind[0]} leads",
            f"Give its targets in stack.calls {case.budget.where}, or add it to except.",
        )
    elif hole := _hole_in(barrier, reach, head.network):
        raise SizerError(
            f"{_RULE} cannot tell whether {starts} reaches {forbidden}, because of {hole.title}",
            f"Put {' '.join(hole.lines)} {case.budget.where}, with your values: {hole.meaning}.",
        )
    else:
        message = f"{starts} does not reach {forbidden}"
        if old:
            message = f"{starts} reaches {forbidden} in {old:,} ways, and none of them is new"
        yield Verdict(rule=_RULE, ok=True, subject=subject, limit=0, value=0, message=message)


def _hole_in(barrier: Barrier, reach: Reach, network: Network) -> Hole | None:
    if left_out := reach.left_out():
        return uncalled_hole(network, left_out)
    if INTERRUPTS not in barrier.starts:
        return None
    holes = (hole for hole in holes_of_program(network) if hole.kind != "threads")
    return next((hole for hole in holes if "stack.nesting" not in "".join(hole.lines)), None)


def _require_known(case: Case, barrier: Barrier, places: Places) -> None:
    """A misspelled name reaches nothing, and nothing reaches it."""
    head = case.head
    names = case.names(head, head.basis)
    for word in (*barrier.starts, *barrier.forbidden):
        if places.find(word).exists:
            continue
        is_start = word in barrier.starts
        if not is_start and group_named(word, case.budget.groups):
            continue
        meant = None if word.startswith(".") else near_miss(names, word)
        near_place = did_you_mean(word, places.known()).strip()
        looks_like_a_place = word.startswith(".") or word.isupper()
        if is_start or meant or near_place or looks_like_a_place:
            advice = f"For a region, set memory {case.budget.where}." if word.isupper() else ""
            raise SizerError(
                f'{_RULE} names "{word}", and {head.name} has no such section, region or name',
                f"Did you mean {meant}?"
                if meant
                else near_place or advice or "Check its spelling.",
            )
        require_symbols_seen(head, word)


def _failures(subject: str, forbidden: str, violations: list[Violation]) -> Iterator[Verdict]:
    """One for the starts that reach the same things. Guesses are told if nothing is sure."""
    by_start = defaultdict(list)
    for violation in [each for each in violations if not each.guesser] or violations:
        by_start[violation.start].append(violation)
    alike = defaultdict(list)
    for group in by_start.values():
        alike[tuple(each.target for each in group)].append(group)
    failure = Verdict(rule=_RULE, ok=False, subject=subject, limit=0)
    kinds = list(alike.values())
    for groups in kinds[:_STARTS_SHOWN]:
        message = _described(groups[0], len(groups) - 1, forbidden)
        yield replace(failure, value=len(groups), message=message, chain=groups[0][0].chain)
    if rest := sum(map(len, kinds[_STARTS_SHOWN:])):
        yield replace(failure, value=rest, message=f"{rest:,} more can reach {forbidden}")


def _described(violations: list[Violation], others: int, forbidden: str) -> str:
    first = violations[0]
    start = first.chain[0] + (f", like {others:,} more," if others else "")
    if len(first.chain) == len(violations) == 1:
        return (
            f"{start} {'has inlined code of' if first.is_inlined else 'is itself in'} {forbidden}"
        )
    sure = [each for each in violations if not each.pointers]
    targets = [
        "inlined in " * each.is_inlined + shortened(each.chain[-1], _LONGEST_NAME)
        for each in sure or violations
    ]
    listed = ", ".join(targets[:_TARGETS_SHOWN])
    if rest := len(violations) - len(targets[:_TARGETS_SHOWN]):
        listed += f" and {rest:,} more"
    if first.guesser:
        return (
            f"{start} may reach {forbidden} through a pointer in {label_of(first.guesser)}: "
            f"{listed}. If it cannot, give that function's targets in stack.calls"
        )
    return f"{start} {'reaches' if sure else 'may reach'} {forbidden}: {listed}"
