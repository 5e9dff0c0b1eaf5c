"""Find each function's frame and what it may call, from the instructions alone."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sizer.arch import architecture_of
from sizer.arch.frames import CALL, CALL_REGISTER, JUMP, JUMP_REGISTER, Instructions
from sizer.arch.scan import Program
from sizer.measure.calls.constant_calls import settle_constant_calls
from sizer.measure.calls.entries import (
    find_floor,
    find_initial_sp,
    find_interrupts,
    find_resumers,
    find_starts,
)
from sizer.measure.calls.frames import Exits, find_frames, settle_saving_calls
from sizer.measure.calls.listing import NO_ROW, Links, make_listing
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.memory import Memory
from sizer.measure.calls.nodes import Nodes
from sizer.measure.calls.switches import make_tracer, settle_jumps
from sizer.measure.calls.taken import find_taken
from sizer.measure.calls.targets import Targets
from sizer.measure.layout.extents import Extent, Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.sites import Sites, program_of
from sizer.model.arrays import Ints, distinct, firsts, ints
from sizer.model.calls import Calls, Doubt, DoubtKind
from sizer.model.snapshot import Kind, Placed
from sizer.readers.names import Name


class _Edges(NamedTuple):
    caller: Ints
    callee: Ints
    held: Ints
    row: Ints


def find_calls(
    program: Program, placed: tuple[Placed, ...], extents: Extents, items: ItemTable, sites: Sites
) -> Calls | None:
    """None if the file has no code that can be decoded."""
    contents = program.contents
    architecture = architecture_of(contents.elf.machine)
    if not (architecture.frames and contents.elf.little_endian and len(extents.functions)):
        return None
    decoded = architecture.frames.decode(program)
    if not len(decoded.site):
        return None
    if nameless := _nameless_code(program, decoded, items):
        extents = replace(extents, rows=sorted(extents.rows + nameless, key=attrgetter("start")))
        program = program_of(contents, extents)
        decoded = architecture.frames.decode(program)
    machine = Machine(
        program=program,
        extents=[row for row in extents.rows if row.code],
        frames=architecture.frames,
        code_bit=architecture.code_bit,
        listing=make_listing(program, decoded),
        memory=Memory(program, placed, items, sites),
    )
    calls = _find(machine, items, sites)
    return replace(calls, floor=find_floor(contents.elf, extents.edges, calls.initial_sp))


def _nameless_code(program: Program, decoded: Instructions, items: ItemTable) -> list[Extent]:
    """Code without a symbol that functions lead to, as at the top of newlib's strcmp."""
    is_direct = (decoded.flow == CALL) | (decoded.flow == JUMP)
    goal = program.contents.position(decoded.target[is_direct])
    item = distinct(items.ranges.find(goal[~program.functions.holds(goal)]))
    return [
        Extent(int(items.ranges.start[n]), int(items.ranges.end[n]), True, Name("", "anonymous"))
        for n in item[item >= 0].tolist()
        if items.kind[n] is Kind.CODE and not items.extent[n]
    ]


