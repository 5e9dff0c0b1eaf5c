"""Follow lines that an edit further up has shifted, so that they do not show as changed."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from msgspec.structs import replace

from sizer.analysis.lines import SourceLines
from sizer.model.paths import project_root
from sizer.model.snapshot import Snapshot
from sizer.model.source import SourceMap

_MOST_LINES = 1000  # of one file in one function; comparing takes up to their square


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
    if max(len(own), len(wanted)) > _MOST_LINES:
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
