"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sizer.api.answer import Format as Format
from sizer.api.answer import require_chart_path
from sizer.api.arguments import FULL, Space, plan_output


class Memory(StrEnum):
    flash = "flash"
    ram = "ram"

    @property
    def space(self) -> Space:
        return "ram" if self is Memory.ram else "flash"


def _file(name: str, description: str) -> object:
    return typer.Option(name, metavar="FILE", help=description)


def _chart_path(path: Path | None) -> Path | None:
    """Refuse a wrong name before the work that the chart would show."""
    if path:
        require_chart_path(path)
    return output_path(path)


def output_path(path: Path | None) -> Path | None:
    if path:
        plan_output(path)
    return path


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
        help="Nest rows by any of section, region, crate, module, directory, file, line, "
        "group, kind, generic, "
        "symbol and field. Default: crate,symbol; for JSON and CSV, section,crate,symbol.",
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
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=output_path,
        help="Write the result here, not to stdout.",
    ),
]
ChartOption = Annotated[
    Path | None,
    typer.Option(
        "--chart", metavar="FILE", callback=_chart_path, help="Also draw a chart, as .png or .svg."
    ),
]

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
CodeOption = Annotated[
    bool,
    typer.Option("--code/--no-code", help="Save the firmware's own bytes too, with any secrets."),
]
MapOption = Annotated[Path | None, _file("--map", "The GNU ld or lld map of the build.")]
MemoryOption = Annotated[
    list[Path] | None,
    _file("--memory", "A linker script or GNU ld map, for regions. Repeat it for several scripts."),
]
BinOption = Annotated[
    Path | None, _file("--bin", "A ready-made .bin, .hex or .uf2, for its length.")
]
BaseMapOption = Annotated[Path | None, _file("--base-map", "The map of BASE; --map is HEAD's.")]
BaseBinOption = Annotated[Path | None, _file("--base-bin", "The image of BASE; --bin is HEAD's.")]


def rows_by(by: str | None, output_format: Format) -> str | tuple[str, ...]:
    if by is not None:
        return by
    # Pages for people show the sections in their first lines.
    return FULL if output_format in (Format.json, Format.csv) else FULL[1:]
