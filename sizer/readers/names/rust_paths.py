"""Find the module that defines a Rust item, from its demangled name."""

import re
from functools import lru_cache

from sizer.model.names import STANDARD_CRATES, generic_of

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
