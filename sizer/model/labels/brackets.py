"""Find and replace what a demangled name holds in brackets."""

import re
from collections.abc import Callable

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
