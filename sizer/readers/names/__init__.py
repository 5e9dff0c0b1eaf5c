"""Turn a symbol into a name that is the same in every build, and find its crate."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import pyderust

from sizer.model.snapshot import OUTLINED
from sizer.readers.names.rust_paths import rust_module

Role = Literal["rust", "symbol", "anonymous", "outlined", "thunk"]

_MAX_CXX = 4096
_LEGACY_PREFIXES = ("_ZN", "__ZN")
_RUST_PREFIXES = (*_LEGACY_PREFIXES, "_R")
_BLANK_HASH = f"17h{'0' * 16}E"

# What compilers append to keep copies of one function or variable apart.
_SUFFIX = re.compile(
    r"\.(?:\d+|llvm\.\w+|__uniq\.\d+|isra|constprop|part|cold|lto_priv|localalias|specialized)"
    r"(?=\.|$)"
)
_HASH = re.compile(r"[0-9a-f]{16}E(?:$|[.$@])")
_NUMBERED = re.compile(r"(\{(?:closure|constant|shim:\w+))#\d+\}")
_ANONYMOUS = re.compile(
    r"(?:anon\.[0-9a-f]{8}|alloc_[0-9a-f]{8}|switch\.table\.|__const\.|__unnamed_|CSWTCH[.$]"
    r"|__compound_literal\.|(?:str|vtable|C)\.\w+$|__(?:func|FUNCTION|PRETTY_FUNCTION)__)"
)
_THUNK = re.compile(r"__(?:\w*?(?:Long|ADRP)\w*?Thunk_(.+)|(.+)_veneer|(.+)_from_(?:thumb|arm))")
_TRANSACTION_CLONE = "_ZGTt"
# Without a space after it, operator< with the argument <char> would read as operator<<.
_TEMPLATE_OPERATOR = re.compile(r"\boperator<<?(?=<\w)")


class Name(NamedTuple):
    text: str
    role: Role
    module: str = ""  # a Rust path that starts with the crate, if the name tells it
    callee: str = ""  # of a thunk
    mangled: str = ""  # of a C++ symbol


_NAMELESS = Name("", "anonymous")
_FRAGMENT = Name(OUTLINED, "outlined")


def parse_name(symbol: str) -> Name:
    if symbol.startswith(".L"):
        return _NAMELESS
    if symbol.startswith(_RUST_PREFIXES) and (rust := _rust(symbol)):
        return rust
    if _ANONYMOUS.match(symbol):
        return _NAMELESS
    if symbol.startswith("OUTLINED_FUNCTION_"):
        return _FRAGMENT
    if thunk := _THUNK.fullmatch(symbol[:_MAX_CXX]):
        target = next(filter(None, thunk.groups()))
        callee = (_rust(target) or _foreign(target)).text
        return Name(f"thunk to {callee}", "thunk", callee=callee)
    return _foreign(symbol)


def parse_without_module(symbol: str) -> Name:
    """As `parse_name`, for callers that need only the text. Finding the module takes as long."""
    text = _rust_text(symbol) if symbol.startswith(_RUST_PREFIXES) else None
    return parse_name(symbol) if text is None else Name(text, "rust")


def without_hash(symbol: str) -> str:
    """One symbol for all instances of a generic, which in legacy Rust differ only in their hash."""
    path, found, rest = symbol.rpartition("17h")
    is_legacy = found and symbol.startswith(_LEGACY_PREFIXES) and _HASH.match(rest)
    return path + _BLANK_HASH if is_legacy else symbol


def _rust(symbol: str) -> Name | None:
    text = _rust_text(symbol)
    return None if text is None else _rust_name(text, symbol if symbol.startswith("_R") else "")


@lru_cache(maxsize=4096)
def _rust_name(text: str, v0: str) -> Name:
    return Name(text, "rust", rust_module(text, v0.partition(".")[0]))


def _rust_text(symbol: str) -> str | None:
    if symbol.startswith("_R"):
        return _demangled(symbol.partition(".")[0])
    generic = without_hash(symbol)
    return _demangled(generic) if generic.endswith(_BLANK_HASH) else None


@lru_cache(maxsize=1 << 14)
def _demangled(symbol: str) -> str | None:
    try:
        text = pyderust.demangle(symbol)
    except ValueError:
        return None  # a C name such as _RL
    return _NUMBERED.sub(r"\1}", text) if "#" in text else text


def _foreign(symbol: str) -> Name:
    bare = _SUFFIX.sub("", symbol) or symbol
    if bare.startswith("_Z"):
        return Name(demangle_cxx(bare), "symbol", mangled=bare)
    return Name(bare, "symbol")


def demangle_cxx(symbol: str) -> str:
    """The name as LLVM spells it. pycxxfilt carries that demangler, so every host agrees.

    The host's own demangler, through cxxfilt, is asked only about what LLVM's cannot read.
    """
    if len(symbol) > _MAX_CXX or not symbol.isascii():
        return symbol
    if symbol.startswith(_TRANSACTION_CLONE):  # only GCC makes these
        original = _as_llvm_spells("_Z" + symbol.removeprefix(_TRANSACTION_CLONE))
        text = f"transaction clone for {original}" if original else symbol
    else:
        text = _as_llvm_spells(symbol) or _as_host_spells(symbol) or symbol
    return _TEMPLATE_OPERATOR.sub(r"\g<0> ", text)


def _as_llvm_spells(symbol: str) -> str | None:
    import pycxxfilt

    try:
        return pycxxfilt.demangle(symbol)
    except ValueError:
        return None


def _as_host_spells(symbol: str) -> str | None:
    import cxxfilt  # it searches for the system's C++ library, which takes time

    try:
        return re.sub(r"(?<=>) (?=>)", "", cxxfilt.demangle(symbol))
    except (cxxfilt.Error, UnicodeError):
        return None
