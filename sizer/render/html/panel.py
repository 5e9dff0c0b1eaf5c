"""One build or pair: its totals, and a tab for each question about it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sizer.analysis.diff import changed_sizes
from sizer.analysis.report import section_sizes
from sizer.analysis.survey import Survey
from sizer.analysis.tally import cut
from sizer.model.image import Image
from sizer.model.ledger import Purpose, RegionPart, RegionUse, Share
from sizer.model.results import Change, Diff, Report
from sizer.model.savings import Effect, Saving
from sizer.model.sizes import exact, round_size, signed
from sizer.model.snapshot import Space
from sizer.model.stack import Stack
from sizer.render.document import Cell, Column, Fold, Name, Toned, joined, shortened, symbol
from sizer.render.html.markup import Content, Html, draw_blocks, element, fold, table
from sizer.render.html.payload import payload
from sizer.render.html.stack import stack_sections
from sizer.render.views.account import SPACE_WORDS, linked_account_blocks, no_change
from sizer.render.views.rows import tone_of
from sizer.render.views.savings import amount
from sizer.render.views.settings import settings_blocks
from sizer.render.views.sizes import SHARES, packed, remark_on
from sizer.render.views.stack import bounded

_SECTIONS_SHOWN = 3

_PartKey = tuple[str, Purpose, Share]

_SAVINGS_SHOWN = 8
_MAX_NAME_LENGTH = 120


class _Pane(NamedTuple):
    key: str  # in the address
    title: str
    content: Content


def panel_content(survey: Survey, top: int | None) -> Content:
    regions_before = survey.base.ledger.regions if survey.base else ()
    panes = [
        _Pane("sizes", "Changes" if survey.base else "Sizes", _sizes_pane(survey, top)),
        _Pane("memory", "Memory", region_sections(survey.head.ledger.regions, regions_before)),
        _Pane("stack", "Stack", stack_sections(survey.stack, survey.base_stack)),
        _Pane("savings", "Savings", saving_sections(survey.savings)),
    ]
    tabs = (element("button", pane.title, type="button", data_tab=pane.key) for pane in panes)
    return (
        cards(survey),
        element("nav", tabs, class_="tabs", aria_label="Views"),
        [
            element("section", element("h2", title), content, class_="pane", data_pane=key)
            for key, title, content in panes
        ],
    )


def _sizes_pane(survey: Survey, top: int | None) -> Content:
    needs_script = element("noscript", element("p", "The treemap and the tree need JavaScript."))
    return (
        _sameness(survey),
        _settings(survey),
        element("div", draw_blocks(linked_account_blocks(survey.accounts)), class_="account"),
        element("h3", "Where it changed") if any(survey.accounts.values()) else "",
        element("div", needs_script, class_="explorer"),
        element("script", Html(payload(survey, top)), type="text/plain", class_="data"),
    )


def _settings(survey: Survey) -> Content:
    """The switched ones, and all of them in a fold."""
    changes = survey.summary.settings if isinstance(survey.summary, Diff) else ()
    blocks = settings_blocks(changes)
    if blocks[2:]:
        blocks.append(Fold((f"All {len(changes):,} settings",), (settings_blocks(changes, 0)[1],)))
    return draw_blocks(blocks)


def _sameness(survey: Survey) -> Content:
    if not isinstance(survey.summary, Diff) or any(survey.accounts.values()):
        return ""
    return element("p", no_change(survey.summary), class_="sameness")


def cards(survey: Survey) -> Html:
    summary = survey.summary
    drawn = (
        _change_cards(survey, summary)
        if isinstance(summary, Diff)
        else _size_cards(survey, summary)
    )
    return element("dl", drawn, _stack_card(survey), class_="cards")


def change_of(change: Change | None) -> Cell:
    return "unknown" if change is None else Toned(signed(change.delta), tone_of(change.delta))


def _size_cards(survey: Survey, report: Report) -> Iterator[Html]:
    reserves = (f"{name} reserves {size:,}" for name, size in report.reserves.items())
    length = "unknown" if report.image is None else exact(report.image)
    yield _card("Flash", exact(report.flash), _largest_sections(survey, "flash"))
    yield _card("RAM", exact(report.ram), _largest_sections(survey, "ram"), *reserves)
    yield _card("Image", length, *_packing(report.build.packing))


def _change_cards(survey: Survey, diff: Diff) -> Iterator[Html]:
    reserves = (f"{name} reserve {c.delta:+,}" for name, c in diff.reserves.items() if c.delta)
    yield _card("Flash", *_change(diff.flash), _largest_sections(survey, "flash"))
    yield _card("RAM", *_change(diff.ram), _largest_sections(survey, "ram"), *reserves)
    yield _card("Image", *_change(diff.image), *_packing(diff.head.packing))


def _stack_card(survey: Survey) -> Html | str:
    head, base = survey.stack, survey.base_stack
    if not isinstance(head, Stack):
        return ""
    depth, room = bounded(head.depth, head.complete), head.available
    verdict: Cell = "" if room is None else f"of {exact(room)} available"
    if room is not None and head.depth > room:
        verdict = Toned(f"{exact(head.depth - room)} more than there is", "bad")
    doubt = "" if head.complete else "the deepest path that is known"
    if isinstance(base, Stack):
        return _card("Stack", *_change(Change.between(base.depth, head.depth)), verdict, doubt)
    return _card("Stack", depth, verdict, doubt)


def _card(title: str, *lines: Cell) -> Html:
    figures = (element("dd", line) for line in lines if line)
    return element("div", element("dt", title), figures, class_="card")


def _change(change: Change | None) -> tuple[Cell, ...]:
    if change is None:
        return (change_of(change),)
    if not change.delta:
        return "no change", exact(change.head)
    return change_of(change), f"{change.base:,} → {exact(change.head)}"


def _largest_sections(survey: Survey, space: Space) -> Cell:
    """The largest sections, or the largest changes in them."""
    before: Mapping[str, int] = section_sizes(survey.base, space) if survey.base else {}
    rows = cut(changed_sizes(before, section_sizes(survey.head, space)), _SECTIONS_SHOWN)
    sign = "+" if survey.base else ""
    return tuple(
        Toned(f"{'others' if r.more else r.name} {r.delta:{sign},}", "plain") for r in rows
    )


def _packing(image: Image) -> tuple[Cell, ...]:
    if image.length is None:
        return (("Name the chip with ", Name("--chip")),)
    return packed(image), "" if image.step is None else f"{exact(image.step)} to the next page jump"


def region_sections(head: Sequence[RegionUse], base: Sequence[RegionUse]) -> Iterator[Html]:
    """Head's figures. Where base has the region too, each comes with its change."""
    if not head:
        yield element(
            "p",
            "Nothing tells this build's regions. Give its linker script or map as ",
            (Name("--memory"), ", or as ", Name("memory"), " in the budget file."),
        )
    before = {region.name: region for region in base}
    for region in head:
        yield _region_section(region, before.get(region.name))


