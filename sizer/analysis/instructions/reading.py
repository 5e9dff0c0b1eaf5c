"""Read one function as text, with a name for each address."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from sizer.analysis.graph import GraphIndex
from sizer.analysis.places import Places
from sizer.analysis.proof.code.side import Side
from sizer.arch.disassembly import Disassembled, Disassembler
from sizer.arch.instructions import Flow
from sizer.arch.listing import Role
from sizer.model.instructions import Instruction
from sizer.model.snapshot import Kind

_LAST_NUMBER = re.compile(r"(?:\[0x[0-9a-f]+\]|#?-?0x[0-9a-f]+)(?!.*0x)")
_DATA_ROW = 4


class Step(NamedTuple):
    """One or more instructions that act as one, or a row of data."""

    key: Hashable  # equal for steps that do the same, wherever they lie
    instructions: tuple[Instruction, ...]
    goal: int | None = None  # the offset that it leads to, inside the function
    half_of: Hashable = None  # the target, if this step only sets the first half of its address
    reaches: Hashable = None  # the target, if this step needs no such half


class Reader:
    def __init__(self, side: Side) -> None:
        self._side, self._steps = side, side.steps
        self._places = Places(GraphIndex(side.snapshot))
        self._disassembler = Disassembler(side.architecture, side.loaded.bits)

    def read(self, item: int | None) -> list[Step]:
        if item is None:
            return []
        steps, rows = self._steps, self._steps.of_item[item]
        ends = [*steps.address[rows.start + 1 : rows.stop], self._side.end_of(item)]
        found: list[Step] = []
        for row, end in zip(rows, ends, strict=False):
            if steps.role[row] == Role.DATA:
                found += self._data(item, steps.address[row], end)
            else:
                found.append(self._code(item, row, end))
        return found

    def _code(self, item: int, row: int, end: int) -> Step:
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
            return Step(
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
        step = Step((self._form(row), identity), tuple(shown), goal)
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

    def _data(self, item: int, start: int, end: int) -> Iterator[Step]:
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
                yield Step(identity, (shown,), goal)
            else:
                shown = self._instruction(
                    item, Disassembled(address, size, f".byte {data.hex(' ')}")
                )
                yield Step(data, (shown,))

    def _instruction(self, item: int, read: Disassembled, target: str | None = None) -> Instruction:
        offset = read.address - self._side.items[item].address
        line = self._side.snapshot.source.line_at(item, offset)
        at = self._places.spelled(line)
        return Instruction(offset=offset, size=read.size, text=read.text, target=target, at=at)


def _with_target(read: Disassembled, name: str) -> Disassembled:
    text, count = _LAST_NUMBER.subn(lambda _: name, read.text)
    return read._replace(text=text if count else f"{text}, {name}")
