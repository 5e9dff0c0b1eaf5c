"""The RAM of an ESP chip, of which several ranges of addresses can show the same bytes."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sizer.image.chips import Bank, Chip, Holds, Window
from sizer.image.ledger.tiling import (
    Block,
    RegionLayout,
    Tiling,
    taken_part,
    tile,
    use_of,
)
from sizer.model.ledger import RegionPart, RegionUse
from sizer.model.memory import Region

_OFF_CHIP = "PSRAM"  # its size depends on the board
_KEPT = re.compile("reserve|cache", re.IGNORECASE)
_UNCOVERED = "outside the linker script"


class BankView(Struct, frozen=True):
    """An address range, and the bank that it shows."""

    range: Region
    window: Window
    bank: Bank

    def holds(self, address: int) -> bool:
        return self.range.origin <= address < self.range.end

    def in_bank(self, start: int, end: int) -> tuple[int, int]:
        at = self.range.origin if self.window.at is None else self.window.at
        first, last = start - self.range.origin, end - self.range.origin
        return (at - last, at - first) if self.window.backwards else (at + first, at + last)


class NamedRange(Struct, frozen=True):
    """A region of the script or a range of the chip, with the sections that are put in it."""

    region: Region
    blocks: Sequence[Block]
    is_scripted: bool


def views_of(chip: Chip) -> list[BankView]:
    banks = {window.name: (window, bank) for bank in chip.banks for window in bank.windows}
    views = []
    for region in chip.regions:
        if chip.is_ram(region.origin) and region.name != _OFF_CHIP:
            window = Window(region.name)
            own = window, Bank(region.name, region.origin, region.length, (window,))
            views.append(BankView(region, *banks.get(region.name, own)))
    return views


def view_at(views: Sequence[BankView], address: int) -> BankView | None:
    return next((view for view in views if view.holds(address)), None)


def build_banks(
    views: Sequence[BankView],
    named: Sequence[NamedRange],
    placeholders: Sequence[tuple[int, int]],
    in_force: set[Holds],
) -> tuple[list[RegionUse], list[RegionUse]]:
    """Return each bank, the largest first, and each of `named` as a window onto one."""
    blocks = dict.fromkeys(block for each in named for block in each.blocks)
    pieces = {block: list(_pieces(block, views)) for block in blocks}
    regions, windows = [], []
    for bank in sorted({view.bank for view in views}, key=lambda b: (-b.length, b.start)):
        own = [view for view in views if view.bank is bank]
        inside = {s: [p for b, p in found if b is bank] for s, found in pieces.items()}
        held = [piece for found in inside.values() for piece in found]
        onto = [each for each in named if view_at(own, each.region.origin)]
        scripted = [each for each in onto if each.is_scripted]
        layout = RegionLayout(
            Region(bank.name, bank.start, bank.length, aliases=_aliases(bank)),
            "ram",
            _taken(bank, own, scripted, in_force),
            sorted(v.in_bank(*gap) for gap in placeholders if (v := view_at(own, gap[0]))),
            bank.below,
        )
        tiling = tile(layout, held)
        whole = use_of(layout, tiling, tiling.room_of(held))
        shown = [_window(each, inside, tiling, whole) for each in onto]
        # A script's region may end before the free bytes do.
        limits = [
            window.headroom
            for each, window in zip(onto, shown, strict=True)
            if each.is_scripted and any(block.grows for block in each.blocks)
        ]
        regions.append(replace(whole, headroom=min([whole.headroom, *limits])))
        windows += shown
    return regions, windows


def _aliases(bank: Bank) -> tuple[str, ...]:
    return {"RAM": ("SRAM",), "SRAM": ("RAM",)}.get(bank.name, ())


def _pieces(block: Block, views: Sequence[BankView]) -> Iterator[tuple[Bank, Block]]:
    """The block at its bank's addresses. An ESP32's code can go on into a second bank."""
    start, end = block.part.start, block.part.end
    view = view_at(views, start) or view_at(views, block.origin)
    while view:
        following = view_at(views, view.range.end)
        goes_on = following and following.window.backwards and end > view.range.end
        until = view.range.end if goes_on else end
        first, last = view.in_bank(start, until)
        first = max(first, view.bank.start)
        part = replace(block.part, start=first, bytes=last - first)
        yield view.bank, replace(block, part=part, window=view.range.name)
        start, view = until, following if goes_on else None


def _taken(
    bank: Bank, views: Sequence[BankView], scripted: Sequence[NamedRange], in_force: set[Holds]
) -> list[RegionPart]:
    """The script decides which bytes the linker may use, and the chip's row names the rest."""
    parts = [(t.holds, taken_part(t.name, t.start, t.end)) for t in bank.taken]
    always = [part for holds, part in parts if holds is Holds.ALWAYS]
    usual = [part for holds, part in parts if holds in in_force]
    if not scripted:
        return always + usual
    ranges = [(each, _range(each.region, views)) for each in scripted]
    covered = [bounds for _, bounds in ranges]
    in_use = [bounds for each, bounds in ranges if each.blocks]
    # An empty region is free, unless it only names what the chip's row or the script keeps back.
    kept = [taken_part(e.region.name, *at) for e, at in ranges if _KEPT.search(e.region.name)]
    below = taken_part(bank.below or _UNCOVERED, bank.start, min(covered)[0])
    whole = taken_part(_UNCOVERED, bank.start, bank.start + bank.length)
    return [
        *always,
        below,
        *(piece for part in (*usual, *kept) for piece in _without(part, in_use)),
        *_without(whole, covered),
    ]


def _range(region: Region, views: Sequence[BankView]) -> tuple[int, int]:
    view = view_at(views, region.origin)
    assert view
    return view.in_bank(region.origin, region.end)


def _without(part: RegionPart, ranges: Sequence[tuple[int, int]]) -> Iterator[RegionPart]:
    start = part.start
    for first, last in (*sorted(ranges), (part.end, part.end)):
        if start < min(first, part.end):
            yield taken_part(part.name, start, min(first, part.end))
        start = max(start, last)


def _window(
    named: NamedRange, inside: dict[Block, list[Block]], bank: Tiling, whole: RegionUse
) -> RegionUse:
    """Its own sections are what it uses, but its room ends where the bank's does."""
    layout = RegionLayout(named.region, "ram")
    tiling = tile(layout, named.blocks)
    own = tiling.room_of(named.blocks)
    use = use_of(layout, tiling, own)
    shared = bank.room_of([piece for block in named.blocks for piece in inside[block]])
    if shared is None:
        # An empty region of the script has its length. An empty window has what the bank has left.
        shared = use.headroom if named.is_scripted else whole.headroom
    return replace(use, headroom=min(use.headroom, shared))
