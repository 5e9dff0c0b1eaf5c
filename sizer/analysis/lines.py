"""Cut spans by the source lines that they come from, for `--by line` and `--by directory`."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from posixpath import basename, dirname
from typing import NamedTuple

from msgspec.structs import replace

from sizer.analysis.graph import GraphIndex
from sizer.model.paths import project_root, shown_path
from sizer.model.snapshot import SHARED, Kind, Snapshot, Span
from sizer.model.source import NO_CALL, SourceMap
from sizer.model.view import DIRECTORY, LINE

NO_SOURCE = "[no source]"

_MAX_HOLDER_DEPTH = 4  # code, a table, a row of it, and a string in that


class Run(NamedTuple):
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

    def runs_of(self, index: int) -> Counter[Run]:
        """A variable has the line that defines it, and nameless data one that uses it."""
        source, item = self._snapshot.source, self._snapshot.items[index]
        lines, runs = source.lines, Counter[Run]()
        if not lines.first or item.kind == Kind.PADDING:
            return runs
        rows = range(lines.first[index], lines.first[index + 1])
        for row in rows:
            end = lines.offset[row + 1] if row + 1 in rows else item.size
            call = lines.call[row]
            crate = "" if call == NO_CALL else source.function_of(call).crate
            runs[Run(self._paths[lines.file[row]], lines.line[row], crate)] += (
                end - lines.offset[row]
            )
        if item.origin == "anonymous" and not any(run.path for run in runs):
            return Counter({self._user_of(index): item.size})
        return runs

    def _user_of(self, index: int) -> Run:
        graph, items = self._snapshot.graph, [index]
        for _ in range(_MAX_HOLDER_DEPTH):
            rows = self._index.rows_into(items)
            runs = (self._run_at(graph.sources[row], graph.sites[row]) for row in rows)
            if known := [run for run in runs if run.path]:
                return min(known, key=lambda run: (not run.line, run))
            items = sorted({graph.sources[row] for row in rows})
        return Run("", 0, "")

    def _run_at(self, index: int, offset: int) -> Run:
        lines = self._snapshot.source.lines
        row = bisect_right(lines.offset, offset, lines.first[index], lines.first[index + 1]) - 1
        if row < lines.first[index]:
            return Run("", 0, "")
        return Run(self._paths[lines.file[row]], lines.line[row], "")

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


def _shared_out(spans: Sequence[Span], runs: Counter[Run]) -> Iterator[tuple[Span, Run, int]]:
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
            yield span, Run("", 0, ""), size


def _is_shared_data(span: Span) -> bool:
    return span.crate == SHARED and span.kind != Kind.CODE


def _same_file(span: Span, run: Run) -> bool:
    return run.crate in ("", span.crate) and basename(run.path) == basename(span.file)


def _same_crate(span: Span, run: Run) -> bool:
    return run.crate == span.crate


def wants_lines(by: Sequence[str]) -> bool:
    return LINE in by or DIRECTORY in by


def line_notes(by: Sequence[str], *snapshots: Snapshot) -> tuple[str, ...]:
    """Why no row has a line or a folder."""
    lacking = [each for each in snapshots if wants_lines(by) and not each.source.lines.line]
    return tuple(dict.fromkeys(f"{each.name}: {_lack(each)}" for each in lacking))


def _lack(snapshot: Snapshot) -> str:
    if snapshot.format == 1:
        return "It was saved without source lines. Take the snapshot again, or use the ELF file."
    option = "debug = 1" if snapshot.has_rust else "-g"
    return f"It has no source lines. Build it with {option}, and leave out --no-dwarf."


# Follow lines that an edit further up has shifted, so that they do not show as changed.

_MAX_LINES = 1000  # of one file in one function; comparing takes up to their square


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
        own, wanted = _sizes_by_file(smaller, index), _sizes_by_file(larger, other)
        smaller.renumbered[index] = {
            (path, line): number
            for path in own.keys() & wanted.keys()
            for line, number in _renumbered(own[path], wanted[path]).items()
        }
    return before, after


def _sizes_by_file(lines: SourceLines, index: int) -> dict[str, Counter[int]]:
    sizes: dict[str, Counter[int]] = defaultdict(Counter)
    for run, size in lines.runs_of(index).items():
        if run.line:
            sizes[run.path][run.line] += size
    return sizes


def _renumbered(own: Counter[int], wanted: Counter[int]) -> dict[int, int]:
    """Line up two lists of sizes, as a text diff lines up text. Empty if that explains no more."""
    if max(len(own), len(wanted)) > _MAX_LINES:
        return {}
    old, new = sorted(own), sorted(wanted)
    sizes = [own[line] for line in old], [wanted[line] for line in new]
    numbers, shift = {}, new[0] - old[0]
    for _, start, end, other, other_end in SequenceMatcher(None, *sizes, False).get_opcodes():
        for step, line in enumerate(old[start:end]):
            if end - start == other_end - other:
                shift = new[other + step] - line
            numbers[line] = max(line + shift, 1)
    shifted: Counter[int] = Counter()
    for line, size in own.items():
        shifted[numbers[line]] += size
    return numbers if (shifted & wanted).total() > (own & wanted).total() else {}
