"""What a command found, in each of the forms that it can be given in."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from sizer.files import write_atomic
from sizer.model.errors import SizerError
from sizer.model.text import printable
from sizer.render.charts import require_chart_path
from sizer.render.document import Document, Records
from sizer.render.formats.data import draw_csv, draw_json
from sizer.render.formats.markdown import draw_markdown
from sizer.render.formats.text import WIDTH, Run, draw_runs, draw_text, log_safe

__all__ = ["WIDTH", "Answer", "OutputFormat", "for_log", "require_chart_path", "to_json"]

Data = TypeVar("Data", covariant=True)


class OutputFormat(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    csv = "csv"
    html = "html"


class Answer(Struct, Generic[Data], frozen=True, kw_only=True):
    """Only the form that is asked for is made."""

    data: Data  # what the public function returns, and JSON shows
    document: Callable[[], Document]
    records: Callable[[], Records]
    page: Callable[[], str] | None = None
    chart: Callable[[Path], None] | None = None
    notes: Sequence[str] = ()
    ok: bool = True  # false if a budget or a proof failed
    errors: Sequence[str] = ()  # the parts of the work that could not be done

    def drawn(self, output_format: OutputFormat, width: int = WIDTH) -> str:
        if output_format is OutputFormat.text:
            return draw_text(self.document(), width)
        if output_format is OutputFormat.markdown:
            return draw_markdown(self.document())
        if output_format is OutputFormat.json:
            return draw_json(self.data)
        if output_format is OutputFormat.csv:
            return draw_csv(self.records())
        if self.page is None:
            raise SizerError("only report, diff and check can make HTML", "Try --format markdown.")
        return self.page()

    def toned_lines(self, width: int) -> list[list[Run]]:
        return draw_runs(self.document(), width)

    def save(self, output_format: OutputFormat, path: Path) -> None:
        write_atomic(path, self.drawn(output_format).encode(errors="backslashreplace"))


def to_json(result: object) -> str:
    """What the command prints with `--format json`."""
    return draw_json(result)


def for_log(line: str) -> str:
    """The line with nothing in it that a terminal or a CI runner would act on."""
    return log_safe(printable(line))
