"""Decode the code that a snapshot holds, with its architecture's own decoder."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from msgspec.structs import replace

from sizer.arch import architecture_of, flow_graph_of, listing_of
from sizer.arch.flow import NO_ROW, FlowGraph, Links
from sizer.arch.instructions import Instruction, Op
from sizer.arch.listing import Listing, Role
from sizer.arch.scan import Program
from sizer.arch.values import Use, use_of
from sizer.model.arrays import Ints, Ranges, distinct, ints
from sizer.model.contents import Contents
from sizer.model.elf import SHN_ABS, Elf, Locals, Marks, Symbol
from sizer.model.loaded import Loaded
from sizer.model.snapshot import OUTLINED, Kind, Snapshot


@dataclass(frozen=True, kw_only=True)
class Steps:
    """A `Listing` by address, in which data inside functions has steps too."""

    address: list[int]
    row: list[int]
    word: list[int]
    flow: list[int]
    form: list[int]
    role: list[int]
    target: list[int]
    scratch: list[int]
    of_item: dict[int, range]  # the steps of each function
    users: dict[int, list[int]]  # for a HALF, the steps that complete it
    targets: dict[int, list[int]]  # for those steps, the address that each HALF gives them
    literal: dict[int, int]  # for a step that loads its target, the address of that word
    literals: set[int]
    graph: FlowGraph | None  # if the instructions are decoded

    def instruction(self, step: int) -> Instruction | None:
        if self.graph is None or self.row[step] == NO_ROW:
            return None
        return self.graph.forms[self.graph.code.form.item(self.row[step])]

    def is_access(self, step: int) -> bool:
        """Whether the step loads or stores at its target."""
        instruction = self.instruction(step)
        moves = instruction is not None and instruction.op in (Op.LOAD, Op.STORE)
        return moves and step not in self.literal

    def use_of(self, step: int | None) -> Use:
        """What becomes of the value that the step leaves in its destination."""
        if self.graph is None or step is None:
            return Use()
        return use_of(self.graph, self._rows(step))

    def reaches(self, half: int, step: int) -> bool:
        """Whether the register that a HALF sets may still hold it at this step."""
        graph, instruction = self.graph, self.instruction(half)
        if graph is None or instruction is None:
            return False
        writers = (n for row in self._rows(step) for n in graph.definitions(row, instruction.rd))
        return not set(self._rows(half)).isdisjoint(writers)

    def _rows(self, step: int) -> list[int]:
        """Outlined code has rows in each of its callers."""
        return self._copies.of(self.row[step]) if self.row[step] != NO_ROW else []

    @cached_property
    def _copies(self) -> Links:
        assert self.graph
        origin = self.graph.origin.astype(np.int64)
        return Links(origin, np.arange(len(origin)), len(self.graph.code.site))


def steps_of(snapshot: Snapshot, loaded: Loaded) -> Steps:
    contents = _contents(snapshot, loaded)
    code = [n for n, item in enumerate(snapshot.items) if item.kind == Kind.CODE]
    code.sort(key=lambda n: snapshot.items[n].address)
    program = _program(snapshot, loaded, contents, code)
    listing = _with_data(listing_of(program), program)
    is_decoded = architecture_of(snapshot.target.machine).instruction_set is not None
    functions = program.functions
    first, last = (np.searchsorted(listing.site, at) for at in (functions.start, functions.end))
    of_item = dict(zip(code, map(range, first.tolist(), last.tolist()), strict=True))
    for steps in (of_item[item] for item in loaded.undecoded if item in of_item):
        listing.role[steps.start : steps.stop] = Role.OPAQUE

    def steps_at(site: Ints) -> list[int]:
        found: list[int] = (np.searchsorted(listing.site, site, "right") - 1).tolist()
        return found

    users, targets = defaultdict(list), defaultdict(list)
    halves = (steps_at(listing.half_sites), steps_at(listing.halves.site))
    for half, user, target in sorted(zip(*halves, listing.halves.target.tolist(), strict=True)):
        users[half].append(user)
        targets[user].append(target)
    slots = contents.address_at(listing.literals.target).tolist()
    return Steps(
        address=contents.address_at(listing.site).tolist(),
        row=listing.row.tolist(),
        word=listing.word.tolist(),
        flow=listing.flow.tolist(),
        form=listing.form.tolist(),
        role=listing.role.tolist(),
        target=listing.target.tolist(),
        scratch=listing.scratch.tolist(),
        of_item=of_item,
        users=dict(users),
        targets=dict(targets),
        literal=dict(zip(steps_at(listing.literals.site), slots, strict=True)),
        literals=set(slots),
        graph=flow_graph_of(program) if is_decoded else None,
    )


def _contents(snapshot: Snapshot, loaded: Loaded) -> Contents:
    """The contents of an ELF file that has no more than the snapshot kept."""
    offsets = accumulate(map(len, loaded.sections), initial=0)
    placed = [
        replace(each, header=replace(each.header, offset=offset))
        for each, offset in zip(snapshot.sections, offsets, strict=False)
    ]
    none, no_flags = ints(()), np.zeros(0, bool)
    elf = Elf(
        path=snapshot.name,
        data=b"".join(loaded.sections),
        machine=snapshot.target.machine,
        bits=loaded.bits,
        little_endian=loaded.little_endian,
        flags=0,
        entry=snapshot.entry,
        sections=tuple(each.header for each in placed),
        symbols=tuple(
            Symbol(label.name, label.address, 0, SHN_ABS, "label", "global")
            for label in loaded.labels
        ),
        marks=Marks(none, none, np.zeros(0, np.uint8)),
        local=Locals((), none, none, none, no_flags, no_flags),
    )
    return Contents(elf, placed, (none, none))


def _program(snapshot: Snapshot, loaded: Loaded, contents: Contents, code: list[int]) -> Program:
    items = [snapshot.items[index] for index in code]
    start = contents.position(ints(item.address for item in items))
    functions = Ranges(start, start + ints(item.size for item in items))
    first, last = np.array(sorted(loaded.data_in_code), np.int64).reshape(-1, 2).T
    data = Ranges(contents.position(first), contents.position(first) + last - first)

    sites = contents.position(np.cumsum(ints(loaded.pointer_steps)))
    sites = sites[(sites >= 0) & (sites < len(contents.data)) & ~functions.holds(sites)]
    pointed = contents.position(contents.word_at(sites))
    inside = pointed[functions.holds(pointed) & ~np.isin(pointed, functions.start)]
    cases = distinct(inside)
    return Program(
        contents=contents,
        functions=functions,
        names=[item.name for item in items],
        outlined=np.array([item.name == OUTLINED for item in items], bool),
        runs_on=np.zeros(len(items), bool),
        data_in_code=data,
        case_labels=lambda: cases,
    )


def _with_data(listing: Listing, program: Program) -> Listing:
    """Add a step for each stretch of a function that is no instruction."""
    functions, data = program.functions, program.data_in_code
    cuts = distinct(functions.start, functions.end, data.start, data.end)
    is_data = functions.holds(cuts[:-1]) & data.holds(cuts[:-1])
    start, end = cuts[:-1][is_data], cuts[1:][is_data]
    listing.remove(np.flatnonzero(data.holds(listing.site)))
    added = Listing.plain(start, start * 0)
    last = program.contents.address_at(start) + end - start
    added.describe(np.arange(len(start)), Role.DATA, -1, last)
    listing.insert(added)
    return listing
