from typing import Annotated

import typer

from sizer.api.arguments import packing_of
from sizer.api.builds import Input
from sizer.api.why import answer_why
from sizer.cli import options as o
from sizer.cli.output import emit, working


def command(
    elf: o.ElfArgument,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A symbol, crate or group, a pattern, or part of a name."
        ),
    ],
    space: o.SpaceOption = o.Memory.flash,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chip: o.ChipOption = None,
    link_map: o.MapOption = None,
    no_dwarf: o.NoDwarfOption = False,
) -> None:
    """Show the chain that keeps something linked, and what cutting it frees.

    \b
    Examples:
      sizer why fw.elf serde_json
      sizer why fw.elf 'opcodes::float_*'
      sizer why fw.elf soft-float
      sizer why fw.elf 'text from a string'
    """
    build = Input(
        elf, packing_of(chip, None, None), map=link_map, dwarf=not no_dwarf, digests=False
    )
    with working(f"Measuring {elf.name}"):
        answer = answer_why(build, name, space.space, top)
    emit(answer, output_format, output)
