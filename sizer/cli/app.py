"""sizer as a process: its commands, its signals and streams, and the exit code of a failure.

Exit 1 says that a rule is broken, so no failure of sizer or of the system may end in it.
"""

import io
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Annotated, NoReturn

import typer

from sizer import __version__
from sizer.api.arguments import SizerError, one_command
from sizer.cli import analyses, gate, series
from sizer.cli.options import with_groups_expanded
from sizer.cli.output import say

UNUSABLE, INTERRUPTED = 2, 130
_STDOUT, _STDERR = 1, 2
# A cancelled CI job and a closed terminal must clean up as Ctrl-C does.
_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]

COMMANDS: dict[str, Callable[..., None]] = {
    "diff": analyses.diff,
    "report": analyses.report,
    "why": analyses.why,
    "stack": analyses.stack,
    "advise": analyses.advise,
    "init": gate.init,
    "check": gate.check,
    "features": series.features,
    "prove": analyses.prove,
    "history": series.history,
    "bisect": series.bisect,
    "trend": series.trend,
    "snapshot": analyses.snapshot,
    "comment": gate.comment,
    "ci": gate.ci,
}


def make_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_sizer)
    # typer takes long to read options, so it gets only the command that is called, if one is.
    called = [name for name in arguments[:1] if name in COMMANDS]
    for name in called or COMMANDS:
        command = COMMANDS[name]
        summary = (command.__doc__ or "").partition("\n")[0]
        app.command(name, short_help=summary)(with_groups_expanded(command))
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
      sizer diff old.elf new.elf               what grew
      sizer report fw.elf --memory memory.x    whether it fits
      sizer stack fw.elf                       whether the stack holds
      sizer advise fw.elf                      how to get bytes back
      sizer init && sizer check --base main    the gate for a pull request

    Exit 0: fine. Exit 1: a budget or proof failed. Exit 2: the input or call cannot be used.
    """


@contextmanager
def as_process() -> Iterator[None]:
    _prepare_streams()
    for stop_signal in _STOP_SIGNALS:
        if signal.getsignal(stop_signal) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(stop_signal, _interrupt)
    try:
        with one_command():
            yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except SystemExit as stop:
        # typer and rich exit with 1 when the reader of stdout has left.
        if stop.code == 1 and isinstance(stop.__context__, OSError):
            _fail(_from_system(stop.__context__))
        raise
    except SizerError as error:
        _fail(error)
    except MemoryError:
        _fail(SizerError("there is not enough memory for this input", "Try --no-dwarf."))
    except OSError as error:
        _fail(_from_system(error))
    except Exception as error:
        with suppress(OSError):
            traceback.print_exc()
        _fail(
            SizerError(f"sizer has a fault: {error!r}", "Please report it, with the lines above.")
        )
    finally:
        _drop_unwritten()


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A CI runner sends one signal after another, and the next must not stop the clean-up."""
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)
    raise KeyboardInterrupt


def _prepare_streams() -> None:
    """A closed descriptor's number would go to the next file that is opened."""
    if sys.stdout is None:
        sys.stdout = _null_stream(_STDOUT, os.O_RDONLY)  # writing fails, and is reported
    if sys.stderr is None:
        sys.stderr = _null_stream(_STDERR, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # The same bytes on every system. Windows would turn a CSV's \r\n into \r\r\n.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def _null_stream(descriptor: int, flags: int) -> io.TextIOWrapper:
    os.dup2(os.open(os.devnull, flags), descriptor)
    os.set_inheritable(descriptor, True)
    return io.TextIOWrapper(io.FileIO(descriptor, "w", closefd=False), encoding="utf-8")


def _drop_unwritten() -> None:
    """Python flushes on its way out, and would change the exit code if that failed."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _from_system(error: OSError) -> SizerError:
    subject = f"{error.filename} cannot be used" if error.filename else "the system refused"
    return SizerError(f"{subject}: {error.strerror or error}")


def _fail(error: SizerError) -> NoReturn:
    say(f"error: {error}")
    sys.exit(UNUSABLE)
