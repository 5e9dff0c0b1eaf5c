"""Lay out the account of a change. Diffs, proofs, the gate, the comment and the page use this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import PurePosixPath

from sizer.model.account import EXCEPTIONS, LINK_OPTION, AccountRow, Reason, Through
from sizer.model.graph import RootKind
from sizer.model.names import TASK_POOL
from sizer.model.results import Diff, Proof
from sizer.model.sizes import signed
from sizer.model.snapshot import Space
from sizer.render.document import (
    Block,
    Cell,
    Column,
    Fold,
    Heading,
    Line,
    Name,
    Paragraph,
    Part,
    Table,
    Toned,
    parts_of,
    shortened,
    symbol,
)
from sizer.render.views.rows import tone_of

REASON_WORDS = {
    Reason.PULLED_IN: "pulled in",
    Reason.FORCED: "forced",
    Reason.CHANGED: "changed",
    Reason.DROPPED: "dropped",
    Reason.PADDING: "padding",
    Reason.UNEXPLAINED: "unexplained",
}
SPACE_WORDS: dict[Space, str] = {"flash": "flash", "ram": "RAM"}
_ROOT_WORDS = {
    RootKind.ENTRY_POINT: "the entry point",
    RootKind.VECTOR_TABLE: "the vector table",
    EXCEPTIONS: "the unwind tables, for exceptions",
    LINK_OPTION: "the linker: -u, KEEP, or no --gc-sections",
}

_ASK_FOR_LINES = (
    "For source lines, both builds need debug info for your own code: -g, or debug = 1."
)
_ASK_FOR_FIELDS = "A POOL holds a task's locals. `--space ram --by symbol,field` names them."
_MAX_NAME_LENGTH = 96
_MAX_PLACE_LENGTH = 32
# Lines for the account that leads, and for the other space's.
_LINES, _OTHER_LINES = 9, 3
_ALWAYS_SHOWN = 3
_NOTABLE_SHARE, _NEARLY_ALL = 0.02, 0.9
_SHOWN_REFERENCES = 2

_Account = tuple[Space, Sequence[AccountRow]]


def accounts_of(result: Diff | Proof) -> list[_Account]:
    """The spaces in which something moved, the one that moved more first."""
    own: Space = result.space if isinstance(result, Diff) else "flash"
    return _by_size([(own, result.account), ("ram", result.ram_account)])


def _by_size(accounts: Iterable[_Account]) -> list[_Account]:
    moved = [(space, rows) for space, rows in accounts if rows]
    return sorted(moved, key=lambda entry: -abs(sum(row.bytes for row in entry[1])))


def account_blocks(result: Diff | Proof, top: int | None = None) -> list[Block]:
    blocks: list[Block] = []
    for space, rows in accounts_of(result):
        lines = _OTHER_LINES if blocks else _LINES
        blocks += (Heading(f"Why {SPACE_WORDS[space]} changed"), account_table(rows, top, lines))
        if any(row.name.endswith(TASK_POOL) for row in rows[:_ALWAYS_SHOWN]):
            blocks.append(Paragraph((Toned(_ASK_FOR_FIELDS, "faint"),), tight=True))
    if _lacks_lines(result):
        blocks.append(Paragraph((Toned(_ASK_FOR_LINES, "faint"),)))
    return blocks


def _lacks_lines(result: Diff | Proof) -> bool:
    """A library's variable has no line of the user's, even in builds that have all lines."""
    if isinstance(result, Diff) and result.space == "ram":
        evidence = result.coverage.evidence
        if 2 * (evidence.get("dwarf", 0) + evidence.get("inline", 0)) > sum(evidence.values()):
            return False
    in_code = [row for row in result.account if row.reason in (Reason.PULLED_IN, Reason.CHANGED)]
    return bool(in_code) and not any(row.at for row in (*result.account, *result.ram_account))


def no_change(diff: Diff) -> str:
    """The sentence for a diff that has no rows."""
    if diff.same_contents and not (diff.account or diff.ram_account):
        return "No change: the builds are equal, apart from any addresses and panic line numbers."
    nothing = f"Nothing in {diff.space} changed size"
    differ = diff.same_contents is False and not (diff.flash.delta or diff.ram.delta)
    return f"{nothing}, but the contents differ." if differ else f"{nothing}."


def account_table(rows: Sequence[AccountRow], top: int | None, lines: int = _LINES) -> Table:
    """Without `top`, the rows that matter in about so many lines. The figures always add up."""
    count = _notable(rows, lines) if top is None else top or len(rows)
    shown = [
        line
        for number, row in enumerate(rows[:count])
        for line in _lines(row, _references_shown(rows, number, top, lines))
    ]
    unexplained = [row for row in rows[count:] if row.reason is Reason.UNEXPLAINED]
    others = [row for row in rows[count:] if row.reason is not Reason.UNEXPLAINED]
    shown += [_remainder(rest) for rest in (others, unexplained) if rest]
    return _table(shown)


def linked_account_blocks(accounts: Mapping[Space, Sequence[AccountRow]]) -> Iterator[Block]:
    """For a page: every row with a link to its bytes, and the small ones in a fold."""
    for space, rows in _by_size(accounts.items()):
        lines = [_lines(row, _SHOWN_REFERENCES, link_to(space, n)) for n, row in enumerate(rows)]
        count = _notable(rows, _LINES)
        yield Heading(f"Why {SPACE_WORDS[space]} changed")
        yield _table(chain(*lines[:count]))
        if rest := rows[count:]:
            summary = f"{len(rest):,} smaller rows: {signed(sum(row.bytes for row in rest))}"
            yield Fold((summary,), (_table(chain(*lines[count:])),))


def link_to(space: Space, number: int) -> str:
    """What a page's address calls a row of the account."""
    return f"{space}-{number + 1}"


