"""How the rows of a report or a diff are made: what `--by`, `--space` and `--filter` say."""

import re
from collections.abc import Sequence

from msgspec import Struct

from sizer.model.errors import SizerError
from sizer.model.snapshot import Space
from sizer.model.text import did_you_mean

FIELD, DIRECTORY, LINE = "field", "directory", "line"
DIMENSIONS = (
    "section", "region", "crate", "module", "file", "group", "kind", "generic", "symbol",
    FIELD, DIRECTORY, LINE,
)  # fmt: skip
FULL = ("section", "crate", "symbol")


class View(Struct, frozen=True):
    by: tuple[str, ...]
    space: Space = "flash"
    only: str | None = None

    @property
    def has_fields(self) -> bool:
        return FIELD in self.by


def parse_by(by: str | Sequence[str]) -> tuple[str, ...]:
    words = re.split(r"[,\s]+", by) if isinstance(by, str) else by
    names = tuple(dict.fromkeys(word.lower().removesuffix("s") for word in words if word))
    names = tuple(dict.fromkeys("crate" if name == "library" else name for name in names))
    for name in names or ("",):
        if name not in DIMENSIONS:
            fix = f"{did_you_mean(name, DIMENSIONS)}Choose from: {', '.join(DIMENSIONS)}."
            raise SizerError(f'rows cannot be made by "{name}"', fix)
    return names
