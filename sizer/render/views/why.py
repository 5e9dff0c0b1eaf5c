"""Lay out the chain that keeps something linked."""

from sizer.model.results import Why
from sizer.model.sizes import exact
from sizer.render.document import (
    Block,
    Column,
    Document,
    Heading,
    Line,
    Name,
    Paragraph,
    Records,
    Table,
    Toned,
)
from sizer.render.views.rows import for_reading, size_table

_SHOWN = 6


def why_document(why: Why, top: int | None = None) -> Document:
    one = why.matched in ("symbol", "inlined") and len(why.matches) == 1
    what = "" if one else f" ({len(why.matches):,} symbols and tables)"
    if why.matched == "inlined":
        what = ", inlined,"
    blocks: list[Block] = [
        Paragraph(
            (
                Name(why.matches[0] if one else why.name),
                f"{what} takes {exact(why.bytes)} of {why.space} in ",
                Name(why.build.name),
                ", and keeps ",
                Toned(exact(why.retained), "strong"),
                " linked in all.",
            )
        )
    ]
    if why.root:
        blocks.append(Heading(f"Shortest chain, from the {why.root}"))
    else:
        blocks.append(Heading("No chain from a root was found"))
        reason = "Nothing that sizer can see refers to the first of these:"
        blocks.append(Paragraph((reason,), tight=True))
    chain = []
    for n, link in enumerate(why.chain):
        arrow = "→ " if n else "  "
        chain.append(Line(((arrow, Name(link.name)), Name(link.crate), exact(link.bytes))))
        if link.inlined:
            chain.append(Line((("→ ", Name(link.inlined)), "", Toned("inlined", "faint"))))
    columns = (Column("symbol"), Column("crate"), Column("size", True))
    blocks.append(Table(columns, tuple(chain), titled=False))

    if len(why.referrers) > 1:
        limit = _SHOWN if top is None else top or len(why.referrers)
        blocks.append(Heading(f"To free it, cut the references from these {len(why.referrers):,}"))
        blocks += (Paragraph((Name(name),), 1, tight=True) for name in why.referrers[:limit])
        if rest := why.referrers[limit:]:
            blocks.append(Paragraph((Toned(f"… {len(rest):,} more", "faint"),), 1, tight=True))
    if why.rows:
        blocks.append(Heading("What that frees"))
        blocks.append(size_table(for_reading(why.rows, 2, top), ("crate", "symbol"), why.retained))
    return Document(why.name, tuple(blocks))


def why_records(why: Why) -> Records:
    links = ((link.name, link.crate, link.kind, link.bytes) for link in why.chain)
    return [("symbol", "crate", "kind", "bytes"), *links]
