"""What can be read from a demangled name."""

import re
from fnmatch import translate
from functools import lru_cache

STANDARD_CRATES = frozenset({"core", "alloc", "std"})
PART = "/"  # in the module of C code, between its library and a part of that: "rtos/common"
TASK_POOL = "::POOL"  # ends the name of the static in which an embassy task lives
FMT_WRITE = "core::fmt::write"

# "->" is an arrow, and "operator<<" and its like are names.
_BRACKETS = re.compile(
    r"(operator ?(?:[=!]=|<=>|<<=?|>>=?|<=|>=|->\*?|<|>)|->|::<(?:impl )?|<(?:impl )?|>)"
)
# A function's name and the bracket of its parameters, once type arguments are blanked.
_CXX_FUNCTION = re.compile(r"(?<![\w:~])(?>\w++::)*+(?:operator\b[^(]*+|~?\w++)\(")
_CXX_DECORATION = re.compile(r"\(anonymous namespace\)|\[abi:\w+\]")
_LOG_CALL = re.compile(r"log::__private_api(?:::log(?:_impl)?|_log)\b")
_INHERENT = re.compile(r"<([\w:]+)>(?=::)")


@lru_cache(maxsize=1 << 16)
def generic_of(name: str) -> str:
    """Drop the type arguments, so that all instances of one generic have one name.

    `<Vec<u8> as Clone>::clone` → `<Vec as Clone>::clone`; `sort::<u32>` → `sort`.
    """
    bare = _without_arguments(name) if name.find("<", 1) > 0 else name
    # v0 writes an inherent method as <Type>::f, and legacy mangling as Type::f.
    inherent = _INHERENT.match(bare)
    return inherent[1] + bare[inherent.end() :] if inherent else bare


def _without_arguments(name: str) -> str:
    kept: list[str] = []
    hidden = 0
    for token in _BRACKETS.split(name):
        if hidden:
            hidden += token.startswith(("<", "::<")) - (token == ">")
        elif token == "::<" or (token == "<" and kept and _ends_a_name(kept[-1])):
            hidden = 1
        elif token:
            kept.append(token)
    return "".join(kept)


def _ends_a_name(token: str) -> bool:
    return token[-1].isalnum() or token[-1] in "_}]" or token.startswith("operator")


def bare_name(name: str) -> str:
    """Without type arguments, or a C++ return type, parameter list or anonymous namespace."""
    plain = without_return_type(name).replace("(anonymous namespace)::", "")
    return generic_of(plain).partition("(")[0] or name


@lru_cache(maxsize=1 << 16)
def without_return_type(name: str) -> str:
    """A C++ template's name starts with one: `util::Pair<int> parse<int>()` → `parse<int>()`."""
    if " " not in name or "(" not in name:
        return name
    blanked, depth = "", 0
    for token in _BRACKETS.split(_CXX_DECORATION.sub(lambda found: "_" * len(found[0]), name)):
        depth += token.startswith(("<", "::<"))
        blanked += "_" * len(token) if depth else token
        depth -= token == ">" and depth > 0
    function = _CXX_FUNCTION.search(blanked)
    # As in "thunk to f()" and "guard variable for f()::n", not all that comes first is a type.
    if function is None or name[: function.start()].endswith((" to ", " for ", " in ", " of ")):
        return name
    return name[function.start() :]


def held_name(kind: str, holder: str) -> str:
    """The name of anonymous data: "jump table in app::run"."""
    return (
        f"unwind entry of {holder}" if kind == "unwind" else f"{kind.replace('-', ' ')} in {holder}"
    )


def is_log_call(name: str) -> bool:
    """Whether this is the function that the macros of Rust's log crate call."""
    return name.startswith("log::__private_api") and _LOG_CALL.match(name) is not None


def name_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for whole names. Only * and ? are special: names hold brackets."""
    return re.compile(translate(pattern.replace("[", "[[]")))


def crate_spelling(text: str) -> str:
    """Cargo allows esp-hal for the crate that symbols spell esp_hal."""
    return text.replace("-", "_")
