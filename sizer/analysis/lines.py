"""Cut spans by the source lines that they come from, for `--by line` and `--by directory`."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from posixpath import basename, dirname
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from sizer.analysis.graph import GraphIndex
from sizer.model.arrays import summed
from sizer.model.paths import project_root, shown_path
from sizer.model.snapshot import SHARED, Detail, Kind, Snapshot, Span
from sizer.model.source import NO_CALL, SourceFile, SourceMap
from sizer.model.view import DIRECTORY, LINE

NO_SOURCE = "[no source]"

_MAX_HOLDER_DEPTH = 4  # code, a table, a row of it, and a string in that


class LineRun(NamedTuple):
    """Bytes of one item that come from one line."""

    path: str  # "" if it is not known
    line: int  # 0 if the compiler gave none
    crate: str  # of the inlined function that it is part of, or ""


class SourceLines:
    """The lines of one build's items. Paths are relative to `root` where they lie inside it."""

    def __init__(self, snapshot: Snapshot, root: str | None = None) -> None:
        self._snapshot, self._index = snapshot, GraphIndex(snapshot)
        root = project_root(snapshot.source.files) if root is None else root
        self._paths = [shown_path(file, root) for file in snapshot.source.files]
        # For an item of a diff: the numbers that its lines have on the other side.
        self.renumbered: dict[int, dict[tuple[str, int], int]] = {}

    def runs_of(self, index: int) -> Counter[LineRun]:
        """A variable has the line that defines it, and nameless data one that uses it."""
        source, item = self._snapshot.source, self._snapshot.items[index]
        lines, runs = source.lines, Counter[LineRun]()
        if not lines.first or item.kind == Kind.PADDING:
            return runs
        for row, size in lines.runs_of(index, item.size):
            call = lines.call[row]
            crate = "" if call == NO_CALL else source.function_of(call).crate
            runs[LineRun(self._paths[lines.file[row]], lines.line[row], crate)] += size
        if item.origin == "anonymous" and not any(run.path for run in runs):
            return Counter({self._user_of(index): item.size})
        return runs

    def by_function(self, index: int) -> dict[tuple[str, str], "FunctionLines"]:
        """An item's lines, by their path and by the inlined function that they are in, or ""."""
        source, lines = self._snapshot.source, self._snapshot.source.lines
        found: dict[tuple[str, str], FunctionLines] = {}
        for row, size in lines.runs_of(index, self._snapshot.items[index].size):
            if lines.line[row]:
                call, file = lines.call[row], lines.file[row]
                key = self._paths[file], "" if call == NO_CALL else source.function_of(call).name
                function = found.setdefault(key, FunctionLines(source.files[file]))
                function.sizes[lines.line[row]] += size
        return found

    def _user_of(self, index: int) -> LineRun:
        graph, items = self._snapshot.graph, [index]
        for _ in range(_MAX_HOLDER_DEPTH):
            rows = self._index.rows_into(items)
            runs = (self._run_at(graph.sources[row], graph.sites[row]) for row in rows)
            if known := [run for run in runs if run.path]:
                return min(known, key=lambda run: (not run.line, run))
            items = sorted(self._index.users_of(items))
        return LineRun("", 0, "")

    def _run_at(self, index: int, offset: int) -> LineRun:
        lines = self._snapshot.source.lines
        row = bisect_right(lines.offset, offset, lines.first[index], lines.first[index + 1]) - 1
        if row < lines.first[index]:
            return LineRun("", 0, "")
        return LineRun(self._paths[lines.file[row]], lines.line[row], "")

    def split(self, spans: Iterable[Span]) -> tuple[list[Span], dict[str, list[str]]]:
        """The pieces of these spans, and for each of the two dimensions the pieces' labels."""
        pieces: list[Span] = []
        labels: dict[str, list[str]] = {LINE: [], DIRECTORY: []}
        for index, of_item in groupby(spans, lambda span: span.item):
            renumbered = self.renumbered.get(index, {})
            for span, run, size in _shared_out(list(of_item), self.runs_of(index)):
                pieces.append(span if size == span.size else replace(span, size=size))
                if run.path:
                    line = renumbered.get((run.path, run.line), run.line)
                    labels[LINE].append(f"{run.path}:{line}")
                    labels[DIRECTORY].append(dirname(run.path) or ".")
                else:
                    unknown = span.crate if span.crate[0] == "[" else f"{NO_SOURCE}/{span.crate}"
                    labels[LINE].append(unknown)
                    labels[DIRECTORY].append(unknown)
        return pieces, labels


def _shared_out(
    spans: Sequence[Span], runs: Counter[LineRun]
) -> Iterator[tuple[Span, LineRun, int]]:
    """A span has no offset, so a run goes to the span of its file, or else of its crate."""
    left = [span.size for span in spans]
    # Data that several crates use has no one line, and padding has none.
    takers = [n for n, s in enumerate(spans) if s.kind != Kind.PADDING and not _is_shared_data(s)]
    for fits in (_same_file, _same_crate, lambda span, run: True):
        for number in takers:
            for run in runs if left[number] else ():
                size = min(left[number], runs[run])
                if size > 0 and fits(spans[number], run):
                    yield spans[number], run, size
                    left[number] -= size
                    runs[run] -= size
    for span, size in zip(spans, left, strict=True):
        if size:
            yield span, LineRun("", 0, ""), size


