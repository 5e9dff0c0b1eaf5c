"""Lay out the gate's result: the verdict, then each image's room, changes and rules."""

from collections.abc import Iterator, Sequence

from sizer.model.sizes import exact, round_size, signed
from sizer.model.text import counted
from sizer.model.verdict import Check, ImageVerdict, MovedLimit, Origin, Verdict
from sizer.render.document import (
    Bar,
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
    Tone,
    Toned,
    joined,
    symbol,
)
from sizer.render.views.account import headline
from sizer.render.views.proof import proof_document
from sizer.render.views.savings import brief
from sizer.render.views.sizes import diff_document, region_blocks

_MAX_NAME_LENGTH = 80
REMOVED_IMAGE = "it is no longer in the budget, so none of its rules is checked"


def check_document(check: Check, top: int | None = None) -> Document:
    blocks: list[Block] = [Paragraph(_answer(check))]
    moved = [(name, REMOVED_IMAGE) for name in check.removed_images]
    moved += [
        (image.name, f"{limit.name}: {moved_values(limit)}")
        for image in check.images
        for limit in image.moved_limits
    ]
    if moved:
        blocks.append(Heading("Limits that this change moves"))
        blocks += (Paragraph((Name(name), ": ", text), depth=1, tight=True) for name, text in moved)
    for image in check.images:
        blocks += _image_blocks(image, top)
    return Document("Firmware budget", tuple(blocks))


def moved_values(limit: MovedLimit) -> str:
    def shown(value: int | str | None) -> str:
        return exact(value) if isinstance(value, int) else value or "not set"

    return f"{shown(limit.base)} → {shown(limit.head)}"


def check_records(check: Check) -> Records:
    """One record for each rule, and one for an image that has an error or no rule."""
    records: Records = [
        ("name", "image", "capacity", "headroom", "rule", "subject", "result", "limit", "value",
         "excess", "message"),
    ]  # fmt: skip
    for image in check.images:
        sizes = (image.name, image.image, image.capacity, image.headroom)
        records += [
            (
                *sizes,
                v.rule,
                v.subject,
                _mark(v).text.lower(),
                v.limit,
                v.value,
                v.excess,
                v.message,
            )
            for v in image.rules
        ]
        if image.error or not image.rules:
            records.append(
                (*sizes, "", "", "error" if image.error else "ok", *[None] * 3, image.error)
            )
    return records


def _answer(check: Check) -> tuple[Part, ...]:
    rules = [verdict for image in check.images for verdict in image.rules]
    warned = sum(not verdict.ok and verdict.warn for verdict in rules)
    warnings = f", with {counted(warned, 'warning')}" if warned else ""
    if check.ok:
        images = counted(len(check.images), "image")
        return Toned("Budget met", "good"), f" by {images}{warnings}."
    problems = []
    for image in check.images:
        broken = dict.fromkeys(v.rule for v in image.rules if not (v.ok or v.warn))
        problems += [f"{image.name} breaks {', '.join(broken)}"] if broken else []
        if image.error:
            extent = " in full" if image.rules else ""
            problems.append(f"{image.name} could not be checked{extent}")
    failed = any(not (verdict.ok or verdict.warn) for verdict in rules)
    verdict = Toned("Budget failed" if failed else "Budget not checked", "bad")
    return verdict, f": {'; '.join(problems)}{warnings}."


