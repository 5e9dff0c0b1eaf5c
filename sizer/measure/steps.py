"""Measure an ELF file: the steps from its bytes to a snapshot, in order."""

import hashlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from sizer.arch import architecture_of
from sizer.arch.scan import Program
from sizer.image import measure_image, read_target
from sizer.image.ledger.charges import charge
from sizer.image.ledger.facts import read_sections
from sizer.measure.calls import find_calls
from sizer.measure.calls.sketch import Sketch, take_sketch
from sizer.measure.clues import clues_from_dwarf, find_clues
from sizer.measure.fields import find_fields
from sizer.measure.fingerprints import digests_of, take_fingerprints
from sizer.measure.layout.extents import Extents, find_extents
from sizer.measure.layout.items import cut_items
from sizer.measure.layout.unwind import find_unwind
from sizer.measure.loaded import keep_loaded
from sizer.measure.owners.bases import attribute_each_basis
from sizer.measure.owners.from_dwarf import DwarfClaims, claims_from_dwarf, live_ranges
from sizer.measure.owners.map_match import fitting_map, require_same_build
from sizer.measure.owners.spans import Ground, ground_of
from sizer.measure.records import make_items, mangled_names
from sizer.measure.references.graph import References, build_graph, find_references, roots_of
from sizer.measure.references.reads import at_reads
from sizer.measure.references.sites import Sites, find_sites, program_of, scan_code
from sizer.measure.references.source_map import inlined_code, map_source
from sizer.measure.stamps import mask_stamps
from sizer.model.archives import Nearby
from sizer.model.calls import Calls
from sizer.model.clues import Clues
from sizer.model.contents import Contents
from sizer.model.elf import Elf
from sizer.model.errors import SizerError
from sizer.model.fields import Fields
from sizer.model.graph import Graph, Root
from sizer.model.image import ImageOptions
from sizer.model.memory import LinkMap, Plan
from sizer.model.snapshot import FloatUse, Item, Placed, Snapshot
from sizer.model.source import SourceMap
from sizer.readers.dwarf import DwarfError, read_dwarf
from sizer.readers.dwarf.entries import Entries
from sizer.readers.elf.relocations import read_load_time_pointers
from sizer.readers.elf.toolchain import read_toolchain


class Wanted(Struct, frozen=True):
    """Work that a view may not need."""

    dwarf: bool = True
    digests: bool = True
    fields: bool = True
    calls: bool = True
    sketch_first: bool = False  # put the calls off, if the code is large enough for a sketch


class PutOff(Struct, frozen=True):
    """The calls of a build, until a comparison of sketches shows that they are needed."""

    sketch: Sketch
    find_calls: Callable[[], Calls | None]


