"""Put the commands together. Each is the function `command` in the module of its name."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from sizer import __version__

COMMANDS = (
    "diff", "report", "why", "stack", "advise", "init", "check", "features", "prove",
    "history", "bisect", "trend", "snapshot", "comment", "ci",
)  # fmt: skip


def make_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_sizer)
    # Start-up's one lazy step: only the command that is called is imported, with what it needs.
    first = (arguments or _words_being_completed())[:1]
    called = [name for name in COMMANDS if name in first]
    for name in called or COMMANDS:
        command = import_module(f"sizer.cli.{name}").command
        # Left to itself, typer cuts a long summary short in the list of commands.
        summary = (command.__doc__ or "").partition("\n")[0]
        app.command(name, short_help=summary)(command)
    return app


def _words_being_completed() -> Sequence[str]:
    """The arguments typed so far, when a shell calls sizer for a Tab. Bash has its own variable."""
    if "_SIZER_COMPLETE" not in os.environ:
        return ()
    line = os.environ.get("_TYPER_COMPLETE_ARGS") or os.environ.get("COMP_WORDS", "")
    return line.split()[1:]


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
      sizer diff old.elf new.elf               what grew
      sizer report fw.elf --memory memory.x    whether it fits
      sizer stack fw.elf                       whether the stack holds
      sizer advise fw.elf                      how to get bytes back
      sizer init && sizer check --base main    the gate for a pull request

    Exit 0: fine. Exit 1: a budget or proof failed. Exit 2: the input or call cannot be used.
    """
