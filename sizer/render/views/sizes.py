"""Lay out a report and a diff, with their regions of memory."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sizer.analysis.tally import FILTERED_OUT, cut, weight
from sizer.model.image import Image
from sizer.model.ledger import Purpose, RegionPart, RegionUse, Share
from sizer.model.results import (
    BuildInfo,
    Change,
    Coverage,
    Diff,
    DiffRow,
    RegionChange,
    Report,
    Row,
)
from sizer.model.sizes import exact, round_size, signed
from sizer.render.document import (
    Bar,
    Block,
    Cell,
    Column,
    Document,
    Line,
    Name,
    Paragraph,
    Part,
    Table,
    Tone,
    Toned,
    joined,
)
from sizer.render.formats.text import draw_text
from sizer.render.views.account import account_blocks, no_change
from sizer.render.views.rows import (
    change_table,
    headings,
    in_lines,
    rows_for_reading,
    size_table,
    tone_of,
)
from sizer.render.views.savings import brief
from sizer.render.views.settings import settings_blocks
from sizer.render.views.stack_change import stack_change_blocks

_SECTIONS_SHOWN = 4
_SCREEN_LINES = 30
_AROUND_THE_OWNERS = 2  # a gap, and the titles
_OWNERS_IN_A_LINE = 3
_BESIDE_SIZE, _BESIDE_CHANGE = 78, 54  # what the totals leave of 100 columns
_ASK_FOR_CHIP = "name the chip with --chip"
_EVIDENCE = {
    "symbol": "symbol names",
    "dwarf": "DWARF",
    "inline": "inline frames",
    "path": "source paths",
    "map": "the link map",
    "archive": "archives",
    "relocation": "relocations",
    "reference": "references",
}
_FORMATS = {
    "raw": "raw image",
    "bin": "from the .bin file",
    "hex": "from the HEX or UF2 file",
    "esp-direct-boot": "direct boot",
}
_PACKERS = {"espflash3": "espflash 3", "espflash4": "espflash 4"}

SHARES: tuple[Share, ...] = ("used", "reserved", "free")
_NEARLY_FULL = 0.95


def report_document(report: Report, top: int | None = None) -> Document:
    packing = report.build.packing
    reserves = [f"{name} {size:,}" for name, size in report.reserves.items()]
    remarks: dict[str, tuple[Part, ...]] = {"flash": (), "ram": ()}
    remarks[report.space] = _sections(report.sections, "", _BESIDE_SIZE)
    lines = (
        Line(("flash", exact(report.flash), remarks["flash"])),
        *_with_reserves(Line(("ram", exact(report.ram), remarks["ram"])), reserves),
        Line(
            (
                "image",
                "unknown" if report.image is None else exact(report.image),
                _next_page(packing),
            )
        ),
    )
    total = report.flash if report.space == "flash" else report.ram
    blocks: list[Block] = [
        Paragraph(_with_packing(report.build)),
        Table((Column(""), Column("size", True), Column("")), lines, titled=False),
        *region_blocks(report.regions, with_parts=report.space == "ram"),
        size_table(
            rows_for_reading(report.rows, report.by, top), headings(report.by, report.build), total
        ),
        coverage_line(report.coverage, report.space),
    ]
    return Document(report.build.name, tuple(blocks))


def diff_document(diff: Diff, top: int | None = None) -> Document:
    blocks: list[Block] = [*side_labels(diff.base, diff.head), _totals(diff)]
    if not diff.rows:
        blocks.append(Paragraph((no_change(diff),)))
    blocks += settings_blocks(diff.settings, top)
    blocks += account_blocks(diff, top)
    blocks += (Paragraph(brief(saving)) for saving in diff.savings)
    blocks += changed_region_blocks(diff.regions)
    blocks += stack_change_blocks(diff.stack, top)
    if diff.rows:
        coverage = coverage_line(diff.coverage, f"head's {diff.space}")
        others = draw_text(Document("", (*blocks, coverage))).count("\n")
        blocks += (_owners(diff, top, _SCREEN_LINES - others - _AROUND_THE_OWNERS), coverage)
    return Document(f"{diff.base.name} → {diff.head.name}", tuple(blocks))


def _owners(diff: Diff, top: int | None, room: int) -> Block:
    """The usual view is cut to the room that the account leaves. One that was asked for is not."""
    rows = rows_for_reading(diff.rows, diff.by, top)
    is_usual = diff.by == ("crate", "symbol") and all(row.name != FILTERED_OUT for row in rows)
    titles = headings(diff.by, diff.base, diff.head)
    if not is_usual or top is not None:
        return change_table(rows, titles)
    if shown := in_lines(rows, room):
        return change_table(shown, titles)
    shares = [
        (f"{row.more:,} more" if row.more else Name(row.name), f" {signed(row.delta)}")
        for row in cut(diff.rows, _OWNERS_IN_A_LINE)
    ]
    return Paragraph(("By owner: ", *joined(shares)))


def side_labels(base: BuildInfo, head: BuildInfo) -> list[Block]:
    return [
        Paragraph(("base  ", *_with_packing(base))),
        Paragraph(("head  ", *_with_packing(head)), tight=True),
    ]


def build_label(build: BuildInfo) -> tuple[Part, ...]:
    parts: list[Part] = [Name(build.name)]
    if build.commit:
        parts += (" at ", Name(build.commit[:12] if len(build.commit) >= 40 else build.commit))
        parts += [", edited"] if build.edited else []
    if build.features:
        parts += (" with ", Name(",".join(build.features)))
    return tuple(parts)


def packed(image: Image) -> str:
    """What an image's length rests on."""
    packer = _PACKERS.get(image.packer or "", image.packer)
    pages = f"{round_size(image.page_size)} pages" if image.page_size else None
    return ", ".join(
        filter(
            None, (image.chip, _FORMATS.get("hex" if image.ranges else image.format), packer, pages)
        )
    )


