"""Results to draw, for the tests of charts and pages."""

from functools import cache

from msgspec.structs import replace

from sizer.analysis.diff import diff
from sizer.analysis.tally import ranked
from sizer.model.results import Change, DiffRow
from sizer.model.verdict import ImageVerdict
from sizer.model.view import View
from sizer.store.loading import Input, load
from tests.paths import elf

HOSTILE = (
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=alert(1)>",
    "<!--<script>",
    r"$\frac{a$ & \"b\"",
    "two\nlines\x00\u202e",
    "日本語",
    "##[error]x",
    "w" * 5000,
)


@cache
def snapshot(name):
    return load(Input(elf(name)))


@cache
def leak(*by):
    return diff(snapshot("c6-base"), snapshot("c6-leak"), View(by))


def diff_with(deltas, **fields):
    """A diff by crate in which each name changes by so many bytes."""
    rows = ranked(DiffRow(name, 10**6, 10**6 + d, d, ()) for name, d in deltas.items())
    flash = Change.between(10**8, 10**8 + sum(deltas.values()))
    return replace(leak("crate"), **{"rows": rows, "flash": flash, "account": ()} | fields)


def image(name, size, capacity, **fields):
    headroom = capacity - size if size and capacity else None
    fields = {"ok": (headroom or 0) >= 0, "rules": ()} | fields
    return ImageVerdict(name=name, image=size, capacity=capacity, headroom=headroom, **fields)
