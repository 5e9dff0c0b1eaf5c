"""Turn a symbol into a name that is the same in every build, and find its crate."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import pyderust

from sizer.model.snapshot import OUTLINED
from sizer.readers.names.rust_paths import rust_module

Role = Literal["rust", "symbol", "anonymous", "outlined", "thunk"]

_MAX_CXX = 4096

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


class Name(NamedTuple):
    text: str
    role: Role
    module: str = ""  # a Rust path that starts with the crate, if the name tells it
    callee: str = ""  # of a thunk
    mangled: str = ""  # of a C++ symbol, which unlike its text is the same on every host


_NAMELESS = Name("", "anonymous")
_FRAGMENT = Name(OUTLINED, "outlined")


def parse_name(symbol: str) -> Name:
    if symbol.startswith(".L"):
        return _NAMELESS
    if symbol.startswith(("_ZN", "_R", "__ZN")) and (rust := _rust(symbol)):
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


def _rust(symbol: str) -> Name | None:
    if symbol.startswith("_R"):
        return _demangled(symbol.partition(".")[0], True)
    path, found, rest = symbol.rpartition("17h")
    # The instances of one generic differ only in their hash.
    return _demangled(f"{path}17h{'0' * 16}E", False) if found and _HASH.match(rest) else None


@lru_cache(maxsize=4096)
def _demangled(symbol: str, v0: bool) -> Name | None:
    try:
        text = pyderust.demangle(symbol)
    except ValueError:
        return None  # a C name such as _RL
    if "#" in text:
        text = _NUMBERED.sub(r"\1}", text)
    return Name(text, "rust", rust_module(text, symbol if v0 else ""))


def _foreign(symbol: str) -> Name:
    bare = _SUFFIX.sub("", symbol) or symbol
    if bare.startswith("_Z"):
        return Name(demangle_cxx(bare), "symbol", mangled=bare)
    return Name(bare, "symbol")


def demangle_cxx(symbol: str) -> str:
    if len(symbol) > _MAX_CXX or not symbol.isascii():
        return symbol
    # cxxfilt searches for the system's C++ library when it is imported, which takes time.
    import cxxfilt
    import pycxxfilt

    try:
        text: str = cxxfilt.demangle(symbol)
    except (cxxfilt.Error, UnicodeError):
        try:
            text = pycxxfilt.demangle(symbol) or symbol
        except ValueError:
            return symbol
    # The two libraries space nested templates differently; snapshots travel between machines.
    return re.sub(r"(?<=>) (?=>)", "", text)
