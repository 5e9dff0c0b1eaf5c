"""Pick a few savings that reach a goal together."""

from collections.abc import Sequence
from dataclasses import replace

from sizer.analysis.savings.program import Effort, Finding
from sizer.model.savings import Figure, Plan, Step


class Taken:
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


def _steps(findings: list[Finding], need: int) -> tuple[Step, ...]:
    steps: list[Step] = []
    taken = Taken()
    while need > 0:
        gains = [(gain, each) for each in findings if (gain := taken.gain(each))]
        if not gains:
            break
        if enough := [(gain, each) for gain, each in gains if gain >= need]:
            gain, chosen = min(enough, key=lambda pair: (pair[1].effort, pair[0]))
        else:
            gain, chosen = max(gains, key=lambda pair: pair[0])
        steps.append(Step(chosen.rule, chosen.subject, gain, chosen.figure))
        taken.add(chosen)
        need -= gain
    return tuple(steps)
