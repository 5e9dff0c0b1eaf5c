from pathlib import Path
from typing import Annotated

import typer

from sizer.api.arguments import packing_of
from sizer.api.builds import Input, is_file
from sizer.api.why import answer_why
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit, working


def command(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[ELF] NAME...",
            help="An ELF file or a snapshot (default: the image of sizer.toml), and then symbols, "
            "crates, groups, patterns or parts of names.",
            show_default=False,
        ),
    ],
    space: Annotated[
        o.Memory | None,
        typer.Option(
            "--space",
            case_sensitive=False,
            help="What the sizes are in. Without it: flash, but RAM for what lives there.",
        ),
    ] = None,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chip: o.ChipOption = None,
    link_map: o.MapOption = None,
    no_dwarf: o.NoDwarfOption = False,
    budget: project.BudgetOption = None,
    image_name: project.ImageOption = None,
    no_build: project.NoBuildOption = False,
) -> None:
    """Show the chain that keeps something linked, and what cutting it frees.

    \b
    Examples:
      sizer why fw.elf serde_json
      sizer why fw.elf 'opcodes::float_*'
      sizer why fw.elf soft-float rx_buffer
      sizer why serde_json --image c6
      sizer why fw.elf 'text from a string'
    """
    elf, names = Path(words[0]), words[1:]
    if not _is_meant_as_file(elf, budget):
        elf, names = project.WORKING_TREE, words
    if not names:
        raise typer.BadParameter(f"give a name too, as in: sizer why {elf} main", param_hint="NAME")
    source = Input(
        elf, packing_of(chip, None, None), map=link_map, dwarf=not no_dwarf, digests=False
    )
    build = project.build_of(source, budget, image_name, no_build)
    with working("Measuring"):
        answer = answer_why(build, names, space.space if space else None, top)
    emit(answer, output_format, output)


def _is_meant_as_file(first: Path, budget: Path | None) -> bool:
    """A mistyped path should be reported as missing, and not start a build."""
    looks_like_one = first.suffix in (".elf", ".json") or len(first.parts) > 1
    return is_file(first) or looks_like_one or not (budget or project.has_budget_file())
