from pathlib import Path
from typing import Annotated, Literal

import typer

from sizer.api.history import answer_history
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit, say


def command(
    commits: Annotated[
        str, typer.Argument(metavar="RANGE", help="Such as v1.0..main. Both ends are measured.")
    ],
    budget: project.BudgetOption = None,
    images: Annotated[
        list[str] | None,
        typer.Option("--image", metavar="NAME", help="Only this image. Repeatable."),
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option("--cache", metavar="DIR", help="Where snapshots are kept, as for check."),
    ] = None,
    output_format: Annotated[
        Literal["text", "json", "markdown", "csv"],
        typer.Option("--format", "-f", case_sensitive=False),
    ] = "text",
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
) -> None:
    """Build and measure past commits, and show where the bytes went.

    It follows first parents. Commits that are in the cache are not built again, so a run that
    was stopped goes on where it was.

    \b
    Examples:
      sizer history HEAD~20..HEAD
      sizer history v1.0..main --image c6 --chart trend.png
    """
    answer = answer_history(commits, budget, images or (), cache, say)
    emit(answer, o.Format(output_format), output, chart)
