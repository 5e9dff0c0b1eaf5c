"""Sizes over commits. These records are also the JSON that `sizer trend` prints."""

from typing import Literal

from msgspec import Struct

from sizer.model.account import AccountRow
from sizer.model.results import SCHEMA


class Step(Struct, frozen=True, kw_only=True):
    """What changed since the build before, in bytes."""

    image: int | None
    flash: int
    ram: int
    crate: str | None  # the one that moved flash furthest the way it went; None if none changed
    crate_flash: int
    reason: AccountRow | None = None  # for a large jump, the first row of its account


class Point(Struct, frozen=True, kw_only=True):
    """One build of an image."""

    file: str
    commit: str | None = None
    time: int | None = None  # committer time, in seconds since 1970
    subject: str = ""
    image: int | None
    flash: int
    ram: int
    capacity: int | None = None
    headroom: int | None = None
    change: Step | None = None  # None for the first build


class History(Struct, frozen=True):
    """The builds of one image, oldest first."""

    name: str
    points: tuple[Point, ...]

    @property
    def measure(self) -> Literal["image", "flash"]:
        """What can be followed through all the builds."""
        return "flash" if any(point.image is None for point in self.points) else "image"

    @property
    def sizes(self) -> list[int]:
        by_image = self.measure == "image"
        return [(point.image or 0) if by_image else point.flash for point in self.points]


class Unbuilt(Struct, frozen=True):
    """A commit at which `history` could not build an image."""

    image: str
    commit: str
    subject: str
    reason: str


class Trend(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    images: tuple[History, ...]
    unbuilt: tuple[Unbuilt, ...] = ()
    notes: tuple[str, ...] = ()
