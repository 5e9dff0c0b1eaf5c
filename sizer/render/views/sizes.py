"""Lay out a report and a diff."""

from collections.abc import Sequence

from sizer.analysis.tally import FILTERED_OUT, cut, weight
from sizer.model.image import Image
from sizer.model.results import Build, Change, Coverage, Diff, DiffRow, Report, Row
from sizer.model.sizes import exact, round_size, signed
from sizer.render.document import (
    Block,
    Column,
    Document,
    Line,
    Name,
    Paragraph,
    Part,
    Table,
    Toned,
)
from sizer.render.formats.text import draw_text
from sizer.render.views.account import account_blocks, no_change
from sizer.render.views.directories import rows_for_reading
from sizer.render.views.regions import changed_region_blocks, region_blocks
from sizer.render.views.rows import change_table, headings, in_lines, size_table, tone_of
from sizer.render.views.stack_change import stack_change_blocks

_SECTIONS_SHOWN = 4
_SCREEN = 30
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
    blocks += account_blocks(diff, top)
    blocks += changed_region_blocks(diff.regions)
    blocks += stack_change_blocks(diff.stack, top)
    if diff.rows:
        coverage = coverage_line(diff.coverage, f"head's {diff.space}")
        others = draw_text(Document("", (*blocks, coverage))).count("\n")
        blocks += (_owners(diff, top, _SCREEN - others - _AROUND_THE_OWNERS), coverage)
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
        (", ", f"{row.more:,} more" if row.more else Name(row.name), f" {signed(row.delta)}")
        for row in cut(diff.rows, _OWNERS_IN_A_LINE)
    ]
    return Paragraph(("By owner: ", *[part for share in shares for part in share][1:]))


def side_labels(base: Build, head: Build) -> list[Block]:
    return [
        Paragraph(("base  ", *_with_packing(base))),
        Paragraph(("head  ", *_with_packing(head)), tight=True),
    ]


def build_label(build: Build) -> tuple[Part, ...]:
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


def _with_packing(build: Build) -> tuple[Part, ...]:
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
    return Paragraph((Toned(f"{text} Unattributed: {exact(coverage.unattributed)}.", "faint"),))
