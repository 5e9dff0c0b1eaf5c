"""Measure an ELF file: the steps from its bytes to a snapshot, in order."""

import hashlib
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from msgspec.structs import replace

from sizer.attribution.claims import (
    Claims,
    Owners,
    claims_from_dwarf,
    claims_from_map,
)
from sizer.attribution.extents import Extents, find_extents
from sizer.attribution.frames import find_frames
from sizer.attribution.items import digests_of, make_items, without_positions
from sizer.attribution.links import build_graph, link_pieces
from sizer.attribution.map_match import require_same_build
from sizer.attribution.memory import Memory
from sizer.attribution.named import owners_by_name
from sizer.attribution.owners import Ground, attribute
from sizer.attribution.pieces import cut_pieces
from sizer.attribution.placement import place_sections
from sizer.attribution.references import find_references, no_references, scan_code
from sizer.attribution.stamps import mask_stamps
from sizer.attribution.unwind import find_unwind
from sizer.image import flash_windows, measure_image, read_target
from sizer.model.elf import Elf
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.memory import LinkMap
from sizer.model.snapshot import Basis, Frames, Graph, Placed, Snapshot, Span
from sizer.readers.build_facts import read_float_use, read_toolchain


@dataclass(frozen=True)
class Wanted:
    """Work that a view may not need."""

    dwarf: bool = True
    digests: bool = True


def measure(elf: Elf, packing: ImageOptions, link_map: LinkMap | None, wanted: Wanted) -> Snapshot:
    # Once it has freed a block this large, glibc reuses memory for smaller arrays too, where it
    # would otherwise ask the kernel for fresh pages each time.
    np.empty(30 << 20, np.uint8)
    target = read_target(elf)
    image = measure_image(elf.path, elf.sections, target, packing)
    placed = place_sections(elf, flash_windows(target, image.chip))
    if not any(section.flash or section.ram for section in placed):
        raise SizerError(f"{elf.path} holds only placeholder sections", "Build it again.")
    memory = Memory(elf, placed)
    if link_map:
        require_same_build(memory, link_map)
    toolchain = read_toolchain(elf)

    extents = find_extents(memory)
    references = no_references(memory)
    if elf.symbols:
        found, extents = scan_code(memory, extents)
        references = find_references(memory, extents, found)
    unwind = find_unwind(memory, extents)
    pieces = cut_pieces(memory, extents, references, unwind)
    links = link_pieces(pieces, references, unwind)
    graph = build_graph(memory, pieces, links)

    stamped, stamps = mask_stamps(memory)
    hashed = stamped if wanted.digests else None
    masked = without_positions(memory, references, unwind, pieces)
    items = make_items(memory, pieces, links, masked, dict(graph.roots), hashed)

    owners = Owners()
    ground = Ground(
        pieces,
        links,
        owners,
        owners_by_name(memory, pieces, links, owners, extents.is_rust, toolchain),
        extents.data_in_code,
        references.tables_in_code,
        "relocation" if references.relocated else "reference",
    )
    dwarf, frames, dwarf_notes = (
        _from_dwarf(memory, extents, ground, graph) if wanted.dwarf else (None, Frames(), ())
    )
    return Snapshot(
        name=PurePath(elf.path).name,
        sha256=hashlib.sha256(elf.data).hexdigest() if wanted.digests else "",
        target=target,
        image=image,
        entry=elf.entry,
        toolchain=toolchain,
        floats=read_float_use(elf),
        sections=_with_digests(memory, placed, hashed),
        items=items,
        graph=graph,
        spans=_spans_by_basis(memory, ground, dwarf, link_map),
        frames=frames,
        stamps=stamps,
        regions=link_map.regions if link_map else (),
        notes=(*elf.notes, *references.notes, *dwarf_notes),
    )


def _from_dwarf(
    memory: Memory, extents: Extents, ground: Ground, graph: Graph
) -> tuple[Claims | None, Frames, tuple[str, ...]]:
    from sizer.readers.dwarf import DwarfError, read_dwarf

    try:
        sources = read_dwarf(memory.elf)
        if sources is None:
            return None, Frames(), ()
        claims, code = claims_from_dwarf(memory, extents, ground.pieces, sources, ground.owners)
        return claims, find_frames(ground.pieces.ranges, ground.links, graph, code, sources), ()
    except DwarfError as error:
        return None, Frames(), (f"Its DWARF is not used, because {error}.",)


def _spans_by_basis(
    memory: Memory, ground: Ground, dwarf: Claims | None, link_map: LinkMap | None
) -> dict[Basis, list[Span]]:
    spans: dict[Basis, list[Span]] = {"plain": attribute(ground, None, None)}
    if dwarf:
        spans["dwarf"] = attribute(ground, dwarf, None)
    if link_map:
        by_map = claims_from_map(memory, link_map, ground.owners, None)
        spans["map"] = attribute(ground, None, by_map)
    if link_map and dwarf:
        by_map = claims_from_map(memory, link_map, ground.owners, dwarf)
        spans["dwarf+map"] = attribute(ground, dwarf, by_map)
    return spans


def _with_digests(
    memory: Memory, placed: tuple[Placed, ...], data: bytes | None
) -> tuple[Placed, ...]:
    bounds = list(zip(memory.start.tolist(), memory.end.tolist(), strict=True))
    digests = dict(zip(memory.placed_index, digests_of(data, bounds), strict=True))
    return tuple(replace(each, digest=digests.get(n, 0)) for n, each in enumerate(placed))
