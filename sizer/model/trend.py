"""Sizes over commits. These records are also the JSON of `trend`, `history` and `bisect`."""

from typing import Literal

from msgspec import Struct

from sizer.model.account import AccountRow
from sizer.model.results import SCHEMA, Diff


class SinceLast(Struct, frozen=True, kw_only=True):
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
    change: SinceLast | None = None  # None for the first build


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


class Bisection(Struct, frozen=True, kw_only=True):
    """The commit that spent the bytes."""

    schema: int = SCHEMA
    commit: str  # the first that is known to be bad
    subject: str
    image: str
    reason: str  # what is wrong at that commit
    builds: int  # those that ran, failed ones included; cached commits need none
    diff: Diff  # from the last good commit
    unbuilt: tuple[str, ...] = ()  # commits just before it that do not build, and may be the cause
    notes: tuple[str, ...] = ()
