"""Results for programs: JSON and CSV."""

import csv
import io
import re

import msgspec

from sizer.model.text import printable
from sizer.render.document import Records

# JSON may leave these as they are, but a terminal would act on them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]|#(?=#\\[)")


def draw_json(result: object) -> str:
    text = msgspec.json.format(msgspec.json.encode(result), indent=2).decode()
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def draw_csv(records: Records) -> str:
    out = io.StringIO()
    rows = ([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in records)
    csv.writer(out, lineterminator="\n").writerows(rows)
    return out.getvalue()


def _as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from reading a cell as a formula."""
    cell = printable(cell).replace("##[", "##\\[")
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@", "::")) else cell
