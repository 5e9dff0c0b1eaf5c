"""Fit a name into a width, and give up the user's own part of it last."""

import re
from collections.abc import Iterator

from sizer.model.labels import MAX_NAME_LENGTH, split_lead, with_lists_replaced
from sizer.model.names import STANDARD_CRATES

# A path, or the name of a C++ class outside any namespace
_PATH = re.compile(r"(?<![\w:])(?:[A-Za-z_]\w*(?:::(?:\w+|\{\w+\}))+|[A-Z]\w\w+)")
_INHERENT = re.compile(r"(?<![\w:])<([\w:]+)>(?=::)")
_STANDARD_MODULES = re.compile(
    r"(?<![\w:])(?:core|alloc|std|__gnu_cxx)::(?:[a-z_0-9]+::)*(?=[A-Z_])"
)
_TRAIT = re.compile(r" as [\w:]+")
_TRAIT_MODULES = re.compile(r"(?<= as )(?:\w+::)+|(?<=<impl )(?:\w+::)+(?=\w+(?:<[^ ]*>)? for )")
_QUALIFIED = re.compile(
    r"^(<*)<(?:&mut |&|dyn )*((?:[\w:{}]|<[^<>]*>)+)(?: as \w+(?:<[^<>]*>)?)?>(?=::)"
)
_RETURN_TYPE = re.compile(r"^(?:[\w:*&<…>]+ )+(?=[\w:~]+(?:<[^<>]*>)?(?:::\S+)?\()")
_TYPE_MODULES = re.compile(r"(?<![\w:…])(?:[a-z_]\w*::)+(?=[A-Z]\w*[:<>])")
# A name does not say whose crates it holds. These families are known to be somebody else's.
_FRAMEWORK = re.compile(
    r"(?:embassy|embedded|esp|cortex_m|riscv|xtensa|rtic|defmt|serde|futures|nrf|stm32|rp2)"
    r"|(?:heapless|smoltcp|log|critical_section|portable_atomic|hashbrown|__gnu_cxx|etl)\b"
)
_MAX_SPACES = 5  # as in "unsigned long long f(…) const"
_MAX_WORD_LENGTH = 64  # nobody reads a longer one, so it may be cut
_MIN_STRING_LENGTH = 12
_MIDDLE_MODULES = re.compile(r"(?<=\w::)(?:\w+::){2,}(?=\w+::\w)")
# A closure says nothing without its function, nor a method without its type.
_MODULE = re.compile(r"(?<!\w)(?:[a-z_]\w*|…)::(?!\{)")


def shortened(text: str, length: int) -> str:
    """Return the text in at most `length` characters, or else as short as it can still be read.

    A Rust or C++ name first loses what says least: the modules of the standard library and of
    traits, then type arguments other than the user's own, then its middle modules. A path loses
    folders, and a sentence words. Only a string constant is cut inside a word.
    """
    if len(text) <= length:
        return text
    lead, symbol = split_lead(text)
    is_symbol = len(text) <= MAX_NAME_LENGTH and _is_symbol(symbol)
    for shorter in _shorter_symbols(lead, symbol) if is_symbol else _shorter_texts(text, length):
        if len(shorter) <= length:
            return shorter
    most = max(length, _MIN_STRING_LENGTH if text.startswith('"') else _MAX_WORD_LENGTH)
    return shorter if len(shorter) <= most else f"{shorter[: most - 2]}…{shorter[-1]}"


def _shorter_symbols(lead: str, symbol: str) -> Iterator[str]:
    symbol = _INHERENT.sub(r"\1", symbol)
    own = _own_part(symbol)
    for shorter in _ever_shorter(symbol, own):
        yield lead + shorter
    bare = with_lists_replaced(shorter, lambda _: "")
    if own and own in shorter:
        yield from (f"{lead}{end}<…{own}>" for end in _ends(bare))
        yield from (f"{end}<…{own}>" for end in _ends(bare))
        yield from (f"…<{end}>" for end in _ends(own))
        return
    yield from (lead + end for end in _ends(bare))
    if lead.count(" ") > 1:
        yield f"{lead.split()[0]} … {[*_ends(bare)][-1].removeprefix('…::')}"


def _ends(path: str) -> Iterator[str]:
    """The path, and then fewer and fewer of its last segments."""
    yield path
    for found in _MODULE.finditer(path):
        # What follows a bracket that is still open would not read as a name.
        rest = path[found.end() :]
        if rest.count("<") == rest.count(">") and not rest.startswith("…"):
            yield f"…::{rest}"


