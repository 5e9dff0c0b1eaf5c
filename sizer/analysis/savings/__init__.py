"""Find what the user can change to get bytes back."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sizer.analysis.matching import Matching
from sizer.analysis.report import describe, notes_of
from sizer.analysis.savings import c, general, kconfig, rewrites, rust
from sizer.analysis.savings.pricing import BuildOption, BuildToShrink, Freed, PricedEdit
from sizer.analysis.stack import analyse_stack
from sizer.model.errors import SizerError
from sizer.model.results import Advice
from sizer.model.savings import Effect, Figure, Plan, PlanStep, Saving, Trial
from sizer.model.snapshot import Detail, Snapshot, Space
from sizer.model.stack import Stack, StackSettings
from sizer.model.text import listed

Rule = Callable[[BuildToShrink], Iterable[PricedEdit]]

# Each rule gives its edits, and none if it does not apply. These find what a change can bring in.
_OF_ADDITIONS: tuple[Rule, ...] = (
    rewrites.rewrites,
    rewrites.serde_json,
    rust.panic_messages,
    c.float_printf,
    c.full_newlib,
    c.exceptions,
    c.rtti,
    c.asserts,
    c.freertos_asserts,
    c.uncollected,
    kconfig.priced_options,
    general.log_level,
    general.generic_copies,
    general.zero_data,
)
RULES: tuple[Rule, ...] = (
    *_OF_ADDITIONS,
    rust.debug_format,
    rust.panic_locations,
    general.path_prefixes,
    general.identical_functions,
    general.stack_sizes,
    general.page,
)
_WITH_LIBRARIES = (*RULES, rewrites.libraries)
MIN_BYTES = 64  # alignment alone can move a build by about as much


def advise(
    snapshot: Snapshot, space: Space, need: int | None = None, stack: Stack | None = None
) -> Advice:
    """Stacks are cut only if their depths are given."""
    build = BuildToShrink(snapshot, space, stack)
    return _advice(build, _edits(build, _WITH_LIBRARIES), need)


def savings_with_items(
    snapshot: Snapshot, space: Space, stack: Stack | None, change: Matching | None
) -> list[tuple[Saving, Freed]]:
    """Those of `advise`, each with what it frees. What undoes the `change` comes first."""
    build = BuildToShrink(snapshot, space, stack)
    edits = _undoing_first(build, _edits(build, _WITH_LIBRARIES), change)
    return [(_saving(build, edit), edit.freed) for edit in edits]


def _advice(build: BuildToShrink, edits: Sequence[PricedEdit], need: int | None) -> Advice:
    snapshot = build.snapshot
    return Advice(
        build=describe(snapshot),
        space=build.space,
        total=snapshot.total(build.space),
        savings=tuple(_saving(build, edit) for edit in edits),
        plan=None if need is None else _plan(edits, need),
        notes=(*notes_of(snapshot), *_blind_spots(build), *_unpriced_notes(build)),
    )


def stack_of(
    snapshot: Snapshot,
    space: Space,
    stated: StackSettings,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> Stack | None:
    """The depths, if they bear on this space and the build tells them."""
    try:
        return analyse_stack(snapshot, stated, groups=groups) if space == "ram" else None
    except SizerError:
        return None


def best_savings(
    snapshot: Snapshot, space: Space, count: int, change: Matching | None, stack: Stack | None
) -> tuple[Saving, ...]:
    """The one that undoes a change's growth, and then the largest that do not repeat others."""
    build, taken = BuildToShrink(snapshot, space, stack), _FreedSoFar()
    edits = _undoing_first(build, list(filter(_is_advice, _edits(build))), change)
    chosen: list[PricedEdit] = []
    for edit in sorted(edits, key=lambda edit: (not edit.undoes, -edit.bytes)):
        if len(chosen) < count and 2 * taken.gain(edit) > edit.bytes:
            taken.add(edit)
            chosen.append(edit)
    return tuple(_saving(build, edit) for edit in edits if edit in chosen)