def _find(machine: Machine, items: ItemTable, sites: Sites) -> Calls:
    listing, program = machine.listing, machine.program
    saving = settle_saving_calls(machine)
    cases = settle_jumps(machine)
    tracer = make_tracer(machine, cases)
    constant_calls = settle_constant_calls(machine, tracer)
    machine = replace(machine, listing=replace(listing))  # without what it has cached
    listing = machine.listing
    found = find_frames(machine, tracer, cases)
    is_indirect = np.isin(listing.flow[found.exits.row], (CALL_REGISTER, JUMP_REGISTER))
    is_indirect &= found.exits.row >= 0
    direct, nodes, lost = _direct_edges(machine, Exits(*(c[~is_indirect] for c in found.exits)))
    saver = listing.functions_at(listing.goal[saving])

    callees = _callees(direct, len(found.frames))
    vectors = machine.frames.read_vectors(program)
    starts = find_starts(machine, vectors)
    interrupts = find_interrupts(machine, tracer, vectors, set(callees.value.tolist()), starts)
    taken = find_taken(machine, nodes, items, sites, vectors, constant_calls)
    taken = replace(taken, plain=taken.plain - find_resumers(machine))
    run_into = listing.functions_at(~found.exits.row[found.exits.row < 0] + 1)
    entered = {*starts, *interrupts.handlers, *run_into.tolist()}
    targets = Targets(machine, tracer, nodes, taken, callees, entered)
    indirect = _indirect_edges(targets, Exits(*(column[is_indirect] for column in found.exits)))
    brief = _Edges(listing.functions_at(saving), saver, saving * 0, saving)
    edges = _Edges(*map(np.concatenate, zip(direct, indirect, brief, strict=True)))
    edges = _deepest_of_each(edges._replace(callee=nodes.settled(edges.callee)))

    sharing = _sharing_code(machine, found.exits)
    savers = set(saver.tolist())  # returning with the stack lowered is what they are for
    doubts = [each for each in found.doubts + lost if each[0] not in savers]
    doubt_sites = _offsets(machine, ints(each[0] for each in doubts), ints(d[2] for d in doubts))
    return Calls(
        items=items.ranges.find(program.functions.start).tolist(),
        frames=found.frames.tolist(),
        outside=nodes.outside,
        choices=nodes.choices,
        passed=[each for each in targets.passed if sharing.isdisjoint((each.helper, each.caller))],
        doubts=[Doubt(*each[:2], at) for each, at in zip(doubts, doubt_sites, strict=True)],
        callers=edges.caller.tolist(),
        callees=edges.callee.tolist(),
        held=edges.held.tolist(),
        sites=_offsets(machine, edges.caller, edges.row),
        starts=starts,
        interrupts=interrupts,
        tasks=sorted(taken.tasks | taken.futures),
        initial_sp=find_initial_sp(vectors, starts, callees, found.new_stacks),
        spills_below=listing.decoded.spills_below,
    )


def _direct_edges(
    machine: Machine, exits: Exits
) -> tuple[_Edges, Nodes, list[tuple[int, DoubtKind, int]]]:
    """Also the transfers to a place in the file where no instruction is known."""
    listing = machine.listing
    runs_on = exits.row < 0
    row = np.where(runs_on, ~exits.row, exits.row)
    goal = np.where(runs_on, row + 1, listing.goal[row])
    address = listing.decoded.target[listing.origin[row]] & machine.code_mask
    is_placed = machine.program.contents.position(address) >= 0
    # A linker resolves a call of a weak function that is missing to address 0. It is never made.
    is_lost, is_outside = (goal == NO_ROW) & (address != 0) & [is_placed, ~is_placed]
    nodes = Nodes(machine, address[is_outside])
    callee = listing.functions_at(goal)
    callee[is_outside] = [nodes.outside_at(each) for each in address[is_outside].tolist()]
    keep = (goal != NO_ROW) | is_outside
    lost = zip(exits.function[is_lost].tolist(), row[is_lost].tolist(), strict=True)
    return (
        _Edges(exits.function[keep], callee[keep], exits.held[keep], row[keep]),
        nodes,
        [(function, DoubtKind.NOT_UNDERSTOOD, at) for function, at in dict(lost).items()],
    )


def _indirect_edges(targets: Targets, exits: Exits) -> _Edges:
    callees = targets.of(exits.row.tolist())
    lists = [callees[row] for row in exits.row.tolist()]
    caller, row, held = (np.repeat(column, ints(map(len, lists))) for column in exits)
    return _Edges(caller, ints(node for nodes in lists for node in nodes), held, row)


def _sharing_code(machine: Machine, exits: Exits) -> set[int]:
    """The functions that jump into the middle of another, and make calls from there."""
    function, row = exits.function[exits.row >= 0], exits.row[exits.row >= 0]
    return set(function[machine.listing.functions_at(row) != function].tolist())


def _deepest_of_each(edges: _Edges) -> _Edges:
    order = np.lexsort((edges.row, -edges.held, edges.caller << 32 | edges.callee))
    order = order[firsts(edges.caller[order]) | firsts(edges.callee[order])]
    return _Edges(*(column[order] for column in edges))


def _callees(edges: _Edges, count: int) -> Links:
    """For each of so many functions, the others that it calls or jumps to."""
    keep = (edges.callee < count) & (edges.caller != edges.callee)
    return Links(*np.divmod(distinct(edges.caller[keep] * count + edges.callee[keep]), count))


def _offsets(machine: Machine, function: Ints, row: Ints) -> list[int]:
    """Where each row lies in its function. One in code that is shared with another counts as 0."""
    functions = machine.program.functions
    site = machine.listing.decoded.site[machine.listing.host[row]]
    inside = (site >= functions.start[function]) & (site < functions.end[function])
    offsets: list[int] = np.where(inside, site - functions.start[function], 0).tolist()
    return offsets
