from pathlib import Path
from typing import Annotated

import typer

from sizer.api.arguments import packing_of, view_of
from sizer.api.builds import Build, Input, is_file
from sizer.api.code import answer_code
from sizer.api.diff import answer_diff
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit, working


def command(
    base: Annotated[
        Path,
        typer.Argument(
            metavar="BASE", help="The build before: an ELF file, a snapshot or a git ref."
        ),
    ],
    head: Annotated[
        Path | None,
        typer.Argument(
            metavar="[HEAD]", help="The build after. Default: the working tree.", show_default=False
        ),
    ] = None,
    by: o.ByOption = None,
    space: o.SpaceOption = o.Memory.flash,
    top: o.TopOption = None,
    only: o.FilterOption = None,
    code: Annotated[
        str | None,
        typer.Option("--code", metavar="NAME", help="Show this function's instructions instead."),
    ] = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    image: o.BinOption = None,
    base_image: o.BaseBinOption = None,
    link_map: o.MapOption = None,
    base_map: o.BaseMapOption = None,
    memory: o.MemoryOption = None,
    no_dwarf: o.NoDwarfOption = False,
    budget: project.BudgetOption = None,
    image_name: project.ImageOption = None,
    no_build: project.NoBuildOption = False,
) -> None:
    """Show what grew, who owns it, and what pulled it in.

    \b
    Examples:
      sizer diff old.elf new.elf
      sizer diff main
      sizer diff v1.0 v1.1 --image c6
      sizer diff old.elf new.elf --by kind,crate
      sizer diff old.elf new.elf --code app::render
      sizer diff baseline.json new.elf --chip esp32c6 --format markdown
      sizer diff old.elf new.elf --base-map old.map --map new.map
    """
    if code is not None and (by or only or chart):
        raise typer.BadParameter("it cannot go with --by, --filter or --chart", param_hint="--code")
    view = view_of(o.rows_by(by, output_format), space.space, top, only)
    packing = packing_of(chip, packer, page_size)
    scripts = tuple(memory or ())
    exact = code is not None
    before = Input(base, packing, base_image, base_map, scripts, dwarf=not no_dwarf, digests=exact)
    after = Input(
        head or project.WORKING_TREE,
        packing,
        image,
        link_map,
        scripts,
        dwarf=not no_dwarf,
        digests=exact,
    )
    pair: tuple[Build, Build] = before, after
    if not (head and is_file(base) and is_file(head)):
        pair = project.project_of(budget, image_name, no_build).pair(before, after, bool(head))
    with working("Comparing"):
        answer = (
            answer_diff(*pair, view, top, for_page=output_format is o.Format.html)
            if code is None
            else answer_code(*pair, code, top)
        )
    emit(answer, output_format, output, chart)
