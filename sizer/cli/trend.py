from pathlib import Path
from typing import Annotated

import typer

from sizer.api.arguments import SizerError, packing_of
from sizer.api.trend import answer_trend
from sizer.cli import options as o
from sizer.cli.output import emit, working


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[SNAPSHOT]...",
            help="Snapshots, ELF files, or folders of either. Default: the project's cache.",
            show_default=False,
        ),
    ] = None,
    capacity: Annotated[
        str | None,
        typer.Option(
            "--capacity", metavar="SIZE", help="The budget, in place of the recorded one."
        ),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option("--image", metavar="NAME", help="Only this image. May be repeated."),
    ] = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
) -> None:
    """Show each image's size and headroom over commits.

    \b
    Examples:
      sizer check --save history/$(git rev-parse HEAD)
      sizer trend history --chart trend.png
      sizer trend fw-1.0.elf fw-1.1.elf fw-1.2.elf --capacity 256K
    """
    if output_format is o.Format.html:
        raise SizerError("trend cannot make HTML", "Try --chart trend.svg or --format markdown.")
    with working("Comparing the builds"):
        answer = answer_trend(
            paths or (), packing_of(chip, packer, page_size), capacity, images or ()
        )
    emit(answer, output_format, output, chart)
