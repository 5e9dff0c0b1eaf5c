from typing import Annotated

import typer

from sizer.api.arguments import Level, packing_of
from sizer.api.builds import Input
from sizer.api.prove import answer_prove
from sizer.cli import options as o
from sizer.cli.output import emit, working


def command(
    base: o.BaseArgument,
    head: o.HeadArgument,
    level: Annotated[
        Level,
        typer.Option(
            "--level",
            case_sensitive=False,
            help="size: the image and every section are the same size. symbols: also every "
            "symbol and table. bytes: also every loaded byte, apart from stamps. code: the same "
            "instructions and data, wherever they lie.",
        ),
    ] = "symbols",
    stamps: Annotated[
        list[str] | None,
        typer.Option(
            "--stamp", metavar="NAME", help="A symbol whose contents may differ. Repeatable."
        ),
    ] = None,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    link_map: o.MapOption = None,
    base_map: o.BaseMapOption = None,
    no_dwarf: o.NoDwarfOption = False,
) -> None:
    """Prove that two builds cost the same. Exits with 1 if they do not.

    \b
    Examples:
      sizer prove main.elf feature-off.elf
      sizer prove main.elf feature-off.elf --level code
      sizer prove main.elf feature-off.elf --level bytes --stamp BUILD_TIME --format markdown
    """
    packing = packing_of(chip, packer, page_size)
    before = Input(base, packing, map=base_map, dwarf=not no_dwarf)
    after = Input(head, packing, map=link_map, dwarf=not no_dwarf)
    with working(f"Comparing {base.name} with {head.name}"):
        answer = answer_prove(before, after, level, stamps or (), top)
    emit(answer, output_format, output)