def _is_shared_data(span: Span) -> bool:
    return span.crate == SHARED and span.kind != Kind.CODE


def _same_file(span: Span, run: LineRun) -> bool:
    return run.crate in ("", span.crate) and basename(run.path) == basename(span.file)


def _same_crate(span: Span, run: LineRun) -> bool:
    return run.crate == span.crate


def wants_lines(by: Sequence[str]) -> bool:
    return LINE in by or DIRECTORY in by


def line_notes(by: Sequence[str], *snapshots: Snapshot) -> tuple[str, ...]:
    """Why no row has a line or a folder."""
    lacking = [each for each in snapshots if wants_lines(by) and not each.source.lines.line]
    return tuple(dict.fromkeys(f"{each.name}: {_lack(each)}" for each in lacking))


def _lack(snapshot: Snapshot) -> str:
    if Detail.LINES in snapshot.lacks:
        return "It was saved without source lines. Take the snapshot again, or use the ELF file."
    option = "debug = 1" if snapshot.has_rust else "-g"
    return f"It has no source lines. Build it with {option}, and leave out --no-dwarf."


# Follow lines that an edit further up has shifted, so that they do not show as changed.

# That two lines call the same function says as much as this many bytes in common.
_BYTES_PER_SHARED_CALL = 16


class FunctionLines(Struct, frozen=True):
    """The bytes on each line of one source function, and what is known to be called there."""

    file: SourceFile
    sizes: Counter[int] = field(default_factory=Counter)
    callees: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))


class LineMap:
    """Where the lines of one function are in another build.

    It takes the function to have one edit: lines keep their distance from its start or its end.
    """

    def __init__(self, here: FunctionLines, there: FunctionLines) -> None:
        self._before = min(there.sizes) - min(here.sizes)
        self._after = max(there.sizes) - max(here.sizes)
        self._inserted = max(self._before - self._after, 0)

        def shared(line: int, shift: int) -> int:
            """The bytes that two lines share, less those that they do not."""
            ours, theirs = here.sizes[line], there.sizes[line + shift]
            calls = here.callees[line] & there.callees[line + shift]
            return 2 * min(ours, theirs) - ours + _BYTES_PER_SHARED_CALL * len(calls)

        # Move the edit down line by line, and keep the place where the most bytes agree.
        lines = sorted(here.sizes)
        agreeing = sum(shared(line, self._after) for line in lines)
        best, self._edit, below = -math.inf, lines[0], 0
        for edit in lines:
            while below < len(lines) and lines[below] < edit + self._inserted:
                agreeing -= shared(lines[below], self._after)
                below += 1
            if agreeing > best:
                best, self._edit = agreeing, edit
            if below < len(lines) and lines[below] == edit:
                agreeing -= shared(edit, self._after)
                below += 1
            agreeing += shared(edit, self._before)

    def is_inserted(self, line: int) -> bool:
        return self._edit <= line < self._edit + self._inserted

    def there(self, line: int) -> int:
        """The same line in the other build, or for an inserted one the line that follows it."""
        if line < self._edit:
            return line + self._before
        return max(line, self._edit + self._inserted) + self._after

    def here(self, line: int) -> int:
        """The same for a line of the other build."""
        return line - (self._before if line < self._edit + self._before else self._after)


def aligned_lines(
    base: Snapshot, head: Snapshot, changed: Iterable[tuple[int, int]]
) -> tuple[SourceLines, SourceLines]:
    """The lines of both sides. Of each changed pair, the smaller takes the larger's numbers."""
    if not (base.source.lines.line and head.source.lines.line):
        base, head = (replace(side, source=SourceMap()) for side in (base, head))
    roots = [project_root(side.source.files) for side in (base, head)]
    if f"{max(roots)}/".startswith(f"{min(roots)}/"):  # one build reaches further up
        roots = [min(roots)] * 2
    before, after = SourceLines(base, roots[0]), SourceLines(head, roots[1])
    for left, right in changed:
        old, new = base.items[left], head.items[right]
        sides = [(before, left), (after, right)]
        is_growth = (old.size, old.shape) < (new.size, new.shape)
        (smaller, index), (larger, other) = sides if is_growth else sides[::-1]
        own, wanted = smaller.by_function(index), larger.by_function(other)
        smaller.renumbered[index] = {
            (path, line): number
            for path, function in sorted(own.keys() & wanted.keys())
            for line, number in _renumbered(own[path, function], wanted[path, function]).items()
        }
    return before, after


def _renumbered(own: FunctionLines, wanted: FunctionLines) -> dict[int, int]:
    """The number that each line has in `wanted`. Empty if that makes no more bytes agree."""
    line_map = LineMap(wanted, own)
    numbers = {line: max(line_map.here(line), 1) for line in own.sizes}
    shifted = summed((numbers[line], size) for line, size in own.sizes.items())
    return numbers if (shifted & wanted.sizes).total() > (own.sizes & wanted.sizes).total() else {}
