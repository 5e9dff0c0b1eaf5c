"""Names as a person would say them: `task app::ota::update` for an executor's `poll`.

A label is for showing. Matching, and the `name` fields of JSON, use the name itself.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from sizer.model.labels.rust import rust_label

MAX_NAME_LENGTH = 2048  # beyond this a name is not taken apart, which bounds the time that it takes

_LEAD = re.compile(r"(?:(?:[a-z_-]+ ){1,3}?(?:in|of|to|for) |(?:task|async|interrupt) )+")
_MAY_HAVE_A_LABEL = re.compile(r"[{<(\[]|__")


@lru_cache(maxsize=1 << 14)
def label_of(name: str, is_async: bool = False) -> str:
    """Return a readable form of a demangled name, or the name itself if it is plain enough.

    A symbol spells the body of an async function as a closure, so only DWARF can tell `is_async`.
    """
    if name.startswith(('"', "[")) or len(name) > MAX_NAME_LENGTH:
        return name
    if not _MAY_HAVE_A_LABEL.search(name):
        return name
    lead, symbol = split_lead(name)
    return lead + cxx_label(rust_label(symbol, is_async))


def split_lead(name: str) -> tuple[str, str]:
    """Split off the words before a symbol: ("jump table in ", "app::run")."""
    lead = _LEAD.match(name)
    return (lead[0], name[lead.end() :]) if lead else ("", name)


# Leave out of a C or C++ name what the compiler added to it.

_NOISE = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]|(?<=std::)__(?:cxx11|1|2)::")
_DEFAULT_ARGUMENTS = ("allocator", "char_traits", "default_delete", "less", "hash", "equal_to")
_STRING = re.compile(r"std::basic_(string|string_view|ostream|istream)<char>")
# They are named after their file, or after its first symbol, which may be mangled.
_CONSTRUCTORS = re.compile(r"_GLOBAL__sub_I_(?:_ZN?K?(\d{1,3}))?([\w.]+)")

# The first that matches the whole name gives the label.
_FORMS = tuple(
    (re.compile(pattern), label)
    for pattern, label in (
        # GCC's and LLVM's demanglers, and clang's lambdas that have no linkage
        (
            r"(?:auto )?([\w:~]+(?:<[^()]*>)?)(?:\([^{]*\))?(?: const)?"
            r"::(?:\{lambda\(.*\)#\d+\}|'lambda\d*'\(.*\)|\$_\d+)::(?:operator\(\)|_FUN|__invoke).*",
            r"lambda in \1",
        ),
        (r"__vector_(\d+)", r"interrupt \1"),
    )
)


def cxx_label(name: str) -> str:
    name = _NOISE.sub("", name)
    if ", std::" in name:
        for template in _DEFAULT_ARGUMENTS:
            name = without_argument(name, f"std::{template}")
        name = _STRING.sub(r"std::\1", name)
    if constructors := _CONSTRUCTORS.fullmatch(name):
        length, rest = constructors.groups()
        return f"static constructors near {rest[: int(length)] if length else rest}"
    for pattern, label in _FORMS:
        if form := pattern.fullmatch(name):
            return form.expand(label)
    return name


# Find and replace what a demangled name holds in brackets.

# "->" is an arrow, and "operator<<" and "operator()" are names.
_TOKEN = re.compile(r"operator ?(?:<=>|<<=?|>>=?|<=|>=|->\*?|<|>|\(\))|->|[<>()]")


def end_of_bracket(name: str, opening: int) -> int:
    """The index after the bracket that closes the one at `opening`, or the name's length."""
    depth = 0
    for token in _TOKEN.finditer(name, opening):
        depth += (token[0] in ("<", "(")) - (token[0] in (">", ")"))
        if depth <= 0:
            return token.end()
    return len(name)


def without_argument(name: str, template: str) -> str:
    """Drop each type argument, other than a first, that is an instance of `template`."""
    wanted = f", {template}<"
    while (start := name.find(wanted)) >= 0:
        name = name[:start] + name[end_of_bracket(name, start + len(wanted) - 1) :].lstrip(" ")
    return name


def with_lists_replaced(name: str, replacement: Callable[[str], str]) -> str:
    """Replace each outermost list of type arguments or parameters, brackets included.

    The brackets of Rust's `<Type as Trait>` and `<impl Type>` hold no such list, and stay.
    """
    pieces: list[str] = []
    done = 0
    for token in _TOKEN.finditer(name):
        start = token.start()
        if start < done or token[0] not in ("<", "(") or name.startswith("<impl ", start):
            continue
        before = name[done:start].removesuffix("::") if token[0] == "<" else name[done:start]
        if start and (not before or before[-1] not in " <&*[("):
            done = end_of_bracket(name, start)
            pieces += (before, replacement(name[start:done]))
    return "".join(pieces) + name[done:]
