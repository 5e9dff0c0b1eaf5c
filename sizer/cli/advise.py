from typing import Annotated

import typer

from sizer.api.advise import answer_advise, goal_of
from sizer.api.arguments import SizerError, packing_of
from sizer.api.builds import Input
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit, working


def command(
    elf: project.ElfArgument = None,
    need: Annotated[
        str | None,
        typer.Option("--need", metavar="SIZE", help="Pick savings that give this much, as 40K."),
    ] = None,
    try_settings: Annotated[
        bool,
        typer.Option("--try", help="Build a Cargo project again with each setting that it lacks."),
    ] = False,
    space: o.SpaceOption = o.Memory.flash,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    link_map: o.MapOption = None,
    no_dwarf: o.NoDwarfOption = False,
    budget: project.BudgetOption = None,
    image_name: project.ImageOption = None,
    no_build: project.NoBuildOption = False,
) -> None:
    """List what you can change to get bytes back, largest first.

    \b
    Examples:
      sizer advise fw.elf
      sizer advise fw.elf --need 40K
      sizer advise --image c6 --space ram
      sizer advise --try
    """
    goal, packing = goal_of(need), packing_of(chip, packer, page_size)
    source = Input(
        elf or project.WORKING_TREE, packing, map=link_map, dwarf=not no_dwarf, digests=False
    )
    if try_settings:
        if elf or no_build:
            raise SizerError(
                f"--try builds the project, so it cannot take {elf or '--no-build'}",
                "Leave that out, and run it in a project that has a sizer.toml with a build.",
            )
        # The code that builds is slow to import, and advice on a file needs none of it.
        from sizer.api.trials import answer_trials

        answer = answer_trials(
            project.project_of(budget, image_name), source, goal, space.space, top
        )
    else:
        build = project.build_of(source, budget, image_name, no_build)
        with working("Measuring"):
            answer = answer_advise(build, goal, space.space, top)
    emit(answer, output_format, output)
