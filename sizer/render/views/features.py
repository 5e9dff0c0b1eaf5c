"""Lay out the prices of features."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sizer.analysis.tally import cut
from sizer.model.results import Baseline, Change, Price, Prices
from sizer.model.sizes import exact, signed
from sizer.render.document import (
    Bar,
    Block,
    Cell,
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
)
from sizer.render.views.rows import tone_of
from sizer.render.views.sizes import build_label, packed

_CRATES_SHOWN = 3


def with_top_crates(prices: Prices, top: int) -> Prices:
    kept = (replace(price, rows=cut(price.rows, top)) for price in prices.features)
    return replace(prices, features=tuple(kept))


def prices_document(prices: Prices, top: int | None = None) -> Document:
    features = with_top_crates(prices, _CRATES_SHOWN if top is None else top).features
    blocks = [
        *_baseline(prices.baseline),
        _table(features),
        *_listed("Remarks", [line for price in features for line in _remarks(price)]),
        *_listed("Not priced", [(Name(p.name), ": ", p.error) for p in features if p.error]),
    ]
    return Document(f"Features of {prices.baseline.package}", tuple(blocks))


def prices_records(prices: Prices, top: int | None = None) -> Records:
    """One record for each feature, with the change in each total."""
    records: Records = [
        ("feature", "flash", "ram", "image", "in_baseline", "unchanged", "crates", "error")
    ]
    for price in with_top_crates(prices, top or 0).features:
        deltas = (change.delta if change else None for change in _changes(price))
        flags = (str(flag).lower() for flag in (price.in_baseline, price.unchanged))
        crates = "; ".join(f"{row.name} {row.delta:+}" for row in price.rows)
        records.append((price.name, *deltas, *flags, crates, price.error))
    return records


def _changes(price: Price) -> tuple[Change | None, ...]:
    return price.flash, price.ram, price.image


def _baseline(baseline: Baseline) -> list[Block]:
    image = "unknown" if baseline.image is None else exact(baseline.image)
    totals = f"flash {exact(baseline.flash)}, ram {exact(baseline.ram)}, image {image}"
    return [
        Paragraph(("baseline  ", *build_label(baseline.build))),
        Paragraph((totals,), tight=True),
        Paragraph((Toned(packed(baseline.build.packing), "faint"),), tight=True),
    ]


def _table(features: Sequence[Price]) -> Table:
    largest = max((abs(price.flash.delta) for price in features if price.flash), default=0)
    lines = []
    for price in features:
        delta = price.flash.delta if price.flash else 0
        bar = Bar(abs(delta) / largest, tone_of(delta), width=12) if delta else ""
        lines.append(Line((Name(price.name), *map(_cell, _changes(price)), bar, _status(price))))
        for row in price.rows:
            label = Toned(f"… {row.more:,} more", "faint") if row.more else Name(row.name)
            lines.append(Line((label, signed(row.delta), "", "", "", ""), depth=1))
    numbers = (Column(title, True) for title in ("flash", "ram", "image"))
    return Table((Column("feature, crate"), *numbers, Column(""), Column("")), tuple(lines))


def _cell(change: Change | None) -> Cell:
    return Toned(signed(change.delta), tone_of(change.delta)) if change else ""


def _status(price: Price) -> Cell:
    if price.error:
        return Toned("not priced", "bad")
    words = ["on by default"] * price.in_baseline + ["changes nothing"] * price.unchanged
    return Toned(", ".join(words), "warn" if price.unchanged else "faint") if words else ""


def _remarks(price: Price) -> Iterator[tuple[Part, ...]]:
    name = Name(price.name)
    if others := [feature for feature in price.features if feature != price.name]:
        also = "also " if price.name in price.features else ""
        verb = " was priced by turning off " if price.in_baseline else f" {also}turns on "
        yield name, verb, Name(", ".join(price.features if price.in_baseline else others))
    if price.on_anyway:
        yield name, " is priced without what is on anyway: ", Name(", ".join(price.on_anyway))
    if price.unchanged:
        yield name, f" gates nothing that is linked, or is not passed on. {price.summary}"
    elif price.flash and not any(change and change.delta for change in _changes(price)):
        yield name, f" costs nothing. {price.summary}"


def _listed(title: str, entries: Sequence[tuple[Part, ...]]) -> list[Block]:
    paragraphs = (Paragraph(parts, depth=1, tight=True) for parts in entries)
    return [Heading(title), *paragraphs] if entries else []