def _shorter_texts(text: str, length: int) -> Iterator[str]:
    """A sentence that quotes symbols, a path or a string constant."""
    if len(text) <= MAX_NAME_LENGTH and not text.startswith('"'):
        text = _MIDDLE_MODULES.sub("…::", text)
        yield text
    separator = " " if " " in text else "/"
    words, quote = text.split(separator), '"' if text.startswith('"') else ""
    # A sentence keeps words from its two ends in turn, and a path its file. A long string, or a
    # list, has lost its end already.
    lost_end = separator == " " and text.endswith(('…"', " …"))
    forms = [text]
    for kept in range(1, len(words)):
        head = kept if lost_end else kept // 2 if separator == " " else 0
        tail = words[len(words) - kept + head :]
        form = separator.join((*words[:head], "…", *tail))
        form = (form if head else quote + form) + ("" if tail else quote)
        if len(form) > length and kept > 1:
            break
        # A string's last words alone are hard to recognise.
        forms += [form] if head or not (quote and separator == " ") else []
    yield forms[-1]


def _is_symbol(text: str) -> bool:
    """As opposed to a string constant, a path or a sentence that may quote a symbol."""
    outside = with_lists_replaced(text, lambda _: "")
    spaces = outside.replace(" as ", "").count(" ")
    is_prose = text.startswith('"') or "/" in outside or ", " in outside or spaces > _MAX_SPACES
    return not is_prose and ("::" in text or outside != text)


def _own_part(symbol: str) -> str:
    """The path in the type arguments that is likeliest to be the user's, or ""."""
    lists: list[str] = []

    def set_aside(arguments: str) -> str:
        lists.append(arguments)
        return ""

    outside = with_lists_replaced(symbol, set_aside)
    outer_crates = {_crate(path) for path in _PATH.findall(outside)}
    paths: list[str] = [
        path
        for arguments in lists
        if arguments.startswith("<")
        for path in _PATH.findall(_TRAIT.sub("", arguments))
        if _crate(path) not in STANDARD_CRATES
        # A closure says which of many instances this is, whoever wrote it.
        and (path.endswith("}") or not (_crate(path) in outer_crates or _FRAMEWORK.match(path)))
    ]

    def likelihood(path: str) -> tuple[bool, ...]:
        crate = _crate(path)
        return not _FRAMEWORK.match(crate), crate not in outer_crates, path.endswith("}")

    # Of equals the last wins: generic code takes its caller's types and closures last.
    return max(reversed(paths), key=likelihood, default="")


def _crate(path: str) -> str:
    return path.partition("::")[0]


def _ever_shorter(symbol: str, own: str) -> Iterator[str]:
    symbol = _TRAIT_MODULES.sub("", symbol)
    yield symbol
    yield with_lists_replaced(symbol, lambda arguments: _STANDARD_MODULES.sub("", arguments))
    symbol = with_lists_replaced(symbol, lambda arguments: _abridged(arguments, own))
    if own:  # it is enough to say it once
        before, found, after = symbol.rpartition(own)
        symbol = before.replace(f"<…{own}>", "<…>").replace(f"<{own}>", "<…>") + found + after
    yield symbol
    symbol = _RETURN_TYPE.sub("", symbol)
    yield symbol
    while _QUALIFIED.match(symbol):
        symbol = _QUALIFIED.sub(r"\1\2", symbol)
    symbol = symbol.replace("<…>", "")
    yield symbol
    is_ours = not own and not _FRAMEWORK.match(_crate(symbol.lstrip("<")))
    if not is_ours:
        symbol = _outside_lists(symbol, _TYPE_MODULES, "")
        yield symbol
    for kept in (4, 3, 2, 1):
        middle = re.compile(
            rf"(?<![\w:])(\w+::)(?:…::)?(?:\w+::)*[a-z_]\w*::(?=(?:\w+::){{{kept - 1}}}\w)"
        )
        symbol = _outside_lists(symbol, middle, r"\1…::")
        yield symbol


def _abridged(arguments: str, own: str) -> str:
    if arguments in ("()", f"<{own}>"):
        return arguments
    if arguments.startswith("("):
        return "(…)"
    if own and own in arguments:
        return f"<…{own}>"
    return arguments if len(arguments) <= len("<usize, 16>") else "<…>"


def _outside_lists(symbol: str, pattern: re.Pattern[str], replacement: str) -> str:
    lists: list[str] = []

    def set_aside(arguments: str) -> str:
        lists.append(arguments)
        return "<>"

    first, *others = pattern.sub(replacement, with_lists_replaced(symbol, set_aside)).split("<>")
    return first + "".join(held + piece for held, piece in zip(lists, others, strict=False))
