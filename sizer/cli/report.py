from sizer.api.arguments import packing_of, view_of
from sizer.api.builds import Input
from sizer.api.report import answer_report
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit, working


def command(
    elf: project.ElfArgument = None,
    by: o.ByOption = None,
    space: o.SpaceOption = o.Memory.flash,
    top: o.TopOption = None,
    only: o.FilterOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    image: o.BinOption = None,
    link_map: o.MapOption = None,
    memory: o.MemoryOption = None,
    no_dwarf: o.NoDwarfOption = False,
    budget: project.BudgetOption = None,
    image_name: project.ImageOption = None,
    no_build: project.NoBuildOption = False,
) -> None:
    """Show where one build's bytes are.

    \b
    Examples:
      sizer report fw.elf
      sizer report --image c6
      sizer report fw.elf --by kind,crate --top 5
      sizer report fw.elf --space ram --by symbol
      sizer report fw.elf --memory memory.x --chart memory.png
      sizer report fw.elf --format html -o size.html
    """
    view = view_of(o.rows_by(by, output_format), space.space, top, only)
    packing = packing_of(chip, packer, page_size)
    scripts = tuple(memory or ())
    source = Input(
        elf or project.WORKING_TREE,
        packing,
        image,
        link_map,
        scripts,
        dwarf=not no_dwarf,
        digests=False,
    )
    build = project.build_of(source, budget, image_name, no_build)
    with working("Measuring"):
        answer = answer_report(build, view, top, for_page=output_format is o.Format.html)
    emit(answer, output_format, output, chart)
