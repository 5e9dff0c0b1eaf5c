"""The ways in which a user may write the name of one function or variable."""

import re
from functools import lru_cache

from sizer.model.labels import label_of
from sizer.model.names import bare_name, generic_of
from sizer.model.snapshot import Item

_CXX_DECORATION = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
# The name before a parameter list. A template's demangled name starts with its return type.
_CXX_FUNCTION = re.compile(r"(?<![\w:~])(?>\w++::)*+(?:operator(?:\(\)|[^(]+)|~?\w++)(?=\()")
_CXX_BY_PRODUCT = re.compile(r"(?:[a-z -]+|VTT) (?:for|to) ")  # such as "vtable for "
_RUST_TRAIT_METHOD = re.compile(r"<([\w:]+) as [\w:]+>(::.*)")


def spellings_of_item(item: Item) -> tuple[str, ...]:
    """The item's own name comes first. Nameless data also answers to the name of its holder."""
    if item.name.startswith('"'):
        return (item.name,)
    names = (item.name, *item.aliases)
    if item.holder:
        names += (item.holder,)
    return tuple(spelling for name in names for spelling in spellings_of(name))


@lru_cache(maxsize=1 << 16)
def spellings_of(name: str) -> tuple[str, ...]:
    """The name, its label, and without type arguments, parameters, a return type or a trait."""
    plain = generic_of(_CXX_DECORATION.sub("", name))
    found = [name, bare_name(name)]
    if method := _RUST_TRAIT_METHOD.fullmatch(plain):
        found.append(method[1] + method[2])
    elif "(" in plain and (function := _CXX_FUNCTION.search(plain)):
        found += (function[0].strip(), plain[function.start() :])
    elif by_product := _CXX_BY_PRODUCT.match(plain):
        found.append(f"{plain[by_product.end() :]}::{by_product[0].strip()}")
    else:
        found.append(plain)
    if "{" in name or "::__" in name:  # a closure, or a name that a macro has made up
        found += (label_of(name), label_of(name, is_async=True))
    return tuple(dict.fromkeys(found))