def _image_blocks(image: ImageVerdict, top: int | None) -> Iterator[Block]:
    state = "passes" if image.ok else "fails"
    if image.error:
        state = "not checked in full" if image.rules else "not checked"
    yield Heading(f"{image.name} (new): {state}" if image.new else f"{image.name}: {state}")
    if image.image is not None:
        columns = (Column(""), Column("size", True), Column(""))
        yield Table(columns, tuple(_size_lines(image, image.image)), titled=False)
    yield from region_blocks(image.regions)
    # Each has the totals. An empty diff adds nothing to a proof, nor a failed proof to a diff.
    has_rows = bool(image.diff and (image.diff.rows or image.diff.ram_account))
    if image.diff and (has_rows or not image.proof):
        yield from diff_document(image.diff, top).blocks
    if image.proof and (image.proof.ok or not has_rows):
        yield from proof_document(image.proof, top).blocks
    if image.rules:
        yield Heading(f"Rules for {image.name}")
    seen: set[object] = set()
    for verdict in image.rules:
        mark = _mark(verdict)
        gap = " " * (6 - len(mark.text))
        yield Paragraph((mark, f"{gap}{verdict.rule}: ", verdict.message), depth=1, tight=True)
        if (evidence := (verdict.blame, verdict.account, verdict.chain)) not in seen:
            seen.add(evidence)
            yield from _evidence(verdict)
    if image.savings:
        yield Heading(f"Savings in {image.name}; sizer advise lists all")
        yield from (Paragraph(brief(saving), depth=1, tight=True) for saving in image.savings)
    if image.head:
        base = ("; the base is ", *_origin(image.base)) if image.base else ()
        yield Paragraph(("Evidence: head is ", *_origin(image.head), *base, "."))
    if image.error:
        first, *rest = image.error.split("\n  ")
        yield Paragraph((Toned("error", "bad"), f": {first}"))
        yield from (Paragraph((line,), depth=1, tight=True) for line in rest)


def _origin(origin: Origin) -> tuple[Part, ...]:
    commit = origin.commit[:12] if origin.commit else "the working tree"
    commit += " with edits" if origin.edited else ""
    if origin.how == "given":
        return Name(origin.file), " as given", f", at {commit}" if origin.commit else ""
    return (f"{commit}, {'built' if origin.how == 'built' else 'from the cache'}",)


def _size_lines(image: ImageVerdict, length: int) -> Iterator[Line]:
    totals = ""
    if image.flash is not None and image.ram is not None and not image.diff:
        totals = f"flash {exact(image.flash)}, ram {exact(image.ram)}"
    yield Line(("image", exact(length), totals))
    if image.capacity is not None and image.headroom is not None:
        share = length / max(image.capacity, 1)
        tight = any(v.rule == "min_headroom" and not v.ok for v in image.rules)
        tone: Tone = "bad" if image.headroom < 0 else "warn" if tight else "good"
        yield Line(("capacity", exact(image.capacity), Name(image.capacity_source)))
        gauge = (Bar(share, tone, gauge=True), f"  {share:.1%} full")
        yield Line(("headroom", Toned(exact(image.headroom), tone), gauge))
    if image.step is not None and image.page_size:
        jump = f"until the image jumps by a {round_size(image.page_size)} page"
        yield Line(("step", exact(image.step), jump))


def _mark(verdict: Verdict) -> Toned:
    if verdict.ok:
        return Toned("ok", "good")
    return Toned("WARN", "warn") if verdict.warn else Toned("FAIL", "bad")


def blame_groups(verdict: Verdict) -> Sequence[tuple[str, Sequence[tuple[str, int]]]]:
    """Crates apart from their symbols, so that the figures of one group can be added."""
    title = "grew" if verdict.grown else "largest"
    if not verdict.crates:
        return [(title, verdict.blame)] if verdict.blame else []
    # A table by crate gives a symbol's inlined code to the crate that wrote it.
    crates, symbols = verdict.blame[: verdict.crates], verdict.blame[verdict.crates :]
    groups = (title, crates), ("by symbol, inlined code included", symbols)
    return [(heading, blame) for heading, blame in groups if blame]


def _evidence(verdict: Verdict) -> Iterator[Paragraph]:
    def line(*parts: Part) -> Paragraph:
        return Paragraph(parts, depth=2, tight=True)

    def name(text: str) -> Name:
        return symbol(text, length=_MAX_NAME_LENGTH)

    number = signed if verdict.grown else exact
    for title, blame in blame_groups(verdict):
        yield line(f"{title}: ", *joined((name(who), f" ({number(size)})") for who, size in blame))
    for row in verdict.account:
        yield line("cause: ", *headline(row))
    if verdict.chain:
        yield line("chain: ", *joined(((name(link),) for link in verdict.chain), " → "))
