"""What code does with a value, and what it makes one from.

A value alone often cannot tell what it is: the end of one array is the start of the next variable,
and a mask may equal the address of either.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import ELSEWHERE, PC, ZERO, Flow, Instruction, Op

_CALLS = (Flow.CALL, Flow.CALL_REGISTER)
_LEAVING = (Flow.JUMP, Flow.JUMP_REGISTER, Flow.RETURN)
_NOT_FOR_POINTERS = (Op.OR, Op.MULTIPLY, Op.SHIFT_LEFT)


@dataclass
class Use:
    """Offsets count from the value."""

    accessed: set[int] = field(default_factory=set)  # by loads and stores
    indexed: set[int] = field(default_factory=set)  # the same, with an unknown amount added
    derived: set[int] = field(default_factory=set)  # the pointers that are made from it
    reads: set[int] = field(default_factory=set)  # the rows that access it, or add an index
    passes: set[int] = field(default_factory=set)  # the rows that make it an argument of a call
    is_compared: bool = False
    is_stepped: bool = False  # a loop moves it on, or an index is added to it
    is_computed_with: bool = False  # as only a number is: it is merged, multiplied or a float
    is_stack_top: bool = False  # the stack pointer is set to it, or compared with it
    is_stored: bool = False
    leaves: bool = False  # another function may be given it, or control goes there

    @property
    def escapes(self) -> bool:
        return self.is_stored or self.leaves

    @property
    def is_dereferenced(self) -> bool:
        return bool(self.accessed or self.indexed)


class _Held(NamedTuple):
    """The value plus an offset, which a row leaves in a register."""

    row: int
    register: int
    offset: int = 0
    is_exact: bool = True  # nothing unknown was added


def use_of(graph: FlowGraph, rows: Iterable[int]) -> Use:
    """What becomes of the value that these rows leave in their destination, in their function."""
    use, seen = Use(), set[tuple[int, int]]()
    pending = [_Held(row, graph.instruction(row).rd) for row in rows]
    while pending:
        held = pending.pop()
        if held.register == graph.instruction_set.stack_pointer:
            use.is_stack_top = True
        elif held.register == PC:
            use.leaves = True
        elif held.register < ZERO:
            for row in graph.readers(held.row, held.register):
                if (row, held.register) not in seen:
                    seen.add((row, held.register))
                    pending += _note_reader(graph, use, held, row)
    return use


def _note_reader(graph: FlowGraph, use: Use, held: _Held, row: int) -> Iterator[_Held]:
    """Yields where the reader puts the value."""
    step, register, flow = graph.instruction(row), held.register, graph.flow.item(row)
    if flow in _CALLS:
        use.passes.add(held.row)
    use.leaves |= flow in _CALLS or flow in _LEAVING
    if not step.reads >> register & 1:
        return
    is_operand = register in (step.rn, step.rm)
    if step.op in (Op.LOAD, Op.STORE):
        use.is_stored |= step.op == Op.STORE and register in step.moved
        if is_operand:
            yield from _note_access(use, held, row, step)
    elif flow == Flow.BRANCH or step.op in (Op.COMPARE, Op.SUBTRACT):
        use.is_compared |= step.reads.bit_count() > 1
        use.is_stack_top |= step.reads >> graph.instruction_set.stack_pointer & 1 == 1
    elif step.op == Op.ADD and is_operand and flow == Flow.NEXT:
        yield from _note_sum(use, held, row, step)
    elif step.op == Op.ADD and step.rn == ELSEWHERE and flow == Flow.NEXT:
        yield held._replace(row=row, register=step.rd, is_exact=False)  # a conditional move
    elif step.op == Op.MULTIPLY and not is_operand:
        yield from _note_index(use, held, row, step)
    elif step.op == Op.AND and step.imm < 0:
        yield held._replace(row=row, register=step.rd, is_exact=False)  # it is aligned
    elif step.op in _NOT_FOR_POINTERS or (step.op == Op.OTHER and step.rd == ZERO):
        use.is_computed_with = True


def _note_access(use: Use, held: _Held, row: int, step: Instruction) -> Iterator[_Held]:
    use.reads.add(row)
    if step.rm != ZERO:
        use.indexed.add(held.offset)
        use.is_stepped = True
        return
    start = held.offset + step.imm
    offsets = range(start, start + step.size * len(step.moved), step.size)
    (use.accessed if held.is_exact else use.indexed).update(offsets)
    if step.step:
        use.is_stepped = True
        yield held._replace(row=row, offset=held.offset + step.step)


def _note_sum(use: Use, held: _Held, row: int, step: Instruction) -> Iterator[_Held]:
    if step.rm == held.register and step.shift:
        use.is_computed_with = True
    elif step.rm != ZERO:
        yield from _note_index(use, held, row, step)
    else:
        use.is_stepped |= step.rd == held.register and step.imm != 0
        if held.is_exact:
            use.derived.add(held.offset + step.imm)
        yield held._replace(row=row, register=step.rd, offset=held.offset + step.imm)


def _note_index(use: Use, held: _Held, row: int, step: Instruction) -> Iterator[_Held]:
    use.reads.add(row)
    use.is_stepped = True
    yield held._replace(row=row, register=step.rd, is_exact=False)


def parts_of(graph: FlowGraph, row: int) -> set[int]:
    """The earlier rows that a constant of several instructions is made from."""
    parts, pending = set[int](), [row]
    while pending:
        step = graph.instruction(row := pending.pop())
        operands = (step.rn, step.rm) if step.op != Op.LOAD else ()
        for register in (each for each in operands if each < ZERO):
            found = {each for each in graph.definitions(row, register) if each >= 0} - parts
            parts |= found
            pending += found
    return parts
