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
    from msgspec.structs import replace

    from sizer.analysis.diff import diff_of
    from sizer.analysis.matching import match
    from sizer.analysis.tally import View, cut
    from sizer.attribution.loading import Input
    from sizer.attribution.pair import load_pair
    from sizer.cli.output import Result, emit, working
    from sizer.render.rows import row_records
    from sizer.render.sizes import diff_document

    view = View(o.rows_by(by, output_format), space.space, only)
    packing = o.packing_of(chip, packer, page_size)
    before = Input(base, packing, base_image, base_map, dwarf=not no_dwarf, digests=False)
    after = Input(head, packing, image, link_map, dwarf=not no_dwarf, digests=False)
    with working(f"Comparing {base.name} with {head.name}"):
        matching = match(*load_pair(before, after))
        found = diff_of(matching, view)
        if chart:
            from sizer.render.charts import save_diff_chart

            save_diff_chart(diff_of(matching, View(("crate",), view.space, only)), chart)
    shown = replace(found, rows=cut(found.rows, top), causes=found.causes[:top]) if top else found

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
