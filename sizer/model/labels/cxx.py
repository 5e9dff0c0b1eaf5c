"""Leave out of a C or C++ name what the compiler added to it."""

import re

from sizer.model.labels.brackets import without_argument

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
