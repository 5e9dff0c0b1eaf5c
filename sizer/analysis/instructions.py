"""Set a function's instructions in two builds side by side, with a name for each address."""

import re
from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from sizer.analysis.diff import comparison_notes
from sizer.analysis.graph import GraphIndex
from sizer.analysis.matching import Matching
from sizer.analysis.places import UserLines
from sizer.analysis.proof.code import require_decodable, side_of
from sizer.analysis.proof.side import Side
from sizer.analysis.report import describe
from sizer.analysis.selection import Names
from sizer.arch.disassembly import Disassembled, Disassembler
from sizer.arch.instructions import Flow
from sizer.arch.listing import Role
from sizer.model.errors import SizerError
from sizer.model.results import Change, CodeDiff, CodeLine, Edit, FunctionDiff, ShownInstruction
from sizer.model.snapshot import Item, Kind

_LAST_NUMBER = re.compile(r"(?:\[0x[0-9a-f]+\]|#?-?0x[0-9a-f]+)(?!.*0x)")
_DATA_ROW = 4
MAX_FUNCTIONS = 200
_MAX_EXACT = 3000  # steps; beyond this, the commonest ones do not start a match, to save time

_Pair = tuple[int | None, int | None]  # an item of base and one of head


class _ShownStep(NamedTuple):
    """One or more instructions that act as one, or a row of data."""

    key: Hashable  # equal for steps that do the same, wherever they lie
    instructions: tuple[ShownInstruction, ...]
    goal: int | None = None  # the offset that it leads to, inside the function
    half_of: Hashable = None  # the target, if this step only sets the first half of its address
    reaches: Hashable = None  # the target, if this step needs no such half


_Row = tuple[_ShownStep | None, _ShownStep | None]