def _table(lines: Iterable[Line]) -> Table:
    columns = (Column("change", True), Column("reason"), Column("what"), Column("where"))
    return Table(columns, tuple(lines), titled=False)


def headline(row: AccountRow) -> tuple[Part, ...]:
    """A row in one line, such as "+8,012 B pulled in through main → snprintf (src/log.c:18)"."""
    parts: list[Part] = [f"{signed(row.bytes)} {REASON_WORDS[row.reason]}"]
    first = row.through[0] if row.through and not row.kept_by else None
    is_repeated = first and first.target == row.name and not row.operation
    if row.reason is not Reason.PADDING and not is_repeated:
        parts += (": ", row.operation or _name(row), "," if first else "")
    if first:
        parts += (" through ", *reference_ends(first))
    parts += (" (", place(row.at), ")") if row.at else ()
    return *parts, *_with_settings(row)


def place(at: str | None) -> Part:
    """A long path keeps its end, which is what tells the file."""
    if not at:
        return ""
    parts = list(PurePosixPath(at).parts)
    while len(parts) > 2 and len("/".join(parts)) > _MAX_PLACE_LENGTH:
        parts.pop(0)
    text = at if len(parts) == len(PurePosixPath(at).parts) else "/".join(("…", *parts))
    return Name(shortened(text, 2 * _MAX_PLACE_LENGTH))


def _references_shown(rows: Sequence[AccountRow], number: int, top: int | None, lines: int) -> int:
    if top is not None:
        return top or len(rows[number].through)
    if lines <= _OTHER_LINES or abs(rows[number].bytes) * 10 < abs(rows[0].bytes):
        return 0
    return 1 if number else _SHOWN_REFERENCES


def _notable(rows: Sequence[AccountRow], lines: int) -> int:
    used = 0
    for number, row in enumerate(rows):
        used += len(list(_lines(row, _references_shown(rows, number, None, lines))))
        is_small = abs(row.bytes) < abs(rows[0].bytes) * _NOTABLE_SHARE and number >= _ALWAYS_SHOWN
        # A remainder takes a line too, so the last row may as well have it.
        if number and (used >= lines or is_small) and number < len(rows) - 1:
            return number
    return len(rows)


