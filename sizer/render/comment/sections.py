"""The comment's sections: the table of images, the findings, the savings and the memory.

Text from a report has no bound on its length, so each piece sets one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sizer.model.labels import label_of
from sizer.model.ledger import RegionUse
from sizer.model.results import Change
from sizer.model.review import Review, Reviewed, State
from sizer.model.sizes import exact, round_size, signed
from sizer.model.text import counted, printable
from sizer.model.verdict import Verdict
from sizer.render.document import (
    Bar,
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
    joined,
    shortened,
)
from sizer.render.views.account import headline
from sizer.render.views.check import REMOVED_IMAGE, blame_groups, moved_values
from sizer.render.views.savings import brief
from sizer.render.views.sizes import remark_on

_MAX_NAME_LENGTH = 96
_MAX_SENTENCE_LENGTH = 400

ICONS: dict[State, str] = {"failed": "❌", "unchecked": "❌", "warned": "⚠️", "passed": "✅"}

_UNFOLDED_ROWS = 12
_PAGE_REMARKS = 8
_IMAGE_COLUMNS = (
    Column("image"),
    Column("size", True),
    Column("change", True),
    Column("Δ flash", True),
    Column("Δ ram", True),
    Column("headroom", True),
    Column("used"),
)

_UNFOLDED_FINDINGS = 6
_MAX_BLAMED = 6
_NOTABLE_SHARE = 0.1
_CHAIN_ENDS = 3

_MAX_IMAGES = 5
_MAX_SAVINGS = 6  # three of flash and three of RAM

_REGION_COLUMNS = (
    Column("image"),
    Column("region"),
    *(Column(title, True) for title in ("used", "change", "reserved", "free")),
    Column(""),
)


def name(text: str, length: int = _MAX_NAME_LENGTH) -> Name:
    return Name(sentence(label_of(text), length))


def sentence(text: str, length: int = _MAX_SENTENCE_LENGTH) -> str:
    return shortened(printable(shortened(text, length)), length)


def name_list(texts: Sequence[str], limit: int, length: int = _MAX_NAME_LENGTH) -> tuple[Part, ...]:
    parts = joined((name(text, length),) for text in texts[:limit])
    return (*parts, f" and {len(texts) - limit:,} more") if len(texts) > limit else tuple(parts)


def bounded(parts: Iterable[Part]) -> tuple[Part, ...]:
    return tuple(name(part.text) if isinstance(part, Name) else part for part in parts)


def image_blocks(images: Sequence[Reviewed], limit: int) -> list[Block]:
    """Past `limit` images, one row carries the sums of the rest."""
    lines = [_image_line(entry) for entry in images[:limit]]
    if rest := images[limit:]:
        lines.append(_remainder(rest))
    if len(lines) <= _UNFOLDED_ROWS + 3:
        return [Table(_IMAGE_COLUMNS, tuple(lines))] if lines else []
    summary = (f"{len(images) - _UNFOLDED_ROWS:,} more images",)
    return [
        Table(_IMAGE_COLUMNS, tuple(lines[:_UNFOLDED_ROWS])),
        Fold(summary, (Table(_IMAGE_COLUMNS, tuple(lines[_UNFOLDED_ROWS:])),)),
    ]


def page_blocks(images: Sequence[Reviewed], limit: int) -> list[Block]:
    """Under the table, where they do not make its rows wrap."""
    near = [("⚠️ ", name(e.image.name), f": {text}.") for e in images if (text := page_warning(e))]
    crossed = [(name(e.image.name), " grew by a page jump.") for e in images if _crossed(e)]
    remarks, shown = [*near, *crossed], min(limit, _PAGE_REMARKS)
    blocks: list[Block] = [Paragraph(parts, depth=1) for parts in remarks[:shown]]
    if rest := remarks[shown:]:
        blocks.append(Paragraph((f"… {len(rest):,} more near or past a page jump",), depth=1))
    return blocks


def _crossed(entry: Reviewed) -> bool:
    change, page = _changes(entry)[0], entry.image.page_size
    return bool(change and page and change.delta - entry.growth >= page / 2)


def page_warning(entry: Reviewed) -> str:
    """A jump is near within 1/16 page, or within 1/4 if the same growth again would cause it."""
    step, page = entry.image.step, entry.image.page_size
    if step is None or not page or step > max(page // 16, min(entry.growth, page // 4)):
        return ""
    too_much = entry.headroom is not None and 0 <= entry.headroom < page
    warning = f"{round_size(page)} page jump in {exact(step)}"
    return f"{warning}, which may not fit" if too_much else warning


def _image_line(entry: Reviewed) -> Line:
    image, headroom = entry.image, entry.headroom
    deltas = ["" if change is None else signed(change.delta) for change in _changes(entry)]
    if image.new:
        deltas[0] = "new"
    room: Cell = "" if headroom is None else exact(headroom)
    if headroom is not None and headroom < 0:
        room = Toned(exact(headroom), "bad")
    label = (f"{ICONS[entry.state]} ", name(image.name))
    used = (*_gauge(entry), " ⚠️") if page_warning(entry) else _gauge(entry)
    return Line((label, _size(entry), *deltas, room, used))


def _changes(entry: Reviewed) -> tuple[Change | None, ...]:
    diff = entry.image.diff
    return (diff.image, diff.flash, diff.ram) if diff else (None, None, None)


def _size(entry: Reviewed) -> str:
    return "unknown" if entry.image.image is None else exact(entry.image.image)


def _gauge(entry: Reviewed) -> tuple[Part, ...]:
    length, capacity = entry.image.image, entry.image.capacity
    if length is None or not capacity:
        return ()
    # Rounded towards what is true: only a full image reads 100%.
    percent = length * 100 // capacity if length <= capacity else -(-length * 100 // capacity)
    bar = Bar(length / capacity, gauge=True, width=10)
    return bar, f" {percent:,}%"


def _remainder(rest: Sequence[Reviewed]) -> Line:
    columns = zip(*map(_changes, rest), strict=True)
    sums = (signed(sum(c.delta for c in column if c)) if any(column) else "" for column in columns)
    size = exact(sum(entry.image.image or 0 for entry in rest))
    return Line((f"{ICONS[rest[0].state]} … {len(rest):,} more", size, *sums, "", ""))


@dataclass(frozen=True)
class RuleFinding:
    image: str
    text: str
    rule: Verdict | None = None


def failures(images: Sequence[Reviewed]) -> list[RuleFinding]:
    errors = [
        RuleFinding(entry.image.name, entry.image.error.replace("\n  ", ". "))
        for entry in images
        if entry.image.error is not None
    ]
    return errors + _broken(images, warn=False)


def warnings(images: Sequence[Reviewed]) -> list[RuleFinding]:
    return _broken(images, warn=True)


def proofs(images: Sequence[Reviewed]) -> list[RuleFinding]:
    return [
        RuleFinding(entry.image.name, f"Zero delta at the {proof.level} level. {proof.summary}")
        for entry in images
        if (proof := entry.image.proof) and proof.ok
    ]


def acceptances(images: Sequence[Reviewed]) -> list[RuleFinding]:
    """A change that raises its own limit passes, and the reviewer should see its reason."""
    return [
        RuleFinding(entry.image.name, rule.message, rule)
        for entry in images
        for rule in entry.image.rules
        if rule.ok and rule.accepted
    ]


def moved_limits(review: Review) -> list[RuleFinding]:
    return [RuleFinding(image, REMOVED_IMAGE) for image in review.removed_images] + [
        RuleFinding(entry.image.name, moved_values(limit), Verdict(rule=limit.name, ok=True))
        for entry in review.images
        for limit in entry.image.moved_limits
    ]


def _broken(images: Sequence[Reviewed], warn: bool) -> list[RuleFinding]:
    return [
        RuleFinding(entry.image.name, rule.message or _figures(rule), rule)
        for entry in images
        for rule in entry.broken
        if rule.warn == warn
    ]


def _figures(rule: Verdict) -> str:
    if rule.value is None or rule.limit is None:
        return "The rule is broken."
    return f"It is {exact(rule.value)}, and the limit is {exact(rule.limit)}."


def finding_blocks(title: str, findings: Sequence[RuleFinding], limit: int) -> list[Block]:
    if not findings:
        return []
    shown = min(limit, _UNFOLDED_FINDINGS)
    blocks: list[Block] = [Heading(title)]
    seen: set[tuple[str, tuple[Part, ...]]] = set()
    for finding in findings[:shown]:
        blocks.append(Paragraph(_statement(finding), depth=1))
        # One change often breaks several rules.
        reasons = [parts for parts in _reasons(finding.rule) if (finding.image, parts) not in seen]
        seen.update((finding.image, parts) for parts in reasons)
        blocks += (Paragraph(parts, depth=2) for parts in reasons)
    folded = [Paragraph(_statement(finding), depth=1) for finding in findings[shown:limit]]
    if len(findings) > limit:
        folded.append(Paragraph((f"… {len(findings) - limit:,} more, left out for length",), 1))
    if limit > shown and folded:
        return [*blocks, Fold((f"{len(findings) - shown:,} more",), tuple(folded))]
    return [*blocks, *folded]


def _statement(finding: RuleFinding) -> tuple[Part, ...]:
    rule = (", ", name(finding.rule.rule)) if finding.rule else ()
    return name(finding.image), *rule, f": {sentence(finding.text)}"


def _reasons(rule: Verdict | None) -> Iterator[tuple[Part, ...]]:
    if rule is None:
        return
    number = signed if rule.grown else exact
    for title, group in blame_groups(rule):
        blame = group[:_MAX_BLAMED]
        least = max(abs(size) for _, size in blame) * _NOTABLE_SHARE
        shares = ((name(who), f" {number(size)}") for who, size in blame if abs(size) >= least)
        yield f"{title.capitalize()}: ", *joined(shares)
    if rule.chain:
        links: list[Part] = [name(link) for link in rule.chain[: 2 * _CHAIN_ENDS + 1]]
        if len(rule.chain) > len(links):
            links[_CHAIN_ENDS:] = ("…", *map(name, rule.chain[-_CHAIN_ENDS:]))
        yield (
            "Linked by " if rule.rule == "forbid" else "Path: ",
            *joined(((link,) for link in links), " → "),
        )
    if rule.account:
        yield "Cause: ", *bounded(headline(rule.account[0]))


def saving_blocks(images: Sequence[Reviewed], limit: int) -> list[Block]:
    """The first image's are open, and those of others are folded."""
    failed = [entry.image for entry in images if entry.image.savings][: min(limit, _MAX_IMAGES)]
    blocks: list[Block] = [Heading("Savings")] if failed else []
    for image in failed:
        title = ("In ", name(image.name), ":")
        entries = [Paragraph(brief(saving), depth=1) for saving in image.savings[:_MAX_SAVINGS]]
        blocks += [Paragraph(title), *entries] if image is failed[0] else [Fold(title, (*entries,))]
    return blocks


