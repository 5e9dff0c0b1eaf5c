"""Stretches of a type's bytes, and how those that overlap come to count once."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from sizer.model.snapshot import PADDING

MAX_PIECES = 1000
SMALL_FIELDS = "[small fields]"

# A member is worth naming as one that shares bytes if it has this many, and a tenth of the other's.
_NOTABLE_SIZE = 16


class Piece(NamedTuple):
    start: int
    end: int
    name: str
    copies: int = 1
    shares: str = ""

    @property
    def size(self) -> int:
        return self.end - self.start


def claim(candidates: Iterable[Piece], size: int) -> list[Piece]:
    """Give each of `size` bytes to the first piece that asks for it. Returns them in order."""
    taken: list[Piece] = []
    for piece in candidates:
        start, end = max(piece.start, 0), min(piece.end, size)
        at = bisect_right(taken, start, key=lambda other: other.end)
        while start < end:
            following = taken[at] if at < len(taken) else Piece(end, end, "")
            if start < following.start:
                taken.insert(at, piece._replace(start=start, end=min(end, following.start)))
                at += 1
            start, at = following.end, at + 1
    return taken


def filled(pieces: Sequence[Piece], size: int, name: str = PADDING) -> list[Piece]:
    """With a piece of this name in each gap."""
    return claim([*pieces, Piece(0, size, name)], size)


def overlaid(variants: Sequence[Sequence[Piece]], size: int) -> list[Piece]:
    """The variant that uses the most bytes keeps all of them. The others get what is left."""
    ranked = sorted(variants, key=lambda pieces: -sum(piece.size for piece in pieces))
    everything = list(dict.fromkeys(piece for pieces in ranked for piece in pieces))
    notable = [p for p in everything if p.size >= _NOTABLE_SIZE and p.name != PADDING]
    rivals = sorted(notable, key=lambda piece: -piece.size)[:100]
    return [_with_rival(piece, rivals) for piece in claim(everything, size)]


def _with_rival(piece: Piece, largest_first: Sequence[Piece]) -> Piece:
    for rival in largest_first:
        overlap = min(piece.end, rival.end) - max(piece.start, rival.start)
        if rival.name != piece.name and overlap > 0 and overlap * 10 >= piece.size:
            return piece._replace(shares=piece.shares or rival.name)
    return piece


def repeated(element: Sequence[Piece], count: int) -> list[Piece]:
    """An array of a type that has no gaps, as if all the copies of each member lay together."""
    return [
        piece._replace(
            start=piece.start * count, end=piece.end * count, copies=piece.copies * count
        )
        for piece in element
    ]


def bounded(pieces: list[Piece]) -> list[Piece]:
    """Past MAX_PIECES, only the largest keep their names."""
    if len(pieces) <= MAX_PIECES:
        return pieces
    largest = set(sorted(pieces, key=lambda piece: -piece.size)[: MAX_PIECES // 4])
    return list(_merge_others(pieces, largest))


def _merge_others(pieces: Sequence[Piece], kept: set[Piece]) -> Iterator[Piece]:
    for is_kept, neighbours in groupby(pieces, kept.__contains__):
        run = list(neighbours)
        yield from run if is_kept else [Piece(run[0].start, run[-1].end, SMALL_FIELDS)]
