"""Check and convert the arguments that several commands take."""

from collections.abc import Sequence
from typing import get_args

from sizer.files import one_command, plan_output
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.results import Level
from sizer.model.sizes import parse_size
from sizer.model.snapshot import Space
from sizer.model.view import FULL, View, parse_by

__all__ = [
    "AUTO_BASE",
    "FULL",
    "ImageOptions",
    "Level",
    "SizerError",
    "Space",
    "View",
    "as_names",
    "one_command",
    "plan_output",
    "positive_size",
    "require_choice",
    "size_of",
    "view_of",
]

AUTO_BASE = "auto"  # for `ci --base`: the CI event tells the base


def view_of(by: str | Sequence[str], space: Space, top: int | None, only: str | None) -> View:
    require_choice("space", space, get_args(Space))
    if top is not None and top < 0:
        raise SizerError(f"top is {top}", "Give a number of rows, or None for all.")
    return View(parse_by(by), space, only)


def size_of(option: str, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except ValueError as error:
        raise SizerError(f"{option}: {error}") from None


def positive_size(option: str, value: int | str | None, fix: str) -> int | None:
    size = size_of(option, value) if isinstance(value, str) else value
    if size is not None and size <= 0:
        raise SizerError(f"{option} is {size}", fix)
    return size


def as_names(names: Sequence[str]) -> Sequence[str]:
    """One name may be given as it is, without a list around it."""
    return (names,) if isinstance(names, str) else names


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SizerError(f'{name} cannot be "{value}"', f"Choose from: {', '.join(choices)}.")
