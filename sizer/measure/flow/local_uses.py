"""Follow an address forward within one function: through copies, sums and the frame's slots."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from math import gcd
from typing import NamedTuple

from sizer.arch.constants import constant_before
from sizer.arch.instructions import ELSEWHERE, PC, ZERO, Flow, Instruction, Op, registers_in
from sizer.measure.flow.code import Code
from sizer.measure.flow.value import Source, Value

_MAX_STEPS = 200  # an address that goes further is lost


class Role(Enum):
    ACCESSED = auto()
    CALLED = auto()
    STORED = auto()
    SPILLED = auto()  # stored in the function's own frame
    PASSED = auto()
    RETURNED = auto()
    SPECIAL = auto()
    SUBTRACTED = auto()  # from something else, which gives a length
    LOST = auto()


class Use(NamedTuple):
    role: Role
    row: int
    register: int
    offset: int
    is_indexed: bool


class Held(NamedTuple):
    """A definition that leaves the address, plus an offset, in a register."""

    definition: int
    register: int
    offset: int = 0
    is_indexed: bool = False


class LocalUses:
    """`of(definition, register)` gives the uses of what a definition leaves in a register."""

    def __init__(self, code: Code) -> None:
        self._code, self._graph, self._memory = code, code.graph, code.memory
        self.of, self._readers = cache(self._find_uses), cache(self._find_readers)
        self._is_read_on_entry = cache(self._find_read_on_entry)
        self._slot_readers = cache(code.graph.slot_readers)
        self._leaves_arithmetic = cache(self._find_leaves_arithmetic)

    def _find_uses(self, definition: int, register: int) -> list[Use]:
        pending, found = [Held(definition, register)], list[Use]()
        seen = set(pending)
        # What each definition was first reached from, and with which offset.
        came_from = {held[:2]: (held[:2], held.offset) for held in pending}
        while pending and len(seen) < _MAX_STEPS:
            held = pending.pop()
            if self._code.outlives_unwinding(held.definition, held.register):
                found.append(Use(Role.LOST, 0, *held[1:]))
            for row in self._readers(held.definition, held.register):
                for later in self.step(row, held, found):
                    _, offset = came_from.setdefault(later[:2], (held[:2], later.offset))
                    if offset != later.offset and _is_ancestor(later[:2], held[:2], came_from):
                        later = later._replace(offset=offset, is_indexed=True)
                    if later not in seen:
                        seen.add(later)
                        pending.append(later)
        lost = {held.offset for held in seen} if pending else ()
        return found + [Use(Role.LOST, 0, ZERO, offset, True) for offset in lost]

    def _find_readers(self, definition: int, register: int) -> list[int]:
        """A nested function's static chain, and LLVM's fastcc, pass values in other registers."""
        graph, conventions = self._graph, self._graph.instruction_set
        is_scratch = conventions.caller_saved >> register & 1 and register not in conventions.links
        if not is_scratch or register in conventions.arguments:
            return graph.readers(definition, register)
        rows = graph.readers(definition, register, with_calls=True)
        return [
            row for row in rows if graph.reads[row] >> register & 1 or self._hands(row, register)
        ]

    def _hands(self, call: int, register: int) -> bool:
        """Whether a direct call's callee reads a register that is no argument by the convention."""
        goal = self._graph.goal.item(call)
        if not self._graph.is_first[goal] or self._code.window(call):
            return False
        return self._is_read_on_entry(self._graph.function_at(goal), register)

    def _find_read_on_entry(self, function: int, register: int) -> bool:
        """By the function itself, or by those that it calls before it writes the register."""
        graph, pending, seen = self._graph, [function], {function}
        while pending:
            for row in graph.readers(~pending.pop(), register, with_calls=True):
                if graph.reads[row] >> register & 1:
                    return True
                goal = graph.goal.item(row)
                if graph.is_first[goal] and (callee := graph.function_at(goal)) not in seen:
                    seen.add(callee)
                    pending.append(callee)
        return False

    def step(self, row: int, held: Held, found: list[Use]) -> Iterator[Held]:
        """Note how a row uses the address, and give the definitions that hold it afterwards."""
        graph, (_, register, offset, is_indexed) = self._graph, held
        step, flow = graph.instruction(row), graph.flow_at(row)

        def note(role: Role, more: int = 0, is_unknown: bool = False) -> None:
            found.append(Use(role, row, register, offset + more, is_indexed or is_unknown))

        if flow not in (Flow.NEXT, Flow.BREAKPOINT, Flow.NOT_UNDERSTOOD):
            conventions = graph.instruction_set
            if (
                flow in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
                and step.op == Op.ADD
                and step.rn == register
            ):
                note(Role.CALLED, step.imm)
            is_argument = register - self._code.window(row) in conventions.arguments
            if (is_argument or self._hands(row, register)) and (
                flow in (Flow.CALL, Flow.CALL_REGISTER) or self._code.is_tail_call(row)
            ):
                note(Role.PASSED)
            is_result = register - conventions.arguments[0] in (0, 1)
            if flow == Flow.CALL and not is_result and self._is_kept_across(row, register):
                yield held._replace(definition=row)
            if is_result and flow in (Flow.RETURN, Flow.JUMP_REGISTER):
                note(Role.RETURNED)
            if step.op != Op.LOAD:
                return
        if not step.reads >> register & 1 or step.op == Op.COMPARE:
            return
        more = self._added_to(row, step, register)
        if step.op in (Op.LOAD, Op.STORE):
            if register in (step.rn, step.rm) and not (step.rm == register and step.shift):
                note(Role.ACCESSED, more or 0 if more is not None else step.imm, more is None)
            if step.step and step.rn == register:
                yield Held(row, register, offset + step.step, is_indexed)
            if step.op == Op.STORE and register in step.moved:
                yield from self._stored(row, step, held, found)
        elif step.op in (Op.WRITE_SPECIAL, Op.SET_SPECIAL):
            note(Role.SPECIAL)
        elif step.op == Op.AND and step.rm == ZERO and step.imm >= 0:
            return  # a few low bits are no pointer
        elif step.rd >= ZERO or step.rn == ELSEWHERE or (step.rm == register and step.shift):
            found += self._taken_apart(row, held)
        elif step.rd == graph.instruction_set.stack_pointer:
            return
        elif step.op == Op.SUBTRACT and step.rn != register:
            note(Role.SUBTRACTED)
        elif step.op in (Op.ADD, Op.SUBTRACT):
            yield Held(
                row,
                step.rd,
                offset + (step.imm if more is None else more),
                is_indexed or more is None,
            )
        elif step.op in (Op.AND, Op.OR):
            is_tag = step.rm == ZERO and step.imm in (1, -2)
            yield Held(row, step.rd, offset, is_indexed or not is_tag)
        elif step.op == Op.MULTIPLY and register == step.ra:
            yield Held(row, step.rd, offset, True)
        else:
            found += self._taken_apart(row, held)

    def _taken_apart(self, row: int, held: Held) -> list[Use]:
        """Arithmetic that is not followed loses an address, unless its result is only compared.

        That is how code checks an alignment, or counts the elements between two addresses.
        """
        is_lost = self._leaves_arithmetic(row)
        return [Use(Role.LOST, row, *held[1:])] * is_lost

    def _find_leaves_arithmetic(self, row: int) -> bool:
        graph, pending, seen = self._graph, [row], {row}
        while pending:
            step = graph.instruction(definition := pending.pop())
            if step.rd >= ZERO or step.rn == ELSEWHERE or len(seen) > _MAX_STEPS // 10:
                return True
            for register in registers_in(step.writes):
                for reader in self._readers(definition, register):
                    op, flow = graph.instruction(reader).op, graph.flow_at(reader)
                    if op == Op.COMPARE or self._is_branch(reader):
                        continue
                    if self._code.memory_routine(reader):
                        if register - self._code.argument_register(reader, 0) in (0, 1):
                            return True
                    elif flow != Flow.NEXT or op >= Op.LOAD:
                        return True
                    elif reader not in seen:
                        seen.add(reader)
                        pending.append(reader)
        return False

    def _is_branch(self, row: int) -> bool:
        return self._graph.flow_at(row) == Flow.BRANCH and not self._code.is_tail_call(row)

    def _on_leaving(self, pop: int, held: Held) -> Iterator[Use]:
        """A pop may restore a register and leave at once, as a linker's veneer does."""
        arguments = self._graph.instruction_set.arguments
        if self._code.is_tail_call(pop) and held.register in arguments:
            yield Use(Role.PASSED, pop, *held[1:])
        elif self._graph.flow_at(pop) == Flow.RETURN and held.register == arguments[0]:
            yield Use(Role.RETURNED, pop, *held[1:])

    def _is_kept_across(self, call: int, register: int) -> bool:
        """A compiler knows which of its helpers restore a register, and then goes on to read it."""
        graph = self._graph
        readers = self._readers(call, register) if graph.writes[call] >> register & 1 else ()
        return any(graph.instruction(row).reads >> register & 1 for row in readers)

    def _added_to(self, row: int, step: Instruction, register: int) -> int | None:
        """What a row adds to the register, if that is a constant."""
        if step.rm == ZERO or step.op not in (Op.ADD, Op.SUBTRACT, Op.LOAD, Op.STORE):
            return step.imm
        if step.rm == register and (step.op == Op.SUBTRACT or step.rn == PC):
            return None
        other = constant_before(self._graph, row, step.rn if step.rm == register else step.rm)
        if other is None:
            return None
        sign = -1 if step.op == Op.SUBTRACT else 1
        return self._code.arithmetic.signed(sign * (other << step.shift) + step.imm)

    def _stored(self, row: int, step: Instruction, held: Held, found: list[Use]) -> Iterator[Held]:
        code, size = self._code, self._memory.word_size
        slot = code.slot_of(row)
        role = Role.LOST if step.size != size else Role.STORED if slot is None else Role.SPILLED
        if role is Role.SPILLED and slot is not None:
            function = self._graph.function_at(row)
            place = Value(Source.STACK, slot + size * step.moved.index(held.register), of=function)
            slots = code.slots(function)
            loads = slots.loads_near(place, size)
            stores = slots.stores_near(place, size)
            reloads = self._slot_readers(row, tuple(loads), tuple(stores))
            for load in sorted(reloads):
                read = [place._replace(offset=loads[load])]
                loading = self._graph.instruction(load)
                for register, is_whole in overlapping(loading, read, place, size, in_frame=True):
                    if is_whole and register == PC:
                        found.append(Use(Role.CALLED, load, PC, *held[2:]))
                    elif is_whole:
                        yield held._replace(definition=load, register=register)
                        found += self._on_leaving(load, held._replace(register=register))
                    else:
                        role = Role.LOST
            # What is not read again is an argument on the stack, unless it only pads a push.
            if not reloads and not step.step and role is Role.SPILLED:
                role = Role.STORED
        found.append(Use(role, row, *held[1:]))


def _is_ancestor(
    wanted: tuple[int, ...],
    place: tuple[int, ...],
    came_from: dict[tuple[int, int], tuple[tuple[int, int], int]],
) -> bool:
    while place != wanted:
        parent = came_from[place[0], place[1]][0]
        if parent == place:
            return False
        place = parent
    return True


def overlapping(
    step: Instruction, addresses: list[Value], place: Value, size: int, in_frame: bool
) -> list[tuple[int, bool]]:
    """The registers that an access may move from or to a place, and whether each is just it."""
    found = set()
    for address in addresses:
        period = gcd(address.stride, place.stride)
        for nth, register in enumerate(step.moved):
            gap = place.offset - address.offset - nth * step.size
            # In a frame, an array starts where it is indexed from, and others lie below.
            if in_frame and (
                (gap <= -size and not (address.descends or place.stride))
                or (gap >= step.size and not (place.descends or address.stride))
            ):
                continue
            gaps = (gap % period, gap % period - period) if period else (gap,)
            if any(-size < each < step.size for each in gaps):
                # Compiled code keeps words aligned, so an index cannot split them.
                is_aligned = not gaps[0] or 0 < period < step.size
                found.add((register, size == step.size and is_aligned and register != ELSEWHERE))
    return sorted(found)
