"""Gather the references in code and data, and weed out numbers that only look like one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sizer.attribution.arch import scanner_for
from sizer.attribution.arch.found import Found
from sizer.attribution.extents import Extents, without_literals
from sizer.attribution.intervals import Ranges, among, distinct, ints
from sizer.attribution.memory import Flags, Ints, Memory
from sizer.attribution.pointers import Targets, find_candidates, select_pointers
from sizer.attribution.strays import retarget
from sizer.readers.relocations import Relocations, read_relocations


@dataclass(frozen=True)
class References:
    """All in positions. A word in a literal pool counts as a reference from the load."""

    site: Ints
    target: Ints
    held: Ints  # the address as the image holds it; `target` is what is meant by it, or -1
    pointer_site: Ints  # the pointers in data, which are also among the above; sorted
    pointer_target: Ints
    jump_tables: Ints  # entries in data that lead to the cases of a function; sorted
    literals: Ints  # words that code loads, outside any function; sorted
    tables_in_code: Ranges
    masked: NDArray[np.uint8]  # the data, with zeros for what changes when something moves
    relocated: bool
    notes: tuple[str, ...]


def no_references(memory: Memory) -> References:
    """For a stripped file: without symbols, code cannot be told from data."""
    none, data = ints(()), np.frombuffer(memory.data, np.uint8)
    return References(none, none, none, none, none, none, none, Ranges(none, none), data, False, ())


def scan_code(memory: Memory, extents: Extents) -> tuple[Found, Extents]:
    """Also returns the extents, corrected by what the code shows to be no code."""
    scan = scanner_for(memory)
    if not scan:
        unknown = f"References in {memory.elf.machine} code are not followed, only pointers."
        return Found(notes=(unknown,)), extents
    found = scan(memory, extents)
    # Xtensa keeps literals outside functions, and assembly gives some of them labels.
    site, slot = _resolve(memory, found.literals)
    loader, holder = extents.functions.find(site), extents.functions.find(slot)
    foreign = (holder >= 0) & (holder != loader) & ~extents.data_in_code.holds(slot)
    foreign &= ~among(extents.functions.start[loader], distinct(slot))
    return found, without_literals(extents, distinct(slot[foreign])) if foreign.any() else extents


def find_references(memory: Memory, extents: Extents, found: Found) -> References:
    linked = read_relocations(memory.elf)
    targets = Targets(memory, extents)
    candidates = find_candidates(memory, extents, targets)
    functions = extents.functions

    call_site, call_target = _resolve(memory, found.calls)
    # Most branches stay inside their function.
    own = functions.find(call_site)
    outside = (call_target < functions.start[own]) | (call_target >= functions.end[own])
    lands = np.flatnonzero(outside)
    lands = lands[functions.holds(call_target[lands]) & (own[lands] >= 0)]

    exact_site, exact_target = _resolve(memory, found.addresses)
    load_site, slot = _resolve(memory, found.literals)
    loads = (slot >= 0) & (slot < len(memory.data)) & (slot % memory.word_size == 0)
    loads &= functions.holds(load_site)
    load_site, slot = load_site[loads], slot[loads]
    number_site, number = _join(found.numbers)
    literal_target, number_target = _addresses_among(
        memory, targets, linked, slot, number_site, number
    )
    pairs = [
        (call_site[lands], call_target[lands]),
        (exact_site, exact_target),
        (number_site, number_target),
        (load_site, np.where(functions.holds(slot), -1, slot)),
        (load_site, literal_target),
    ]
    if linked:
        pairs.append((memory.position(linked.low_halves), memory.position(linked.low_targets)))
    site, target = _join([(s[(t >= 0) & (s >= 0)], t[(t >= 0) & (s >= 0)]) for s, t in pairs])

    # Calls and the loads of a function's own literals say nothing about where data starts.
    to_data = slice(len(lands), None)
    pointers, is_case = select_pointers(
        memory, extents, candidates, site[to_data], target[to_data], distinct(slot),
        distinct(memory.position(linked.words)) if linked else None,
    )  # fmt: skip
    pointer_site, pointer_target = candidates.site[pointers], candidates.target[pointers]
    read_site, read_offset = found.first_reads
    order = np.argsort(read_site)
    read = Ranges(read_site[order], read_site[order] + 1).find(site[to_data])
    used = target[to_data] + np.append(read_offset[order], 0)[read]
    held = np.concatenate([target, pointer_target])
    target[to_data] = retarget(memory, extents, target[to_data], used, pointer_site, pointer_target)
    loaded = [*found.addresses, *found.numbers, (load_site, memory.word_at(slot))]
    target[_section_edges(memory, extents, loaded, site, held[: len(site)])] = -1

    # A call into ROM moves too, though it is no reference.
    moving = [call_site[outside], exact_site, number_site[number_target >= 0]]
    moving.append(load_site[~functions.holds(slot)])
    words = np.concatenate([pointer_site, slot[literal_target >= 0]])
    data = extents.data_in_code
    return References(
        np.concatenate([site, pointer_site]),
        np.concatenate([target, pointer_target]),
        held,
        pointer_site,
        pointer_target,
        candidates.site[is_case],
        distinct(slot[~functions.holds(slot)]),
        data.only(among(data.start, distinct(found.tables))),
        _masked(memory, found, np.concatenate(moving), words),
        linked is not None,
        found.notes,
    )


def _join(pairs: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    empty = ints(())
    return (
        np.concatenate([empty, *(first for first, _ in pairs)]),
        np.concatenate([empty, *(second for _, second in pairs)]),
    )


def _resolve(memory: Memory, pairs: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    site, address = _join(pairs)
    return site, memory.position(address)


def _section_edges(
    memory: Memory, extents: Extents, loaded: list[tuple[Ints, Ints]], site: Ints, target: Ints
) -> Ints:
    """The references with which start-up code means a section's edge, not the object there.

    Such code also holds an edge where there is no object, such as the end of .bss.
    """
    at, address = _join(loaded)
    is_edge = among(address, extents.edges) & (address != 0)
    walkers = extents.functions.find(at[is_edge][memory.position(address[is_edge]) < 0])
    rows = np.flatnonzero(among(target, distinct(memory.position(extents.edges))))
    is_data = ~extents.functions.holds(target[rows])
    return rows[is_data & among(extents.functions.find(site[rows]), distinct(walkers))]


def _addresses_among(
    memory: Memory,
    targets: Targets,
    linked: Relocations | None,
    slot: Ints,
    number_site: Ints,
    number: Ints,
) -> tuple[Ints, Ints]:
    """The targets of loaded literals and of built-up numbers; -1 for what is no address."""
    loaded = targets.resolve(memory.word_at(slot))
    built = targets.resolve(number)
    if linked:
        is_loaded: Flags = among(slot, distinct(memory.position(linked.words)))
        is_built = among(number_site, distinct(memory.position(linked.instructions)))
    else:
        is_loaded = targets.is_credible(loaded)
        is_built = targets.is_credible(built)
    return np.where(is_loaded, loaded.position, -1), np.where(is_built, built.position, -1)


def _masked(memory: Memory, found: Found, instructions: Ints, words: Ints) -> NDArray[np.uint8]:
    site, partner = _join(found.partners)
    is_moving = np.zeros(len(memory.data), bool)
    is_moving[instructions] = True
    instructions = np.concatenate([instructions, partner[is_moving[site]]])
    widths = found.widths if isinstance(found.widths, int) else found.widths[instructions // 2]
    masked = np.frombuffer(memory.data, np.uint8).copy()
    for byte in range(4):
        masked[instructions + np.minimum(byte, widths - 1)] = 0
    masked.view(memory.words.dtype)[words // memory.word_size] = 0
    return masked