def _lines(row: AccountRow, references: int, link: str = "") -> Iterator[Line]:
    if row.more:
        yield _remainder([row])
        return
    change = Toned(signed(row.bytes), tone_of(row.bytes))
    yield Line(
        (
            change,
            REASON_WORDS[row.reason],
            (*parts_of(_what(row, link)), *_with_settings(row)),
            place(row.at),
        )
    )
    if not references:
        return
    if row.kept_by:
        kept = "was kept" if row.reason is Reason.DROPPED else "kept"
        yield Line(("", "", (Toned(f"{kept} by ", "faint"), *root_words(row.kept_by)), ""))
        return
    written = _one_for_each_line(row.through)
    for number, through in enumerate(written[:references], 1):
        rest = len(written) - number if number == references else 0
        where = "" if through.at == row.at and number == 1 else place(through.at)
        yield Line(("", "", _reference(through, rest), where))


def _one_for_each_line(references: Sequence[Through]) -> list[Through]:
    """The first reference of a line says the most. Those to strings say too little."""
    telling = [each for each in references if not each.target.startswith('"')] or references
    firsts: dict[object, Through] = {}
    for each in telling:
        firsts.setdefault(each.at or each, each)
    return list(firsts.values())


def root_words(kept_by: str) -> tuple[Part, ...]:
    if kept_by in _ROOT_WORDS:
        return (Toned(_ROOT_WORDS[kept_by], "faint"),)
    section = kept_by.removeprefix(f"{RootKind.KEPT_SECTION} ")
    return Toned("section ", "faint"), Name(shortened(section, _MAX_NAME_LENGTH))


def _name(row: AccountRow) -> Name:
    return symbol(row.name, row.label, _MAX_NAME_LENGTH)


def _what(row: AccountRow, link: str) -> Cell:
    if row.reason is Reason.PADDING:
        return Name("alignment", link) if link else "alignment"
    name = Name(_name(row).text, link)
    more = Toned(f" and {row.count - 1:,} more" if row.count > 1 else "", "faint")
    if row.operation:
        return f"{row.operation}: ", name, more
    if row.count < 2:
        return name
    # A library is named only if it is most of the row, and its name is not there already.
    crate = row.crates[0] if row.crates else None
    is_most = crate and abs(crate.bytes) * 2 > abs(row.bytes)
    if crate and is_most and crate.name not in row.name and not row.settings:
        where = ", in " if abs(crate.bytes) >= abs(row.bytes) * _NEARLY_ALL else ", most in "
        return name, more, Toned(where, "faint"), Name(shortened(crate.name, 24))
    return name, more


def _with_settings(row: AccountRow) -> tuple[Part, ...]:
    if not row.settings:
        return ()
    return Toned(", with ", "faint"), Name(shortened(row.settings[0], _MAX_NAME_LENGTH))


def reference_ends(through: Through) -> tuple[Part, ...]:
    source = symbol(through.source, through.from_label, _MAX_NAME_LENGTH)
    target = symbol(through.target, through.to_label, _MAX_NAME_LENGTH)
    return source, Toned(" possibly → ", "warn") if through.possible else " → ", target


def _reference(through: Through, rest: int) -> Cell:
    more = Toned(f" and {rest:,} more" if rest else "", "faint")
    return Toned("through ", "faint"), *reference_ends(through), more


def _remainder(rows: Sequence[AccountRow]) -> Line:
    reasons = {row.reason for row in rows}
    reason = REASON_WORDS[rows[0].reason] if len(reasons) == 1 else ""
    more = Toned(f"… {sum(row.more or 1 for row in rows):,} more", "faint")
    return Line((signed(sum(row.bytes for row in rows)), reason, more, ""))