def _region_section(region: RegionUse, before: RegionUse | None) -> Html:
    span = Toned(f"  {round_size(region.length)} at {region.start:#010x}", "faint")
    remark = remark_on(region.parts, region.free, region.headroom, gap="")
    return element(
        "section",
        element("h3", element("div", Name(region.name), span), element("span", remark)),
        _strip(region),
        element("p", [(_figure(share, region, before), " ") for share in SHARES], class_="shares"),
        _parts(region, before),
        class_="region",
    )


def _figure(share: Share, region: RegionUse, before: RegionUse | None) -> Html:
    size: int = getattr(region, share)
    delta = size - getattr(before, share) if before else 0
    amount = Toned(exact(size), "bad" if size < 0 else "strong")
    return element("span", f"{share} ", amount, f" ({signed(delta)})" if delta else "")


def _strip(region: RegionUse) -> Html:
    """An overrun goes on past a mark at the region's end."""
    whole = max(sum(part.bytes for part in region.parts), region.length, 1)
    shapes, offset = [], 0
    for part in region.parts:
        title = element("title", f"{part.name}: {exact(part.bytes)}")
        place = {"x": f"{offset / whole:.3%}", "width": f"{part.bytes / whole:.3%}"}
        shapes.append(element("rect", title, class_=_colour(part), height="100%", **place))
        offset += part.bytes
    if region.free < 0:
        end = f"{region.length / whole:.3%}"
        shapes.append(element("line", class_="end", x1=end, x2=end, y1="0", y2="100%"))
    return element("svg", shapes, class_="strip", role="img", aria_label=f"Map of {region.name}")