def _with_packing(build: BuildInfo) -> tuple[Part, ...]:
    if build.packing.length is None:
        return build_label(build)
    return (*build_label(build), Toned(f"  ({packed(build.packing)})", "faint"))


def _next_page(image: Image) -> tuple[Part, ...]:
    if image.length is None:
        return (_ASK_FOR_CHIP,)
    return () if image.step is None else (f"{exact(image.step)} to the next page jump",)


def change_line(name: str, change: Change, remark: tuple[Part, ...] = ()) -> Line:
    delta = Toned(signed(change.delta), tone_of(change.delta))
    return Line((name, f"{change.base:,}", "→", f"{change.head:,}", delta, remark))


def totals_table(lines: Sequence[Line]) -> Table:
    numbers = (Column("base", True), Column(""), Column("head", True), Column("change", True))
    return Table((Column(""), *numbers, Column("")), tuple(lines), titled=False)


def _totals(diff: Diff) -> Table:
    remarks: dict[str, tuple[Part, ...]] = {"flash": (), "ram": ()}
    remarks[diff.space] = _sections(diff.sections, "+", _BESIDE_CHANGE)
    reserves = [f"{name} {c.delta:+,}" for name, c in diff.reserves.items() if c.delta]
    lines = [
        change_line("flash", diff.flash, remarks["flash"]),
        *_with_reserves(change_line("ram", diff.ram, remarks["ram"]), reserves),
    ]
    if diff.image:
        lines.append(change_line("image", diff.image, _next_page(diff.head.packing)))
    else:
        lines.append(Line(("image", "", "", "", "unknown", _ASK_FOR_CHIP)))
    return totals_table(lines)


def _sections(rows: Sequence[Row | DiffRow], sign: str, width: int) -> tuple[Part, ...]:
    def listed(count: int) -> str:
        sizes = [(row.name, weight(row)) for row in rows[:count]]
        if len(rows) > count:
            sizes[-1] = "others", sum(map(weight, rows[count - 1 :]))
        return "  ".join(f"{name} {size:{sign},}" for name, size in sizes)

    choices = (listed(count) for count in range(_SECTIONS_SHOWN, 2, -1))
    text = next((text for text in choices if len(text) <= width), listed(2))
    return (Name(text),) if text else ()


