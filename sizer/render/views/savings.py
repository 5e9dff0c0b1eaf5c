"""Lay out savings: each with its bytes, its edit, its lines and its cost."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from sizer.model.savings import Advice, Figure, Plan, Saving, Trial
from sizer.model.sizes import exact
from sizer.render.document import (
    Block,
    Column,
    Document,
    Heading,
    Line,
    Name,
    Paragraph,
    Part,
    Records,
    Table,
    Toned,
    shortened,
)

_SHOWN = 12
_PLACES = 4
_SUBJECT = 70
_MAX_EDIT_LENGTH = 400
_POSSIBLY = "A reference that this cuts is only possible: it may be a number, and no address."
_QUALIFIERS = {Figure.ESTIMATE: "about ", Figure.AT_MOST: "at most "}


def advice_document(advice: Advice, top: int | None = None) -> Document:
    blocks: list[Block] = [Paragraph(_answer(advice))]
    savings = advice.savings
    if advice.trials:
        blocks += _trial_blocks(advice.trials)
    if advice.plan and advice.plan.steps:
        by_name = {(saving.rule, saving.subject): saving for saving in savings}
        chosen = [by_name[step.rule, step.subject] for step in advice.plan.steps]
        pages = [saving for saving in savings if saving.of == "image"]
        blocks += [_plan_table(advice.plan, chosen), *_entries([*chosen, *pages])]
    elif savings:
        limit = _SHOWN if top is None else top or len(savings)
        blocks += [Heading("Savings")] if advice.trials else []
        blocks += _entries(savings[:limit])
        if rest := savings[limit:]:
            more = f"… {len(rest):,} more, of up to {exact(rest[0].bytes)}. --top 0 shows all."
            blocks.append(Paragraph((Toned(more, "faint"),)))
    return Document("Savings", tuple(blocks))


def advice_records(advice: Advice) -> Records:
    header = ("rule", "subject", "bytes", "figure", "of", "how", "cost", "at")
    rows = (
        (s.rule, s.subject, s.bytes, s.figure.value, s.of, s.how, s.cost, " ".join(s.at))
        for s in advice.savings
    )
    return [header, *rows]


def amount(size: int, figure: Figure) -> str:
    """Such as "about 1,200 B"."""
    return f"{_QUALIFIERS.get(figure, '')}{exact(size)}"


def brief(saving: Saving) -> tuple[Part, ...]:
    """One entry of a failed check's list. A stored report sets no bound on its text."""
    places = (" At ", *_places(saving.at), ".") if saving.at else ()
    return *_title(saving), f". {shortened(saving.how, _MAX_EDIT_LENGTH)}.", *places


def _answer(advice: Advice) -> tuple[Part, ...]:
    build = (Name(advice.build.name), f" takes {exact(advice.total)} of {advice.space}. ")
    if not advice.savings:
        return *build, "No saving was found."
    if advice.plan is None:
        return *build, "Savings can overlap: --need SIZE adds them up."
    return *build, *_outcome(advice.plan)


def _outcome(plan: Plan) -> tuple[Part, ...]:
    total = amount(plan.bytes, plan.figure)
    if not plan.reached:
        short = f"That is {exact(plan.need - plan.bytes)} short of {exact(plan.need)}."
        return f"All savings together give {total}. ", Toned(short, "bad")
    steps = "1 change gives" if len(plan.steps) == 1 else f"{len(plan.steps)} changes give"
    if plan.figure is Figure.AT_MOST:
        doubt = f"It may be far less, and the sure savings do not reach {exact(plan.need)}."
        return f"{steps} {total}. ", Toned(doubt, "warn")
    return Toned(f"{steps} {total}", "good"), f", of {exact(plan.need)} needed."


def _plan_table(plan: Plan, savings: Sequence[Saving]) -> Table:
    totals = accumulate(step.bytes for step in plan.steps)
    lines = (
        Line((Name(saving.label or saving.subject), amount(step.bytes, step.figure), exact(total)))
        for step, saving, total in zip(plan.steps, savings, totals, strict=True)
    )
    return Table((Column("change"), Column("saves", True), Column("together", True)), tuple(lines))


def _trial_blocks(trials: Sequence[Trial]) -> Iterator[Block]:
    yield Heading("Built again with each setting")
    lines = (
        Line((Name(trial.setting), "failed" if trial.bytes is None else exact(trial.bytes)))
        for trial in trials
    )
    yield Table((Column("setting"), Column("saves", True)), tuple(lines))
    for trial in trials:
        if trial.error:
            yield Paragraph((Name(trial.setting), f" failed: {trial.error}"))


def _entries(savings: Sequence[Saving]) -> Iterator[Block]:
    for saving in savings:
        yield Paragraph((*_title(saving), Toned(f" ({saving.rule})", "faint")))
        yield Paragraph((f"{saving.how}.",), depth=1, tight=True)
        if saving.at:
            yield Paragraph(("At ", *_places(saving.at)), depth=1, tight=True)
        if saving.possible:
            yield Paragraph((Toned(_POSSIBLY, "warn"),), depth=1, tight=True)
        if saving.cost:
            yield Paragraph((Toned(f"Cost: {saving.cost}.", "faint"),), depth=1, tight=True)


def _title(saving: Saving) -> tuple[Part, ...]:
    size = amount(saving.bytes, saving.figure)
    if saving.least is not None:
        size = f"{saving.least:,} to {exact(saving.bytes)}"
    if saving.of != "flash":
        size += f" of {saving.of}"
    return Toned(size, "strong"), ": ", Name(shortened(saving.label or saving.subject, _SUBJECT))


def _places(places: Sequence[str]) -> list[Part]:
    parts: list[Part] = [
        part for place in places[:_PLACES] for part in (", ", Name(shortened(place, _SUBJECT)))
    ]
    return [*parts[1:], " and more"] if places[_PLACES:] else parts[1:]
