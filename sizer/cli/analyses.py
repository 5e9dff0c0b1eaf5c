"""The commands that look at one build or two."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from sizer import api
from sizer.api.arguments import Level, SizerError, Space
from sizer.cli import options as o
from sizer.cli.options import argument, flag, option
from sizer.cli.output import say, working


def diff(
    base: o.BaseArgument,
    head: o.HeadArgument = None,
    *,
    rows: o.Rows,
    only: o.FilterOption = None,
    code: Annotated[
        str | None, option("--code", "NAME", "Show this function's instructions instead.")
    ] = None,
    output: o.ChartOutput,
    measuring: o.MeasuringWithMemory,
    base_bin: Annotated[
        Path | None, option("--base-bin", "FILE", "The image of BASE; --bin is HEAD's.")
    ] = None,
    base_map: o.BaseMapOption = None,
    project: o.ProjectOptions,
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
    if code is not None and (rows.by or only or output.chart):
        raise typer.BadParameter("it cannot go with --by, --filter or --chart", param_hint="--code")
    view = rows.view(output, only)
    after = measuring.input(head, digests=code is not None)
    pair = project.pair(replace(after, path=base, bin=base_bin, map=base_map), after)
    with working("Comparing"):
        answer = (
            api.diff.answer_diff(*pair, view, rows.top, output.is_page)
            if code is None
            else api.diff.answer_code(*pair, code, rows.top)
        )
    output.emit(answer)


def report(
    elf: o.ElfArgument = None,
    *,
    rows: o.Rows,
    only: o.FilterOption = None,
    output: o.ChartOutput,
    measuring: o.MeasuringWithMemory,
    project: o.ProjectOptions,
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
    view = rows.view(output, only)
    build = project.build(measuring.input(elf))
    with working("Measuring"):
        answer = api.report.answer_report(build, view, rows.top, output.is_page)
    output.emit(answer)


def why(
    words: Annotated[
        list[str],
        argument(
            "[ELF] NAME...",
            "An ELF file or a snapshot (default: the image of sizer.toml), and then symbols, "
            "crates, groups, patterns or parts of names.",
        ),
    ],
    *,
    space: Annotated[
        Space | None,
        typer.Option(
            "--space",
            case_sensitive=False,
            help="What the sizes are in. Without it: flash, but RAM for what lives there.",
        ),
    ] = None,
    top: o.TopOption = None,
    output: o.Output,
    chip: o.ChipOption = None,
    link_map: o.MapOption = None,
    no_dwarf: o.NoDwarfOption = False,
    project: o.ProjectOptions,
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
    if not _is_meant_as_file(elf, project.budget):
        elf, names = o.WORKING_TREE, words
    if not names:
        raise typer.BadParameter(f"give a name too, as in: sizer why {elf} main", param_hint="NAME")
    build = project.build(o.Measuring(chip, link_map=link_map, no_dwarf=no_dwarf).input(elf))
    with working("Measuring"):
        answer = api.why.answer_why(build, names, space, top)
    output.emit(answer)


def _is_meant_as_file(first: Path, budget: Path | None) -> bool:
    """A mistyped path should be reported as missing, and not start a build."""
    if api.builds.is_file(first) or first.suffix in (".elf", ".json") or len(first.parts) > 1:
        return True
    return not (budget or api.project.has_budget_file())


def stack(
    elf: o.ElfArgument = None,
    *,
    entries: Annotated[
        list[str] | None,
        option("--entry", "NAME", "Show this function's path and locals. Repeat it."),
    ] = None,
    top: o.TopOption = None,
    output: o.Output,
    memory: o.MemoryOption = None,
    no_dwarf: o.NoDwarfOption = False,
    project: o.ProjectOptions,
) -> None:
    """Show how deep the stack can get, and along which path.

    \b
    Examples:
      sizer stack fw.elf
      sizer stack fw.elf --entry uart::on_byte
      sizer stack fw.elf --budget sizer.toml    with the holes that the budget closes
    """
    build = project.build(o.MeasuringWithMemory(no_dwarf=no_dwarf, memory=memory).input(elf))
    image = project.stated_about(elf)
    settings, groups = (image.stack, image.groups) if image else (api.stack.StackSettings(), None)
    with working("Measuring"):
        answer = api.stack.answer_stack(build, settings, entries or (), top, groups)
    output.emit(answer)


def advise(
    elf: o.ElfArgument = None,
    *,
    need: Annotated[
        str | None, option("--need", "SIZE", "Pick savings that give this much, as 40K.")
    ] = None,
    try_settings: Annotated[
        bool, flag("--try", "Build the project again with each setting that it lacks.")
    ] = False,
    patch: Annotated[
        Path | None, option("--patch", "FILE", "With --try, write the plan's settings as a patch.")
    ] = None,
    space: o.SpaceOption = "flash",
    top: o.TopOption = None,
    output: o.Output,
    measuring: o.Measuring,
    project: o.ProjectOptions,
) -> None:
    """List what you can change to get bytes back, largest first.

    \b
    Examples:
      sizer advise fw.elf
      sizer advise fw.elf --need 40K
      sizer advise --image c6 --space ram
      sizer advise --try --need 8K --patch smaller.patch
    """
    goal, source = api.advise.goal_of(need), measuring.input(elf)
    if try_settings:
        if elf or project.no_build:
            raise SizerError(
                f"--try builds the project, so it cannot take {elf or '--no-build'}",
                "Leave that out, and run it in a project that has a sizer.toml with a build.",
            )
        answer = api.advise.answer_trials(project.open(), source, goal, space, top, patch)
    elif patch:
        raise SizerError("--patch holds only settings that were measured", "Add --try.")
    else:
        build, image = project.build(source), project.stated_about(elf)
        with working("Measuring"):
            answer = api.advise.answer_advise(build, goal, space, top, image)
    output.emit(answer)


def prove(
    base: o.BaseArgument,
    head: o.HeadArgument = None,
    *,
    level: Annotated[
        Level,
        typer.Option(
            "--level",
            case_sensitive=False,
            help="size: the image and every section are the same size. symbols: also every "
            "symbol and table. bytes: also every loaded byte, apart from stamps. code: the same "
            "instructions and data, wherever they lie.",
        ),
    ] = "symbols",
    stamps: Annotated[
        list[str] | None,
        option("--stamp", "NAME", "A symbol whose contents may differ. Repeatable."),
    ] = None,
    top: o.TopOption = None,
    output: o.Output,
    measuring: o.Measuring,
    base_map: o.BaseMapOption = None,
    project: o.ProjectOptions,
) -> None:
    """Prove that two builds cost the same. Exits with 1 if they do not.

    \b
    Examples:
      sizer prove main.elf feature-off.elf
      sizer prove main --level code
      sizer prove main.elf feature-off.elf --level bytes --stamp BUILD_TIME --format markdown
    """
    after = measuring.input(head, digests=True)
    pair = project.pair(replace(after, path=base, map=base_map), after)
    with working("Comparing"):
        answer = api.prove.answer_prove(*pair, level, stamps or (), top)
    output.emit(answer)


def snapshot(
    elf: Annotated[Path, argument("ELF", "An ELF file or a snapshot.")],
    output: Annotated[Path, option("--output -o", "FILE", "Where to save it.")],
    *,
    commit: Annotated[
        str | None, option("--commit", "REF", "The commit that was built, such as HEAD.")
    ] = None,
    features: Annotated[
        str | None, option("--features", "NAMES", "The Cargo features that were on.")
    ] = None,
    measuring: o.MeasuringWithMemory,
    code: o.CodeOption = False,
) -> None:
    """Save a measurement, without secrets, to use in place of the ELF file.

    \b
    Examples:
      sizer snapshot fw.elf -o baseline/c6.json
      sizer snapshot fw.elf -o c6.json --commit HEAD --features wifi,ota
    """
    source = measuring.input(elf, digests=True)
    with working(f"Measuring {elf.name}"):
        notes = api.builds.save_snapshot(source, output, commit, features, code)
    for note in notes:
        say(f"note: {note}")
