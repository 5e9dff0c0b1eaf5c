"""Find what the user can change to get bytes back."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sizer.analysis.report import describe, notes_of
from sizer.analysis.savings import c, general, removals, rust
from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.savings import Advice, Figure, Plan, PlanStep, Saving, Trial
from sizer.model.snapshot import Detail, Snapshot, Space
from sizer.model.text import listed

# Each gives its findings, and none if it does not apply.
RULES = (
    removals.drop_library,
    removals.drop_reference,
    rust.debug_format,
    rust.float_format,
    rust.panic_messages,
    rust.panic_locations,
    c.float_printf,
    c.full_newlib,
    c.exceptions,
    c.rtti,
    c.asserts,
    c.uncollected,
    general.log_level,
    general.path_prefixes,
    general.double_math,
    general.generic_copies,
    general.identical_functions,
    general.zero_data,
    general.large_buffers,
)
_DROPS = ("drop-library", "drop-reference")
_SAME = 0.9


def advise(snapshot: Snapshot, space: Space, need: int | None = None) -> Advice:
    program = Program(snapshot, space)
    findings = _findings(program)
    return Advice(
        build=describe(snapshot),
        space=space,
        total=snapshot.total(space),
        savings=_savings(program, findings),
        plan=None if need is None else make_plan(findings, need),
        notes=(*notes_of(snapshot), *hints(program)),
    )


def largest_savings(snapshot: Snapshot, space: Space, count: int) -> tuple[Saving, ...]:
    """The largest savings, without those that mostly repeat a larger one."""
    program, taken = Program(snapshot, space), FreedSoFar()
    chosen: list[Finding] = []
    for finding in _findings(program):
        if len(chosen) < count and 2 * taken.gain(finding) > finding.bytes:
            chosen.append(finding)
            taken.add(finding)
    return _savings(program, chosen)[:count]


def _findings(program: Program) -> list[Finding]:
    """Largest first. No two have the same rule and subject, by which a plan names them."""
    if program.snapshot.is_stripped:
        return []
    # The linker may pad what stays as much as before, so only an upper bound counts on padding.
    padded = (
        replace(each, freed=program.with_padding(each.freed))
        if each.figure is Figure.AT_MOST
        else each
        for rule in RULES
        for each in rule(program)
    )
    found = (each for each in padded if each.bytes >= program.least)
    seen: Counter[tuple[str, str]] = Counter()
    findings: list[Finding] = []
    for each in sorted(found, key=lambda each: (-each.bytes, each.rule, each.subject)):
        if each.rule in _DROPS and any(_is_same_drop(other, each) for other in findings):
            continue
        seen[each.rule, each.subject] += 1
        if (number := seen[each.rule, each.subject]) > 1:
            label = each.label and f"{each.label} #{number}"
            findings.append(replace(each, subject=f"{each.subject} #{number}", label=label))
        else:
            findings.append(each)
    return findings


def _is_same_drop(larger: Finding, smaller: Finding) -> bool:
    """Such as a library, and the one call into it."""
    if larger.rule not in _DROPS or smaller.bytes < _SAME * larger.bytes:
        return False
    shared = sum(size for item, size in smaller.freed.items() if item in larger.freed)
    return shared >= _SAME * smaller.bytes


def _savings(program: Program, findings: list[Finding]) -> tuple[Saving, ...]:
    savings = [
        Saving(
            rule=finding.rule,
            subject=finding.subject,
            label=None if finding.label == finding.subject else finding.label,
            bytes=finding.bytes,
            least=sum(finding.surely_freed.values()) if finding.surely_freed else None,
            figure=finding.figure,
            how=finding.how,
            cost=finding.cost,
            at=program.places(finding.rows, finding.calls),
            possible=any(program.graph.possible[row] for row in finding.rows),
            of=program.space,
        )
        for finding in findings
    ]
    return tuple(sorted([*savings, *general.page(program)], key=lambda saving: -saving.bytes))


# Pick a few savings that reach a goal together.


class FreedSoFar:
    """The bytes that some savings free together."""

    def __init__(self) -> None:
        self._bytes: dict[int, int] = {}

    def gain(self, finding: Finding) -> int:
        """Where two savings each take a part of an item, the smaller may lie in the larger."""
        return sum(max(size - self._bytes.get(item, 0), 0) for item, size in finding.freed.items())

    def add(self, finding: Finding) -> None:
        for item, size in finding.freed.items():
            self._bytes[item] = max(size, self._bytes.get(item, 0))


def make_plan(findings: Sequence[Finding], need: int) -> Plan:
    """Savings that are sure and cheap are tried first, and others only if those fall short."""
    findings = [
        replace(each, freed=each.surely_freed, figure=Figure.COUNTED) if each.surely_freed else each
        for each in findings
    ]
    sure = [finding for finding in findings if finding.figure is not Figure.AT_MOST]
    choices = [[finding for finding in sure if finding.effort <= effort] for effort in Effort]
    for allowed in (*choices, list(findings)):
        steps = _steps(allowed, need)
        if (total := sum(step.bytes for step in steps)) >= need:
            break
    return Plan(need=need, bytes=total, reached=total >= need, steps=steps)


def _steps(findings: list[Finding], need: int) -> tuple[PlanStep, ...]:
    steps: list[PlanStep] = []
    taken = FreedSoFar()
    while need > 0:
        gains = [(gain, each) for each in findings if (gain := taken.gain(each))]
        if not gains:
            break
        if enough := [(gain, each) for gain, each in gains if gain >= need]:
            gain, chosen = min(enough, key=lambda pair: (pair[1].effort, pair[0]))
        else:
            gain, chosen = max(gains, key=lambda pair: pair[0])
        steps.append(PlanStep(chosen.rule, chosen.subject, gain, chosen.figure))
        taken.add(chosen)
        need -= gain
    return tuple(steps)


# Notes on what may save bytes but has no figure, and on what the advice could not see.

PROFILE_HINT = (
    "Only a build can tell what opt-level, LTO and their like would save: `sizer advise --try`."
)
DEFMT_HINT = "It logs with defmt. A stricter DEFMT_LOG often saves much, and --try prices that too."
_FILES_FOR_LTO = 5
_FOR_SIZE = ("-Os", "-Oz")


def hints(program: Program) -> Iterator[str]:
    snapshot = program.snapshot
    if snapshot.is_stripped:
        yield f"{snapshot.name} is stripped, so no saving can be found. Keep its symbols."
        return
    if Detail.SITES in snapshot.lacks:
        yield (
            f"{snapshot.name} is a snapshot of an earlier release, which lacks what most rules "
            "need. Give the ELF file."
        )
    elif not any(program.owners.own_files):
        option = "debug = 1 in the profile" if program.has_rust else "-g"
        yield (
            "Without debug information for your code there are no lines to name, and fewer "
            f"savings are found. Build with {option}, which adds nothing to the image."
        )
    if program.space == "flash":
        yield from _optimization(program)
        yield from _link_time_optimization(program)
    if program.space == "flash" and program.has_rust:
        yield PROFILE_HINT
        if "defmt" in program.owners.crates:
            yield DEFMT_HINT


def _optimization(program: Program) -> Iterator[str]:
    levels: dict[str, list[str]] = {}
    for compiled in program.own_compiled:
        given = [option for option in compiled.options if option.startswith("-O")] or ["-O0"]
        if given[-1] not in _FOR_SIZE:
            levels.setdefault(given[-1], []).extend(compiled.files)
    for level, paths in sorted(levels.items()):
        names = listed(sorted(path.rpartition("/")[2] for path in paths))
        yield (
            f"{level} is used for {names}. -Os is nearly always smaller, but only a build can "
            "tell by how much: `sizer features --variant` prices it."
        )


def _link_time_optimization(program: Program) -> Iterator[str]:
    compiled = program.own_compiled
    has_lto = any(option.startswith("-flto") for each in compiled for option in each.options)
    if not has_lto and sum(len(each.files) for each in compiled) >= _FILES_FOR_LTO:
        yield (
            "Your files are compiled without -flto. Adding it, also to the link, often saves "
            "bytes: `sizer features --variant` prices it."
        )


# Advice that starts from builds with other settings.

_RULE = "setting"


class Tried(Struct, frozen=True):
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
        steps = (PlanStep(_RULE, first.trial.setting, first.saved, Figure.MEASURED), *plan.steps)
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