def memory_blocks(images: Sequence[Reviewed], limit: int) -> list[Block]:
    """One fold, whose summary names the fullest region. Empty regions are left out."""
    regions = [(entry, r) for entry in images for r in entry.image.regions if r.occupied]
    if not regions:
        return []
    entry, fullest = min(regions, key=lambda each: each[1].free / max(each[1].length, 1))
    whose = (name(entry.image.name), " ") if len(images) > 1 else ()
    room = f"{exact(abs(fullest.free))} {'over' if fullest.free < 0 else 'free'}"
    among = f", the fullest of {counted(len(regions), 'region')}" if len(regions) > 1 else ""
    summary: tuple[Part, ...] = ("Memory: ", *whose, name(fullest.name), f" has {room}{among}")
    lines = [_region_line(*each) for each in regions[:limit]]
    if rest := regions[limit:]:
        lines.append(Line((f"… {len(rest):,} more", *[""] * (len(_REGION_COLUMNS) - 1))))
    return [Fold(summary, (Table(_REGION_COLUMNS, tuple(lines)),))]


def _region_line(entry: Reviewed, region: RegionUse) -> Line:
    changes = entry.image.diff.regions if entry.image.diff else ()
    change = next((signed(each.used.delta) for each in changes if each.name == region.name), "")
    free = Toned(exact(region.free), "bad" if region.free < 0 else "plain")
    remark = bounded(remark_on(region.parts, region.free, region.headroom, gap=""))
    figures = exact(region.used), change, exact(region.reserved), free
    return Line((name(entry.image.name), name(region.name), *figures, remark))
