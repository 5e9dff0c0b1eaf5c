"""Each region of memory as a strip, with what is in it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sizer.model.ledger import Purpose, RegionPart, RegionUse, Share
from sizer.model.sizes import exact, round_size, signed
from sizer.render.document import Column, Name, Toned, symbol
from sizer.render.html.markup import Content, Html, element, table
from sizer.render.views.regions import SHARES, remark_on
from sizer.render.views.rows import tone_of

_PartKey = tuple[str, Purpose, Share]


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
        yield _section(region, before.get(region.name))


def _section(region: RegionUse, before: RegionUse | None) -> Html:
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


def _sizes(region: RegionUse) -> Counter[_PartKey]:
    """Parts of one name are summed, at the place of the first."""
    sizes: Counter[_PartKey] = Counter()
    for part in region.parts:
        sizes[part.name, part.kind, part.share] += part.bytes
    return sizes


def _parts(region: RegionUse, before: RegionUse | None) -> Content:
    sizes = _sizes(region)
    if all(kind is Purpose.FREE for _, kind, _ in sizes):
        return ""
    old = _sizes(before) if before else sizes
    columns = [Column("part"), Column(""), Column("size", True), Column("change", True)]
    rows = [_part(key, sizes, old) for key in sizes | old]
    shown = len(columns) if old != sizes else -1
    return table(columns[:shown], (row[:shown] for row in rows))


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
