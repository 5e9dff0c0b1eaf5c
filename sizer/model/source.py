"""Where code comes from: source files and lines, and the calls that were inlined.

All of it is from DWARF, and empty without it. Code inlined from Rust's core, alloc and std is
listed apart: it counts as the line that calls it.
"""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

from sizer.model.columns import Column, column

NO_CALL = -1


class SourceFile(Struct, frozen=True, array_like=True):
    path: str  # relative to `folder` if it lies inside it, and otherwise whole
    folder: str  # where the compiler ran

    @staticmethod
    def compiled_in(folder: str, path: str) -> "SourceFile":
        if not path:
            return NO_FILE
        folder, path = (posixpath.normpath(p.replace("\\", "/")) for p in (folder, path))
        return SourceFile(path_below(folder, path) or path, folder)

    @property
    def whole(self) -> str:
        if _has_drive(self.path):
            return self.path
        return posixpath.normpath(posixpath.join(self.folder, self.path))


def path_below(folder: str, path: str) -> str | None:
    """The rest of a path that lies in `folder`. Windows tools differ in how they case one path."""
    start, wanted = path[: len(folder) + 1], f"{folder}/"
    is_inside = start.lower() == wanted.lower() if _has_drive(folder) else start == wanted
    return path[len(wanted) :] if is_inside else None


def _has_drive(path: str) -> bool:
    return path[1:2] == ":"


NO_FILE = SourceFile("", "")


class SourceLine(NamedTuple):
    file: SourceFile
    number: int


class Function(Struct, frozen=True, array_like=True, order=True):
    """A function that was inlined somewhere."""

    name: str  # without type arguments
    crate: str


class InlinedCalls(Struct, frozen=True):
    """A column for each fact, and a row for each call. A call comes after the one that holds it."""

    function: Column = field(default_factory=column)  # an index into SourceMap.functions
    host: Column = field(default_factory=column)  # the item that holds its code
    size: Column = field(default_factory=column)  # its bytes, with all that it inlines in turn
    parent: Column = field(default_factory=column)  # the call that holds it, or NO_CALL
    file: Column = field(default_factory=column)  # of the call: an index into SourceMap.files
    line: Column = field(default_factory=column)


class StandardCalls(Struct, frozen=True):
    """The calls into core, alloc and std that are written in the project's own files.

    A size leaves out the closures inlined into the call, and a parent is one of `SourceMap.calls`.
    """

    functions: list[Function] = []
    calls: InlinedCalls = field(default_factory=InlinedCalls)


class Lines(Struct, frozen=True):
    """Runs of code from one line. Those of item n are the rows `first[n]` to `first[n + 1]`.

    A run reaches to the next, or to the item's end.
    """

    first: Column = field(default_factory=column)
    offset: Column = field(default_factory=column)  # into the item
    file: Column = field(default_factory=column)  # an index into SourceMap.files
    line: Column = field(default_factory=column)  # 0 if the compiler gave none
    call: Column = field(default_factory=column)  # the innermost inlined call, or NO_CALL

    def runs_of(self, item: int, size: int) -> Iterator[tuple[int, int]]:
        """Each row of an item of that size, with its bytes."""
        rows = range(self.first[item], self.first[item + 1]) if self.first else range(0)
        for row in rows:
            yield row, (self.offset[row + 1] if row + 1 in rows else size) - self.offset[row]


class SourceMap(Struct, frozen=True, kw_only=True):
    files: list[SourceFile] = []
    functions: list[Function] = []
    calls: InlinedCalls = field(default_factory=InlinedCalls)
    standard: StandardCalls = field(default_factory=StandardCalls)
    lines: Lines = field(default_factory=Lines)
    # Pairs of a nameless table and the inlined function that alone reads it, sorted.
    readers: list[tuple[int, int]] = []
    async_bodies: list[str] = []  # the closures that are async functions or blocks, sorted
    whole: bool = True  # false if some unit of the DWARF could not be read

    def function_of(self, call: int) -> Function:
        return self.functions[self.calls.function[call]]

    def reader_of(self, item: int) -> Function | None:
        row = bisect_right(self.readers, item, key=lambda pair: pair[0]) - 1
        is_listed = row >= 0 and self.readers[row][0] == item
        return self.functions[self.readers[row][1]] if is_listed else None

    def enclosing(self, call: int) -> Iterator[int]:
        """A call and those that it was inlined into, innermost first."""
        while call != NO_CALL:
            yield call
            call = self.calls.parent[call]

    def line_of_call(self, call: int) -> SourceLine | None:
        return self._line(self.calls.file[call], self.calls.line[call])

    def line_of_standard_call(self, call: int) -> SourceLine | None:
        return self._line(self.standard.calls.file[call], self.standard.calls.line[call])

    def line_at(self, item: int, offset: int) -> SourceLine | None:
        lines = self.lines
        if not lines.first:
            return None
        row = bisect_right(lines.offset, offset, lines.first[item], lines.first[item + 1]) - 1
        return self._line(lines.file[row], lines.line[row]) if row >= lines.first[item] else None

    def _line(self, file: int, number: int) -> SourceLine | None:
        return SourceLine(self.files[file], number) if file and number else None