class _FunctionReader:
    def __init__(self, side: Side) -> None:
        self._side, self._steps = side, side.steps
        self._places = UserLines(GraphIndex(side.snapshot))
        self._disassembler = Disassembler(side.architecture, side.loaded.bits)

    def read(self, item: int | None) -> list[_ShownStep]:
        if item is None:
            return []
        steps, rows = self._steps, self._steps.of_item[item]
        ends = [*steps.address[rows.start + 1 : rows.stop], self._side.end_of(item)]
        found: list[_ShownStep] = []
        for row, end in zip(rows, ends, strict=False):
            if steps.role[row] == Role.DATA:
                found += self._data(item, steps.address[row], end)
            else:
                found.append(self._code(item, row, end))
        return found

    def _code(self, item: int, row: int, end: int) -> _ShownStep:
        side, steps = self._side, self._steps
        start, address = steps.address[row], self._address_in(row)
        *first, last = (
            each
            for each in self._disassembler.instructions(side.read(start, end - start), start)
            # Zeros pad the gap after a jump.
            if each.address == start or any(side.read(each.address, end - each.address))
        )
        if address is None:
            is_literal = row in steps.literal
            last = _with_target(last, f"={steps.target[row]:#x}") if is_literal else last
            return _ShownStep(
                self._plain_key(row),
                tuple(self._instruction(item, each) for each in (*first, last)),
            )

        name, identity, goal = self._target(item, address)
        named = _with_target(last, f"={name}" if row in steps.literal else name)
        # The first half of a long branch only skips the second.
        is_long_branch = steps.flow[row] == Flow.BRANCH
        skipped = self._target(item, end)[0] if is_long_branch else name
        shown = [
            self._instruction(item, _with_target(each, skipped), skipped)
            if _LAST_NUMBER.search(each.text)
            else self._instruction(item, each)
            for each in first
        ]
        shown.append(self._instruction(item, named, name))
        step = _ShownStep((self._form(row), identity), tuple(shown), goal)
        if steps.role[row] == Role.HALF:
            return step._replace(half_of=identity)
        return step if steps.scratch[row] else step._replace(reaches=identity)

    def _form(self, row: int) -> int:
        """Without the distance to a literal, which any edit before the pool changes."""
        form, instruction = self._steps.form[row], self._steps.instruction(row)
        if instruction and row in self._steps.literal and self._steps.role[row] != Role.JUMP:
            return form & ~instruction.address_bits
        return form

    def _plain_key(self, row: int) -> Hashable:
        return self._form(row), self._steps.target[row]

    def _address_in(self, row: int) -> int | None:
        """The step's target, if that is an address."""
        steps = self._steps
        if steps.role[row] == Role.HALF:
            users = steps.users.get(row)
            return self._address_in(users[0]) if users else None
        target = steps.target[row]
        if steps.role[row] in (Role.JUMP, Role.ADDRESS):
            return target if target >= 0 else None
        if steps.role[row] == Role.ACCESS and self._side.item_at(target) is not None:
            return target
        is_number = steps.role[row] in (Role.NUMBER, Role.ACCESS)
        holder = steps.literal.get(row, steps.address[row])
        return target if is_number and self._side.is_pointer(holder, target) else None

    def _target(self, item: int, address: int) -> tuple[str, Hashable, int | None]:
        """Its name, what stands for it in a key, and its offset if it is inside the function."""
        side = self._side
        address = side.past_veneers(address)
        if side.item_at(address) == item and address != side.items[item].address:
            offset = (address - side.items[item].address) & ~side.architecture.code_bit
            return f"+{offset:#x}", None, offset
        name, target = side.name_of(address), side.object_at(address)
        if target is None or target.origin != "anonymous":
            return name, name, None
        # Nameless data is named after any of its users, so its contents stand for it.
        is_moving = target.kind in (Kind.JUMP_TABLE, Kind.PANIC_LOCATION)
        return name, target.kind if is_moving else (target.shape, address - target.address), None

    def _data(self, item: int, start: int, end: int) -> Iterator[_ShownStep]:
        """Literals are left out, since each is shown where it is loaded."""
        side = self._side
        for address in range(start, end, _DATA_ROW):
            size = min(_DATA_ROW, end - address)
            data, value = side.read(address, size), side.word(address, size)
            if address in self._steps.literals:
                continue
            if size == _DATA_ROW and side.item_at(value) == item:
                name, identity, goal = self._target(item, value)
                shown = self._instruction(item, Disassembled(address, size, f".word {name}"), name)
                yield _ShownStep(identity, (shown,), goal)
            else:
                shown = self._instruction(
                    item, Disassembled(address, size, f".byte {data.hex(' ')}")
                )
                yield _ShownStep(data, (shown,))

    def _instruction(
        self, item: int, read: Disassembled, target: str | None = None
    ) -> ShownInstruction:
        offset = read.address - self._side.items[item].address
        line = self._side.snapshot.source.line_at(item, offset)
        at = self._places.spelled(line)
        return ShownInstruction(offset=offset, size=read.size, text=read.text, target=target, at=at)


def _with_target(read: Disassembled, name: str) -> Disassembled:
    text, count = _LAST_NUMBER.subn(lambda _: name, read.text)
    return read._replace(text=text if count else f"{text}, {name}")


def code_diff(matching: Matching, name: str) -> CodeDiff:
    base, head = matching.base, matching.head
    sides = side_of(base), side_of(head)
    for side in sides:
        require_decodable(side)
    pairs, notes = _functions_named(matching, name)
    old, new = map(_FunctionReader, sides)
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
    if len(pairs) > MAX_FUNCTIONS:
        raise SizerError(
            f'"{name}" stands for {len(pairs):,} functions, and {MAX_FUNCTIONS} is the limit',
            "Name one of them. `sizer diff --by symbol` lists those that changed.",
        )
    inlined = (f"{name} is inlined, so the functions that hold it are shown.",)
    return pairs, inlined if "inlined" in kinds else ()


def _aligned(old: list[_ShownStep], new: list[_ShownStep]) -> list[_Row]:
    """Equal steps come beside each other, and between those, steps with the same mnemonic."""
    return [
        row
        for stretch in _stretches(old, new, lambda step: step.key)
        for alike in _stretches(*stretch, lambda step: step.instructions[-1].text.split()[0])
        for row in zip_longest(*alike)
    ]


def _stretches(
    old: list[_ShownStep], new: list[_ShownStep], key: Callable[[_ShownStep], Hashable]
) -> Iterator[tuple[list[_ShownStep], list[_ShownStep]]]:
    before, after = list(map(key, old)), list(map(key, new))
    matcher = SequenceMatcher(None, before, after, autojunk=len(old) > _MAX_EXACT)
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
