"""Lines of a budget file, and their spelling in TOML."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from textwrap import wrap

from sizer.model.sizes import round_size
from sizer.model.text import printable

_COMMENT_WIDTH = 98


@dataclass(frozen=True)
class Setting:
    key: str
    value: str
    comment: str = ""
    active: bool = True  # if not, it is written as a comment, ready to be turned on

    def lines(self) -> list[str]:
        line = f"{self.key} = {quoted(self.value)}"
        above = ["", *comment(self.comment)] if self.comment else []
        return [*above, line if self.active else f"# {line}"]


def comment(text: str) -> list[str]:
    lines = wrap(printable(text), _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def quoted(text: str) -> str:
    """JSON's escapes are TOML's too, but TOML also forbids a bare DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def size_value(size: int) -> str:
    return round_size(size).replace(",", "")


def relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()
