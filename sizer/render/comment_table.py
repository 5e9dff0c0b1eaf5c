"""The comment's table: one row for each image."""

from collections.abc import Sequence

from sizer.model.results import Change
from sizer.model.review import Reviewed, State
from sizer.model.sizes import exact, round_size, signed
from sizer.render.comment_parts import name
from sizer.render.document import Bar, Block, Cell, Column, Fold, Line, Table, Toned

ICONS: dict[State, str] = {"failed": "❌", "unchecked": "❌", "warned": "⚠️", "passed": "✅"}

_UNFOLDED_ROWS = 12
_NEAR_SHARE_OF_PAGE = 16
_COLUMNS = (
    Column("image"),
    Column("size", True),
    Column("change", True),
    Column("flash", True),
    Column("ram", True),
    Column("headroom", True),
    Column("used"),
    Column(""),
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


def page_warning(entry: Reviewed) -> str:
    """A jump is near within a sixteenth of a page, or if the same growth again would cause it."""
    step, page = entry.image.step, entry.image.page_size
    if step is None or not page or step > max(page // _NEAR_SHARE_OF_PAGE, entry.growth):
        return ""
    too_much = entry.headroom is not None and 0 <= entry.headroom < page
    return f"{exact(step)} to a {round_size(page)} page jump" + ", which may not fit" * too_much


def _line(entry: Reviewed) -> Line:
    image, headroom = entry.image, entry.headroom
    deltas = ("" if change is None else signed(change.delta) for change in _changes(entry))
    room: Cell = "" if headroom is None else exact(headroom)
    if headroom is not None and headroom < 0:
        room = Toned(exact(headroom), "bad")
    label = (f"{ICONS[entry.state]} ", name(image.name))
    return Line((label, _size(entry), *deltas, room, _gauge(entry), _remark(entry)))


def _changes(entry: Reviewed) -> tuple[Change | None, ...]:
    diff = entry.image.diff
    return (diff.image, diff.flash, diff.ram) if diff else (None, None, None)


def _size(entry: Reviewed) -> str:
    if entry.image.image is not None:
        return exact(entry.image.image)
    return "unknown" if entry.image.flash is None else f"flash {exact(entry.image.flash)}"


def _gauge(entry: Reviewed) -> Cell:
    length, capacity = entry.image.image, entry.image.capacity
    if length is None or not capacity:
        return ""
    # Rounded towards what is true: only a full image reads 100%.
    percent = length * 100 // capacity if length <= capacity else -(-length * 100 // capacity)
    bar = Bar(length / capacity, gauge=True, width=10)
    return bar, f" {percent:,}% of {round_size(capacity)}"


def _remark(entry: Reviewed) -> str:
    image, page = entry.image, entry.image.page_size
    change = image.diff.image if image.diff else None
    crossed = change and page and change.delta - entry.growth >= page / 2
    warning = page_warning(entry)
    remarks = (
        "not checked" * (image.error is not None),
        "new" * image.new,
        "crossed a page" * bool(crossed),
        warning and f"⚠️ {warning}",
    )
    return "; ".join(filter(None, remarks))


def _remainder(rest: Sequence[Reviewed]) -> Line:
    columns = zip(*map(_changes, rest), strict=True)
    sums = (signed(sum(c.delta for c in column if c)) if any(column) else "" for column in columns)
    size = exact(sum(entry.image.image or 0 for entry in rest))
    return Line((f"{ICONS[rest[0].state]} … {len(rest):,} more", size, *sums, "", "", ""))
