"""Turn a symbol into a name that is the same in every build, and find its crate."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import pyderust

from sizer.model.names import STANDARD_CRATES, generic_of
from sizer.model.snapshot import OUTLINED

NameRole = Literal["rust", "symbol", "anonymous", "outlined", "thunk"]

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


class SymbolName(NamedTuple):
    text: str
    role: NameRole
    module: str = ""  # a Rust path that starts with the crate, if the name tells it
    callee: str = ""  # of a thunk
    mangled: str = ""  # of a C++ symbol


_NAMELESS = SymbolName("", "anonymous")
_FRAGMENT = SymbolName(OUTLINED, "outlined")


def parse_name(symbol: str) -> SymbolName:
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
        return SymbolName(f"thunk to {callee}", "thunk", callee=callee)
    return _foreign(symbol)


def parse_without_module(symbol: str) -> SymbolName:
    """As `parse_name`, for callers that need only the text. Finding the module takes as long."""
    text = _rust_text(symbol) if symbol.startswith(_RUST_PREFIXES) else None
    return parse_name(symbol) if text is None else SymbolName(text, "rust")


def without_hash(symbol: str) -> str:
    """One symbol for all instances of a generic, which in legacy Rust differ only in their hash."""
    path, found, rest = symbol.rpartition("17h")
    is_legacy = found and symbol.startswith(_LEGACY_PREFIXES) and _HASH.match(rest)
    return path + _BLANK_HASH if is_legacy else symbol


def _rust(symbol: str) -> SymbolName | None:
    text = _rust_text(symbol)
    return None if text is None else _rust_name(text, symbol if symbol.startswith("_R") else "")


@lru_cache(maxsize=4096)
def _rust_name(text: str, v0: str) -> SymbolName:
    return SymbolName(text, "rust", rust_module(text, v0.partition(".")[0]))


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


def _foreign(symbol: str) -> SymbolName:
    bare = _SUFFIX.sub("", symbol) or symbol
    if bare.startswith("_Z"):
        return SymbolName(demangle_cxx(bare), "symbol", mangled=bare)
    return SymbolName(bare, "symbol")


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


# Find the module that defines a Rust item, from its demangled name.

_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")
_HEAD = re.compile(r"\w+(?:::\w+)*")
_SELF_TYPE = re.compile(r"<(?:[&*\[(]|mut |const |dyn )*(\w+(?:::\w+)+)")
_DROP_GLUE = ("core::ptr::drop_in_place", "core::ptr::drop_glue")
_V0_IMPL = re.compile(
    r"_R(?:I|N[a-zA-Z])*(?:(Y)|[MX](?:s[^\W_]*_)?((?:N[a-zA-Z])*)C(?:s[^\W_]*_)?)"
)
_V0_LENGTH = re.compile(r"(\d{1,4})_?")


def rust_module(text: str, v0: str) -> str:
    """Return a path such as "serde_json::de", or "". `v0` is the symbol, if v0 mangled."""
    if text.startswith("<"):
        return (v0 and _from_v0_impl(text, v0)) or _from_impl(text)
    if text.startswith(_DROP_GLUE):
        # The compiler writes drop glue for a type, so the type's crate answers for it.
        for path in _PATH.findall(text, len(_DROP_GLUE[1])):
            if not _is_standard(path):
                return _module_of(path)
    head = _HEAD.match(text)
    if not head or head[0].startswith("__rustc"):  # a made-up crate, for allocator and panic hooks
        return ""
    if text.startswith("::<impl ", head.end()):
        return _module_of(head[0] + "::impl")
    return _module_of(head[0])


def _is_standard(path: str) -> bool:
    return path.partition("::")[0] in STANDARD_CRATES


@lru_cache(maxsize=4096)
def _module_of(item: str) -> str:
    crate, *rest = item.split("::")
    return module_path([crate, *rest[:-1]])


def module_path(parts: list[str]) -> str:
    """Join a crate and the scopes in it, up to the first that is a type, impl or closure."""
    inner = (n for n, part in enumerate(parts) if n and (part == "_" or not _is_module(part)))
    return "::".join(parts[: next(inner, len(parts))])


def _is_module(part: str) -> bool:
    return part[:1].islower() or part.startswith("_")


def _from_impl(text: str) -> str:
    """rustc writes `<A as B>::f` only for an impl in the module of A or of B."""
    own = _SELF_TYPE.match(text)
    if own and not _is_standard(own[1]):
        return _module_of(own[1])
    trait = _trait_of(text)
    if trait and not (own and _is_standard(trait)):
        return _module_of(trait)
    return _module_of(own[1]) if own else ""


def _trait_of(text: str) -> str:
    _, found, rest = generic_of(text).rpartition(" as ")
    path = _PATH.match(rest) if found else None
    return path[0] if path else ""


def _from_v0_impl(text: str, symbol: str) -> str:
    """A v0 symbol holds the path of its impl block, which demanglers leave out."""
    head = _V0_IMPL.match(symbol)
    if not head:
        return ""
    if head[1]:  # a trait's own default method
        trait = _trait_of(text)
        return _module_of(trait) if trait else ""
    parts = []
    position = head.end()
    for namespace in ["t", *head[2][::-2]]:
        length = _V0_LENGTH.match(symbol, position)
        if not length or namespace != "t":
            break
        position = length.end() + int(length[1])
        parts.append(symbol[length.end() : position])
    return module_path(parts)
