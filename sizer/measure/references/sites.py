"""Gather the references in code and data, and set apart numbers that only look like one."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from sizer.arch import architecture_of, flow_graph_of, scan_of
from sizer.arch.program import Program, Uses
from sizer.arch.references import Scan
from sizer.arch.usage import use_of
from sizer.measure.layout.extents import Extents, find_extents, without_literals
from sizer.measure.references.pointers import (
    Targets,
    find_candidates,
    odd_function_pointers,
    other_words,
    retarget,
    select_pointers,
)
from sizer.model.arrays import Flags, Ints, Ranges, among, distinct, ints
from sizer.model.contents import Contents
from sizer.model.elf import Elf
from sizer.model.graph import ReferenceKind
from sizer.readers.elf.relocations import Relocations, read_relocations

ARM_STATE = ord("a")  # the letter of a mapping symbol


class Moving(Struct, frozen=True, kw_only=True):
    """The positions of all that changes when something moves."""

    instructions: Ints
    widths: Ints  # of each of those
    fixed_bits: Ints  # each one as it is stored, without the bits that hold an address
    numbers: Ints  # those of them that complete a number which is taken for an address
    words: Ints
    calls_outside: Uses  # such as into ROM; their targets are addresses


class Sites(Struct, frozen=True, kw_only=True):
    """All in positions. A word in a literal pool counts as a reference from the load."""

    site: Ints
    target: Ints
    kind: Ints  # of ReferenceKind
    is_sure: Flags  # the instruction or a relocation shows that the value is an address
    # The other values that lie in the image. They are probably numbers, but nothing shows it.
    unlikely: Uses
    indirect_calls: Ints
    held: Ints  # the address as the image holds it; `target` is what is meant by it, or -1
    pointer_site: Ints  # the pointers in data, which are also among the above; sorted
    pointer_target: Ints
    jump_tables: Ints  # entries in data that lead to the cases of a function; sorted
    literals: Ints  # words that code loads, outside any function; sorted
    tables_in_code: Ranges
    moving: Moving
    relocated: bool
    calls_nameless_code: bool = False
    notes: tuple[str, ...]

    @staticmethod
    def empty(contents: Contents) -> "Sites":
        """For a stripped file: without symbols, code cannot be told from data."""
        none = ints(())
        return Sites(
            site=none,
            target=none,
            kind=none,
            is_sure=np.zeros(0, bool),
            unlikely=Uses(none, none),
            indirect_calls=none,
            held=none,
            pointer_site=none,
            pointer_target=none,
            jump_tables=none,
            literals=none,
            tables_in_code=Ranges(none, none),
            moving=Moving(
                instructions=none,
                widths=none,
                fixed_bits=none,
                numbers=none,
                words=none,
                calls_outside=Uses(none, none),
            ),
            relocated=False,
            notes=(),
        )


def program_of(contents: Contents, extents: Extents) -> Program:
    def case_labels() -> Ints:
        candidates = find_candidates(contents, extents, Targets(contents, extents))
        return distinct(candidates.target[candidates.inside_function])

    return Program(
        contents=contents,
        functions=extents.functions,
        names=[row.name.text for row in extents.rows if row.code],
        outlined=extents.outlined,
        runs_on=np.array([row.runs_on for row in extents.rows if row.code], bool),
        data_in_code=extents.data_in_code,
        case_labels=case_labels,
    )


def read_code(contents: Contents) -> tuple[Program, Extents, Sites]:
    """The extents are those of the symbols, corrected by what the code shows to be no code."""
    extents = find_extents(contents)
    program = program_of(contents, extents)
    if not contents.elf.symbols:
        return program, extents, Sites.empty(contents)
    if not architecture_of(contents.elf.machine).reads_code(contents.elf.little_endian):
        return program, extents, _find_sites(program, extents, Scan())
    found = scan_of(program)
    # Xtensa keeps literals outside functions, and assembly gives some of them labels.
    site, slot = _resolve(contents, found.literals)
    loader, holder = extents.functions.find(site), extents.functions.find(slot)
    foreign = (holder >= 0) & (holder != loader) & ~extents.data_in_code.holds(slot)
    foreign &= ~among(extents.functions.start[loader], distinct(slot))
    if foreign.any():
        extents = without_literals(extents, distinct(slot[foreign]))
        program = program_of(contents, extents)
        found = scan_of(program)
    return program, extents, _find_sites(program, extents, found)


def _notes(elf: Elf) -> tuple[str, ...]:
    if not architecture_of(elf.machine).reads_code(elf.little_endian):
        return (f"References in {elf.machine} code are not followed, only pointers.",)
    if (elf.marks.letter == ARM_STATE).any():
        return ("It has code in ARM state, whose references are not followed.",)
    return ()


class _InCode(NamedTuple):
    """Some references that code makes. A target of -1 is none."""

    uses: Uses
    kind: Ints | ReferenceKind
    is_sure: bool


def _find_sites(program: Program, extents: Extents, found: Scan) -> Sites:
    contents, functions = program.contents, extents.functions
    linked = read_relocations(contents.elf)
    if linked:
        is_relaxed = among(found.immediates.site, distinct(contents.position(linked.instructions)))
        found = replace(
            found, numbers=Uses.joined([found.numbers, found.immediates.only(is_relaxed)])
        )
    targets = Targets(contents, extents)
    candidates = find_candidates(contents, extents, targets)

    transfers = _resolve(contents, Uses.joined([found.calls, found.jumps]))
    links = np.arange(len(transfers.site)) < len(found.calls.site)
    # Most branches stay inside their function.
    own = functions.find(transfers.site)
    outside = (transfers.target < functions.start[own]) | (transfers.target >= functions.end[own])
    recurses = links & (transfers.target == functions.start[own])
    lands = (outside | recurses) & (own >= 0)
    lands[lands] = functions.holds(transfers.target[lands])
    transfer = np.where(links[lands], ReferenceKind.CALL, ReferenceKind.TAIL_CALL)

    load_site, slot = _resolve(contents, found.literals)
    loads = (slot >= 0) & (slot < len(contents.data)) & (slot % contents.word_size == 0)
    loads &= functions.holds(load_site)
    load_site, slot = load_site[loads], slot[loads]
    is_pooled, is_distance = ~functions.holds(slot), among(load_site, found.distances)
    loaded = Uses(load_site, contents.word_at(slot))
    literal_target, number_target = _addresses_among(contents, targets, linked, slot, found.numbers)
    literal_target[is_distance] = -1
    is_called = np.isin(load_site, found.called_literals)

    address, is_relocated = ReferenceKind.ADDRESS, linked is not None
    parts = [
        _InCode(transfers.only(lands), transfer, True),
        _InCode(
            Uses(found.addresses.site, targets.position(found.addresses.target)), address, True
        ),
        _InCode(Uses(found.numbers.site, number_target), address, is_relocated),
        _InCode(Uses(load_site, slot).only(is_pooled), address, True),
        _InCode(
            Uses(load_site, literal_target),
            np.where(is_called, ReferenceKind.CALL, address),
            is_relocated,
        ),
    ]
    if linked:
        halves = Uses(contents.position(linked.low_halves), contents.position(linked.low_targets))
        parts.append(_InCode(halves, address, True))
    site, target, kind, is_sure = _joined(parts)

    # Calls and the loads of a function's own literals say nothing about where data starts.
    to_data = slice(np.count_nonzero(lands), None)
    pointers, is_case = select_pointers(
        contents, extents, candidates, site[to_data], target[to_data], distinct(slot),
        distinct(contents.position(linked.words)) if linked else None,
    )  # fmt: skip
    pointer_site, pointer_target = candidates.site[pointers], candidates.target[pointers]
    held = np.concatenate([target, pointer_target])
    used = target[to_data] + _offsets_of_first_reads(found, site[to_data])
    target[to_data] = retarget(
        contents, extents, target[to_data], used, pointer_site, pointer_target
    )
    values = Uses.joined([found.addresses, found.numbers, loaded])
    target[_section_edges(program, extents.edges, values, Uses(site, held[: len(site)]))] = -1

    unlikely = [
        found.numbers.only(number_target < 0),
        found.immediates,
        loaded.only((literal_target < 0) & ~is_distance),
        other_words(contents, candidates, ~pointers & ~among(candidates.site, distinct(slot))),
    ]
    odd = odd_function_pointers(contents, extents)
    odd = odd.only(~among(odd.site, distinct(slot)))
    if linked:
        unlikely, odd = [], odd.only(among(odd.site, distinct(contents.position(linked.words))))
    # A call into ROM moves too, though it is no reference.
    relative = np.concatenate([transfers.site[outside], found.addresses.site, load_site[is_pooled]])
    words = np.concatenate([pointer_site, slot[(literal_target >= 0) | is_distance]])
    data = extents.data_in_code
    return Sites(
        site=np.concatenate([site, pointer_site]),
        target=np.concatenate([target, pointer_target]),
        kind=np.concatenate([kind, np.full(len(pointer_site), ReferenceKind.POINTER)]),
        is_sure=np.append(is_sure, np.full(len(pointer_site), is_relocated)),
        unlikely=targets.in_image(Uses.joined([*unlikely, odd])),
        indirect_calls=found.indirect_calls,
        held=held,
        pointer_site=pointer_site,
        pointer_target=pointer_target,
        jump_tables=candidates.site[is_case],
        literals=distinct(slot[is_pooled]),
        tables_in_code=data.only(among(data.start, distinct(found.tables))),
        moving=_moving(program, found, relative, found.numbers.site[number_target >= 0], words),
        relocated=is_relocated,
        calls_nameless_code=_is_nameless_code(contents, extents, transfers.target[links]),
        notes=_notes(contents.elf),
    )


def _joined(parts: list[_InCode]) -> tuple[Ints, Ints, Ints, Flags]:
    """The sites, targets, kinds and certainty of those that lie in the image."""
    site, target = Uses.joined([part.uses for part in parts])
    kind = np.concatenate([np.broadcast_to(part.kind, len(part.uses.site)) for part in parts])
    is_sure = np.concatenate([np.full(len(part.uses.site), part.is_sure) for part in parts])
    keep = (site >= 0) & (target >= 0)
    return site[keep], target[keep], kind[keep], is_sure[keep]


def _offsets_of_first_reads(found: Scan, site: Ints) -> Ints:
    """0 where none is known."""
    read_site, offset = found.first_reads
    order = np.argsort(read_site)
    read = Ranges(read_site[order], read_site[order] + 1).find(site)
    offsets: Ints = np.append(offset[order], 0)[read]
    return offsets


def _is_nameless_code(contents: Contents, extents: Extents, position: Ints) -> bool:
    """Whether any of these places is in code that has no symbol."""
    position = distinct(position[position >= 0])
    named = extents.ranges.holds(position) | extents.data_in_code.holds(position)
    # The gaps that align functions are shorter than a word, and hold none.
    named |= extents.ranges.holds(position + 3)
    return bool((contents.executable[contents.section_at(position)] & ~named).any())


def _resolve(contents: Contents, uses: Uses) -> Uses:
    return Uses(uses.site, contents.position(uses.target))


def _section_edges(program: Program, edges: Ints, values: Uses, held: Uses) -> Ints:
    """The references in `held` with which code means a section's edge, not the object there.

    Such code also holds an edge where there is no object, such as the end of .bss.
    """
    contents, functions = program.contents, program.functions
    values = values.only(among(values.target, edges) & (values.target != 0))
    holder = functions.find(values.site)
    walkers = distinct(holder[contents.position(values.target) < 0])
    rows = np.flatnonzero(among(held.target, distinct(contents.position(edges))))
    rows = rows[~functions.holds(held.target[rows])]
    rows = rows[among(functions.find(held.site[rows]), walkers)]
    sites, addresses = held.site[rows], contents.address_at(held.target[rows])
    columns = (sites.tolist(), addresses.tolist(), functions.find(sites).tolist())
    are_bounds = [
        _is_bound(program, site, edge, values.only((holder == function) & (values.target != edge)))
        for site, edge, function in zip(*columns, strict=True)
    ]
    return rows.compress(np.array(are_bounds, bool))


def _is_bound(program: Program, site: int, edge: int, others: Uses) -> bool:
    """`others` are the other edges that its function holds."""
    elf = program.contents.elf
    for section in (each for each in elf.sections if each.allocated):
        is_copied_from = section.address != section.load_address == edge
        holds_end = ((others.target > edge) & (others.target <= section.end)).any()
        if is_copied_from or (section.address <= edge and holds_end):
            return True
    if not architecture_of(elf.machine).instruction_set:
        return True
    # The end of one section is where the next starts, so one function may well mean both.
    graph = flow_graph_of(program)
    row, *other_rows = graph.rows_at(np.append(site, others.site)).tolist()
    if row < 0:
        return True
    use = use_of(graph, [row])
    return use.is_compared or use.is_stack_top or graph.block[row] in graph.block[other_rows]


def _addresses_among(
    contents: Contents,
    targets: Targets,
    linked: Relocations | None,
    slot: Ints,
    numbers: Uses,
) -> tuple[Ints, Ints]:
    """The targets of loaded literals and of built-up numbers; -1 for what is no address."""
    loaded = targets.resolve(contents.word_at(slot))
    built = targets.resolve(numbers.target)
    if linked:
        is_loaded: Flags = among(slot, distinct(contents.position(linked.words)))
        is_built = among(numbers.site, distinct(contents.position(linked.instructions)))
    else:
        is_loaded = targets.is_credible(loaded)
        is_built = targets.is_credible(built)
    return np.where(is_loaded, loaded.position, -1), np.where(is_built, built.position, -1)


def _moving(program: Program, found: Scan, relative: Ints, numbers: Ints, words: Ints) -> Moving:
    site, partner = found.partners
    completing = distinct(relative, numbers)
    instructions = distinct(completing, partner[among(site, completing)])
    widths, fixed_bits = _without_addresses(program, instructions)
    transfers = Uses.joined([found.calls, found.jumps])
    return Moving(
        instructions=instructions,
        widths=widths,
        fixed_bits=fixed_bits,
        numbers=numbers,
        words=words,
        calls_outside=transfers.only(program.contents.position(transfers.target) < 0),
    )


def _without_addresses(program: Program, site: Ints) -> tuple[Ints, Ints]:
    """The width of each instruction, and its other bits. Where none is decoded, its operand's."""
    architecture = architecture_of(program.contents.elf.machine)
    if not (architecture.instruction_set and len(site)):
        return site * 0 + 4, site * 0
    code = flow_graph_of(program).code
    form = code.form[np.minimum(np.searchsorted(code.site, site), len(code.site) - 1)]
    word = code.forms.word[form]
    width = architecture.width_of(word)
    word = word & ~(code.forms.address_bits[form] | architecture.part_bits(word))
    if architecture.upper_half_first:
        word = np.where(width == 4, word >> 16 | (word & 0xFFFF) << 16, word)
    return width, word