def undoing_saving(change: Matching, space: Space) -> Saving | None:
    """The saving that takes back most of what head has gained, if there is one."""
    if change.head.total(space) - change.base.total(space) < MIN_BYTES:
        return None
    build = BuildToShrink(change.head, space)
    # Pricing a whole library takes long, and one that both builds have is not the growth.
    old = (rewrites.serde_json,) if "serde_json" in change.base_crates else ()
    rules = (rule for rule in _OF_ADDITIONS if rule not in old)
    edits = _undoing_first(build, _edits(build, rules), change)
    return _saving(build, edits[0]) if edits and edits[0].undoes else None


def _edits(build: BuildToShrink, rules: Iterable[Rule] = RULES) -> list[PricedEdit]:
    """In order. No two have the same rule and subject, by which a plan names them."""
    if build.snapshot.is_stripped:
        return []
    # The linker may pad what stays as much as before, so only an upper bound counts on padding.
    padded = (
        replace(edit, freed=build.with_padding(edit.freed))
        if edit.figure is Figure.AT_MOST
        else edit
        for rule in rules
        for edit in kconfig.held_to_settings(build, rule(build))
    )
    seen: Counter[tuple[str, str]] = Counter()
    edits = []
    for edit in sorted((edit for edit in padded if edit.bytes >= MIN_BYTES), key=_order):
        seen[edit.rule, edit.subject] += 1
        if (number := seen[edit.rule, edit.subject]) > 1:
            label = edit.label and f"{edit.label} #{number}"
            edits.append(replace(edit, subject=f"{edit.subject} #{number}", label=label))
        else:
            edits.append(edit)
    return edits


def _order(saving: PricedEdit | Saving) -> tuple[int, bool, int, str, str]:
    rank = (saving.effect or Effect.REMOVES).rank
    return rank, bool(saving.needs), -saving.bytes, saving.rule, saving.subject


def _is_advice(edit: PricedEdit) -> bool:
    """Whether it keeps every function, and the build's own toolchain accepts it."""
    return edit.effect is not Effect.REMOVES and not edit.needs


def _saving(build: BuildToShrink, edit: PricedEdit) -> Saving:
    return Saving(
        rule=edit.rule,
        subject=edit.subject,
        label=None if edit.label == edit.subject else edit.label,
        bytes=edit.bytes,
        least=sum(edit.surely_freed.values()) if edit.surely_freed else None,
        figure=edit.figure,
        effect=edit.effect,
        needs=edit.needs,
        how=edit.how,
        cost=edit.cost,
        at=(*edit.at, *build.places(edit.rows, edit.calls)),
        possible=any(build.graph.possible[row] for row in edit.rows),
        of=edit.of or build.space,
        undoes=edit.undoes,
    )


def _undoing_first(
    build: BuildToShrink, edits: list[PricedEdit], change: Matching | None
) -> list[PricedEdit]:
    """An edit leads if it frees most of the growth, and the growth is most of what it frees."""
    if change is None:
        return edits
    growth = change.head.total(build.space) - change.base.total(build.space)
    gained = {item: build.sizes[item] for item in change.new}
    for before, item in change.pairs:
        gained[item] = max(build.sizes[item] - change.base.items[before].size, 0)

    def shared(freed: Freed) -> int:
        return min(growth, sum(min(size, gained.get(item, 0)) for item, size in freed.items()))

    def likeness(edit: PricedEdit) -> float:
        return shared(edit.freed) / max(growth, sum(edit.freed.values()))

    undoing = [edit for edit in edits if _is_advice(edit) and growth > 0 and 2 * likeness(edit) > 1]
    if not undoing:
        return edits
    best = max(undoing, key=likeness)
    first = replace(best, undoes=min(shared(best.freed), best.bytes))
    return [first, *(edit for edit in edits if edit is not best)]


