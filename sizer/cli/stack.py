from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

from sizer.api.builds import Input
from sizer.api.stack import StackSettings, answer_stack
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit, working


def command(
    elf: project.ElfArgument = None,
    entry: Annotated[
        list[str] | None,
        typer.Option(
            "--entry", metavar="NAME", help="Show the depth from this function. Repeat it."
        ),
    ] = None,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    memory: o.MemoryOption = None,
    no_dwarf: o.NoDwarfOption = False,
    budget: project.BudgetOption = None,
    image_name: project.ImageOption = None,
    no_build: project.NoBuildOption = False,
) -> None:
    """Show how deep the stack can get, and along which path.

    \b
    Examples:
      sizer stack fw.elf
      sizer stack fw.elf --entry uart::on_byte
      sizer stack fw.elf --budget sizer.toml    with the holes that the budget closes
    """
    source = Input(
        elf or project.WORKING_TREE, memory=tuple(memory or ()), dwarf=not no_dwarf, digests=False
    )
    build = project.build_of(source, budget, image_name, no_build)
    settings = StackSettings()
    groups: Mapping[str, Sequence[str]] = {}
    if budget or image_name or not elf:
        image = project.project_of(budget, image_name).image_budget()
        settings, groups = image.stack, image.groups
    with working("Measuring"):
        answer = answer_stack(build, settings, entry or (), top, groups)
    emit(answer, output_format, output)
