"""Tell from the way that a section moves the location counter whether it fills what is left."""

import re
from collections.abc import Container

from sizer.model.memory import Sizing

# A script ends an assignment with a semicolon, and a map with the line.
MOVE = re.compile(r"(?<![\w.$])\.\s*+(\+?)=(?!=)([^;\n]*+)")

_WORD = re.compile(r"(?<![\w.$])[A-Za-z_][\w.$]*+|(?<![\w.$])\.(?![\w.$])")
_FUNCTIONS = frozenset({"ALIGN", "MAX", "MIN", "DEFINED"})
_ADDS = re.compile(r"[\s(]*+(?:ALIGN\s*+\([\s(]*+)?\.\s*+\+(.*)")


def sizing_of(body: str, constants: Container[str] = ()) -> Sizing:
    """`body` is the text between an output section's braces. `constants` are plain numbers."""
    sizings = {_of_move(bool(plus), value, constants) for plus, value in MOVE.findall(body)}
    sizings.discard(None)
    if Sizing.FILLS in sizings:
        return Sizing.FILLS
    return Sizing.FIXED if sizings == {Sizing.FIXED} else Sizing.UNKNOWN


def _of_move(adds: bool, value: str, constants: Container[str]) -> Sizing | None:
    """None for a move that only aligns."""
    if added := _ADDS.match(value):
        adds, value = True, added[1]
    words = set(_WORD.findall(value))
    if "ORIGIN" in words and (not adds or "." in words):
        return Sizing.FILLS
    if not adds and "ALIGN" in words and words <= {"ALIGN", "."}:
        return None
    is_constant = all(word in _FUNCTIONS or word in constants for word in words)
    # A number that is assigned, and not added, is an offset to GNU ld and an address to lld.
    return Sizing.FIXED if is_constant and adds else Sizing.UNKNOWN
