from typing import Annotated

import typer

from sizer.cli import options as o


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
    from msgspec.structs import replace

    from sizer.analysis.tally import cut
    from sizer.analysis.why import why
    from sizer.attribution.loading import Input, load
    from sizer.cli.output import Result, emit, working
    from sizer.render.why import why_document, why_records

    packing = o.packing_of(chip, None, None)
    with working(f"Measuring {elf.name}"):
        snapshot = load(Input(elf, packing, map=link_map, dwarf=not no_dwarf, digests=False))
        found = why(snapshot, name, space.space)
    result = Result(
        lambda: replace(found, rows=cut(found.rows, top or 0)),
        lambda: why_document(found, top),
        lambda: why_records(found),
        notes=found.notes,
    )
    emit(result, output_format, output)
