"""One of the two builds under comparison: its bytes and items by address, and its code as steps."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from msgspec.structs import replace

from sizer.arch import architecture_of, flow_graph_of, listing_of
from sizer.arch.flow import NO_ROW, FlowGraph, Links
from sizer.arch.instructions import Instruction, Op
from sizer.arch.listing import Listing, Role
from sizer.arch.program import Program
from sizer.arch.usage import Use, use_of
from sizer.model.arrays import Ints, Ranges, distinct, ints
from sizer.model.contents import LOW_MEMORY, Contents
from sizer.model.elf import SHN_ABS, Elf, Locals, Marks, Section, Symbol
from sizer.model.loaded import Loaded
from sizer.model.snapshot import OUTLINED, Item, Kind, Snapshot

# Compilers fold a loop's first step or its last into an array's address, up to about this far.
MAX_BIAS = 1024
_LINE_AND_COLUMN = 8
# What linkers and assemblers fill gaps with: zeros, erased flash, traps and no-ops.
_FILLS = (b"\0", b"\xff", b"\xd4", b"\0\x01\x13", b"\0\xbf", b"\xc0\x46")
_USUAL_ALIGNMENT = 16
_MAX_VENEERS = 3  # in a row: a veneer may need a veneer
_C_FILES = (".c", ".cc", ".cpp", ".cxx")
_MAKE_POINTERS = (Role.ADDRESS, Role.NUMBER)


class Side:
    def __init__(self, snapshot: Snapshot, loaded: Loaded, stamped: Collection[int] = ()) -> None:
        """`stamped` are the items whose contents may differ."""
        self.snapshot, self.loaded, self.items = snapshot, loaded, snapshot.items
        self.architecture = architecture_of(snapshot.target.machine)
        self.word_size = loaded.bits // 8
        self.pointers = set(accumulate(loaded.pointer_steps))
        self._pointers = sorted(self.pointers)
        self.numbers = set(loaded.numbers)
        self.relocated_objects = dict(loaded.relocated_objects)
        self.by_address = sorted(range(len(self.items)), key=lambda n: self.items[n].address)
        self._starts = [self.items[index].address for index in self.by_address]
        self._sized, self._without_pointers = set(loaded.sized), set(loaded.without_pointers)

        self.memory = [bytearray(section) for section in loaded.sections]
        for location in loaded.panic_locations:
            self._blank(location + 2 * self.word_size, _LINE_AND_COLUMN)
        for item in (self.items[index] for index in stamped):
            pointers = self.pointers_in(item.address, item.size)
            kept = {byte for at in pointers for byte in range(at, at + self.word_size)}
            for address in set(range(item.address, item.address + item.size)) - kept:
                self._blank(address, 1)

    def _blank(self, address: int, size: int) -> None:
        if (index := self.item_at(address)) is not None:
            memory = self.memory[self.items[index].section]
            start = address - self.section_of(index).address
            memory[start : start + size] = bytes(len(memory[start : start + size]))

    @cached_property
    def steps(self) -> "Steps":
        return _decode(self.snapshot, self.loaded)

    def section_of(self, index: int) -> Section:
        return self.snapshot.sections[self.items[index].section].header

    def end_of(self, index: int) -> int:
        return self.items[index].address + self.items[index].size

    def item_at(self, address: int) -> int | None:
        place = bisect_right(self._starts, address) - 1
        if place < 0 or address >= self.end_of(self.by_address[place]):
            return None
        return self.by_address[place]

    def items_in(self, start: int, end: int) -> list[int]:
        """The items that have a byte in this range, in order."""
        first = bisect_right(self._starts, start) - 1
        found = self.by_address[max(first, 0) : bisect_left(self._starts, end)]
        return found[1:] if found and self.end_of(found[0]) <= start else found

    def object_at(self, address: int) -> Item | None:
        """The item there, unless it is padding."""
        index = self.item_at(address)
        is_object = index is not None and self.items[index].kind != Kind.PADDING
        return self.items[index] if index is not None and is_object else None

    def starts_object(self, address: int) -> bool:
        item = self.object_at(address)
        code_bit = self.architecture.code_bit if item and item.kind == Kind.CODE else 0
        return item is not None and item.address == address & ~code_bit

    def is_code_at(self, address: int) -> bool:
        item = self.object_at(address)
        return item is not None and item.kind == Kind.CODE

    def is_whole(self, index: int) -> bool:
        """Whether the item can only move as one, and has at most one partner in the other build."""
        item = self.items[index]
        return item.origin != "anonymous" or item.kind == Kind.CODE

    def has_symbol(self, index: int) -> bool:
        return self.items[index].origin != "anonymous" or index in self._sized

    def is_constant(self, index: int) -> bool:
        """Whether two users may share the item, and notice nothing."""
        section = self.section_of(index)
        if not section.has_contents:
            return False
        # Some linker scripts mark flash as writable, and some put constants among the variables.
        in_ram = self.snapshot.sections[self.items[index].section].ram
        is_literal = self.items[index].kind in (Kind.STRING, Kind.PANIC_LOCATION, Kind.LITERAL_POOL)
        return is_literal or not (section.writable and in_ram) or "rodata" in section.name

    def read(self, address: int, size: int) -> bytes:
        """As many of these bytes as are stored in the section that holds the first."""
        if (index := self.item_at(address)) is None:
            return b""
        start = address - self.section_of(index).address
        return bytes(self.memory[self.items[index].section][start : start + size])

    def c_string(self, address: int) -> bytes:
        """With its terminator, or else up to the end of its section."""
        if (index := self.item_at(address)) is None:
            return b""
        memory = self.memory[self.items[index].section]
        start = address - self.section_of(index).address
        return bytes(memory[start : memory.find(0, start) + 1 or None])

    def word(self, address: int, size: int = 0, signed: bool = False) -> int:
        return int.from_bytes(self.read(address, size or self.word_size), "little", signed=signed)

    def may_be_address(self, value: int) -> bool:
        """Whether a value lies in or near a section, or is that of a label."""
        headers = (placed.header for placed in self.snapshot.sections)
        is_near = any(h.address - MAX_BIAS <= value <= h.end + MAX_BIAS for h in headers)
        return is_near or value in self._label_names

    def pointers_in(self, start: int, size: int) -> list[int]:
        """The words in this range that are taken to hold an address."""
        return _in_range(self._pointers, start, size)

    def possible_pointers_in(self, start: int, size: int) -> list[int]:
        """The words in this range that may hold one, since nothing rules that out."""
        return _in_range(self._possible_pointers, start, size)

    def literals_in(self, start: int, size: int) -> list[int]:
        return _in_range(self._literals, start, size)

    @cached_property
    def _literals(self) -> list[int]:
        return sorted(self.steps.literals)

    @cached_property
    def _possible_pointers(self) -> list[int]:
        """A packed structure can have a pointer at any offset."""
        if self.loaded.relocated:
            return []
        starts, size = ints(self._starts), self.word_size
        items = Ranges(starts, ints(map(self.end_of, self.by_address)))
        found = []
        for placed, data in zip(self.snapshot.sections, self.memory, strict=True):
            words = np.ndarray(max(len(data) - size + 1, 0), f"<u{size}", data, strides=1)
            for offset in np.flatnonzero(items.holds(words.astype(np.int64))).tolist():
                site = placed.header.address + offset
                if self.may_be_pointed_at(words.item(offset)) and self._may_hold_pointer(site):
                    found.append(site)
        return sorted(found)

    def may_be_pointed_at(self, address: int) -> bool:
        """Only a function's own code and tables point inside it, and those pointers are known."""
        item = self.object_at(address)
        if item is None or not address:
            return False
        return item.kind != Kind.CODE or address == item.address | self.architecture.code_bit

    def _may_hold_pointer(self, site: int) -> bool:
        item = self.object_at(site)
        if item is None or item.kind in (Kind.UNWIND, Kind.PANIC_LOCATION):
            return False
        if self.item_at(site) in self._without_pointers:
            return False
        if site % self.word_size:
            return item.kind in (Kind.TABLE, Kind.VARIABLE, Kind.BLOB)
        return item.kind != Kind.STRING or item.size <= self.word_size

    def is_padding(self, start: int, end: int) -> bool:
        """Fill bytes, and fewer of them than the alignment that they lead up to."""
        index = self.item_at(start)
        if index is None:
            return False
        alignment = min(end & -end, max(self.section_of(index).align, _USUAL_ALIGNMENT))
        if end - start >= alignment and self.items[index].kind != Kind.PADDING:
            return False
        return self.is_fill(start, end - start)

    def is_fill(self, start: int, size: int) -> bool:
        data = self.read(start, size)
        return any(not data.strip(fill) for fill in _FILLS)

    def before_padding(self, address: int) -> int:
        while (index := self.item_at(address - 1)) is not None and not self.object_at(address - 1):
            address = self.items[index].address
        return address

    def past_literals(self, address: int, end: int) -> int:
        while address < end and address in self.steps.literals:
            address += self.word_size
        return address

    def past_padding(self, address: int) -> int:
        while (index := self.item_at(address)) is not None and not self.object_at(address):
            address = self.end_of(index)
        return address

    @cached_property
    def labels(self) -> dict[str, list[int]]:
        addresses = defaultdict(list)
        for label in self.loaded.labels:
            addresses[label.name].append(label.address)
        return dict(addresses)

    def name_of(self, address: int) -> str:
        """What lies at an address, such as "samples+0x8"."""
        item = self.object_at(address)
        if item is None:
            return self._label_names.get(address) or f"{address:#x}"
        offset = address - item.address
        offset &= ~self.architecture.code_bit if item.kind == Kind.CODE else -1
        return f"{item.name}+{offset:#x}" if offset else item.name

    @cached_property
    def _label_names(self) -> dict[int, str]:
        return {label.address: label.name for label in reversed(self.loaded.labels)}

    def veneer(self, index: int | None) -> int | None:
        """Where the item leads, if it is a linker's veneer."""
        if index is None or self.has_symbol(index) or self.items[index].kind != Kind.CODE:
            return None
        item = self.items[index]
        veneer = self.architecture.read_veneer(self.read(item.address, item.size), item.address)
        if veneer is None:
            return None
        end = item.address + veneer.size
        is_all = veneer.size == item.size or self.is_padding(end, self.end_of(index))
        return veneer.target if is_all else None

    @cached_property
    def relative_cases(self) -> dict[int, int]:
        """The entries of jump tables that count from the table's start, and where each leads."""
        steps, cases = self.steps, {}
        for item, rows in steps.of_item.items():
            roles = zip(rows, steps.role[rows.start : rows.stop], strict=True)
            for table in {steps.target[step] for step, role in roles if role in _MAKE_POINTERS}:
                entry = table
                while self.item_at(entry) == self.item_at(table) != item and self.read(entry, 4):
                    if self.item_at(case := table + self.word(entry, 4, signed=True)) != item:
                        break
                    cases[entry] = case
                    entry += 4
        return cases

    def is_from_c(self, index: int | None) -> bool:
        return not self._has_rust or index in self._from_c_files

    @cached_property
    def _has_rust(self) -> bool:
        return self.snapshot.has_rust

    @cached_property
    def _from_c_files(self) -> set[int]:
        spans = self.snapshot.spans[self.snapshot.basis]
        return {span.item for span in spans if span.file.endswith(_C_FILES)}

    def past_veneers(self, address: int) -> int:
        for _ in range(_MAX_VENEERS):
            target = self.veneer(self.item_at(address)) if self.starts_object(address) else None
            if target is None:
                break
            address = target
        return address

    def is_pointer(self, holder: int, value: int) -> bool:
        """Whether the word or instruction at `holder` is taken to hold an address."""
        return holder in self.pointers or (value >= LOW_MEMORY and value in self._label_names)

    def objects(self) -> Iterator[int]:
        return (index for index in self.by_address if self.items[index].kind != Kind.PADDING)


Sides = tuple[Side, Side]


def _in_range(addresses: list[int], start: int, size: int) -> list[int]:
    return addresses[bisect_left(addresses, start) : bisect_left(addresses, start + size)]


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
        return list(self._copies[self.row[step]]) if self.row[step] != NO_ROW else []

    @cached_property
    def _copies(self) -> Links:
        assert self.graph
        origin = self.graph.origin.astype(np.int64)
        return Links(origin, np.arange(len(origin)), len(self.graph.code.site))


def _decode(snapshot: Snapshot, loaded: Loaded) -> Steps:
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
