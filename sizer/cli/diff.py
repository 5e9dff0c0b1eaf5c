from sizer.cli import options as o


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
    from sizer.analysis.diff import cut_diff
    from sizer.analysis.tally import View
    from sizer.attribution.loading import Input
    from sizer.cli.compare import compare
    from sizer.cli.head_start import call
    from sizer.cli.output import Result, emit, working
    from sizer.render.rows import row_records
    from sizer.render.sizes import diff_document

    view = View(o.rows_by(by, output_format), space.space, only)
    views = [view]
    if chart:
        from sizer.render.charts import require_chart_path, save_diff_chart

        require_chart_path(chart)
        views.append(View(("crate",), view.space, only))
    packing = o.packing_of(chip, packer, page_size)
    before = Input(base, packing, base_image, base_map, dwarf=not no_dwarf, digests=False)
    after = Input(head, packing, image, link_map, dwarf=not no_dwarf, digests=False)
    with working(f"Comparing {base.name} with {head.name}"):
        found, *by_crate = call(compare, before, after, views)
        if chart:
            save_diff_chart(by_crate[0], chart)
    shown = cut_diff(found, top)

    def page() -> str:
        from sizer.render.html import diff_page

        return diff_page(shown)

    result = Result(
        lambda: shown,
        lambda: diff_document(found, top),
        lambda: row_records(shown.rows, view.by, ("base", "head", "delta")),
        page,
        found.notes,
    )
    emit(result, output_format, output)
