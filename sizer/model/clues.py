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
    """Keys and members are indexes into Snapshot.items, unless a comment says otherwise."""

    paths: dict[int, str] = {}  # the whole text of each string that names a source file
    float_formats: list[int] = []  # strings with a conversion such as %f
    nonzero_words: dict[int, int] = {}  # for each large variable that starts as mostly zeros
    log_levels: dict[int, LogLevel] = {}  # by the graph's row that calls the log crate
    compiled: list[Compiled] = []
    collected: bool = False  # DWARF shows that the linker threw some function away
