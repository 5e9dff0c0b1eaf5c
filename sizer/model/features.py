"""What each Cargo feature costs. These records are also the JSON of `sizer features`."""

from msgspec import Struct

from sizer.model.results import SCHEMA, Build, Change, DiffRow


class Baseline(Struct, frozen=True, kw_only=True):
    """The build that every price is measured against."""

    package: str
    build: Build  # its name is the binary's, and its features are all that are on
    flash: int
    ram: int
    image: int | None
    command: str = ""  # the Cargo command that builds it


class Price(Struct, frozen=True, kw_only=True):
    """One feature or named set. In every change, base is without it and head is with it."""

    name: str
    features: tuple[str, ...] = ()  # all that it switches, with those that come along
    in_baseline: bool = False  # it is on in the baseline, so it was priced by turning it off
    flash: Change | None = None  # None if there is an error
    ram: Change | None = None
    image: Change | None = None  # None also when the chip is not known
    rows: tuple[DiffRow, ...] = ()  # by crate; they add up to the change in flash
    unchanged: bool = False  # no loaded byte differs, apart from stamps and the order of items
    summary: str = ""  # one sentence on what differs, as a `bytes` proof gives it
    on_anyway: tuple[str, ...] = ()  # what it turns on that a dependency turns on too
    error: str | None = None  # why there is no price, such as the compiler's first error
    command: str = ""  # the Cargo command that builds the side that is not the baseline


class Prices(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    baseline: Baseline
    features: tuple[Price, ...]  # the most flash first, and failures last
    notes: tuple[str, ...] = ()
