"""The comment's lists: what failed, what only warns, and what was proved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sizer.model.review import Reviewed
from sizer.model.sizes import exact, signed
from sizer.model.verdict import Verdict
from sizer.render.comment.parts import bounded, joined, name, sentence
from sizer.render.document import Block, Fold, Heading, Paragraph, Part
from sizer.render.views.account import headline
from sizer.render.views.check import blame_groups

_UNFOLDED = 6
_BLAMED = 6
_NOTABLE_SHARE = 0.1
_CHAIN_ENDS = 3


@dataclass(frozen=True)
class Finding:
    image: str
    text: str
    rule: Verdict | None = None


def failures(images: Sequence[Reviewed]) -> list[Finding]:
    errors = [
        Finding(entry.image.name, entry.image.error.replace("\n  ", ". "))
        for entry in images
        if entry.image.error is not None
    ]
    return errors + _broken(images, warn=False)


def warnings(images: Sequence[Reviewed]) -> list[Finding]:
    return _broken(images, warn=True)


def proofs(images: Sequence[Reviewed]) -> list[Finding]:
    return [
        Finding(entry.image.name, f"Zero delta at the {proof.level} level. {proof.summary}")
        for entry in images
        if (proof := entry.image.proof) and proof.ok
    ]


def acceptances(images: Sequence[Reviewed]) -> list[Finding]:
    """A change that raises its own limit passes, and the reviewer should see its reason."""
    return [
        Finding(entry.image.name, rule.message, rule)
        for entry in images
        for rule in entry.image.rules
        if rule.ok and rule.accepted
    ]


def _broken(images: Sequence[Reviewed], warn: bool) -> list[Finding]:
    return [
        Finding(entry.image.name, rule.message or _figures(rule), rule)
        for entry in images
        for rule in entry.broken
        if rule.warn == warn
    ]


def _figures(rule: Verdict) -> str:
    if rule.value is None or rule.limit is None:
        return "The rule is broken."
    return f"It is {exact(rule.value)}, and the limit is {exact(rule.limit)}."


def finding_blocks(title: str, findings: Sequence[Finding], most: int) -> list[Block]:
    if not findings:
        return []
    shown = min(most, _UNFOLDED)
    blocks: list[Block] = [Heading(title)]
    told: set[tuple[str, tuple[Part, ...]]] = set()
    for finding in findings[:shown]:
        blocks.append(Paragraph(_statement(finding), depth=1))
        # One change often breaks several rules.
        reasons = [parts for parts in _reasons(finding.rule) if (finding.image, parts) not in told]
        told.update((finding.image, parts) for parts in reasons)
        blocks += (Paragraph(parts, depth=2) for parts in reasons)
    folded = [Paragraph(_statement(finding), depth=1) for finding in findings[shown:most]]
    if len(findings) > most:
        folded.append(Paragraph((f"… {len(findings) - most:,} more, left out for length",), 1))
    if most > shown and folded:
        return [*blocks, Fold((f"{len(findings) - shown:,} more",), tuple(folded))]
    return [*blocks, *folded]


def _statement(finding: Finding) -> tuple[Part, ...]:
    rule = (", ", name(finding.rule.rule)) if finding.rule else ()
    return name(finding.image), *rule, f": {sentence(finding.text)}"


def _reasons(rule: Verdict | None) -> Iterator[tuple[Part, ...]]:
    if rule is None:
        return
    number = signed if rule.grown else exact
    for title, group in blame_groups(rule):
        blame = group[:_BLAMED]
        least = max(abs(size) for _, size in blame) * _NOTABLE_SHARE
        shares = ((name(who), f" {number(size)}") for who, size in blame if abs(size) >= least)
        yield f"{title.capitalize()}: ", *joined(shares)
    if rule.chain:
        links: list[Part] = [name(link) for link in rule.chain[: 2 * _CHAIN_ENDS + 1]]
        if len(rule.chain) > len(links):
            links[_CHAIN_ENDS:] = ("…", *map(name, rule.chain[-_CHAIN_ENDS:]))
        yield (
            "Linked by " if rule.rule == "forbid" else "Path: ",
            *joined(((link,) for link in links), " → "),
        )
    if rule.account:
        yield "Cause: ", *bounded(headline(rule.account[0]))