def _colour(part: RegionPart) -> str:
    return f"use-{part.kind} filler" if part.is_filler else f"use-{part.kind}"


def _part_sizes(region: RegionUse) -> Counter[_PartKey]:
    """Parts of one name are summed, at the place of the first."""
    sizes: Counter[_PartKey] = Counter()
    for part in region.parts:
        sizes[part.name, part.kind, part.share] += part.bytes
    return sizes


def _parts(region: RegionUse, before: RegionUse | None) -> Content:
    sizes = _part_sizes(region)
    if all(kind is Purpose.FREE for _, kind, _ in sizes):
        return ""
    old = _part_sizes(before) if before else sizes
    columns = [Column("part"), Column(""), Column("size", True), Column("change", True)]
    rows = [_part(key, sizes, old) for key in sizes | old]
    if old == sizes:
        return table(columns[:-1], (row[:-1] for row in rows))
    return table(columns, rows)


def _part(
    key: _PartKey, sizes: Mapping[_PartKey, int], old: Mapping[_PartKey, int]
) -> list[Content]:
    name, kind, share = key
    swatch = element("span", class_=f"swatch {_colour(RegionPart(name, kind, share, 0, 0))}")
    words = [] if kind in (Purpose.FREE, Purpose.PADDING, Purpose.TAKEN) else [kind.value]
    if share != "used" and kind is not Purpose.FREE:
        words.append("takes what is left" if share == "free" else share)
    delta = sizes[key] - old[key]
    change = Toned(signed(delta), "plain" if share == "free" else tone_of(delta)) if delta else ""
    return [(swatch, symbol(name)), Toned(", ".join(words), "faint"), exact(sizes[key]), change]


def saving_sections(savings: Mapping[Space, Sequence[Saving]]) -> Iterator[Html]:
    if not any(savings.values()):
        yield element("p", "No saving was found.")
        return
    overlap = ("Savings can overlap. ", Name("sizer advise --need SIZE"), " adds them up.")
    yield element("p", overlap, class_="faint")
    for space, of_space in savings.items():
        entries = [_saving_entry(saving) for saving in of_space]
        if entries:
            yield element("h3", f"To get {SPACE_WORDS[space]} back")
            yield element("ul", entries[:_SAVINGS_SHOWN], class_="ledger")
        if rest := entries[_SAVINGS_SHOWN:]:
            yield fold(
                f"{len(rest):,} more", element("ul", rest, class_="ledger"), class_="further"
            )


def _saving_entry(saving: Saving) -> Html:
    size = amount(saving.bytes, saving.figure)
    if saving.least is not None:
        size = f"{saving.least:,} to {exact(saving.bytes)}"
    if saving.of in ("image", "heap"):
        size += f" of {saving.of}"
    remarks = (
        f"undoes {exact(saving.undoes)} of the growth" if saving.undoes else None,
        "loses a function" if saving.effect is Effect.REMOVES else None,
        f"needs {saving.needs}" if saving.needs else None,
    )
    marks = [Toned(f", {remark}", "warn") for remark in remarks if remark]
    subject = Name(shortened(saving.label or saving.subject, _MAX_NAME_LENGTH))
    places = joined((Name(place),) for place in saving.at)
    lines = (
        element("p", element("span", saving.rule, class_="tag"), subject, marks),
        element("p", f"{saving.how}."),
        element("p", "At ", places, class_="because") if places else "",
        element("p", Toned(f"Cost: {saving.cost}.", "faint")) if saving.cost else "",
    )
    return element("li", element("span", size, class_="amount"), element("div", lines))
