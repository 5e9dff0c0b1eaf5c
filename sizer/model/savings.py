"""Savings, plans and trials. These records are also JSON."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

# A page shortens only the image, and a stack that is allocated gives its bytes back to the heap.
SavedFrom = Literal["flash", "ram", "image", "heap"]


class Effect(StrEnum):
    """What a saving does to the firmware. The mildest comes first."""

    NONE = "none"  # it does the same
    DIAGNOSTICS = "diagnostics"  # it says less when something goes wrong
    REWRITE = "rewrite"  # it does the same, after an edit that the saving names
    REMOVES = "removes"  # it loses a function

    @property
    def rank(self) -> int:
        return list(Effect).index(self)


class Figure(StrEnum):
    """How far a saving's bytes can be trusted."""

    COUNTED = "counted"  # they are in this build, and only what the edit removes keeps them
    ESTIMATE = "estimate"  # counted too, but the compiler or a replacement has a say
    AT_MOST = "at-most"
    MEASURED = "measured"  # by building again


class Saving(Struct, frozen=True, kw_only=True):
    """A change that the user can make, with the bytes that it would give back."""

    rule: str  # such as "float-printf"
    subject: str  # the library, symbol or setting
    label: str | None = None  # the subject as a person reads it, if that differs
    bytes: int
    least: int | None = None  # of an upper bound: the part that is counted, if one is
    figure: Figure = Figure.COUNTED
    effect: Effect | None = None  # None in the report of an earlier release
    needs: str | None = None  # another toolchain than the build's, such as "nightly"
    how: str  # the edit, in plain text that may hold names from the firmware
    cost: str = ""  # what the user gives up; "" for nothing
    at: tuple[str, ...] = ()  # the lines to change, as "src/log.c:18"
    possible: bool = False  # a reference to cut may be a number that only equals an address
    of: SavedFrom = "flash"
    undoes: int | None = None  # the bytes of a change's growth that it takes back, if that is most


class PlanStep(Struct, frozen=True):
    """A saving in a plan."""

    rule: str
    subject: str
    bytes: int  # what it adds to the steps before it
    figure: Figure


class Plan(Struct, frozen=True, kw_only=True):
    """A few savings that reach a goal together, or else all that bring it nearer."""

    need: int
    bytes: int  # of all steps, with overlaps counted once
    reached: bool
    steps: tuple[PlanStep, ...]

    @property
    def figure(self) -> Figure:
        """That of its least certain step. No step is an upper bound."""
        is_estimate = any(step.figure is Figure.ESTIMATE for step in self.steps)
        return Figure.ESTIMATE if is_estimate else Figure.COUNTED


class Trial(Struct, frozen=True, kw_only=True):
    """A build with other settings."""

    setting: str
    bytes: int | None  # what it saves: negative if the build grew, and None if it failed
    effect: Effect
    how: str
    cost: str
    error: str | None = None
