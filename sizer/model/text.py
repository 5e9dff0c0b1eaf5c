"""Wording that messages share: plurals, lists, and text that is safe to show."""

from collections.abc import Iterable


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
