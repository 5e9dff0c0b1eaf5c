from sizer.cli import options as o


def command(
    elf: o.ElfArgument,
    by: o.ByOption = None,
    space: o.SpaceOption = o.Memory.flash,
    top: o.TopOption = None,
    only: o.FilterOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    image: o.BinOption = None,
    link_map: o.MapOption = None,
    no_dwarf: o.NoDwarfOption = False,
) -> None:
    """Show where one build's bytes are.

    \b
    Examples:
      sizer report fw.elf
      sizer report fw.elf --by kind,crate --top 5
      sizer report fw.elf --space ram --by symbol
      sizer report fw.elf --format html -o size.html
    """
    from msgspec.structs import replace

    from sizer.analysis.report import report
    from sizer.analysis.tally import View, cut
    from sizer.attribution.loading import Input, load
    from sizer.cli.output import Result, emit, working
    from sizer.render.rows import row_records
    from sizer.render.sizes import report_document

    view = View(o.rows_by(by, output_format), space.space, only)
    packing = o.packing_of(chip, packer, page_size)
    with working(f"Measuring {elf.name}"):
        snapshot = load(Input(elf, packing, image, link_map, dwarf=not no_dwarf, digests=False))
        found = report(snapshot, view)
    shown = replace(found, rows=cut(found.rows, top)) if top else found

    def page() -> str:
        from sizer.render.html import report_page

        return report_page(shown)

    result = Result(
        lambda: shown,
        lambda: report_document(found, top),
        lambda: row_records(shown.rows, view.by, ("bytes",)),
        page,
        found.notes,
    )
    emit(result, output_format, output)
