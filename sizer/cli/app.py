"""Put the commands together. Each is the function `command` in the module of its name."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from sizer import __version__

# With the first line of each one's help, so that listing the commands imports none of them.
COMMANDS = {
    "diff": "Show what grew, who owns it, and what pulled it in.",
    "report": "Show where one build's bytes are.",
    "why": "Show the chain that keeps something linked, and what cutting it frees.",
    "stack": "Show how deep the stack can get, and along which path.",
    "advise": "List what you can change to get bytes back, largest first.",
    "init": "Write a first sizer.toml from what the project holds.",
    "check": "Hold each image against its budget. Exits with 1 if a rule is broken.",
    "features": "Build with and without each Cargo feature or build option, and price it.",
    "prove": "Prove that two builds cost the same. Exits with 1 if they do not.",
    "history": "Build and measure past commits, and show where the bytes went.",
    "bisect": "Find the first commit that breaks the budget, and show its diff.",
    "trend": "Show each image's size and headroom over commits.",
    "snapshot": "Save a measurement, without secrets, to use in place of the ELF file.",
    "comment": "Post or update the pull request's comment from the JSON of `sizer check`.",
    "ci": "Run one step of a CI job.",
}


def make_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_sizer)
    # Only the command that is called is imported, with what it needs.
    words = arguments or _words_being_completed()
    called = next((word for word in words if not word.startswith("-")), None)
    for name, summary in COMMANDS.items():
        command = import_module(f"sizer.cli.{name}").command if name == called else _only_listed
        app.command(name, short_help=summary)(command)
    return app


def _only_listed() -> None:
    """Stands in for a command that is not called."""
    raise typer.BadParameter("the command must come first")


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