# Pick a few savings that reach a goal together.


class _FreedSoFar:
    """The bytes that some edits free together."""

    def __init__(self) -> None:
        self._bytes: dict[int, int] = {}

    def gain(self, edit: PricedEdit) -> int:
        """Where two edits each take a part of an item, the smaller may lie in the larger."""
        more = (max(size - self._bytes.get(item, 0), 0) for item, size in edit.freed.items())
        return sum(more) + edit.besides

    def add(self, edit: PricedEdit) -> None:
        for item, size in edit.freed.items():
            self._bytes[item] = max(size, self._bytes.get(item, 0))


def _plan(edits: Sequence[PricedEdit], need: int) -> Plan:
    """It goes no further down the effects than it must. An upper bound promises nothing."""
    counted = (
        replace(edit, freed=edit.surely_freed, figure=Figure.COUNTED) if edit.surely_freed else edit
        for edit in edits
        if _is_advice(edit) and not edit.of
    )
    sure = [edit for edit in counted if edit.figure is not Figure.AT_MOST]
    for effect in (Effect.NONE, Effect.DIAGNOSTICS, Effect.REWRITE):
        steps = _steps([edit for edit in sure if edit.effect.rank <= effect.rank], need)
        if (total := sum(step.bytes for step in steps)) >= need:
            break
    return Plan(need=need, bytes=total, reached=total >= need, steps=steps)


def _excludes(one: PricedEdit, other: PricedEdit) -> bool:
    return one is other or (bool(one.choice) and one.choice == other.choice)


def _steps(edits: list[PricedEdit], need: int) -> tuple[PlanStep, ...]:
    steps: list[PlanStep] = []
    taken = _FreedSoFar()
    while need > 0:
        gains = [(gain, edit) for edit in edits if (gain := taken.gain(edit)) >= MIN_BYTES]
        if not gains:
            break
        if enough := [(gain, edit) for gain, edit in gains if gain >= need]:
            gain, chosen = min(enough, key=lambda pair: (pair[1].effect.rank, pair[0]))
        else:
            gain, chosen = max(gains, key=lambda pair: pair[0])
        steps.append(PlanStep(chosen.rule, chosen.subject, gain, chosen.figure))
        taken.add(chosen)
        edits = [edit for edit in edits if not _excludes(chosen, edit)]
        need -= gain
    return tuple(steps)


# What the advice could not see, and what only a build can price.


def _blind_spots(build: BuildToShrink) -> Iterator[str]:
    snapshot = build.snapshot
    if snapshot.is_stripped:
        yield f"{snapshot.name} is stripped, so no saving can be found. Keep its symbols."
        return
    if Detail.SITES in snapshot.lacks:
        yield (
            f"{snapshot.name} is a snapshot of an earlier release, which lacks what most rules "
            "need. Give the ELF file."
        )
    elif not any(build.owners.own_files):
        option = "debug = 1 in the profile" if build.has_rust else "-g"
        yield (
            "Without debug information for your code there are no lines to name, and fewer "
            f"savings are found. Build with {option}, which adds nothing to the image."
        )
    if build.space != "ram":
        return
    if build.stack is None:
        yield "No cut is offered for any stack, as no depth is known. `sizer stack` tells why."
    threads = build.stack.threads if build.stack else ()
    if unknown := [each.entry for each in threads if not (each.complete and each.available)]:
        yield (
            f"No cut is offered for the stacks of {listed(unknown)}, whose depth or size is not "
            "known. `sizer stack` tells why."
        )
    yield (
        "No file tells how much of a buffer is used. `sizer report --space ram --by field` "
        "lists the largest."
    )


_UNPRICED = "Only a build can price this, as `sizer advise --try` does: "


