from typing import Annotated

import typer

from sizer.api.arguments import view_of
from sizer.api.history import answer_bisect
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit


def command(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A commit from before the growth.")],
    bad: Annotated[str, typer.Argument(metavar="[BAD]", help="One from after it.")] = "HEAD",
    growth: Annotated[
        str | None,
        typer.Option(
            "--growth",
            metavar="SIZE",
            help="Find this much growth since GOOD, not a broken budget.",
        ),
    ] = None,
    budget: project.BudgetOption = None,
    image_name: project.ImageOption = None,
    by: o.ByOption = None,
    space: o.SpaceOption = o.Memory.flash,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
) -> None:
    """Find the first commit that breaks the budget, and show its diff.

    \b
    Examples:
      sizer bisect v1.0
      sizer bisect v1.0 main --growth 8K
      sizer bisect HEAD~50 --growth 1K --space ram
    """
    view = view_of(o.rows_by(by, output_format), space.space, top, None)
    answer = answer_bisect(project.project_of(budget, image_name), good, bad, growth, view, top)
    emit(answer, output_format, output)
