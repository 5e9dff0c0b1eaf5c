"""The hidden first line that tells which comment is sizer's, and which run wrote it."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from sizer.model.errors import SizerError

MAX_KEY = 100
_COMMIT = "[0-9a-f]{7,64}"
_MARKER = re.compile(
    rf"<!-- sizer key=(\S+)(?: commit=({_COMMIT}))?(?: run=(\d{{1,20}})\.(\d{{1,20}}))? -->"
)


@dataclass(frozen=True)
class Marker:
    key: str
    commit: str | None = None
    run: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if not (0 < len(self.key) <= MAX_KEY and self.key.isprintable()):
            raise SizerError(f"--key must be 1 to {MAX_KEY} printable characters")

    def line(self) -> str:
        commit = f" commit={self.commit}" if self.commit else ""
        run = f" run={self.run[0]}.{self.run[1]}" if self.run else ""
        return f"<!-- sizer key={quote(self.key, safe='')}{commit}{run} -->\n"


def read_marker(body: str, key: str) -> Marker | None:
    """A marker further down is a quotation."""
    found = _MARKER.match(body)
    if not found or unquote(found[1]) != key:
        return None
    return Marker(key, found[2], (int(found[3]), int(found[4])) if found[3] else None)


def commit_hash(text: str | None) -> str | None:
    """A report may hold any text where a commit belongs."""
    return text if text and re.fullmatch(_COMMIT, text) else None
