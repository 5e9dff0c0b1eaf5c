"""Results go to stdout or a file. Notes and progress go to stderr."""

import errno
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import typer

from sizer.api.answer import WIDTH, Answer, OutputFormat, for_log
from sizer.api.arguments import SizerError

_STYLES = {"good": "green", "bad": "bold red", "warn": "yellow", "faint": "dim", "strong": "bold"}
_SPINNER_DELAY_SECONDS = 1.0
_MIN_WIDTH = 60


def emit(
    answer: Answer[object],
    output_format: OutputFormat,
    output: Path | None,
    chart: Path | None = None,
    *,
    also_text: bool = False,
) -> NoReturn:
    """Give the answer, and exit as it says. With `also_text`, stdout gets text beside `output`."""
    for note in answer.notes:
        say(f"note: {note}")
    if output:
        answer.save(output_format, output)
    if not output or also_text:
        _print(answer, OutputFormat.text if output else output_format)
    if chart and answer.chart:
        answer.chart(chart)
    for error in answer.errors:
        say(f"error: {error}")
    raise typer.Exit(2 if answer.errors else 0 if answer.ok else 1)


def _print(answer: Answer[object], output_format: OutputFormat) -> None:
    if output_format is OutputFormat.text and sys.stdout.isatty():
        _print_in_colour(answer)
    else:
        write(answer.drawn(output_format, _width()))


def _width() -> int:
    """COLUMNS if it is set, or else the terminal's width, or else the usual one."""
    return max(shutil.get_terminal_size((WIDTH, 0)).columns, _MIN_WIDTH)


def write(text: str) -> None:
    """Write to stdout. A reader that has left, such as `head`, does not change the exit code."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again on its way out, and would complain there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports it as the second
            raise SizerError(f"the result cannot be written: {error.strerror}") from None


def _print_in_colour(answer: Answer[object]) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, color_system=None if os.environ.get("NO_COLOR") else "auto")
    for line in answer.toned_lines(_width()):
        runs = ((text, _STYLES.get(tone, "")) for text, tone in line)
        console.print(Text.assemble(*runs), soft_wrap=True)


def say(message: str) -> None:
    """Print a note or an error on stderr."""
    first, *rest = message.split("\n  ")
    lines = [for_log(line) for line in (first, *rest)]
    with suppress(OSError):
        print("\n  ".join(lines), file=sys.stderr, flush=True)


@contextmanager
def working(message: str) -> Iterator[None]:
    """On a terminal, show a spinner once the work has taken a second."""
    if not sys.stderr.isatty():
        yield
        return
    with ExitStack() as stack:

        def show() -> None:
            from rich.console import Console
            from rich.text import Text

            stack.enter_context(Console(stderr=True).status(Text(for_log(message))))

        timer = threading.Timer(_SPINNER_DELAY_SECONDS, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
