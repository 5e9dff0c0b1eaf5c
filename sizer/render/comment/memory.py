"""The comment's ledger: what is used, reserved and free in each image's regions."""

from collections.abc import Sequence

from sizer.model.ledger import RegionUse
from sizer.model.review import Reviewed
from sizer.model.sizes import exact, signed
from sizer.render.comment.parts import bounded, counted, name
from sizer.render.document import Block, Column, Fold, Line, Part, Table, Toned
from sizer.render.views.regions import remark_on

_COLUMNS = (
    Column("image"),
    Column("region"),
    *(Column(title, True) for title in ("used", "change", "reserved", "free")),
    Column(""),
)


def memory_blocks(images: Sequence[Reviewed], most: int) -> list[Block]:
    """One fold, whose summary names the fullest region. Empty regions are left out."""
    regions = [(entry, r) for entry in images for r in entry.image.regions if r.occupied]
    if not regions:
        return []
    entry, fullest = min(regions, key=lambda each: each[1].free / max(each[1].length, 1))
    whose = (name(entry.image.name), " ") if len(images) > 1 else ()
    room = f"{exact(abs(fullest.free))} {'over' if fullest.free < 0 else 'free'}"
    among = f", the fullest of {counted(len(regions), 'region')}" if len(regions) > 1 else ""
    summary: tuple[Part, ...] = ("Memory: ", *whose, name(fullest.name), f" has {room}{among}")
    lines = [_line(*each) for each in regions[:most]]
    if rest := regions[most:]:
        lines.append(Line((f"… {len(rest):,} more", *[""] * (len(_COLUMNS) - 1))))
    return [Fold(summary, (Table(_COLUMNS, tuple(lines)),))]


def _line(entry: Reviewed, region: RegionUse) -> Line:
    changes = entry.image.diff.regions if entry.image.diff else ()
    change = next((signed(each.used.delta) for each in changes if each.name == region.name), "")
    free = Toned(exact(region.free), "bad" if region.free < 0 else "plain")
    remark = bounded(remark_on(region.parts, region.free, region.headroom, gap=""))
    figures = exact(region.used), change, exact(region.reserved), free
    return Line((name(entry.image.name), name(region.name), *figures, remark))
