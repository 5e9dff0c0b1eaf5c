"""What `sizer advise` returns. These records are also its JSON."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from sizer.model.results import SCHEMA, Build
from sizer.model.snapshot import Space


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
    how: str  # the edit, in plain text that may hold names from the firmware
    cost: str = ""  # what the user gives up; "" for nothing
    at: tuple[str, ...] = ()  # the lines to change, as "src/log.c:18"
    possible: bool = False  # a reference to cut may be a number that only equals an address
    of: Literal["flash", "ram", "image"] = "flash"  # only the rule "page" shortens just the image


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
        """That of its least certain step."""
        figures = {step.figure for step in self.steps}
        return next((f for f in (Figure.AT_MOST, Figure.ESTIMATE) if f in figures), Figure.COUNTED)


class Trial(Struct, frozen=True, kw_only=True):
    """A build with other settings."""

    setting: str
    bytes: int | None  # what it saves: negative if the build grew, and None if it failed
    how: str
    cost: str
    error: str | None = None


class Advice(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    build: Build
    space: Space
    total: int  # the build's bytes in that space
    savings: tuple[Saving, ...]  # largest first; they may overlap
    plan: Plan | None = None
    trials: tuple[Trial, ...] = ()
    notes: tuple[str, ...] = ()
