"""The functions whose address is taken, sorted by what can call them."""

import re
from collections import defaultdict

import numpy as np
from msgspec import Struct

from sizer.arch.frames import Vectors
from sizer.arch.scan import Uses
from sizer.measure.calls.constant_calls import is_only_called
from sizer.measure.calls.listing import Links
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.nodes import Nodes
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Flags, Ints, among, distinct, expand, ints
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind

_WRITER = re.compile(r"core::fmt::Write\b")
_TASK = re.compile(r"embassy_executor::raw::TaskStorage\b.*::poll$")
_FUTURE = re.compile(r"\{(?:closure|async_\w+|coroutine)\}+$|::Future>::poll$")
_DATA = (Kind.TABLE, Kind.VARIABLE, Kind.VTABLE)
_WRITER_METHODS = 3
_FIRST_METHOD = 3  # after a Rust vtable's drop glue, size and alignment


class Taken(Struct, frozen=True, kw_only=True):
    """All are nodes. Slots are by their offset in a Rust vtable."""

    plain: frozenset[int]  # in code, or in data other than a Rust vtable
    in_data: frozenset[int]  # in a vtable or any other data
    slots: dict[int, set[int]]
    writer_slots: dict[int, set[int]]  # those of core::fmt::Write alone
    formatters: frozenset[int]  # `fmt` methods, whether their address is taken or not
    tasks: frozenset[int]  # embassy's functions that poll one
    futures: frozenset[int]  # what polls a `dyn Future`

    @property
    def methods(self) -> frozenset[int]:
        return frozenset().union(*self.slots.values())

    @property
    def writers(self) -> frozenset[int]:
        return frozenset().union(*self.writer_slots.values())


def find_taken(
    machine: Machine,
    nodes: Nodes,
    items: ItemTable,
    sites: Sites,
    vectors: Vectors | None,
    constant_calls: Ints,
) -> Taken:
    program, word = machine.program, machine.program.contents.word_size
    functions, names = program.functions, program.names
    is_taken = np.isin(sites.kind, (ReferenceKind.ADDRESS, ReferenceKind.POINTER))
    is_taken &= among(sites.target, functions.start)
    is_taken[is_taken] = ~_are_only_called(
        machine, Uses(sites.site, sites.target).only(is_taken), constant_calls
    )
    stray_site, stray, outside = _words_that_point_at_code(machine, nodes, items)
    site = np.append(sites.site[is_taken], stray_site)
    function = np.append(functions.find(sites.target[is_taken]), stray)
    keep = ~items.of_kind(Kind.UNWIND)[items.ranges.find(site)]
    if vectors:
        keep &= (site < vectors.start) | (site >= vectors.end)
    site, function = site[keep], function[keep]

    holder = items.ranges.find(site)
    is_vtable = items.of_kind(Kind.VTABLE)
    for item in np.flatnonzero(is_vtable).tolist():
        extent = items.extent[item]
        is_vtable[item] = not (extent and "vtable for " in extent.name.text)  # C++
    in_vtable = is_vtable[holder]
    vtables: dict[int, dict[int, int]] = defaultdict(dict)
    columns = (holder, site - items.ranges.start[holder], function)
    for item, offset, method in zip(*(c[in_vtable].tolist() for c in columns), strict=True):
        vtables[item][offset] = method

    slots: dict[int, set[int]] = defaultdict(set)
    writer_slots: dict[int, set[int]] = defaultdict(set)
    futures: set[int] = set()
    for vtable in vtables.values():
        methods = [method for offset, method in vtable.items() if offset]
        is_writer = any(_WRITER.search(names[method]) for method in methods)
        for offset, method in vtable.items():
            slots[offset].add(method)
            if is_writer and offset:
                writer_slots[offset].add(method)
        # A closure's vtable has several methods, and that of an async block only `poll`.
        if max(vtable) == _FIRST_METHOD * word:
            futures.update(method for method in methods if _FUTURE.search(names[method]))
    plain = frozenset(function[~in_vtable].tolist())
    # A writer's vtable that was not recognised must not leave core::fmt without its writer.
    if loose := {each for each in plain if _WRITER.search(names[each])}:
        for slot in range(_FIRST_METHOD, _FIRST_METHOD + _WRITER_METHODS):
            writer_slots[slot * word] |= loose
    return Taken(
        plain=plain | outside,
        in_data=frozenset(function[~functions.holds(site)].tolist()),
        slots=dict(slots),
        writer_slots=dict(writer_slots),
        formatters=frozenset(
            n
            for n, extent in enumerate(machine.extents)
            for name in (extent.name, *extent.others)
            if name.text.endswith("::fmt")
        ),
        tasks=frozenset(each for each in plain if _TASK.search(names[each])),
        futures=frozenset(futures),
    )


def _are_only_called(machine: Machine, loads: Uses, constant_calls: Ints) -> Flags:
    listing, functions = machine.listing, machine.program.functions
    called = distinct(functions.start[listing.functions_at(listing.goal[constant_calls])])
    only_called, calls = among(loads.target, called), set(constant_calls.tolist())
    only_called &= functions.holds(loads.site)
    if only_called.any():
        rows = np.flatnonzero(
            among(listing.decoded.site, distinct(loads.site[only_called]))[listing.origin]
        )
        copies = Links(listing.decoded.site[listing.origin[rows]], rows)  # in outlined code
        for n in np.flatnonzero(only_called).tolist():
            live = [row for row in copies.of(loads.site[n]) if listing.writes[row]]
            only_called[n] = bool(live) and all(is_only_called(machine, row, calls) for row in live)
    return only_called


def _words_that_point_at_code(
    machine: Machine, nodes: Nodes, items: ItemTable
) -> tuple[Ints, Ints, frozenset[int]]:
    """Sites and functions, and nodes in ROM. One pointer too many is safe here, so none is weeded
    out, and a packed struct's count too. Only in low memory would that find far too many."""
    contents, functions = machine.program.contents, machine.program.functions
    is_data = np.any([items.of_kind(kind) for kind in _DATA], axis=0)
    is_data &= items.ranges.end <= len(contents.data)
    start, end = items.ranges.start[is_data], items.ranges.end[is_data]
    site = expand(start, np.maximum(end - start - contents.word_size + 1, 0))
    count, dtype = len(contents.data) - contents.word_size, contents.words.dtype
    value = np.ndarray(count, dtype, contents.data, strides=1)[site].astype(np.int64)
    starts = contents.address_at(functions.start[~contents.is_low(functions.start)])
    code = distinct(starts, ints(nodes.rom_symbols)) | machine.code_bit
    if not len(code):
        return site[:0], site[:0], frozenset()
    near = np.flatnonzero((value >= code[0]) & (value <= code[-1]) & (value & 0xFFFE != 0))
    found = near[among(value[near], code)]
    site, address = site[found], value[found] & ~machine.code_bit
    function = functions.find(contents.position(address))
    outside = frozenset(map(nodes.outside_at, distinct(address[function < 0]).tolist()))
    return site[function >= 0], function[function >= 0], outside