def _unpriced_notes(build: BuildToShrink) -> Iterator[str]:
    if build.space != "flash" or build.snapshot.is_stripped:
        return
    yield from (f"{_UNPRICED}{edit.how}." for edit in _unpriced(build))
    if build.has_rust:
        defmt = ", and a stricter DEFMT_LOG" if "defmt" in build.owners.crates else ""
        yield f"{_UNPRICED}Cargo's opt-level, LTO and their like{defmt}."


def _unpriced(build: BuildToShrink) -> Iterator[PricedEdit]:
    def flags(rule: str, flag: str, how: str, cost: str) -> PricedEdit:
        return PricedEdit(
            rule=rule,
            subject=flag,
            freed={},
            figure=Figure.ESTIMATE,
            effect=Effect.NONE,
            how=how,
            cost=cost,
            options=(BuildOption("c", (flag,)), BuildOption("link", (flag,))),
        )

    yield from kconfig.unpriced_options(build)
    if build.sdk or build.has_rust:
        return
    if levels := build.not_for_size:
        files = listed(sorted(path.rpartition("/")[2] for each in levels.values() for path in each))
        how = f"Compile {files} with -Os in place of {listed(sorted(levels))}"
        yield flags("optimization", "-Os", how, "Code may be slower")
    compiled = build.own_compiled
    has_lto = any(option.startswith("-flto") for each in compiled for option in each.options)
    if not has_lto and sum(len(each.files) for each in compiled) > 1:
        cost = "Longer builds. What only assembly refers to needs __attribute__((used))"
        yield flags("lto", "-flto", "Compile and link with -flto", cost)


# Advice that starts from builds with other settings.

_RULE = "setting"


def edits_to_try(snapshot: Snapshot, space: Space) -> list[PricedEdit]:
    """Those that are a matter of settings, in the order in which a plan would take them."""
    build = BuildToShrink(snapshot, space)
    priced = sorted(_edits(build), key=lambda edit: edit.bytes)
    edits = (*(_unpriced(build) if space == "flash" else ()), *priced)
    return [edit for edit in edits if edit.options and _is_advice(edit)]


class Tried(Struct, frozen=True):
    trial: Trial
    snapshot: Snapshot | None = None  # None if it did not build

    @property
    def saved(self) -> int:
        return self.trial.bytes or 0


def advise_after(
    baseline: Snapshot,
    tried: Sequence[Tried],
    chosen: Tried | None,
    space: Space,
    need: int | None,
    stack: Stack | None,
) -> Advice:
    """The `chosen` build is a plan's first step, and the rules are applied to it."""
    saved = chosen.saved if chosen else 0
    left = None if need is None else max(need - saved, 0)
    build = BuildToShrink((chosen and chosen.snapshot) or baseline, space, stack)
    # What was built has its own figure, or has shown that the build does not take it.
    built = {each.trial.how for each in tried}
    edits = (edit for edit in _edits(build, _WITH_LIBRARIES) if edit.how not in built)
    further = _advice(build, list(edits), left)
    plan, notes = further.plan, [note for note in further.notes if not note.startswith(_UNPRICED)]
    if chosen and need and plan:
        steps = (PlanStep(_RULE, chosen.trial.setting, saved, Figure.MEASURED), *plan.steps)
        plan = Plan(need=need, bytes=saved + plan.bytes, reached=plan.reached, steps=steps)
    if chosen and further.savings:
        notes.append(f"Savings that were not measured are on top of {chosen.trial.setting}.")
    measured = (
        Saving(
            rule=_RULE,
            subject=each.trial.setting,
            bytes=each.saved,
            figure=Figure.MEASURED,
            effect=each.trial.effect,
            how=each.trial.how,
            cost=each.trial.cost,
            of=space,
        )
        for each in tried
        if each.saved > 0
    )
    return replace(
        further,
        build=describe(baseline),
        total=baseline.total(space),
        savings=tuple(sorted((*measured, *further.savings), key=_order)),
        plan=plan,
        trials=tuple(each.trial for each in tried),
        notes=tuple(notes),
    )