def _with_reserves(ram: Line, reserves: list[str]) -> list[Line]:
    """The reserves go in the line's remark, or under it if it has one."""
    if not reserves:
        return [ram]
    *figures, remark = ram.cells
    named = ("reserve ", Name("  ".join(reserves)))
    return [ram, Line((*[""] * len(figures), named))] if remark else [Line((*figures, named))]


def coverage_line(coverage: Coverage, subject: str) -> Paragraph:
    total = max(sum(coverage.evidence.values()), 1)
    sources = ", ".join(
        f"{size / total:.1%} by {_EVIDENCE[name]}"
        for name, size in coverage.evidence.items()
        if name in _EVIDENCE and size * 2000 >= total  # the rest would round to 0.0%
    )
    text = f"Attributed {coverage.attributed / total:.1%} of {subject}"
    text += f": {sources}." if sources else "."
    text += f" Unattributed: {exact(coverage.unattributed)}."
    if (padding := coverage.evidence.get("padding", 0)) * 100 >= total:
        text += f" Padding: {exact(padding)}."
    return Paragraph((Toned(text, "faint"),))


def region_blocks(regions: Sequence[RegionUse], with_parts: bool = False) -> list[Block]:
    """A line for each region, and with `with_parts` one under it for each thing in it."""
    if not regions:
        return []
    lines: list[Line] = []
    for region in regions:
        figures = (f"{region.length:,}", f"{region.used:,}", f"{region.reserved:,}")
        free = Toned(f"{region.free:,}", "bad" if region.free < 0 else "plain")
        remark = () if with_parts else remark_on(region.parts, region.free, region.headroom)
        lines.append(Line((Name(region.name), *figures, free, (*_gauge(region), *remark))))
        if with_parts and any(part.kind is not Purpose.FREE for part in region.parts):
            lines += _part_lines(region.parts)
    return [Table(_columns(), tuple(lines))]


def changed_region_blocks(regions: Sequence[RegionChange]) -> list[Block]:
    """Head's figures for each region that changed, with the change beside them."""
    lines = [
        Line(
            (
                Name(region.name),
                *map(_changed, (region.length, region.used, region.reserved, region.free)),
                remark_on(region.parts, region.free.head, region.headroom.head, gap=""),
            )
        )
        for region in regions
        if region.has_changed
    ]
    return [Table(_columns(), tuple(lines))] if lines else []


def remark_on(
    parts: Sequence[RegionPart], free: int, headroom: int, gap: str = "  "
) -> tuple[Part, ...]:
    """What a reader must know before counting on the free bytes."""
    if free < 0:
        return (Toned(f"{gap}overrun", "bad"),)
    if fillers := [part.name for part in parts if part.is_filler]:
        return (f"{gap}free goes to ", Name(", ".join(dict.fromkeys(fillers))))
    return (f"{gap}room to grow: {headroom:,}",) if headroom != free else ()


def _columns() -> tuple[Column, ...]:
    return (Column("region"), *(Column(title, True) for title in ("length", *SHARES)), Column(""))


def _gauge(region: RegionUse) -> tuple[Part, ...]:
    share = 1 - region.free / region.length if region.length else 0
    tone: Tone = "bad" if region.free < 0 else "warn" if share >= _NEARLY_FULL else "good"
    return Bar(share, tone, gauge=True, width=10), f" {share:6.1%}"


def _part_lines(parts: Sequence[RegionPart]) -> Iterator[Line]:
    """Parts of one name are summed, at the place of the first."""
    sizes: Counter[tuple[str, Purpose, Share]] = Counter()
    for part in parts:
        sizes[part.name, part.kind, part.share] += part.bytes
    for (name, kind, share), size in sizes.items():
        figures = (f"{size:,}" if share == column else "" for column in SHARES)
        what = "" if kind in (Purpose.FREE, Purpose.PADDING, Purpose.TAKEN) else kind.value
        what += ", takes what is left" if what and share == "free" else ""
        yield Line((Name(name), "", *figures, Toned(what, "faint")), depth=1)


def _changed(change: Change) -> Cell:
    delta = signed(change.delta).removesuffix(" B")
    return f"{change.head:,} ({delta})" if change.delta else f"{change.head:,}"
