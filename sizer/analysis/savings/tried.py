"""Advice that starts from builds with other settings."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sizer.analysis.report import describe
from sizer.analysis.savings import advise
from sizer.analysis.savings.hints import DEFMT_HINT, PROFILE_HINT
from sizer.model.savings import Advice, Figure, Plan, Saving, Step, Trial
from sizer.model.snapshot import Snapshot, Space

_RULE = "setting"


@dataclass(frozen=True)
class Tried:
    trial: Trial
    snapshot: Snapshot | None = None  # None if it did not build

    @property
    def saved(self) -> int:
        return self.trial.bytes or 0


def advise_after(
    baseline: Snapshot, tried: Sequence[Tried], space: Space, need: int | None, notes: Sequence[str]
) -> Advice:
    """`tried` has those that cost least first. The rules are applied to the smallest build."""
    helped = [each for each in tried if each.saved > 0]
    best = max(helped, key=lambda each: each.saved, default=None)
    left = None if need is None else max(need - (best.saved if best else 0), 0)
    further = advise((best and best.snapshot) or baseline, space, left)
    measured = (_saving(each.trial, each.saved, space) for each in helped)
    plan = further.plan
    if best and need and plan:
        first = next((each for each in helped if each.saved >= need), best)
        steps = (Step(_RULE, first.trial.setting, first.saved, Figure.MEASURED), *plan.steps)
        plan = Plan(need=need, bytes=first.saved + plan.bytes, reached=plan.reached, steps=steps)
    remarks = [*notes, *(note for note in further.notes if note not in (PROFILE_HINT, DEFMT_HINT))]
    if best and further.savings:
        remarks.append(f"Savings that are not settings are on top of {best.trial.setting}.")
    if tried and all(each.trial.bytes == 0 for each in tried) and space == "flash":
        remarks.append("No setting changed the size. The build may not pass them on to Cargo.")
    return replace(
        further,
        build=describe(baseline),
        total=baseline.total(space),
        savings=tuple(sorted((*measured, *further.savings), key=lambda saving: -saving.bytes)),
        plan=plan,
        trials=tuple(each.trial for each in tried),
        notes=tuple(remarks),
    )


def _saving(trial: Trial, saved: int, space: Space) -> Saving:
    return Saving(
        rule=_RULE,
        subject=trial.setting,
        bytes=saved,
        figure=Figure.MEASURED,
        how=trial.how,
        cost=trial.cost,
        of=space,
    )
