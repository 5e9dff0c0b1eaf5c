"""Put the commands together. Each is the function `command` in the module of its name."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from sizer import __version__

COMMANDS = (
    "report", "diff", "why", "snapshot", "prove", "check", "init", "features", "comment", "trend",
    "stack", "advise", "history", "bisect", "ci",
)  # fmt: skip


def make_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_sizer)
    # Start-up's one lazy step: only the command that is called is imported, with what it needs.
    called = [name for name in COMMANDS if name in arguments[:1]]
    for name in called or COMMANDS:
        app.command(name)(import_module(f"sizer.cli.{name}").command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"sizer {__version__}")
        raise typer.Exit


def _sizer(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find what grew in a firmware image, who owns it, and whether it still fits.

    \b
    Examples:
      sizer diff old.elf new.elf
      sizer why new.elf serde_json
      sizer init && sizer check --base main

    Exit 0: fine. Exit 1: a budget or proof failed. Exit 2: the input or call cannot be used.
    """
