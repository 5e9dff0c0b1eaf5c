"""Lay out savings: each with its bytes, its edit, its lines and its cost."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from sizer.model.results import Advice
from sizer.model.savings import Effect, Figure, Plan, Saving, Trial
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

_SHOWN = 6  # of each effect
_MAX_REMOVALS = 3
_PLACES = 4
_SUBJECT = 70
_MAX_EDIT_LENGTH = 400
_POSSIBLY = "A reference that this cuts is only possible: it may be a number, and no address."
_QUALIFIERS = {Figure.ESTIMATE: "about ", Figure.AT_MOST: "at most "}
_HEADINGS = {
    Effect.NONE: "The firmware does the same",
    Effect.DIAGNOSTICS: "It says less when something goes wrong",
    Effect.REWRITE: "It does the same after an edit",
}


def advice_document(advice: Advice, top: int | None = None) -> Document:
    blocks: list[Block] = [Paragraph(_answer(advice))]
    savings = [saving for saving in advice.savings if saving.effect is not Effect.REMOVES]
    if advice.trials:
        blocks += _trial_blocks(advice.trials)
    if advice.plan:
        blocks += _plan_blocks(advice.plan, savings)
    else:
        blocks += _list_blocks(savings, top)
    removals = [saving for saving in advice.savings if saving.effect is Effect.REMOVES]
    if removals and not (advice.plan and advice.plan.reached):
        blocks.append(Heading("Not advice, since each loses a function"))
        for saving in removals[: None if top == 0 else _MAX_REMOVALS]:
            edit = f". {saving.how}. {saving.cost}." if saving.figure is Figure.MEASURED else ""
            blocks.append(Paragraph((*_title(saving), edit), depth=1, tight=True))
    return Document("Savings", tuple(blocks))


def _list_blocks(savings: Sequence[Saving], top: int | None) -> Iterator[Block]:
    def heading(saving: Saving) -> str:
        return (
            "With another toolchain" if saving.needs else _HEADINGS[saving.effect or Effect.REWRITE]
        )

    shown, usable_first = 0, sorted(savings[: top or None], key=lambda saving: bool(saving.needs))
    for title, group in groupby(usable_first, key=heading):
        entries = list(group)[: _SHOWN if top is None else None]
        shown += len(entries)
        yield Heading(title)
        yield from _entries(entries)
    if rest := len(savings) - shown:
        yield Paragraph((Toned(f"… {rest:,} more. --top 0 shows all.", "faint"),))


def _plan_blocks(plan: Plan, savings: Sequence[Saving]) -> Iterator[Block]:
    by_name = {(saving.rule, saving.subject): saving for saving in savings}
    chosen = [by_name[step.rule, step.subject] for step in plan.steps]
    if chosen:
        yield _plan_table(plan, chosen)
        yield from _entries([*chosen, *(saving for saving in savings if saving.of == "image")])
    others = [saving for saving in savings if saving.needs or saving.figure is Figure.AT_MOST]
    others = sorted((each for each in others if each not in chosen), key=lambda each: -each.bytes)
    if others and not plan.reached:
        yield Heading("Not counted: upper bounds, and what takes another toolchain")
        yield from _entries(others[:_SHOWN])


def advice_records(advice: Advice) -> Records:
    header = ("rule", "subject", "bytes", "figure", "of", "how", "cost", "at", "effect", "needs")
    rows = (
        (s.rule, s.subject, s.bytes, s.figure.value, s.of, s.how, s.cost, " ".join(s.at),
         str(s.effect or ""), s.needs or "")
        for s in advice.savings
    )  # fmt: skip
    return [header, *rows]


def amount(size: int, figure: Figure) -> str:
    """Such as "about 1,200 B"."""
    return f"{_QUALIFIERS.get(figure, '')}{exact(size)}"


def brief(saving: Saving) -> tuple[Part, ...]:
    """One entry of a diff or a failed check. A stored report sets no bound on its text."""
    places = (" At ", *_places(saving.at), ".") if saving.at else ()
    undoes = f", which undoes {exact(saving.undoes)} of the growth" if saving.undoes else ""
    return *_title(saving), f"{undoes}. {shortened(saving.how, _MAX_EDIT_LENGTH)}.", *places


def _answer(advice: Advice) -> tuple[Part, ...]:
    build = (Name(advice.build.name), f" takes {exact(advice.total)} of {advice.space}. ")
    if all(saving.effect is Effect.REMOVES for saving in advice.savings):
        return *build, "No saving that keeps its functions was found."
    if advice.plan is None:
        return *build, "Savings can overlap: --need SIZE adds them up."
    return *build, *_outcome(advice.plan)


def _outcome(plan: Plan) -> tuple[Part, ...]:
    total = amount(plan.bytes, plan.figure)
    if not plan.reached:
        short = f"That is {exact(plan.need - plan.bytes)} short of {exact(plan.need)}."
        return f"The sure savings that keep its functions give {total}. ", Toned(short, "bad")
    steps = "1 change gives" if len(plan.steps) == 1 else f"{len(plan.steps)} changes give"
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
        needs = (Toned(f", needs {saving.needs}", "warn"),) if saving.needs else ()
        yield Paragraph((*_title(saving), *needs, Toned(f" ({saving.rule})", "faint")))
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
