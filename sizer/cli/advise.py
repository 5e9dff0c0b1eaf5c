from typing import Annotated

import typer

from sizer.api.advise import answer_advise
from sizer.api.arguments import packing_of
from sizer.api.builds import Input
from sizer.cli import options as o
from sizer.cli.output import emit, working


def command(
    elf: o.ElfArgument,
    need: Annotated[
        str | None,
        typer.Option("--need", metavar="SIZE", help="Pick savings that give this much, as 40K."),
    ] = None,
    space: o.SpaceOption = o.Memory.flash,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    link_map: o.MapOption = None,
    no_dwarf: o.NoDwarfOption = False,
) -> None:
    """List what you can change to get bytes back, largest first.

    \b
    Examples:
      sizer advise fw.elf
      sizer advise fw.elf --need 40K
      sizer advise fw.elf --space ram
    """
    packing = packing_of(chip, packer, page_size)
    build = Input(elf, packing, map=link_map, dwarf=not no_dwarf, digests=False)
    with working(f"Measuring {elf.name}"):
        answer = answer_advise(build, need, space.space, top)
    emit(answer, output_format, output)
