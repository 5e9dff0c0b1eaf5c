"""Wording that messages share: plurals, lists, suggested names, and text that is safe to show."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_COMPARED = 200
_MIN_LENGTH_FOR_TYPO = 5


def printable(text: str) -> str:
    """Spell out control and direction characters, which a terminal or page would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "1,200 images"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Iterable[str], limit: int | None = 3) -> str:
    """Such as "a, b, c and 2 more". Each name is given once."""
    distinct = list(dict.fromkeys(names))
    shown = distinct[:limit]
    if rest := len(distinct) - len(shown):
        shown.append(f"{rest:,} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that is most like `word`, in any letter case, if one is like it at all."""
    by_lower = {name.lower(): name for name in sorted(known)}
    near = get_close_matches(word.strip().lower()[:_MAX_COMPARED], by_lower, 1, likeness)
    return by_lower[near[0]] if near else None


def one_typo_from(word: str, known: Iterable[str]) -> str | None:
    """A known name that differs by one wrong, missing, extra or swapped letter."""
    if len(word) < _MIN_LENGTH_FOR_TYPO:
        return None
    similar = (name for name in known if abs(len(name) - len(word)) <= 1)
    return nearest(word, similar, 1 - 1.01 / len(word))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question and a space, to put before further advice. Empty if no name is near."""
    name = nearest(word, known)
    return f'Did you mean "{name}"? ' if name else ""
