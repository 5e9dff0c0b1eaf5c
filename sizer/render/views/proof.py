"""Lay out a zero-delta proof: a record to paste into a PR, or the residue."""

from collections import defaultdict
from collections.abc import Iterator

from sizer.model.results import Proof, Residue
from sizer.model.sizes import signed
from sizer.render.document import (
    Block,
    Column,
    Document,
    Line,
    Name,
    Paragraph,
    Records,
    Table,
    Toned,
    symbol,
)
from sizer.render.views.account import account_blocks
from sizer.render.views.rows import tone_of
from sizer.render.views.sizes import build_label, change_line, totals_table

_SHOWN = 8
_LONGEST_NAME = 60


def _hash_line(sha256: str) -> list[Line]:
    """A snapshot without code has no hash."""
    return [Line(("", ("sha256 ", Name(sha256))))] if sha256 else []


def proof_document(proof: Proof, top: int | None = None) -> Document:
    is_undecided = proof.residue and all(row.change == "undecided" for row in proof.residue)
    failure = "Not proved" if is_undecided and proof.level == "code" else "Not zero delta"
    verdict = Toned("Zero delta proved", "good") if proof.ok else Toned(failure, "bad")
    record = [
        Line(("base", build_label(proof.base))),
        *_hash_line(proof.base_sha256),
        Line(("head", build_label(proof.head))),
        *_hash_line(proof.head_sha256),
        Line(("level", proof.level)),
        Line(("masked", Name(", ".join(proof.masked)) if proof.masked else "nothing")),
    ]
    totals = [change_line("flash", proof.flash), change_line("ram", proof.ram)]
    totals += [change_line("image", proof.image)] if proof.image else []
    blocks: list[Block] = [
        Paragraph((verdict, f" at the {proof.level} level. {proof.summary}")),
        Table((Column(""), Column("")), tuple(record), titled=False),
        totals_table(totals),
    ]
    blocks += account_blocks(proof, top)
    for title, rows in (("residue", proof.residue), ("relaxed", proof.relaxed)):
        if rows:
            columns = (Column(title), Column("section"), Column(""), Column("change", True))
            blocks.append(Table(columns, tuple(_residue_lines(rows, top))))
    return Document("Zero-delta proof", (*blocks, *_details(proof, top)))


def _residue_lines(residue: tuple[Residue, ...], top: int | None) -> Iterator[Line]:
    by_crate = defaultdict(list)
    for row in residue:
        by_crate[row.crate].append(row)
    limit = _SHOWN if top is None else top or len(residue)
    for crate, rows in sorted(by_crate.items(), key=lambda entry: -abs(_delta(entry[1]))):
        yield Line((Name(crate), "", "", Toned(signed(_delta(rows)), tone_of(_delta(rows)))))
        # What was edited says more than all that merely moved because of it.
        rows.sort(key=lambda row: row.change == "addresses")
        for row in rows[:limit]:
            yield Line((symbol(row.name), Name(row.section), row.change, signed(_delta([row]))), 1)
        if rest := rows[limit:]:
            yield Line((Toned(f"… {len(rest):,} more", "faint"), "", "", signed(_delta(rest))), 1)


def _details(proof: Proof, top: int | None) -> Iterator[Block]:
    """Where in each item the first difference lies."""
    rows = [row for row in proof.residue if row.detail]
    shown = rows[: _SHOWN if top is None else top or len(rows)]
    for row in shown:
        name = symbol(row.name, length=_LONGEST_NAME)
        yield Paragraph((name, f" {row.detail}"), depth=1, tight=row is not shown[0])


def _delta(rows: list[Residue]) -> int:
    return sum(row.head - row.base for row in rows)


def proof_records(proof: Proof) -> Records:
    listed = (*proof.residue, *proof.relaxed)
    rows = ((r.crate, r.name, r.section, r.change, r.base, r.head) for r in listed)
    return [("crate", "symbol", "section", "change", "base", "head"), *rows]
