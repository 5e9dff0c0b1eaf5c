from typing import Annotated, Literal

import typer

from sizer.cli import options as o


def command(
    base: o.BaseArgument,
    head: o.HeadArgument,
    level: Annotated[
        Literal["size", "symbols", "bytes"],
        typer.Option(
            "--level",
            case_sensitive=False,
            help="size: the image and every section are the same size. symbols: also every "
            "symbol and table. bytes: also every loaded byte, apart from stamps.",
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
      sizer prove main.elf feature-off.elf --level bytes --stamp BUILD_TIME --format markdown
    """
    from sizer.analysis.proof import prove
    from sizer.attribution.loading import Input
    from sizer.attribution.pair import load_pair
    from sizer.cli.output import Result, emit, working
    from sizer.render.proof import proof_document, proof_records

    packing = o.packing_of(chip, packer, page_size)
    before = Input(base, packing, map=base_map, dwarf=not no_dwarf)
    after = Input(head, packing, map=link_map, dwarf=not no_dwarf)
    with working(f"Comparing {base.name} with {head.name}"):
        proof = prove(*load_pair(before, after), level, stamps or ())
    result = Result(
        lambda: proof,
        lambda: proof_document(proof, top),
        lambda: proof_records(proof),
        notes=proof.notes,
    )
    emit(result, output_format, output)
    raise typer.Exit(0 if proof.ok else 1)
