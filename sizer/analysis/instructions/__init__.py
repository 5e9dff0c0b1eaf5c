"""Set a function's instructions in two builds side by side."""

from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from sizer.analysis.diff import comparison_notes
from sizer.analysis.instructions.reading import Reader, Step
from sizer.analysis.matching import Matching
from sizer.analysis.proof.code import require_decodable, side_of
from sizer.analysis.report import describe
from sizer.analysis.selection import Names
from sizer.model.errors import SizerError
from sizer.model.instructions import CodeDiff, CodeLine, Edit, FunctionDiff
from sizer.model.results import Change
from sizer.model.snapshot import Item, Kind

MOST_FUNCTIONS = 200
_LONGEST_EXACT = 3000  # steps; beyond this, the commonest ones do not start a match, to save time

_Pair = tuple[int | None, int | None]  # an item of base and one of head
_Row = tuple[Step | None, Step | None]


def code_diff(matching: Matching, name: str) -> CodeDiff:
    base, head = matching.base, matching.head
    sides = side_of(base), side_of(head)
    for side in sides:
        require_decodable(side)
    pairs, notes = _functions_named(matching, name)
    old, new = map(Reader, sides)
    functions = [
        _function(
            None if left is None else base.items[left],
            None if right is None else head.items[right],
            _aligned(old.read(left), new.read(right)),
        )
        for left, right in pairs
    ]
    functions.sort(key=lambda each: (not each.differs, -abs(each.bytes.delta), each.name))
    return CodeDiff(
        base=describe(base),
        head=describe(head),
        functions=tuple(functions),
        notes=(*comparison_notes(matching), *notes),
    )


def _functions_named(matching: Matching, name: str) -> tuple[list[_Pair], tuple[str, ...]]:
    """The functions that have the name in either build, each with its partner."""
    found: list[set[int]] = []
    failures, kinds = [], set()
    for snapshot in (matching.base, matching.head):
        try:
            matched, spans = Names(snapshot, matching.basis).find(name)
        except SizerError as error:
            failures.append(error)
            matched, spans = "symbol", []
        kinds.add(matched)
        found.append({span.item for span in spans if snapshot.items[span.item].kind == Kind.CODE})
    if len(failures) == len(found):
        raise failures[-1]
    if not any(found):
        raise SizerError(
            f'"{name}" is data, and --code shows functions',
            "`sizer prove --level code` says which data differs.",
        )
    pairs: list[_Pair] = [(a, b) for a, b in matching.pairs if a in found[0] or b in found[1]]
    pairs += ((index, None) for index in matching.gone if index in found[0])
    pairs += ((None, index) for index in matching.new if index in found[1])
    if len(pairs) > MOST_FUNCTIONS:
        raise SizerError(
            f'"{name}" stands for {len(pairs):,} functions, and {MOST_FUNCTIONS} is the limit',
            "Name one of them. `sizer diff --by symbol` lists those that changed.",
        )
    inlined = (f"{name} is inlined, so the functions that hold it are shown.",)
    return pairs, inlined if "inlined" in kinds else ()


def _aligned(old: list[Step], new: list[Step]) -> list[_Row]:
    """Equal steps come beside each other, and between those, steps with the same mnemonic."""
    return [
        row
        for stretch in _stretches(old, new, lambda step: step.key)
        for alike in _stretches(*stretch, lambda step: step.instructions[-1].text.split()[0])
        for row in zip_longest(*alike)
    ]


def _stretches(
    old: list[Step], new: list[Step], key: Callable[[Step], Hashable]
) -> Iterator[tuple[list[Step], list[Step]]]:
    before, after = list(map(key, old)), list(map(key, new))
    matcher = SequenceMatcher(None, before, after, autojunk=len(old) > _LONGEST_EXACT)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag == "equal":
            yield from (([a], [b]) for a, b in zip(old[i:i_end], new[j:j_end], strict=True))
        else:
            yield old[i:i_end], new[j:j_end]


def _function(old: Item | None, new: Item | None, rows: list[_Row]) -> FunctionDiff:
    return FunctionDiff(
        name=next(item.name for item in (new, old) if item),
        bytes=Change.between(old.size if old else 0, new.size if new else 0),
        lines=tuple(_lines(rows)),
    )


def _lines(rows: list[_Row]) -> Iterator[CodeLine]:
    places = [_places(rows, which) for which in (0, 1)]
    # What a build reaches without a first half, since the linker relaxed that away.
    direct = [{step.reaches for row in rows if (step := row[n])} - {None} for n in (0, 1)]
    for old, new in rows:
        change: Edit = "added" if old is None else "removed" if new is None else "changed"
        if old and new and old.key == new.key:
            goals = places[0].get(old.goal), places[1].get(new.goal)
            change = "same" if goals[0] == goals[1] else change
        elif (new is None and old and old.half_of in direct[1]) or (
            old is None and new and new.half_of in direct[0]
        ):
            change = "same"
        shown = zip_longest(old.instructions if old else (), new.instructions if new else ())
        yield from (CodeLine(change, left, right) for left, right in shown)


def _places(rows: list[_Row], which: int) -> dict[int | None, int]:
    """For each offset in one build, how many rows that both builds have come before it."""
    places: dict[int | None, int] = {}
    shared = 0
    for row in rows:
        if step := row[which]:
            places[step.instructions[0].offset] = shared
        shared += bool(row[0] and row[1] and row[0].key == row[1].key)
    return places
