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


class LogCall(Struct, frozen=True, array_like=True):
    """A call of Rust's log crate."""

    item: int
    site: int  # as in Graph.sites
    level: LogLevel


class Compiled(Struct, frozen=True, array_like=True):
    """The C and C++ files that were compiled with the same options."""

    options: tuple[str, ...]  # those that start with -O, -f or -m, as gcc records them in DWARF
    files: tuple[str, ...]  # whole paths


class Clues(Struct, frozen=True, kw_only=True):
    """An item is an index into Snapshot.items, and comes first in each pair."""

    paths: list[tuple[int, str]] = []  # the whole text of each string that names a source file
    float_formats: list[int] = []  # strings with a conversion such as %f
    wide_formats: list[int] = []  # those with one that newlib-nano lacks, such as %lld or %zu
    nonzero_words: list[tuple[int, int]] = []  # of large variables that start as mostly zeros
    crc_tables: list[tuple[int, int]] = []  # with the bytes of the tables in each
    idf_version: tuple[int, int] | None = None  # ESP-IDF's major and minor number
    log_calls: list[LogCall] = []
    compiled: list[Compiled] = []
    collected: bool = False  # DWARF shows that the linker threw some function away
