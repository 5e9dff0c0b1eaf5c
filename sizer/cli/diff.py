from sizer.api.arguments import packing_of, view_of
from sizer.api.builds import Input
from sizer.api.diff import answer_diff
from sizer.cli import options as o
from sizer.cli.output import emit, working


def command(
    base: o.BaseArgument,
    head: o.HeadArgument,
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
    base_image: o.BaseBinOption = None,
    link_map: o.MapOption = None,
    base_map: o.BaseMapOption = None,
    no_dwarf: o.NoDwarfOption = False,
) -> None:
    """Show what grew, who owns it, and what pulled it in.

    \b
    Examples:
      sizer diff old.elf new.elf
      sizer diff old.elf new.elf --by kind,crate
      sizer diff baseline.json new.elf --chip esp32c6 --format markdown
      sizer diff old.elf new.elf --base-map old.map --map new.map
    """
    view = view_of(o.rows_by(by, output_format), space.space, top, only)
    packing = packing_of(chip, packer, page_size)
    before = Input(base, packing, base_image, base_map, dwarf=not no_dwarf, digests=False)
    after = Input(head, packing, image, link_map, dwarf=not no_dwarf, digests=False)
    with working(f"Comparing {base.name} with {head.name}"):
        answer = answer_diff(before, after, view, top)
    emit(answer, output_format, output, chart)