def measure(
    elf: Elf, packing: ImageOptions, link_map: LinkMap | None, wanted: Wanted, nearby: Nearby
) -> tuple[Snapshot, PutOff | None]:
    # Once it has freed a block this large, glibc reuses memory for smaller arrays too, where it
    # would otherwise ask the kernel for fresh pages each time.
    np.empty(30 << 20, np.uint8)
    target = read_target(elf)
    image = measure_image(elf.path, elf.sections, target, packing)
    placed = charge(read_sections(elf), target, image.chip, Plan())
    if not any(section.flash or section.ram for section in placed):
        raise SizerError(f"{elf.path} holds only placeholder sections", "Build it again.")
    contents = Contents(elf, placed, read_load_time_pointers(elf))
    if link_map:
        require_same_build(contents, link_map)
    toolchain = read_toolchain(elf)

    program, extents, sites = _read_code(contents)
    unwind = find_unwind(contents, extents)
    items = cut_items(contents, extents, sites, unwind)
    references = find_references(items, sites, unwind)
    roots = roots_of(contents, items, references)

    stamped, stamps = mask_stamps(contents)
    hashed = stamped if wanted.digests else None
    fingerprints = take_fingerprints(contents, items, sites, unwind, references, hashed)
    records = make_items(contents, items, references, roots, fingerprints)
    graph = build_graph(items, references, roots)

    sketch = take_sketch(program, items, records, graph) if wanted.sketch_first else None
    find = partial(find_calls, placed, extents, items, sites)
    # The copy of the program is without its decoded instructions, which are large.
    put_off = PutOff(sketch, partial(find, replace(program))) if sketch else None
    calls = find(program) if wanted.calls and not put_off else None

    ground = ground_of(contents, extents, sites, items, references, roots, toolchain)
    loaded = keep_loaded(contents, placed, extents, items, sites, hashed) if hashed else None
    site_notes, calls_nameless_code = sites.notes, sites.calls_nameless_code
    del program, sites, find  # reading DWARF is what takes most memory
    dwarf = _from_dwarf(contents, extents, ground, roots) if wanted.dwarf else _FromDwarf()
    graph = dwarf.graph or graph
    fields, field_notes = _fields(dwarf, records) if wanted.fields else (None, ())
    ground = replace(ground, references=dwarf.references or references)
    found_map, map_notes = fitting_map(contents, nearby.link_map)
    owned = attribute_each_basis(
        contents, ground, dwarf.claims, link_map or found_map, nearby.archives
    )
    evidence_notes = (*nearby.notes, *map_notes, *owned.notes)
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
        items=records,
        graph=graph,
        spans=owned.spans,
        mangled=mangled_names(items),
        found_map=PurePath(found_map.path).name if found_map else "",
        archives=owned.archives,
        source=dwarf.source,
        clues=find_clues(contents, items.ranges.start, records, graph, dwarf.clues),
        locals_discarded=elf.locals_discarded,
        calls_nameless_code=calls_nameless_code,
        fields=fields,
        calls=calls,
        stamps=stamps,
        loaded=loaded,
        regions=link_map.regions if link_map else (),
        statements=link_map.statements if link_map else (),
        notes=(*elf.notes, *site_notes, *dwarf.notes, *field_notes, *evidence_notes),
    )
    return snapshot, put_off


def _read_code(contents: Contents) -> tuple[Program, Extents, Sites]:
    by_symbols = find_extents(contents)
    program = program_of(contents, by_symbols)
    if not contents.elf.symbols:
        return program, by_symbols, Sites.empty(contents)
    found, extents = scan_code(program, by_symbols)
    if extents is not by_symbols:
        program = program_of(contents, extents)
    return program, extents, find_sites(contents, extents, found)


class _FromDwarf(Struct, frozen=True):
    graph: Graph | None = None
    claims: DwarfClaims | None = None
    source: SourceMap = field(default_factory=SourceMap)
    notes: tuple[str, ...] = ()
    entries: Entries | None = None
    clues: Clues = field(default_factory=Clues)
    references: References | None = None  # with each one to data at the place that reads it


def _from_dwarf(
    contents: Contents, extents: Extents, ground: Ground, roots: list[Root]
) -> _FromDwarf:
    try:
        sources = read_dwarf(contents.elf)
        if sources is None:
            return _FromDwarf()
        live = live_ranges(contents, extents, sources)
        claims = claims_from_dwarf(contents, extents, ground.items, sources, live, ground.owners)
        inlined = inlined_code(contents, ground.items, sources, live)
        references = at_reads(contents, extents, ground.items, ground.references, inlined)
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
    return _FromDwarf(graph, claims, source, notes, sources.entries, clues, references)


def _fields(dwarf: _FromDwarf, items: list[Item]) -> tuple[Fields | None, tuple[str, ...]]:
    try:
        return (find_fields(dwarf.entries, items) if dwarf.entries else None), ()
    except DwarfError as error:
        return [], (f"Its DWARF types are not used, because {error}.",)


def _with_digests(
    contents: Contents, placed: tuple[Placed, ...], data: bytes | None
) -> tuple[Placed, ...]:
    bounds = list(zip(contents.start.tolist(), contents.end.tolist(), strict=True))
    digests = dict(zip(contents.placed_index, digests_of(data, bounds), strict=True))
    return tuple(replace(each, digest=digests.get(n, 0)) for n, each in enumerate(placed))
