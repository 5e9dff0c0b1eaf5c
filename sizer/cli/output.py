"""Results go to stdout or a file. Notes and progress go to stderr."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sizer.cli.options import Format
from sizer.files import write_atomic
from sizer.model.errors import SizerError
from sizer.render.document import Document, Records, printable
from sizer.render.text import WIDTH, draw_runs, draw_text, log_safe

_STYLES = {"good": "green", "bad": "bold red", "warn": "yellow", "faint": "dim", "strong": "bold"}
_PATIENCE = 1.0


@dataclass(frozen=True)
class Result:
    """One result in each of its forms. Only the form that is asked for is made."""

    data: Callable[[], object]
    document: Callable[[], Document]
    records: Callable[[], Records]
    page: Callable[[], str] | None = None
    notes: Iterable[str] = ()


def emit(result: Result, output_format: Format, output: Path | None) -> None:
    for note in result.notes:
        say(f"note: {note}")
    if output:
        write_atomic(output, _drawn(result, output_format).encode(errors="backslashreplace"))
    elif output_format is Format.text and sys.stdout.isatty():
        _print_in_colour(result.document())
    else:
        write(_drawn(result, output_format))


def _drawn(result: Result, output_format: Format) -> str:
    if output_format is Format.text:
        return draw_text(result.document())
    if output_format is Format.markdown:
        from sizer.render.markdown import draw_markdown

        return draw_markdown(result.document())
    if output_format is Format.html:
        if result.page is None:
            raise SizerError("only report, diff and check can make HTML", "Try --format markdown.")
        return result.page()
    from sizer.render.data import draw_csv, draw_json

    return draw_json(result.data()) if output_format is Format.json else draw_csv(result.records())


def write(text: str) -> None:
    """Write to stdout. A reader that has left, such as `head`, does not change the exit code."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again on its way out, and would complain there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise SizerError(f"the result cannot be written: {error.strerror}") from None


def _print_in_colour(document: Document) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, color_system=None if os.environ.get("NO_COLOR") else "auto")
    for line in draw_runs(document, max(console.width, 60) if console.is_terminal else WIDTH):
        runs = ((text, _STYLES.get(tone, "")) for text, tone in line)
        console.print(Text.assemble(*runs), soft_wrap=True)


def say(message: str) -> None:
    """Print a note or an error on stderr."""
    first, *rest = message.split("\n  ")
    lines = [log_safe(printable(line)) for line in (first, *rest)]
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

            stack.enter_context(Console(stderr=True).status(Text(printable(message))))

        timer = threading.Timer(_PATIENCE, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
