from pathlib import Path
from typing import Annotated

import typer

from sizer.api.arguments import packing_of
from sizer.api.builds import Input, save_snapshot
from sizer.cli import options as o
from sizer.cli.output import say, working


def command(
    elf: o.ElfArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to save it.")
    ],
    commit: Annotated[
        str | None,
        typer.Option("--commit", metavar="REF", help="The commit that was built, such as HEAD."),
    ] = None,
    features: Annotated[
        str | None,
        typer.Option("--features", metavar="NAMES", help="The Cargo features that were on."),
    ] = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    image: o.BinOption = None,
    link_map: o.MapOption = None,
    memory: o.MemoryOption = None,
    no_dwarf: o.NoDwarfOption = False,
    code: o.CodeOption = False,
) -> None:
    """Save a measurement, without secrets, to use in place of the ELF file.

    \b
    Examples:
      sizer snapshot fw.elf -o baseline/c6.json
      sizer snapshot fw.elf -o c6.json --commit HEAD --features wifi,ota
    """
    packing = packing_of(chip, packer, page_size)
    build = Input(elf, packing, image, link_map, tuple(memory or ()), dwarf=not no_dwarf)
    with working(f"Measuring {elf.name}"):
        notes = save_snapshot(build, output, commit, features, code)
    for note in notes:
        say(f"note: {note}")
