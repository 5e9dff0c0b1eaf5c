"""Gather the references in code and data, and weed out numbers that only look like one."""

from dataclasses import dataclass

import numpy as np

from sizer.attribution.arch import scanner_for
from sizer.attribution.arch.found import Found
from sizer.attribution.extents import Extents
from sizer.attribution.intervals import Ranges, among, distinct, expand, flag_at, ints
from sizer.attribution.memory import Flags, Ints, Memory
from sizer.attribution.pointers import Targets, find_candidates, select_pointers
from sizer.readers.relocations import Relocations, read_relocations


@dataclass(frozen=True)
class References:
    """All in positions. A word in a literal pool counts as a reference from the load."""

    site: Ints
    target: Ints
    pointer_site: Ints  # the pointers in data, which are also among the above; sorted
    pointer_target: Ints
    jump_tables: Ints  # entries in data that lead to the cases of a function; sorted
    literals: Ints  # words that code loads, outside any function; sorted
    tables_in_code: Ranges
    address_bytes: Ints  # the bytes that change when something moves
    relocated: bool
    notes: tuple[str, ...]


def no_references() -> References:
    """For a stripped file: without symbols, code cannot be told from data."""
    none = ints(())
    return References(none, none, none, none, none, none, Ranges(none, none), none, False, ())


def find_references(memory: Memory, extents: Extents) -> References:
    linked = read_relocations(memory.elf)
    targets = Targets(memory, extents)
    candidates = find_candidates(memory, extents, targets)
    scan = scanner_for(memory)
    if scan:
        found = scan(memory, extents, distinct(candidates.target[candidates.inside_function]))
    else:
        unknown = f"References in {memory.elf.machine} code are not followed, only pointers."
        found = Found(notes=(unknown,))

    call_site, call_target = _resolve(memory, found.calls)
    # Most branches stay inside their function.
    functions = extents.functions
    own = functions.find(call_site)
    outside = (call_target < functions.start[own]) | (call_target >= functions.end[own])
    lands = np.flatnonzero(outside)
    lands = lands[functions.holds(call_target[lands])]

    exact_site, exact_target = _resolve(memory, found.addresses)
    load_site, slot = _resolve(memory, found.literals)
    loads = (slot >= 0) & (slot < len(memory.data)) & (slot % memory.word_size == 0)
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

    # A call into ROM moves too, though it is no reference.
    moving = [call_site[outside], exact_site, number_site[number_target >= 0]]
    moving.append(load_site[~functions.holds(slot)])
    words = np.concatenate([pointer_site, slot[literal_target >= 0]])
    data = extents.data_in_code
    return References(
        np.concatenate([site, pointer_site]),
        np.concatenate([target, pointer_target]),
        pointer_site,
        pointer_target,
        candidates.site[is_case],
        distinct(slot[~functions.holds(slot)]),
        data.only(among(data.start, distinct(found.tables))),
        _address_bytes(memory, found, np.concatenate(moving), words),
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


def _address_bytes(memory: Memory, found: Found, instructions: Ints, words: Ints) -> Ints:
    site, partner = _join(found.partners)
    is_moving = np.zeros(len(memory.data), bool)
    is_moving[instructions] = True
    instructions = np.concatenate([instructions, partner[flag_at(is_moving, site)]])
    if isinstance(found.widths, int):
        widths = np.full(len(instructions), found.widths)
    else:
        widths = found.widths[instructions // 2].astype(np.int64)
    word_widths = np.full(len(words), memory.word_size)
    return np.concatenate([expand(instructions, widths), expand(words, word_widths)])
