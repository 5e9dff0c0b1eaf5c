"""Find what the user can change to get bytes back."""

from collections import Counter
from dataclasses import replace

from sizer.analysis.report import describe, notes_of
from sizer.analysis.savings.hints import hints
from sizer.analysis.savings.plan import Taken, make_plan
from sizer.analysis.savings.program import Finding, Program
from sizer.analysis.savings.rules import RULES, page
from sizer.model.savings import Advice, Saving
from sizer.model.snapshot import Snapshot, Space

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
    program, taken = Program(snapshot, space), Taken()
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
    found = (each for rule in RULES for each in rule(program) if each.bytes >= program.least)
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
            of=program.space,
        )
        for finding in findings
    ]
    return tuple(sorted([*savings, *page.find(program)], key=lambda saving: -saving.bytes))
