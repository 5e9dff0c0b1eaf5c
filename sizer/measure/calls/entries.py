"""Where a program starts, and which functions handle interrupts."""

import re

import numpy as np

from sizer.arch.frames import JUMP, RESUME, Vectors
from sizer.measure.calls.listing import Links
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.tracer import Tracer
from sizer.model.arrays import Ints, among, expand, ints
from sizer.model.calls import Interrupts
from sizer.model.elf import Elf

_START_UP_CALLS = 3  # how far from the entry point the stack may be set up
_VECTOR_SECTION = re.compile(r"vector", re.IGNORECASE)
_TABLE_SECTION = re.compile(r"vector|intvec|^\.interrupts$", re.IGNORECASE)
_NO_HANDLER = re.compile(r"Window|Reset|vector_(?:table|base)|_init_(?:start|end)")


def find_starts(machine: Machine, vectors: Vectors | None) -> list[int]:
    entry = machine.program.contents.elf.entry & machine.code_mask
    return _functions_at(machine, [entry, *([vectors.reset] if vectors else [])])


def find_initial_sp(
    vectors: Vectors | None, starts: list[int], callees: Links, loads: dict[int, int]
) -> int | None:
    """`loads` has the address that each function puts in the stack pointer, if it does."""
    if vectors and vectors.initial_sp:
        return vectors.initial_sp
    functions = starts
    for _ in range(_START_UP_CALLS):
        if found := [loads[function] for function in functions if function in loads]:
            return found[0]
        functions = sorted({callee for each in functions for callee in callees.of(each)})
    return None


def find_floor(elf: Elf, edges: Ints, initial_sp: int | None) -> int | None:
    marks = [*edges.tolist(), *(s.address for s in elf.sections if s.allocated and not s.size)]
    return max((mark for mark in marks if 0 < mark < (initial_sp or 0)), default=None)


def find_interrupts(
    machine: Machine,
    tracer: Tracer,
    vectors: Vectors | None,
    called: set[int],
    starts: list[int],
) -> Interrupts:
    """`called` are the functions that another directly calls or jumps to."""
    frames, with_fpu = machine.frames, machine.listing.decoded.uses_fpu
    if vectors:
        handlers = _functions_at(machine, vectors.handlers)
    else:
        handlers = _handlers_in_code(machine, tracer, called)
    if frames.interrupts_nest:
        handlers = list(dict.fromkeys([*handlers, *_handlers_by_section(machine)]))
    return Interrupts(
        handlers=[handler for handler in handlers if handler not in starts],
        nest=frames.interrupts_nest,
        pushed=frames.pushed[with_fpu],
        context=frames.context[with_fpu] if frames.context else None,
    )


def find_resumers(machine: Machine) -> set[int]:
    """The functions that return from an interrupt, themselves or in what they jump to."""
    listing = machine.listing
    jumps = listing.leaving_jumps[listing.goal[listing.leaving_jumps] >= 0]
    jumper, goal = listing.functions_at(jumps), listing.functions_at(listing.goal[jumps])
    found = np.zeros(len(listing.first), bool)
    new = listing.functions_at(np.flatnonzero(listing.flow == RESUME))
    while len(new):
        found[new] = True
        new = jumper[found[goal] & ~found[jumper]]
    return set(np.flatnonzero(found).tolist())


def _handlers_by_section(machine: Machine) -> list[int]:
    """What a section of vectors points at, even if its table is odd or not recognised."""
    contents, functions = machine.program.contents, machine.program.functions
    named = [each.has_contents and _TABLE_SECTION.search(each.name) for each in contents.sections]
    tables, word = np.flatnonzero(list(map(bool, named))), contents.word_size
    start, count = contents.start[tables], (contents.end - contents.start)[tables] // word
    places = np.repeat(start, count) + word * expand(np.zeros_like(start), count)
    in_code = functions.holds(places) & ~machine.program.data_in_code.holds(places)
    words = contents.word_at(places[~in_code])
    addresses = words[words & machine.code_bit == machine.code_bit] & machine.code_mask
    are_functions = among(contents.position(addresses), functions.start)
    return _functions_at(machine, addresses[are_functions].tolist())


def _handlers_in_code(machine: Machine, tracer: Tracer, called: set[int]) -> list[int]:
    """What the core is told to go to, what lies in a section of vectors, and what resumes."""
    listing, program = machine.listing, machine.program
    installed = [
        value.offset & machine.code_mask & ~3  # the lowest bits give the mode
        for decoded, register in listing.decoded.trap_setters
        for row in np.flatnonzero(listing.origin == decoded).tolist()
        for value in tracer.before(row, register)
        if value.is_number
    ]
    sections = program.contents.sections
    holds_vectors = np.array([bool(_VECTOR_SECTION.search(each.name)) for each in sections])
    placed = np.flatnonzero(holds_vectors[program.contents.section_at(program.functions.start)])
    named = (each for each in placed.tolist() if not _NO_HANDLER.search(program.names[each]))
    uncalled = (each for each in (*named, *find_resumers(machine)) if each not in called)
    handlers: list[int] = []
    for function in sorted({*_functions_at(machine, installed), *uncalled}):
        rows = np.arange(listing.first[function], listing.end[function])
        jumps = rows[(listing.flow[rows] == JUMP) & ~listing.conditional[rows]]
        jumps = jumps[listing.is_first[listing.goal[jumps]]]
        is_table = len(jumps) > 1 and 2 * len(jumps) >= len(rows) and not listing.grows[rows].any()
        handlers += listing.functions_at(listing.goal[jumps]).tolist() if is_table else [function]
    return list(dict.fromkeys(handlers))


def _functions_at(machine: Machine, addresses: list[int]) -> list[int]:
    found = machine.program.functions.find(machine.program.contents.position(ints(addresses)))
    return list(dict.fromkeys(found[found >= 0].tolist()))
