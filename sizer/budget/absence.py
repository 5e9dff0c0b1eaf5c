"""Decide whether a name that matches nothing is really absent, or only could not be seen."""

import re
from typing import NamedTuple

from sizer.analysis.selection import Names, Subject
from sizer.analysis.spellings import spellings_of
from sizer.model.errors import SizerError
from sizer.model.groups import group_of_name
from sizer.model.sizes import exact
from sizer.model.snapshot import UNATTRIBUTED, Kind, Snapshot
from sizer.model.suggestions import one_slip_from

# A Rust program's start-up assembly and #[no_mangle] functions, which come from no C library.
_UNMANGLED_RUST = 4096
_STUBS = 64  # what assembly leaves without an owner once the build's archives are read
# How C libraries and linkers dress a function's name: malloc becomes _malloc_r or __wrap_malloc.
_DRESSING = re.compile(r"^(?:__wrap_|__real_|_+)|_r$")


class Forbidden(NamedTuple):
    """An entry of `forbid`. "symbol:" or "crate:" before a pattern says what it names."""

    subject: Subject
    pattern: str

    @staticmethod
    def parse(entry: str) -> "Forbidden":
        prefixed = re.fullmatch(r"(crate|symbol):(?!:) *(.+)", entry)
        return (
            Forbidden(Subject(prefixed[1]), prefixed[2])
            if prefixed
            else Forbidden(Subject.ANY, entry)
        )


def require_symbols_seen(head: Snapshot, pattern: str) -> None:
    """Raise if a function or variable of that name could be linked without its symbol."""
    hiding = (Kind.CODE, Kind.TABLE, Kind.VARIABLE)
    if head.locals_discarded and any(
        i.origin == "anonymous" and i.kind in hiding for i in head.items
    ):
        raise SizerError(
            f"{head.name} has no local symbols, so forbid cannot tell whether {pattern} is linked",
            "Link without -x (--discard-all), and check the file before it is stripped.",
        )
    # Only discarding all local symbols takes a Rust function's away.
    if head.calls_nameless_code and not (head.has_rust and "::" in pattern):
        raise SizerError(
            f"{head.name} calls code that has no symbol, so forbid cannot tell "
            f"whether {pattern} is linked",
            "Do not strip objects or libraries with -x. "
            f'If it names a Rust crate, write "{pattern}::*".',
        )


def require_libraries_seen(names: Names, pattern: str, where: str) -> None:
    """Raise if the pattern could name a C library, and some functions' library is not known."""
    head = names.snapshot
    if re.search(r'::|[("<]', pattern) or group_of_name(pattern):
        return  # a path, a string, or a function that is well known, such as printf
    roots = {root.item for root in head.graph.roots}
    unowned = sum(
        span.size
        for span in names.spans
        if span.crate == UNATTRIBUTED and span.kind == Kind.CODE and span.item not in roots
    )
    if unowned > _outside_libraries(head):
        raise SizerError(
            f"the library of {exact(unowned)} of the code in {head.name} is not known, so forbid "
            f"cannot tell whether a library {pattern} is linked",
            f"Set map {where}, or build with -g. If it names a function or a Rust crate, "
            f'write "symbol:{pattern}" or "{pattern}::*".',
        )


def _outside_libraries(head: Snapshot) -> int:
    """How much code without an owner is explained without a library that was not seen."""
    if not head.has_rust:
        return 0
    has_c = any(not tool.startswith(("rustc ", "Linker: ")) for tool in head.toolchain)
    if "map" in head.basis or not has_c:
        return _UNMANGLED_RUST
    return _STUBS if head.archives else 0


def near_miss(names: Names, pattern: str) -> str | None:
    """A group or a linked name that the pattern was probably meant to match."""
    stem = pattern.rstrip("*").removesuffix("::")
    if re.search(r'[*?"]', stem):
        return None
    inlined = (function.name for function in names.snapshot.source.functions)
    symbols = {s for name in (*names.known(Subject.SYMBOL), *inlined) for s in spellings_of(name)}
    if "::" in pattern and pattern.endswith("*"):
        linked = {name[: len(stem) + extra] for name in symbols for extra in (-1, 0, 1)}
        linked = {start for start in linked if not stem.startswith(start) and stem not in start}
    else:
        linked = symbols | names.known(Subject.CRATE)
    dressed = (
        name for name in sorted(linked) if _DRESSING.sub("", name) == _DRESSING.sub("", stem)
    )
    unqualified = (name for name in sorted(linked) if name.endswith(f"::{stem}"))
    # uart1 is no misspelling of uart2.
    others = {name for name in linked if re.sub(r"\d", "", name) != re.sub(r"\d", "", stem)}
    return (
        one_slip_from(stem, names.known(Subject.GROUP))
        or next(dressed, None)
        or next(unqualified, None)
        or one_slip_from(stem, others)
    )
