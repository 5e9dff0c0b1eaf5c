"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sizer.model.errors import SizerError

if TYPE_CHECKING:
    from sizer.model.image import ImageOptions
    from sizer.model.snapshot import Space


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    csv = "csv"
    html = "html"


class Memory(StrEnum):
    flash = "flash"
    ram = "ram"

    @property
    def space(self) -> "Space":
        return "ram" if self is Memory.ram else "flash"


def _file(name: str, description: str) -> object:
    return typer.Option(name, metavar="FILE", help=description)


ElfArgument = Annotated[Path, typer.Argument(metavar="ELF", help="An ELF file or a snapshot.")]
BaseArgument = Annotated[
    Path, typer.Argument(metavar="BASE", help="The build before: an ELF file or a snapshot.")
]
HeadArgument = Annotated[Path, typer.Argument(metavar="HEAD", help="The build after.")]

ByOption = Annotated[
    str | None,
    typer.Option(
        "--by",
        metavar="NAMES",
        help="Nest rows by any of section, region, crate, module, file, group, kind, generic and "
        "symbol. Default: crate,symbol; for JSON and CSV, section,crate,symbol.",
    ),
]
SpaceOption = Annotated[
    Memory, typer.Option("--space", case_sensitive=False, help="What the rows add up to.")
]
TopOption = Annotated[
    int | None,
    typer.Option("--top", metavar="N", min=0, help="Rows to keep at each level; 0 for all."),
]
FilterOption = Annotated[
    str | None,
    typer.Option(
        "--filter",
        metavar="TEXT",
        help="Only symbols, crates and files that contain this, or match it if it has * or ?.",
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", "-f", case_sensitive=False)]
OutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write the result here, not to stdout."),
]
ChartOption = Annotated[Path | None, _file("--chart", "Also draw a chart, as .png or .svg.")]

ChipOption = Annotated[
    str | None,
    typer.Option("--chip", metavar="CHIP", help="Such as esp32c6, if the ELF does not tell."),
]
PackerOption = Annotated[
    str | None,
    typer.Option("--packer", metavar="NAME", help="espflash4, espflash3, esptool or raw."),
]
PageSizeOption = Annotated[
    str | None, typer.Option("--page-size", metavar="SIZE", help="The MMU page, such as 32K.")
]
NoDwarfOption = Annotated[
    bool, typer.Option("--no-dwarf", help="Skip DWARF: inlined code stays with its caller.")
]
MapOption = Annotated[Path | None, _file("--map", "The GNU ld or lld map of the build.")]
BinOption = Annotated[Path | None, _file("--bin", "A ready-made image, for its length.")]
BaseMapOption = Annotated[Path | None, _file("--base-map", "The map of BASE; --map is HEAD's.")]
BaseBinOption = Annotated[Path | None, _file("--base-bin", "The image of BASE; --bin is HEAD's.")]


def packing_of(chip: str | None, packer: str | None, page_size: str | None) -> "ImageOptions":
    from sizer.model.image import ImageOptions
    from sizer.model.sizes import parse_size

    try:
        page = None if page_size is None else parse_size(page_size)
    except ValueError as error:
        raise SizerError(f"--page-size: {error}") from None
    return ImageOptions(chip=chip, packer=packer, page_size=page)


def rows_by(by: str | None, output_format: Format) -> tuple[str, ...]:
    from sizer.analysis.dimensions import FULL, parse_by

    if by is not None:
        return parse_by(by)
    # Pages for people show the sections in their first lines.
    return FULL if output_format in (Format.json, Format.csv) else FULL[1:]
