"""The proof that a change costs nothing."""

from collections import Counter
from collections.abc import Iterator

from sizer.budget.blame import largest
from sizer.budget.bounds import not_compared
from sizer.budget.case import Case
from sizer.model.verdict import Verdict


def zero_delta(case: Case) -> Iterator[Verdict]:
    if case.budget.zero_delta is None:
        return
    base = case.base_for("zero_delta")
    for side in filter(None, (case.head, base)):
        case.require_elf("zero_delta", side)
    proof = case.proof
    if proof is None:
        yield not_compared("zero_delta")
        return
    crates: Counter[str] = Counter()
    symbols: Counter[str] = Counter()
    for row in proof.residue:
        crates[row.crate] += row.head - row.base
        symbols[row.name] += row.head - row.base
    yield Verdict(
        rule="zero_delta",
        ok=proof.ok,
        subject=proof.level,
        limit=0,
        value=proof.flash.delta,
        excess=0 if proof.ok else abs(proof.flash.delta),
        message=f"{'proved' if proof.ok else 'not proved'} at the {proof.level} level. "
        f"{proof.summary}",
        blame=largest(crates) + largest(symbols),
        grown=not proof.ok,
        account=proof.account[:1],
    )
