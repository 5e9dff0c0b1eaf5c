"""The comment's table: one row for each image."""

from collections.abc import Sequence

from sizer.model.results import Change
from sizer.model.review import Reviewed, State
from sizer.model.sizes import exact, round_size, signed
from sizer.render.comment.parts import name
from sizer.render.document import (
    Bar,
    Block,
    Cell,
    Column,
    Fold,
    Line,
    Paragraph,
    Part,
    Table,
    Toned,
)

ICONS: dict[State, str] = {"failed": "❌", "unchecked": "❌", "warned": "⚠️", "passed": "✅"}

_UNFOLDED_ROWS = 12
_PAGE_REMARKS = 8
_COLUMNS = (
    Column("image"),
    Column("size", True),
    Column("change", True),
    Column("Δ flash", True),
    Column("Δ ram", True),
    Column("headroom", True),
    Column("used"),
)


def image_blocks(images: Sequence[Reviewed], most: int) -> list[Block]:
    """Past `most` images, one row carries the sums of the rest."""
    lines = [_line(entry) for entry in images[:most]]
    if rest := images[most:]:
        lines.append(_remainder(rest))
    if len(lines) <= _UNFOLDED_ROWS + 3:
        return [Table(_COLUMNS, tuple(lines))] if lines else []
    summary = (f"{len(images) - _UNFOLDED_ROWS:,} more images",)
    return [
        Table(_COLUMNS, tuple(lines[:_UNFOLDED_ROWS])),
        Fold(summary, (Table(_COLUMNS, tuple(lines[_UNFOLDED_ROWS:])),)),
    ]


def page_blocks(images: Sequence[Reviewed], most: int) -> list[Block]:
    """Under the table, where they do not make its rows wrap."""
    near = [("⚠️ ", name(e.image.name), f": {text}.") for e in images if (text := page_warning(e))]
    crossed = [(name(e.image.name), " grew by a page jump.") for e in images if _crossed(e)]
    remarks, shown = [*near, *crossed], min(most, _PAGE_REMARKS)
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
    return f"{round_size(page)} page jump in {exact(step)}" + ", which may not fit" * too_much


def _line(entry: Reviewed) -> Line:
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
