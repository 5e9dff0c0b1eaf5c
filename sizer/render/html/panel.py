"""One build or pair: its cards, and a tab for each question about it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from sizer.analysis.inventory import Inventory
from sizer.analysis.survey import Survey
from sizer.model.ledger import Purpose, RegionPart, RegionUse, Share
from sizer.model.results import Diff
from sizer.model.savings import Effect, Saving
from sizer.model.sizes import exact, round_size, signed
from sizer.render.document import Column, Fold, Name, Toned, shortened, symbol
from sizer.render.html.cards import cards
from sizer.render.html.markup import (
    Content,
    Html,
    draw_blocks,
    element,
    fold,
    link,
    symbol_link,
    table,
)
from sizer.render.html.payload import payload, region_key, saving_key
from sizer.render.html.stack import stack_sections
from sizer.render.views.account import SPACE_WORDS, linked_account_blocks, no_change
from sizer.render.views.rows import tone_of
from sizer.render.views.savings import amount
from sizer.render.views.settings import settings_blocks
from sizer.render.views.sizes import SHARES, remark_on

_PartKey = tuple[str, Purpose, Share]

_SAVINGS_SHOWN = 8
_MAX_NAME_LENGTH = 120


class _Pane(NamedTuple):
    key: str  # in the address
    title: str
    content: Content


def panel_content(survey: Survey, top: int | None) -> Content:
    stack = stack_sections(survey.stack, survey.base_stack, survey.inventory)
    panes = [
        _Pane("sizes", "Changes" if survey.base else "Sizes", _sizes_pane(survey, top)),
        _Pane("memory", "Memory", region_sections(survey)),
        _Pane("stack", "Stack", stack),
        _Pane("savings", "Savings", saving_sections(survey)),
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
    accounts = {space: [row for row, _ in rows] for space, rows in survey.accounts.items()}
    return (
        _sameness(survey),
        _settings(survey),
        element("div", draw_blocks(linked_account_blocks(accounts)), class_="account"),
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


def region_sections(survey: Survey) -> Iterator[Html]:
    """Head's figures. Where base has the region too, each comes with its change."""
    head = survey.head.ledger.regions
    if not head:
        yield element(
            "p",
            "Nothing tells this build's regions. Give its linker script or map as ",
            (Name("--memory"), ", or as ", Name("memory"), " in the budget file."),
        )
    before = {region.name: region for region in survey.base.ledger.regions} if survey.base else {}
    for region in head:
        yield _region_section(region, before.get(region.name), survey.regions[region.name])


def _region_section(region: RegionUse, before: RegionUse | None, linked: Collection[str]) -> Html:
    """`linked` names the parts that have rows in the explorer."""
    name = Name(region.name, region_key(region.name) if linked else "")
    span = Toned(f"  {round_size(region.length)} at {region.start:#010x}", "faint")
    remark = remark_on(region.parts, region.free, region.headroom, gap="")
    return element(
        "section",
        element("h3", element("div", name, span), element("span", remark)),
        _strip(region),
        element("p", [(_figure(share, region, before), " ") for share in SHARES], class_="shares"),
        _parts(region, before, linked),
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


def _parts(region: RegionUse, before: RegionUse | None, linked: Collection[str]) -> Content:
    sizes = _part_sizes(region)
    if all(kind is Purpose.FREE for _, kind, _ in sizes):
        return ""
    old = _part_sizes(before) if before else sizes
    columns = [Column("part"), Column(""), Column("size", True), Column("change", True)]
    links = {name: region_key(region.name, name) for name in linked}
    rows = [_part(key, sizes, old, links.get(key[0], "")) for key in sizes | old]
    if old == sizes:
        return table(columns[:-1], (row[:-1] for row in rows))
    return table(columns, rows)


def _part(
    key: _PartKey, sizes: Mapping[_PartKey, int], old: Mapping[_PartKey, int], target: str
) -> list[Content]:
    name, kind, share = key
    swatch = element("span", class_=f"swatch {_colour(RegionPart(name, kind, share, 0, 0))}")
    words = [] if kind in (Purpose.FREE, Purpose.PADDING, Purpose.TAKEN) else [kind.value]
    if share != "used" and kind is not Purpose.FREE:
        words.append("takes what is left" if share == "free" else share)
    delta = sizes[key] - old[key]
    change = Toned(signed(delta), "plain" if share == "free" else tone_of(delta)) if delta else ""
    label = Name(symbol(name).text, target)
    return [(swatch, label), Toned(", ".join(words), "faint"), exact(sizes[key]), change]


def saving_sections(survey: Survey) -> Iterator[Html]:
    if not any(survey.savings.values()):
        yield element("p", "No saving was found.")
        return
    overlap = ("Savings can overlap. ", Name("sizer advise --need SIZE"), " adds them up.")
    yield element("p", overlap, class_="faint")
    for space, of_space in survey.savings.items():
        entries = [
            _saving_entry(saving, saving_key(space, number) if excerpt else "", survey.inventory)
            for number, (saving, excerpt) in enumerate(of_space)
        ]
        if entries:
            yield element("h3", f"To get {SPACE_WORDS[space]} back")
            yield element("ul", entries[:_SAVINGS_SHOWN], class_="ledger")
        if rest := entries[_SAVINGS_SHOWN:]:
            yield fold(
                f"{len(rest):,} more", element("ul", rest, class_="ledger"), class_="further"
            )


def _saving_entry(saving: Saving, key: str, inventory: Inventory) -> Html:
    """One that frees no item, such as a smaller stack, may still name a function."""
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
    label = saving.label or saving.subject
    subject: Content = Name(shortened(label, _MAX_NAME_LENGTH), key)
    if not key and (function := inventory.function(saving.subject)):
        before, name, after = label.partition(saving.subject)
        subject = (before, symbol_link(function, Name(name)), after) if name else subject
    places = [
        (", " if number else "", link(Name(place), data_search=place))
        for number, place in enumerate(saving.at)
    ]
    lines = (
        element("p", element("span", saving.rule, class_="tag"), subject, marks),
        element("p", f"{saving.how}."),
        element("p", "At ", places, class_="because") if places else "",
        element("p", Toned(f"Cost: {saving.cost}.", "faint")) if saving.cost else "",
    )
    return element("li", element("span", size, class_="amount"), element("div", lines))
