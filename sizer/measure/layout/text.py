"""Recognise text in data, and show it as a name."""

import re

_SHOWN = 60
_SOURCE_FILES = (b".rs", b".c", b".cpp", b".h")
# Printable ASCII, the controls that messages use, and well-formed UTF-8.
_TEXT = re.compile(
    rb"(?>[\t\n\r\x1b\x20-\x7e]++|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}"
    rb"|[\xf0-\xf4][\x80-\xbf]{3})*+"
)
_SEPARATOR = re.compile(r"[/\\]")
_CRATE_FOLDER = re.compile(r"[/\\][\w-]+-\d+\.\d+\.\d")
_ESCAPES = {ord("\n"): r"\n", ord("\r"): r"\r", ord("\t"): r"\t", 0x1B: r"\e"}
_PLACEHOLDER, _LONG_LITERAL = 0xC0, 0x80


def text_length(data: bytes, start: int, end: int) -> int:
    found = _TEXT.match(data, start, end)
    return found.end() - start if found else 0


def is_text(data: bytes) -> bool:
    return _TEXT.fullmatch(data) is not None


def quoted(text: bytes) -> str:
    shown = text[: _SHOWN * 4].decode(errors="ignore")
    if not shown.isprintable():
        shown = shown.translate(_ESCAPES)
    if len(shown) <= _SHOWN:
        return f'"{shown}"'
    # The end of a path tells more than its start, and is the same on every machine.
    is_path = text.endswith(_SOURCE_FILES) and text.isascii() and b" " not in text[-_SHOWN:]
    if not is_path:
        return f'"{shown[: _SHOWN - 1]}…"'
    end = text[1 - _SHOWN :].decode()
    folder = _CRATE_FOLDER.search(end) or _SEPARATOR.search(end)
    return f'"…{end[folder.start() :] if folder else end}"'


def format_template(data: bytes, start: int, end: int) -> tuple[bytes, int] | None:
    """Read the template that rustc makes of a format string. Return its text and its end.

    It is a run of literals, each after its length, and placeholders, and it ends with a zero.
    """
    parts = []
    at = start
    while at < end and (byte := data[at]):
        at += 1
        if byte >= _PLACEHOLDER:
            # Its low bits say whether flags, a width, a precision and an index follow.
            at += 4 * (byte & 1) + 2 * (byte & 14).bit_count()
            parts.append(b"{}")
            continue
        if byte == _LONG_LITERAL:
            byte, at = int.from_bytes(data[at : at + 2], "little"), at + 2
        elif byte > _LONG_LITERAL:
            return None
        if text_length(data, at, min(at + byte, end)) != byte:
            return None
        parts.append(data[at : at + byte])
        at += byte
    return (b"".join(parts), at + 1) if at < end and b"{}" in parts else None
