"""Measure an ELF file: the steps from its bytes to a snapshot, in order."""

import gc
import hashlib
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import PurePath

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from sizer.arch import architecture_of
from sizer.image import measure_image, read_target
from sizer.image.ledger.charges import charge
from sizer.image.ledger.facts import read_sections
from sizer.measure.calls import find_calls
from sizer.measure.clues import clues_from_dwarf, find_clues
from sizer.measure.fields import find_fields
from sizer.measure.fields.locals import find_locals
from sizer.measure.fingerprints import digests_of, take_fingerprints
from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import cut_items
from sizer.measure.layout.unwind import find_unwind
from sizer.measure.loaded import items_without_pointers, keep_loaded
from sizer.measure.owners.from_dwarf import DwarfClaims, claims_from_dwarf, live_ranges
from sizer.measure.owners.libraries import NAMING
from sizer.measure.owners.map_match import fitting_map, require_same_build
from sizer.measure.owners.spans import CommonEvidence, attribute_each_basis, common_evidence
from sizer.measure.records import make_items
from sizer.measure.references.graph import (
    References,
    build_graph,
    find_references,
    roots_of,
    with_types,
)
from sizer.measure.references.reads import Hoisted, at_reads, find_hoisted
from sizer.measure.references.sites import read_code
from sizer.measure.references.source_map import inlined_code, map_source
from sizer.measure.stamps import mask_stamps
from sizer.model.archives import Nearby
from sizer.model.arrays import ints
from sizer.model.calls import Calls
from sizer.model.clues import Clues
from sizer.model.contents import Contents
from sizer.model.elf import Elf
from sizer.model.errors import SizerError
from sizer.model.fields import Fields
from sizer.model.graph import Graph, Root
from sizer.model.image import ImageOptions
from sizer.model.loaded import Loaded
from sizer.model.memory import LinkMap, MemoryPlan
from sizer.model.snapshot import Evidence, FloatUse, Item, Placed, Snapshot
from sizer.model.source import SourceMap
from sizer.readers.dwarf import DwarfError, Sources, read_dwarf
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.types.functions import Functions
from sizer.readers.elf.relocations import read_load_time_pointers
from sizer.readers.elf.toolchain import read_toolchain

_MIN_SIZE_TO_COLLECT = 1 << 20  # of the code and data; below it, the time matters more


class Wanted(Struct, frozen=True):
    """Work that a view may not need."""

    dwarf: bool = True
    digests: bool = True
    fields: bool = True
    calls: bool = True


def measure(
    elf: Elf, packing: ImageOptions, link_map: LinkMap | None, wanted: Wanted, nearby: Nearby
) -> Snapshot:
    # Once it has freed a block this large, glibc reuses memory for smaller arrays too, where it
    # would otherwise ask the kernel for fresh pages each time.
    np.empty(30 << 20, np.uint8)
    target = read_target(elf)
    image = measure_image(elf.path, elf.sections, target, packing)
    placed = charge(read_sections(elf), target, image.chip, MemoryPlan())
    if not any(section.flash or section.ram for section in placed):
        raise SizerError(f"{elf.path} holds only placeholder sections", "Build it again.")
    contents = Contents(elf, placed, read_load_time_pointers(elf))
    if link_map:
        require_same_build(contents, link_map)
    found_map, map_notes = fitting_map(contents, nearby.link_map)
    link_map = link_map or found_map
    toolchain = read_toolchain(elf)

    program, extents, sites = read_code(contents)
    unwind = find_unwind(contents, extents)
    items = cut_items(contents, extents, sites, unwind)
    references = find_references(program, extents, items, sites, unwind)
    roots = roots_of(contents, items, references)
    ground = common_evidence(contents, extents, sites, items, references, roots, toolchain)

    stamped, stamps = mask_stamps(contents)
    hashed = stamped if wanted.digests else None
    fingerprints = take_fingerprints(contents, items, sites, unwind, references, hashed)
    read_float_use = architecture_of(elf.machine).read_float_use
    snapshot = Snapshot(
        name=PurePath(elf.path).name,
        sha256=hashlib.sha256(elf.data).hexdigest() if wanted.digests else "",
        target=target,
        image=image,
        entry=elf.entry,
        toolchain=toolchain,
        floats=read_float_use(elf) if read_float_use else FloatUse(),
        sections=_with_digests(contents, placed, hashed),
        items=make_items(contents, items, references, roots, fingerprints),
        graph=build_graph(items, references, roots),
        spans={},
        naming=NAMING,
        locals_discarded=elf.locals_discarded,
        calls_nameless_code=sites.calls_nameless_code,
        stamps=stamps,
        loaded=keep_loaded(contents, placed, extents, items, sites, hashed) if hashed else None,
        regions=link_map.regions if link_map else (),
        statements=link_map.statements if link_map else (),
        notes=(*elf.notes, *sites.notes),
    )
    del sites, unwind, fingerprints, stamped, hashed  # reading DWARF needs their memory
    read_sources = cache(lambda: read_dwarf(elf) if wanted.dwarf else None)
    if wanted.calls:
        calls = find_calls(program, snapshot.sections, extents, items, read_sources, wanted.digests)
        snapshot = replace(snapshot, calls=calls)
    hoisted = find_hoisted(program, items, references) if wanted.dwarf else {}
    program.forget()  # nothing below reads code, and DWARF needs the memory
    if wanted.calls and len(contents.data) > _MIN_SIZE_TO_COLLECT:
        gc.collect()  # the two directions of the analysis refer to each other

    dwarf = _from_dwarf(contents, extents, ground, snapshot.graph.roots, hoisted, read_sources)
    read_sources.cache_clear()
    graph = dwarf.graph or snapshot.graph
    fields, field_notes = _fields(dwarf, snapshot.items) if wanted.fields else (None, ())
    if wanted.fields:
        snapshot = replace(snapshot, calls=_with_locals(snapshot, elf, dwarf))
    ground = replace(ground, references=dwarf.references or ground.references)
    owned = attribute_each_basis(contents, ground, dwarf.claims, link_map, nearby.archives)
    evidence_notes = (*nearby.notes, *map_notes, *owned.notes)
    return replace(
        snapshot,
        graph=graph,
        spans=owned.spans,
        found_map=PurePath(found_map.path).name if found_map else "",
        archives=owned.archives,
        source=dwarf.source,
        clues=find_clues(contents, items.ranges.start, snapshot.items, graph, dwarf.clues),
        fields=fields,
        loaded=_typed(snapshot, dwarf),
        notes=(*snapshot.notes, *dwarf.notes, *field_notes, *evidence_notes),
    )


