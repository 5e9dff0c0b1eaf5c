"""What savings are found by, beyond items and references: a little of the bytes themselves."""

from enum import IntEnum

from msgspec import Struct


class LogLevel(IntEnum):
    """Numbered as in Rust's log crate. Snapshots store these numbers."""

    ERROR = 1
    WARN = 2
    INFO = 3
    DEBUG = 4
    TRACE = 5


class Compiled(Struct, frozen=True, array_like=True):
    """The C and C++ files that were compiled with the same options."""

    options: tuple[str, ...]  # those that start with -O or -f, as gcc records them in DWARF
    files: tuple[str, ...]  # whole paths


class Clues(Struct, frozen=True, kw_only=True):
    """Each entry starts with an index into Snapshot.items, unless a comment says otherwise."""

    paths: list[tuple[int, str]] = []  # the whole text of each string that names a source file
    float_formats: list[int] = []  # strings with a conversion such as %f
    nonzero_words: list[tuple[int, int]] = []  # of large variables that start as mostly zeros
    log_levels: list[tuple[int, LogLevel]] = []  # for the graph's rows that call the log crate
    compiled: list[Compiled] = []
    collected: bool = False  # DWARF shows that the linker threw some function away
