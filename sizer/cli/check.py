from pathlib import Path
from typing import Annotated

import typer

from sizer.api.arguments import SizerError
from sizer.api.check import answer_check
from sizer.cli import options as o
from sizer.cli.output import emit, say


def command(
    budget_file: Annotated[
        Path,
        typer.Argument(metavar="[BUDGET_FILE]", help="Default: sizer.toml.", show_default=False),
    ] = Path("sizer.toml"),
    base: Annotated[
        str | None,
        typer.Option(
            "--base",
            metavar="DIR|GIT_REF",
            help="Compare with a folder of snapshots, or with the commit where HEAD left this ref.",
        ),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option("--image", metavar="NAME", help="Check only this image. Repeatable."),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option("--save", metavar="DIR", help="Save each image's snapshot as DIR/NAME.json."),
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option(
            "--cache",
            metavar="DIR",
            help="Where snapshots of commits are kept. Default: .sizer/cache by the budget file.",
        ),
    ] = None,
    code: o.CodeOption = False,
    no_build: Annotated[
        bool,
        typer.Option("--no-build", help="Take head's files as they are. A base is still built."),
    ] = False,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
) -> None:
    """Hold each image against its budget. Exits with 1 if a rule is broken.

    \b
    Examples:
      sizer check
      sizer check --base main
      sizer check firmware/sizer.toml --image c6 --save snapshots
      sizer check --base snapshots --format json -o report.json
    """
    if base is not None and not base.strip():
        raise SizerError("--base is empty", "Give a folder of snapshots or a git ref.")
    answer = answer_check(
        budget_file,
        base=base,
        images=images or (),
        save=save,
        save_code=code,
        build=not no_build,
        cache=cache,
        top=top,
        progress=say,
        for_page=output_format is o.Format.html,
    )
    emit(answer, output_format, output, chart, also_text=True)