class _FromDwarf(Struct, frozen=True):
    graph: Graph | None = None
    claims: DwarfClaims | None = None
    source: SourceMap = field(default_factory=SourceMap)
    notes: tuple[str, ...] = ()
    entries: Entries | None = None
    clues: Clues = field(default_factory=Clues)
    references: References | None = None  # with each one to data at the place that reads it
    numbers: list[int] = []  # as in `Loaded`


def _from_dwarf(
    contents: Contents,
    extents: Extents,
    ground: CommonEvidence,
    roots: list[Root],
    hoisted: Hoisted,
    read_sources: Callable[[], Sources | None],
) -> _FromDwarf:
    try:
        sources = read_sources()
        if sources is None:
            return _FromDwarf()
        live = live_ranges(contents, extents, sources)
        claims = claims_from_dwarf(contents, extents, ground.items, sources, live, ground.owners)
        inlined = inlined_code(contents, ground.items, sources, live)
        references = at_reads(ground.references, hoisted, inlined)
        numbers = ints(())
        if ground.evidence != Evidence.RELOCATION:
            references, numbers = with_types(
                references, sources.entries, contents, ground.items, roots
            )
        at_read = build_graph(ground.items, references, roots)
        source, graph = map_source(contents, ground.items, at_read, sources, live, claims.crates)
        clues = clues_from_dwarf(sources, live)
    except DwarfError as error:
        return _FromDwarf(notes=(f"Its DWARF is not used, because {error}.",))
    notes = tuple(
        f"The DWARF of {count:,} compiled file{'s' if count > 1 else ''} is not used, "
        f"because {why}."
        for why, count in Counter(sources.skipped).items()
    )
    return _FromDwarf(
        graph, claims, source, notes, sources.entries, clues, references, numbers.tolist()
    )


def _fields(dwarf: _FromDwarf, items: list[Item]) -> tuple[Fields | None, tuple[str, ...]]:
    try:
        return (find_fields(dwarf.entries, items) if dwarf.entries else None), ()
    except DwarfError as error:
        return [], (f"Its DWARF types are not used, because {error}.",)


def _typed(snapshot: Snapshot, dwarf: _FromDwarf) -> Loaded | None:
    """The loaded bytes, with those that their type shows to be no address."""
    loaded = snapshot.loaded
    if not (loaded and dwarf.entries) or loaded.relocated:
        return loaded
    try:
        plain = items_without_pointers(dwarf.entries, snapshot.items, loaded.bits // 8)
    except DwarfError:
        plain = []  # a proof then leaves more undecided
    return replace(loaded, numbers=dwarf.numbers, without_pointers=plain)


def _with_locals(snapshot: Snapshot, elf: Elf, dwarf: _FromDwarf) -> Calls | None:
    calls = snapshot.calls
    conventions = architecture_of(elf.machine).instruction_set
    if not (calls and conventions and dwarf.entries):
        return calls
    try:
        functions = Functions(elf, dwarf.entries, conventions.code_bit, with_rust=True)
        found = find_locals(functions, calls, snapshot.items, conventions.stack_pointer)
    except DwarfError:
        return calls  # the frames are then shown whole
    return replace(calls, locals=found)


def _with_digests(
    contents: Contents, placed: tuple[Placed, ...], data: bytes | None
) -> tuple[Placed, ...]:
    bounds = list(zip(contents.start.tolist(), contents.end.tolist(), strict=True))
    digests = dict(zip(contents.placed_index, digests_of(data, bounds), strict=True))
    return tuple(replace(each, digest=digests.get(n, 0)) for n, each in enumerate(placed))
