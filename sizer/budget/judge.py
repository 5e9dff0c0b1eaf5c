"""Apply an image's rules to its build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sizer.analysis.report import notes_of
from sizer.analysis.savings import best_savings, stack_of
from sizer.budget.capacity import NOT_A_PARTITION, ImageRoom, find_room
from sizer.budget.case import Case
from sizer.budget.edits import (
    capacities_of,
    in_force,
    moved_limits,
    notes_on_side_effects,
    rules_of,
)
from sizer.budget.keys import Budget, ImageBudget
from sizer.budget.measure import base_on_equal_terms, with_memory
from sizer.budget.rules import CHECKS
from sizer.budget.rules.size import link, notes_on_assumptions
from sizer.budget.shared_flash import (
    Pair,
    conflicts_of,
    find_pairs,
    layout_from_script,
    layout_of,
    within_partners,
    within_update_slots,
)
from sizer.model.errors import SizerError
from sizer.model.savings import Saving
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import ImageVerdict, Verdict

_MAX_SAVINGS = 3


@dataclass(frozen=True)
class Base:
    """What came of looking for an image's base."""

    snapshot: Snapshot | None = None
    new: bool = False  # there is a base, and it has no such image
    error: SizerError | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlacedBuild:
    """A build, with what its budget adds: regions, capacity, name and rules."""

    snapshot: Snapshot
    room: ImageRoom | None
    conflicts: tuple[Verdict, ...] = ()  # on the images that share its flash


def place_head(budget: ImageBudget, snapshot: Snapshot) -> PlacedBuild:
    if snapshot.image.length is None:
        chips = snapshot.target.chips
        raise SizerError(
            f"{budget.elf} does not tell its chip, so the length of its image is not known",
            f"Set chip {budget.where}. Its addresses fit {', '.join(chips)}.",
        )
    snapshot = with_memory(budget, snapshot)
    length = snapshot.image.length or 0
    room = find_room(budget, snapshot, length)
    if layout := layout_of(budget, snapshot):
        room = within_update_slots(room, layout, layout)
    capacity = length + room.headroom if room else None  # `trend` holds the whole length against it
    recorded = replace(
        snapshot,
        capacity=capacity,
        capacities=capacities_of(snapshot, room),
        image_name=budget.name,
        accepted=in_force(budget),
        rules=rules_of(budget),
    )
    return PlacedBuild(recorded, room)


def pairs_in(budget: Budget, builds: Mapping[str, PlacedBuild]) -> list[Pair]:
    """The images that share a flash. One that is not among `builds` counts by its script alone."""
    machine = next((build.snapshot.target.machine for build in builds.values()), "")
    layouts = (
        layout_of(image, builds[name].snapshot)
        if name in builds
        else layout_from_script(image, machine)
        for name, image in budget.images.items()
    )
    return find_pairs(list(filter(None, layouts)))


def place_together(budget: Budget, builds: Mapping[str, PlacedBuild]) -> dict[str, PlacedBuild]:
    """The builds, each bounded by the images that share its flash, and with a verdict on each."""
    pairs = pairs_in(budget, builds)
    placed = {}
    for name, build in builds.items():
        snapshot = build.snapshot
        layout = layout_of(budget.images[name], snapshot)
        room = within_partners(build.room, layout, pairs) if layout else build.room
        if room:
            snapshot = replace(snapshot, capacity=(snapshot.image.length or 0) + room.headroom)
        conflicts = conflicts_of(budget.images[name], pairs, list(budget.images.values()))
        placed[name] = PlacedBuild(snapshot, room, tuple(conflicts))
    return placed


def judge(budget: ImageBudget, head: PlacedBuild, base: Base) -> ImageVerdict:
    """A rule that cannot look sets `error`, and the others are still applied."""
    snapshot, room = head.snapshot, head.room
    before = base.snapshot
    if before:
        before, snapshot = base_on_equal_terms(budget, before, snapshot)
    case = Case(budget, snapshot, room, before, base.new, head.conflicts)
    verdicts = list(link(case))
    errors = [base.error] if base.error else []
    for name, rule in CHECKS.items():
        try:
            for verdict in rule(case):
                verdicts.append(replace(verdict, warn=verdict.warn or name in budget.warn))
        except SizerError as error:
            errors.append(error)
    diff = case.diff("flash")
    proved = any(verdict.rule == "zero_delta" for verdict in verdicts)
    notes = [
        *base.notes,
        *(diff.notes if diff else notes_of(snapshot)),
        *(room.notes if room else _without_capacity(case)),
        *notes_on_assumptions(case),
        *case.stack_notes,
        *(allowance.doubt for allowance in case.allowances if allowance.doubt),
        *notes_on_side_effects(case.allowances, verdicts),
        *_spent(case, verdicts),
    ]
    return ImageVerdict(
        name=budget.name,
        ok=not errors and all(verdict.ok or verdict.warn for verdict in verdicts),
        image=room.image if room else snapshot.image.length,
        capacity=room.capacity if room else None,
        headroom=room.headroom if room else None,
        capacity_source=room.source if room else "",
        flash=snapshot.flash if snapshot.sections else None,
        ram=snapshot.ram if snapshot.sections else None,
        regions=snapshot.ledger.regions,
        step=snapshot.image.step,
        page_size=snapshot.image.page_size,
        new=base.new,
        rules=tuple(verdicts),
        moved_limits=moved_limits(before, snapshot) if before else (),
        diff=diff,
        proof=case.proof if proved else None,
        savings=_savings_for(case, verdicts),
        error=str(errors[0]) if errors else None,
        notes=tuple(notes),
    )


def unchecked(budget: ImageBudget, error: SizerError) -> ImageVerdict:
    return ImageVerdict(
        name=budget.name,
        ok=False,
        image=None,
        capacity=None,
        headroom=None,
        rules=(),
        error=str(error),
    )


def _without_capacity(case: Case) -> list[str]:
    budget = case.budget
    if budget.min_headroom is not None or case.head.overruns:
        return []  # a rule has said it
    cause = NOT_A_PARTITION if budget.memory else "the budget gives no capacity"
    return [f"Whether the image fits is not checked: {cause}."]


def _spent(case: Case, verdicts: list[Verdict]) -> list[str]:
    """Worth saying only to someone who may have counted on it."""
    if all(verdict.ok or "growth" not in verdict.rule for verdict in verdicts):
        return []
    return [
        f'The accepted growth "{allowance.entry.reason}" is spent, and excuses nothing more.'
        for allowance in case.allowances
        if not (allowance.bytes or allowance.doubt)
    ]


def _savings_for(case: Case, verdicts: Sequence[Verdict]) -> tuple[Saving, ...]:
    """The best in each space where a rule failed for too many bytes."""
    spaces = {verdict.space for verdict in verdicts if verdict.space and not verdict.warn}
    savings: list[Saving] = []
    for space in sorted(spaces) if case.head.items else ():
        stack = stack_of(case.head, space, case.budget.stack, case.budget.groups)
        savings += best_savings(case.head, space, _MAX_SAVINGS, case.matching, stack)
    return tuple(savings)
