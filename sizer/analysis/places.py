"""Find the line of the user's own code behind a reference, a function or a variable."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property

from sizer.analysis.graph import GraphIndex
from sizer.model.origin import is_users
from sizer.model.paths import project_root
from sizer.model.source import SourceLine

_MAX_CALLERS_TRIED = 200


class UserLines:
    """The user's lines in one build. Each method returns None if DWARF names no such line."""

    def __init__(self, index: GraphIndex) -> None:
        self._index, self._graph, self._source = index, index.snapshot.graph, index.snapshot.source
        self._has_lines = bool(self._source.lines.line)
        self._leading_to: dict[int, SourceLine | None] = {}

    @cached_property
    def _root(self) -> str:
        return project_root(self._source.files)

    def spelled(self, line: SourceLine | None) -> str | None:
        """A file of the project from its root, though CMake gives the compiler whole paths.

        A library's file is whole, since its src/lib.rs would pass for the project's.
        """
        if line is None:
            return None
        if not is_users(line.file):
            return f"{line.file.whole}:{line.number}"
        path = line.file.path.removeprefix(f"{self._root}/") if self._root else line.file.path
        return f"{path}:{line.number}"

    def of_reference(self, row: int) -> SourceLine | None:
        """The line that makes a reference, or that calls the inlined library code which does."""
        line = self._source.line_at(self._graph.sources[row], self._graph.sites[row])
        return line if line and is_users(line.file) else self.of_call(self._graph.inlined[row])

    def of_call(self, call: int) -> SourceLine | None:
        lines = map(self._source.line_of_call, self._source.enclosing(call))
        return next((line for line in lines if line and is_users(line.file)), None)

    def of_definition(self, item: int) -> SourceLine | None:
        """Where a function starts, or where a variable is declared."""
        line = self._source.line_at(item, 0)
        return line if line and is_users(line.file) else None

    def leading_to(self, item: int) -> SourceLine | None:
        """The line that reaches an item in the fewest steps."""
        if self._has_lines and item not in self._leading_to:
            lines = map(self.of_reference, self._rows_above(item))
            self._leading_to[item] = next(filter(None, lines), None)
        return self._leading_to.get(item)

    def _rows_above(self, item: int) -> Iterator[int]:
        seen, queue = {item}, deque([item])
        while queue and len(seen) < _MAX_CALLERS_TRIED:
            for row in self._index.rows_to(queue.popleft()):
                yield row
                if (source := self._graph.sources[row]) not in seen:
                    seen.add(source)
                    queue.append(source)
