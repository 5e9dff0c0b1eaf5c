"""Find what the user can change to get bytes back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sizer.analysis.report import describe, notes_of
from sizer.analysis.savings.hints import hints
from sizer.analysis.savings.plan import adds, make_plan, take
from sizer.analysis.savings.program import Finding, Program
from sizer.analysis.savings.rules import RULES
from sizer.model.savings import Advice, Saving
from sizer.model.snapshot import Snapshot, Space


def advise(snapshot: Snapshot, space: Space, need: int | None = None) -> Advice:
    program = Program(snapshot, space)
    findings = _findings(program)
    return Advice(
        build=describe(snapshot),
        space=space,
        total=snapshot.total(space),
        savings=tuple(_saving(program, finding) for finding in findings),
        plan=None if need is None else make_plan(findings, need),
        notes=(*notes_of(snapshot), *hints(program)),
    )


def largest_savings(snapshot: Snapshot, space: Space, count: int) -> tuple[Saving, ...]:
    """The largest savings, without those that mostly repeat a larger one."""
    program = Program(snapshot, space)
    chosen: list[Finding] = []
    taken: dict[int, int] = {}
    for finding in _findings(program):
        if len(chosen) < count and 2 * adds(finding, taken) > finding.bytes:
            chosen.append(finding)
            take(finding, taken)
    return tuple(_saving(program, finding) for finding in chosen)


def _findings(program: Program) -> Sequence[Finding]:
    if program.snapshot.is_stripped:
        return []
    found = (each for rule in RULES for each in rule(program) if each.bytes >= program.least)
    seen: Counter[tuple[str, str]] = Counter()
    findings = []
    for each in sorted(found, key=lambda each: (-each.bytes, each.rule, each.subject)):
        # A plan names a saving by its rule and subject, and two statics can share a name.
        seen[each.rule, each.subject] += 1
        number = seen[each.rule, each.subject]
        findings.append(replace(each, subject=f"{each.subject} #{number}") if number > 1 else each)
    return findings


def _saving(program: Program, finding: Finding) -> Saving:
    return Saving(
        rule=finding.rule,
        subject=finding.subject,
        bytes=finding.bytes,
        figure=finding.figure,
        how=finding.how,
        cost=finding.cost,
        at=program.places(finding.rows, finding.calls),
        of=program.space,
    )
