"""The commit that spent the bytes. This record is also the JSON of `sizer bisect`."""

from msgspec import Struct

from sizer.model.results import SCHEMA, Diff


class Bisection(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    commit: str  # the first that is known to be bad
    subject: str
    image: str
    reason: str  # what is wrong at that commit
    builds: int  # those that ran, failed ones included; cached commits need none
    diff: Diff  # from the last good commit
    unbuilt: tuple[str, ...] = ()  # commits just before it that do not build, and may be the cause
    notes: tuple[str, ...] = ()
