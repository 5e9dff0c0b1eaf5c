"""The account of a change. A click on a row shows its bytes in the explorer."""

from collections.abc import Iterator, Mapping, Sequence

from sizer.model.account import AccountRow, Reason, Through
from sizer.model.sizes import signed
from sizer.model.snapshot import Space
from sizer.render.document import Name, Toned, symbol
from sizer.render.html.markup import Content, Html, element, fold
from sizer.render.views.account import REASON_WORDS, SPACE_WORDS, place, root_words
from sizer.render.views.rows import tone_of

_LONGEST_NAME = 120
_MOST_SHOWN, _ALWAYS_SHOWN = 5, 2
_NOTABLE_SHARE = 0.02
_SHOWN_REFERENCES = 2


def cause_key(space: Space, number: int) -> str:
    """What the address calls a row of the account."""
    return f"{space}-{number + 1}"


def account_sections(accounts: Mapping[Space, Sequence[AccountRow]]) -> Iterator[Html]:
    """The space that moved more comes first."""
    moved = [(space, rows) for space, rows in accounts.items() if rows]
    for space, rows in sorted(moved, key=lambda entry: -abs(_total(entry[1]))):
        entries = [_entry(cause_key(space, number), row) for number, row in enumerate(rows)]
        count = _notable(rows)
        yield element("h3", f"Why {SPACE_WORDS[space]} changed")
        yield element("ul", entries[:count], class_="ledger")
        if rest := rows[count:]:
            summary = f"{len(rest):,} smaller rows: {signed(_total(rest))}"
            yield fold(summary, element("ul", entries[count:], class_="ledger"), class_="further")


def _total(rows: Sequence[AccountRow]) -> int:
    return sum(row.bytes for row in rows)


def _notable(rows: Sequence[AccountRow]) -> int:
    """A fold takes a line too, so it never holds just one row."""
    least = abs(rows[0].bytes) * _NOTABLE_SHARE
    count = max(sum(abs(row.bytes) >= least for row in rows[:_MOST_SHOWN]), _ALWAYS_SHOWN)
    return count + 1 if count + 1 == len(rows) else count


def _entry(key: str, row: AccountRow) -> Html:
    name = (
        "alignment" if row.reason is Reason.PADDING else symbol(row.name, row.label, _LONGEST_NAME)
    )
    more = f" and {row.count - 1:,} more" if row.count > 1 else ""
    headline = element(
        "p",
        element("span", REASON_WORDS[row.reason], class_="tag"),
        element("button", name, more, type="button", class_="link", data_cause=key),
        _at(row.at),
    )
    because = (element("p", line, class_="because") for line in _because(row))
    amount = element("span", Toned(signed(row.bytes), tone_of(row.bytes)), class_="amount")
    return element("li", amount, element("div", headline, because))


def _because(row: AccountRow) -> Iterator[Content]:
    if row.kept_by:
        yield (
            "was kept by " if row.reason is Reason.DROPPED else "kept by ",
            root_words(row.kept_by),
        )
    written = [each for each in row.through if not each.target.startswith('"')] or row.through
    lines = [_reference(through, row) for through in written]
    yield from lines[:_SHOWN_REFERENCES]
    if rest := len(lines[_SHOWN_REFERENCES:]):
        yield f"and {rest:,} more"


def _reference(through: Through, row: AccountRow) -> Content:
    source = symbol(through.source, through.from_label, _LONGEST_NAME)
    target = symbol(through.target, through.to_label, _LONGEST_NAME)
    return "through ", source, " → ", target, _at(through.at if through.at != row.at else None)


def _at(at: str | None) -> Content:
    shown = place(at)
    if not isinstance(shown, Name):
        return ""
    return Toned(" at ", "faint"), element("code", shown.text, class_="place", title=at or "")
