"""The cards at the top of a panel: each total, and the room that is left."""

from collections.abc import Iterable, Iterator, Mapping

from sizer.analysis.diff import changed_sizes
from sizer.analysis.report import section_sizes
from sizer.analysis.survey import Survey
from sizer.analysis.tally import cut
from sizer.model.ledger import RegionUse
from sizer.model.results import Change, Diff
from sizer.model.sizes import exact, signed
from sizer.model.snapshot import Snapshot, Space
from sizer.model.stack import Stack, Thread
from sizer.render.document import Cell, Name, Part, Toned, parts_of, symbol
from sizer.render.html.markup import Html, element
from sizer.render.html.stack import StackUse, stack_uses
from sizer.render.views.rows import tone_of
from sizer.render.views.sizes import packed
from sizer.render.views.stack import bounded

_SECTIONS_SHOWN = _REGIONS_SHOWN = 3
_MAX_NAME_LENGTH = 22


def cards(survey: Survey) -> Html:
    summary, head = survey.summary, survey.head
    if isinstance(summary, Diff):
        reserves = [
            f"{name} reserve {c.delta:+,}" for name, c in summary.reserves.items() if c.delta
        ]
    else:
        reserves = [f"{name} reserves {size:,}" for name, size in summary.reserves.items()]
    drawn = (
        _card("Flash", [*_total(summary.flash), *_about(survey, "flash")]),
        _card("RAM", [*_total(summary.ram), *_about(survey, "ram"), *reserves]),
        _card("Image", [*_total(summary.image), *_about_image(head)]),
        _stack_card(survey.stack, survey.base_stack) if isinstance(survey.stack, Stack) else "",
    )
    return element("dl", drawn, class_="cards")


def change_of(change: Change | None) -> Cell:
    return "unknown" if change is None else Toned(signed(change.delta), tone_of(change.delta))


def _card(title: Cell, lines: Iterable[Cell]) -> Html:
    shown = [line for line in lines if line]
    parts = (part for line in shown for part in parts_of(line))
    is_over = any(isinstance(part, Toned) and part.tone == "bad" for part in parts)
    figures = (element("dd", line) for line in shown)
    return element("div", element("dt", title), figures, class_="card over" if is_over else "card")


def _total(total: int | Change | None) -> tuple[Cell, ...]:
    if isinstance(total, int):
        return (exact(total),)
    if total is None:
        return ("unknown",)
    if not total.delta:
        return "no change", exact(total.head)
    return change_of(total), f"{total.base:,} → {exact(total.head)}"


def _about(survey: Survey, space: Space) -> Iterator[Cell]:
    """The regions' figures are those of the Memory tab."""
    head, ledger = survey.head, survey.head.ledger
    regions = [region for region in ledger.regions if region.space == space and region.occupied]
    if (gaps := sum(region.occupied for region in regions) - head.total(space)) > 0:
        yield f"and {exact(gaps)} of padding"
    overrun = [region for region in ledger.overrun if region.space == space]
    others = sorted((r for r in regions if r not in overrun), key=lambda region: -region.occupied)
    yield from map(_room_in, (*overrun, *others[:_REGIONS_SHOWN]))
    if not regions and not overrun and (space == "ram" or head.capacity is None):
        yield "room left: not known"

    before: Mapping[str, int] = section_sizes(survey.base, space) if survey.base else {}
    rows = cut(changed_sizes(before, section_sizes(head, space)), _SECTIONS_SHOWN)
    sign = "+" if survey.base else ""
    yield tuple(Toned(f"{'others' if r.more else r.name} {r.delta:{sign},}", "plain") for r in rows)


def _room_in(region: RegionUse) -> Cell:
    if region.free < 0:
        return Toned(f"{region.name} is overrun by {exact(-region.free)}", "bad")
    reserved = f", {region.reserved:,} reserved" if region.reserved else ""
    free = Toned(f"{exact(region.free)} free", "strong")
    return free, f" in {region.name}: {region.used:,} used{reserved}"


def _room_of(size: int, capacity: int, of: str, is_sure: bool = True) -> tuple[Part, ...]:
    if size > capacity:
        return (Toned(f"{exact(size - capacity)} over {of} of {exact(capacity)}", "bad"),)
    left = f"{'' if is_sure else 'at most '}{exact(capacity - size)} left"
    return Toned(left, "strong"), f" of {exact(capacity)}"


def _about_image(head: Snapshot) -> Iterator[Cell]:
    image = head.image
    if image.length is None:
        yield "Name the chip with ", Name("--chip")
        return
    if head.capacity is not None:
        yield _room_of(image.length, head.capacity, "its capacity")
    yield packed(image)
    if image.step is not None:
        yield f"{exact(image.step)} to the next page jump"


def _stack_card(head: Stack, base: object) -> Html:
    """Of several stacks it shows one: that overflows, or changed most, or else is the fullest."""
    before = base if isinstance(base, Stack) else None
    uses = stack_uses(head, before)

    def rank(use: StackUse) -> tuple[bool, int]:
        if before is None:
            return use.share > 1, 0
        grown = use.head.depth - (use.base.depth if use.base else 0)
        return use.share > 1, max(abs(grown), abs(use.room_change or 0))

    shown = max(uses, key=rank)
    lines = list(_about_stack(shown))
    if head.threads:
        over = sum(use.share > 1 for use in uses if use is not shown)
        others = f"; {over} more too small" if over else ""
        lines.append(f"one of {len(uses)} stacks{others}")
    if isinstance(thread := shown.head, Thread):
        return _card(
            ("Stack of ", symbol(thread.entry, thread.root.label, _MAX_NAME_LENGTH)), lines
        )
    return _card("Main stack" if head.threads else "Stack", lines)


def _about_stack(use: StackUse) -> Iterator[Cell]:
    head, base = use
    depth = bounded(head.depth, head.complete)
    if base and base.depth != head.depth:
        yield change_of(Change.between(base.depth, head.depth))
        yield f"{bounded(base.depth, base.complete).removesuffix(' B')} → {depth}"
    elif base and not use.room_change:
        yield from ("no change", depth)
    else:
        yield depth
    if head.available is not None:
        yield _room_of(head.depth, head.available, "the stack", head.complete)
    if base and base.available is not None and base.available != head.available:
        yield f"its size was {exact(base.available)}"
    if not head.complete:
        yield "the deepest path that is known"
