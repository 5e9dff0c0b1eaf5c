"""Parse one linker script, and say what a file is when it does not parse."""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal

from lark import Lark, Tree, UnexpectedInput, UnexpectedToken

from sizer.model.errors import SizerError
from sizer.model.sizes import round_size

MAX_SCRIPT_TEXT = 2 << 20
MAX_TOKENS = 100_000  # an assignment takes 4 to 7; a run of skipped text is one

USE_MAP = "give the build's GNU ld map as memory"

_STATE_SIZE = 'Only GNU ld and lld scripts can be read. State the size, as in capacity = "512K".'
_OTHER_FORMATS = (
    (r"\A\x7fELF", "is an ELF file, not a linker script", "Give the script that has MEMORY."),
    (r"\0", "is not UTF-8 text", "Give the linker script that has MEMORY, saved as UTF-8."),
    (r"^[ \t]*+define (exported )?(symbol|memory|region)\b", "is an IAR .icf file", _STATE_SIZE),
    (r"[(,][ \t]*+\+(R[OW]|ZI|First)\b", "is a Keil scatter file", _STATE_SIZE),
)
_COMMENT = re.compile(r"/\*(?s:.*?)(?:\*/|\Z)")
_TEMPLATE = re.compile(
    r"^[ \t]*+(#[ \t]*+(?i:if|ifn?def|else|elif|endif|include|define|undef)\b)"
    r"|(\$[{(]\w{1,80}[})]?|@\w{1,80}@|\{\{ ?\w.{0,80}?\}\}|\{%)",
    re.MULTILINE,
)


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", __file__, parser="lalr", start=["script", "regions"])


class ScriptParser:
    """Parses the files of one link, which share the limits."""

    def __init__(self) -> None:
        self._characters = 0
        self._tokens = 0

    def parse(self, text: str, path: Path, start: Literal["script", "regions"]) -> Tree[Any]:
        """`start` is "regions" for a file that is included inside a MEMORY block."""
        self._characters += len(text)
        if self._characters > MAX_SCRIPT_TEXT:
            raise _too_much(path, round_size(MAX_SCRIPT_TEXT))
        parser = _parser().parse_interactive(text, start)
        token = None
        try:
            for token in parser.iter_parse():  # noqa: B007
                self._tokens += 1
                if self._tokens > MAX_TOKENS:
                    raise _too_much(path, f"{MAX_TOKENS:,} tokens")
            tree: Tree[Any] = parser.feed_eof(token)  # type: ignore[no-untyped-call]
        except UnexpectedInput as error:
            code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
            raise (
                _other_format(code, path) or _template(code, path) or _syntax(error, text, path)
            ) from None
        return tree


def _too_much(path: Path, limit: str) -> SizerError:
    return SizerError(
        f"{path} takes the linker scripts past {limit}, the limit",
        "Give only the scripts that have MEMORY and the symbols that it uses.",
    )


def _other_format(code: str, path: Path) -> SizerError | None:
    for pattern, problem, fix in _OTHER_FORMATS:
        if re.search(pattern, code, re.MULTILINE):
            return SizerError(f"{path} {problem}", fix)
    return None


def _template(code: str, path: Path) -> SizerError | None:
    match = _TEMPLATE.search(code)
    if not match:
        return None
    marker = match[1] or match[2]
    line = code.count("\n", 0, match.start()) + 1
    if not match[1]:
        source = "the script that the build writes from it"
    elif marker.isupper():
        source = (
            "the script that esp-hal writes to Cargo's OUT_DIR (target/*/*/build/esp-hal-*/out)"
        )
    else:
        source = "the script that the C preprocessor writes to the build folder"
    return SizerError(
        f'{path}, line {line}: "{marker}" makes this a template, not a finished linker script',
        f"Set memory to {source}, or to the build's GNU ld map.",
    )


def _syntax(error: UnexpectedInput, text: str, path: Path) -> SizerError:
    place = f"{path}, line {error.line}"
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return SizerError(
            f"{place}: the file ends in the middle of a statement",
            "Look for a missing }, ) or ; and check that the file is complete.",
        )
    start = error.pos_in_stream or 0
    rest = text[start : start + 40].partition("\n")[0].rstrip()
    if rest.startswith("/*"):
        return SizerError(f"{place}: this comment is never closed", "End it with */.")
    if rest.startswith("//"):
        return SizerError(f"{place}: linker scripts have no // comments", "Write /* ... */.")
    return SizerError(
        f"{place}: {rest!r} is not valid here in a linker script",
        f"Correct this line or the one before it, or {USE_MAP}.",
    )
