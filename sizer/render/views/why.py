"""Lay out the chain that keeps something linked."""

from collections.abc import Iterator, Sequence

from sizer.model.account import Through
from sizer.model.results import ChainLink, Why, WhyEach
from sizer.model.sizes import exact
from sizer.render.document import (
    Block,
    Column,
    Document,
    Heading,
    Line,
    Name,
    Paragraph,
    Part,
    Records,
    Table,
    Toned,
    joined,
    symbol,
)
from sizer.render.views.account import SPACE_WORDS, place, reference_ends
from sizer.render.views.rows import for_reading, headings, size_table
from sizer.render.views.settings import dependency_blocks

_SHOWN = 6
_POSSIBLY = (
    "A possible reference may be a number that only equals the address. Nothing else keeps its "
    "target. Linking with --emit-relocs settles it."
)


def why_document(why: Why, top: int | None = None) -> Document:
    blocks: list[Block] = [Paragraph(_opening(why))]
    if why.root:
        blocks.append(Heading(f"Linked from the {why.root}"))
    else:
        blocks.append(Heading("No chain from a root was found"))
        reason = "Nothing that sizer can see refers to the first of these:"
        blocks.append(Paragraph((reason,), tight=True))
    columns = (Column("symbol"), Column("crate"), Column("size", True), Column("leads on at"))
    blocks.append(Table(columns, tuple(_chain_lines(why.chain)), titled=False))
    blocks += dependency_blocks(why.dependency_path)
    blocks += _cut_blocks(why, top)
    if any(link.possible for link in why.chain) or any(each.possible for each in why.through):
        blocks.append(Paragraph((Toned(_POSSIBLY, "faint"),)))
    if why.rows:
        blocks.append(Heading("What it keeps linked"))
        blocks.append(
            size_table(
                for_reading(why.rows, 2, top),
                headings(("crate", "symbol"), why.build),
                why.retained,
            )
        )
    return Document(why.name, tuple(blocks))


def each_document(each: WhyEach, top: int | None = None) -> Document:
    together = Paragraph(
        (
            f"These {len(each.answers):,} together keep ",
            Toned(exact(each.retained), "strong"),
            f" of {SPACE_WORDS[each.space]} linked.",
        )
    )
    blocks = (block for why in each.answers for block in why_document(why, top).blocks)
    return Document(", ".join(why.name for why in each.answers), (together, *blocks))


def _opening(why: Why) -> tuple[Part, ...]:
    is_one = why.matched in ("symbol", "inlined") and len(why.matches) == 1
    what = "" if is_one else f" ({len(why.matches):,} symbols and tables)"
    if why.matched == "inlined":
        what = ", inlined,"
    label = why.chain[-1].label if why.matched == "symbol" and why.chain else None
    other, its_bytes = ("RAM", why.ram) if why.space == "flash" else ("flash", why.flash)
    own_bytes = why.flash if why.space == "flash" else why.ram
    return (
        symbol(why.matches[0], label) if is_one else Name(why.name),
        f"{what} takes {exact(own_bytes)} of {SPACE_WORDS[why.space]} in ",
        Name(why.build.name),
        ", and keeps ",
        Toned(exact(why.retained), "strong"),
        " linked in all.",
        f" It also takes {exact(its_bytes)} of {other}." if its_bytes else "",
        f" In {other} it keeps {exact(why.retained_other)}."
        if why.retained_other > its_bytes
        else "",
    )


def _chain_lines(chain: Sequence[ChainLink]) -> Iterator[Line]:
    lead: Part = "  "
    for link in chain:
        name = (lead, symbol(link.name, link.label))
        lead = Toned("possibly → ", "warn") if link.possible else "→ "
        steps, at = list(link.steps), link.at
        # A task's body has the same label as the `poll` that it is inlined into.
        if steps and steps[0].label == link.label:
            at = steps.pop(0).at
        yield Line((name, Name(link.crate), exact(link.bytes), place(at)))
        for step in steps:
            name = ("→ ", symbol(step.name, step.label))
            yield Line((name, Name(step.crate), Toned("inlined", "faint"), place(step.at)))


def _cut_blocks(why: Why, top: int | None) -> Iterator[Block]:
    """Nothing that only repeats the end of the chain."""
    if why.held_by and (why.cuts or len(why.chain) > 2):
        names = joined([(symbol(name),) for name in why.held_by[:_SHOWN]])
        rest = len(why.held_by) - _SHOWN
        more = f" and {rest:,} more" if rest > 0 else ""
        yield Paragraph(
            (
                "No cut in your own code frees all of it. It is also reached from ",
                *names,
                f"{more}.",
            )
        )
    if len(why.cuts) > 1 or (why.cuts and why.cuts != why.through):
        these = "this reference" if len(why.cuts) == 1 else f"these {len(why.cuts):,} references"
        yield Heading(
            f"Your code reaches it by {these}" if why.held_by else f"To free it, cut {these}"
        )
        lines = tuple(_reference_lines(why.cuts, top))
        yield Table((Column("reference"), Column("at")), lines, titled=False)


def _reference_lines(references: Sequence[Through], top: int | None) -> Iterator[Line]:
    limit = _SHOWN if top is None else top or len(references)
    for cut in references[:limit]:
        yield Line((reference_ends(cut), place(cut.at)), 1)
    if rest := references[limit:]:
        yield Line((Toned(f"… {len(rest):,} more", "faint"), ""), 1)


def why_records(why: Why) -> Records:
    links = ((link.name, link.crate, link.kind, link.bytes) for link in why.chain)
    return [("symbol", "crate", "kind", "bytes"), *links]


def each_records(each: WhyEach) -> Records:
    records: Records = [("name", *why_records(each.answers[0])[0])]
    return records + [(why.name, *row) for why in each.answers for row in why_records(why)[1:]]
