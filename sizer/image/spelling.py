"""Names of chips and packers as people type them."""

import re
from collections.abc import Mapping

from sizer.model.errors import SizerError
from sizer.model.suggestions import did_you_mean


def look_up(text: str, spellings: Mapping[str, str], kind: str) -> str:
    """The name that `text` stands for, whatever its case, spaces, hyphens and underscores."""
    plain = re.sub(r"[\s_-]", "", text).lower()
    if plain in spellings:
        return spellings[plain]
    guess = did_you_mean(plain, spellings.values())
    names = ", ".join(dict.fromkeys(spellings.values()))
    raise SizerError(f"{text!r} is not a {kind} that sizer knows", f"{guess}Choose from {names}.")
