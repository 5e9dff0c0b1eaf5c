"""Names of chips and packers as people type them."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

from sizer.model.errors import SizerError


def look_up(text: str, spellings: Mapping[str, str], kind: str) -> str:
    """The name that `text` stands for, whatever its case, spaces, hyphens and underscores."""
    plain = re.sub(r"[\s_-]", "", text).lower()
    if plain in spellings:
        return spellings[plain]
    nearest = get_close_matches(plain[:40], spellings, n=1)
    guess = f"Did you mean {spellings[nearest[0]]}? " if nearest else ""
    names = ", ".join(dict.fromkeys(spellings.values()))
    raise SizerError(f"{text!r} is not a {kind} that sizer knows", f"{guess}Choose from {names}.")
