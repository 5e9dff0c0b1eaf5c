"""Suggest the name that a user probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_COMPARED = 200


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that is most like `word`, in any letter case, if one is like it at all."""
    by_lower = {name.lower(): name for name in sorted(known)}
    near = get_close_matches(word.strip().lower()[:_LONGEST_COMPARED], by_lower, 1)
    return by_lower[near[0]] if near else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question and a space, to put before further advice. Empty if no name is near."""
    name = nearest(word, known)
    return f'Did you mean "{name}"? ' if name else ""
