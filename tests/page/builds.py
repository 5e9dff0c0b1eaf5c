"""The commands whose pages the tests share, and how to read them."""

import re
from functools import cache

import sizer
from tests.builds import built, under
from tests.paths import elf

REPORT = ("report", elf("c6-leak"))
LEAK = ("diff", elf("c6-base"), elf("c6-leak"))


def figures(text):
    return [int(figure.replace(",", "")) for figure in re.findall(r"([+-]?[\d,]+) B\b", text)]


@cache
def table():
    """What the page calls the table that the leak keeps linked."""
    rows = under(sizer.report(built("c6-leak"), by="crate,symbol").rows, "opcodes")
    (row,) = (row for row in rows if row.bytes == 1200)
    return row.label or row.name
