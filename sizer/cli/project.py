"""Options for a project with a budget file, where a command needs no ELF path."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sizer.api.builds import Build, Input
from sizer.cli.output import say

if TYPE_CHECKING:
    from sizer.api.project import Project

ElfArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[ELF]",
        help="An ELF file or a snapshot. Default: build the image of sizer.toml.",
        show_default=False,
    ),
]
BudgetOption = Annotated[
    Path | None,
    typer.Option(
        "--budget", metavar="FILE", help="The budget file. Default: the nearest sizer.toml."
    ),
]
ImageOption = Annotated[
    str | None,
    typer.Option("--image", metavar="NAME", help="The budget's image, if it has several."),
]
NoBuildOption = Annotated[
    bool, typer.Option("--no-build", help="Take the budget's files as they are.")
]

# In an Input, the path of a build that the project will give.
WORKING_TREE = Path()


def project_of(budget: Path | None, image: str | None, no_build: bool = False) -> "Project":
    # The code that builds is slow to import, and a command that is given files needs none of it.
    from sizer.api.project import Project

    return Project(budget, image, say, build=not no_build)


def has_budget_file() -> bool:
    from sizer.api.project import has_budget_file

    return has_budget_file()


def build_of(source: Input, budget: Path | None, image: str | None, no_build: bool) -> Build:
    """`source` itself, or the project's image if its path is WORKING_TREE."""
    if source.path is not WORKING_TREE:
        return source
    return project_of(budget, image, no_build).working_tree(source)
