"""Pieces of the comment. Text from a report has no bound on its length, so each piece sets one."""

from collections.abc import Iterable, Sequence

from sizer.model.labels import label_of
from sizer.model.text import printable
from sizer.render.document import Name, Part, shortened

_LONGEST_NAME = 96
_LONGEST_SENTENCE = 400


def name(text: str, length: int = _LONGEST_NAME) -> Name:
    return Name(sentence(label_of(text), length))


def sentence(text: str, length: int = _LONGEST_SENTENCE) -> str:
    return shortened(printable(shortened(text, length)), length)


def joined(groups: Iterable[Sequence[Part]], between: str = ", ") -> list[Part]:
    return [part for group in groups for part in (between, *group)][1:]


def listed(texts: Sequence[str], most: int, length: int = _LONGEST_NAME) -> tuple[Part, ...]:
    parts = joined((name(text, length),) for text in texts[:most])
    return (*parts, f" and {len(texts) - most:,} more") if len(texts) > most else tuple(parts)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def bounded(parts: Iterable[Part]) -> tuple[Part, ...]:
    return tuple(name(part.text) if isinstance(part, Name) else part for part in parts)
