"""Suggest the name that a user probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_COMPARED = 200
_SHORTEST_WITH_A_SLIP = 5


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that is most like `word`, in any letter case, if one is like it at all."""
    by_lower = {name.lower(): name for name in sorted(known)}
    near = get_close_matches(word.strip().lower()[:_LONGEST_COMPARED], by_lower, 1, likeness)
    return by_lower[near[0]] if near else None


def one_slip_from(word: str, known: Iterable[str]) -> str | None:
    """A known name that differs by one wrong, missing, extra or swapped letter."""
    if len(word) < _SHORTEST_WITH_A_SLIP:
        return None
    similar = (name for name in known if abs(len(name) - len(word)) <= 1)
    return nearest(word, similar, 1 - 1.01 / len(word))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question and a space, to put before further advice. Empty if no name is near."""
    name = nearest(word, known)
    return f'Did you mean "{name}"? ' if name else ""
