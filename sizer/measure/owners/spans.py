"""Settle who owns each byte, and sum the result into spans."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.archive_match import match_archives
from sizer.measure.owners.claims import Claims, Owner, Owners
from sizer.measure.owners.from_dwarf import DwarfClaims
from sizer.measure.owners.named import owners_by_name
from sizer.measure.owners.objects import (
    ObjectClaims,
    ObjectRanges,
    claims_from_objects,
    ranges_from_map,
)
from sizer.measure.references.graph import References
from sizer.measure.references.sites import Sites
from sizer.model.archives import Archive
from sizer.model.arrays import Flags, Ints, Ranges, distinct, firsts, ints, last_up_to
from sizer.model.contents import Contents
from sizer.model.graph import Root
from sizer.model.memory import LinkMap
from sizer.model.names import STANDARD_CRATES
from sizer.model.snapshot import (
    NO_OWNER,
    PADDING,
    SHARED,
    START_UP,
    UNATTRIBUTED,
    Basis,
    Evidence,
    Kind,
    Span,
)

_INSIDE_CODE = (None, Kind.LITERAL_POOL, Kind.JUMP_TABLE, Kind.PADDING)


class CommonEvidence(Struct, frozen=True, kw_only=True):
    """What the ELF file alone gives, which every mix of evidence starts from."""

    items: ItemTable
    references: References
    owners: Owners
    by_name: Ints  # each item's owner
    mergeable: Flags  # for each item: a named constant that may stand for nameless ones too
    data_in_code: Ranges
    tables_in_code: Ranges
    evidence: Evidence  # for owners that are inferred from references
    is_rust: bool


def common_evidence(
    contents: Contents,
    extents: Extents,
    sites: Sites,
    items: ItemTable,
    references: References,
    roots: Sequence[Root],
    toolchain: Sequence[str],
) -> CommonEvidence:
    owners, is_rust = Owners(), extents.is_rust
    return CommonEvidence(
        items=items,
        references=references,
        owners=owners,
        by_name=owners_by_name(contents, items, references, roots, owners, is_rust, toolchain),
        mergeable=mergeable_constants(contents, items, references),
        data_in_code=extents.data_in_code,
        tables_in_code=sites.tables_in_code,
        evidence=Evidence.RELOCATION if sites.relocated else Evidence.REFERENCE,
        is_rust=is_rust,
    )


def attribute(
    common: CommonEvidence, dwarf: Claims | None, objects: ObjectClaims | None
) -> list[Span]:
    """Cut items into atoms at every edge of a claim, so that each atom has one owner."""
    items, owners = common.items, common.owners
    edges: list[Ranges | Claims] = [items.ranges, common.data_in_code, *(objects or ())]
    edges += [dwarf] if dwarf else []
    cuts = distinct(*(edge.start for edge in edges), *(edge.end for edge in edges))
    item = items.ranges.find(cuts)
    owner = np.where(item >= 0, common.by_name[item], 0)
    dependent = common.references.dependent[item]

    is_declared = np.zeros(len(cuts), bool)
    if dwarf is not None:
        claimed = dwarf.at(cuts)
        is_standard = owners.are(*STANDARD_CRATES)
        # Drop glue is declared in core, but its symbol names the crate whose type it drops.
        keeps_name = (
            is_standard[claimed] & ~(is_standard | owners.are(UNATTRIBUTED, START_UP))[owner]
        )
        settled = owners.are(SHARED, PADDING)[owner]
        is_declared = (claimed != 0) & ~(dependent | keeps_name | settled)
        owner = np.where(is_declared, claimed, owner)
    if objects is not None:
        # An rlib also holds other crates' generics, and a linker's own tables have no library.
        by_rust = np.array([bool(e and e.name.module) for e in items.extent], bool)[item]
        is_open = ~by_rust & ~items.of_kind(Kind.UNWIND)[item]
        certain, likely = (claims.at(cuts) * is_open for claims in objects)
        owner = np.where(
            is_declared, _linked_as(owners, owner, certain), np.where(certain, certain, owner)
        )
        dependent &= certain == 0

    inherited = _inherit(common, cuts, owner, dependent)
    # An item's own hint, such as the path in a panic location, yields to an owner that uses it.
    inherits = dependent & (~owners.are(UNATTRIBUTED)[inherited][item] | (owner == 0))
    inherits &= ~(owners.are(START_UP)[inherited][item] & (owner != 0))
    owner = np.where(inherits, inherited[item], owner)
    if objects is not None:
        owner = np.where(owners.are(UNATTRIBUTED)[owner] & (likely != 0), likely, owner)
    return _spans(common, cuts, item, _with_merged_constants(common, cuts, owner))


def _linked_as(owners: Owners, owner: Ints, by_object: Ints) -> Ints:
    """The same owners, each with the name of the archive that holds its bytes."""
    count = len(owners.rows)
    pairs, inverse = np.unique(owner * count + by_object, return_inverse=True)
    rows = [(owners.rows[pair // count], owners.rows[pair % count]) for pair in pairs.tolist()]
    return ints(owners.number(own._replace(linked_as=of.linked_as)) for own, of in rows)[inverse]


def _with_merged_constants(common: CommonEvidence, cuts: Ints, owner: Ints) -> Ints:
    """The standard library cannot name a crate's constant. If it reads one, the two were merged."""
    references, owners, owner = common.references, common.owners, owner.copy()
    rows = np.flatnonzero(
        common.mergeable[references.target] & ~references.dependent[references.source]
    )
    readers: dict[int, set[str]] = defaultdict(set)
    reading = owner[last_up_to(cuts, references.site[rows])]
    for constant, reader in zip(references.target[rows].tolist(), reading.tolist(), strict=True):
        readers[constant].add(owners.rows[reader].crate)
    for constant, crates in readers.items():
        atom = np.searchsorted(cuts, common.items.ranges.start[constant])
        own = owners.rows[owner[atom]].crate
        if crates & STANDARD_CRATES and own not in (*STANDARD_CRATES, *NO_OWNER):
            users = tuple(sorted({own, *crates} - {SHARED}))
            owner[atom] = owners.number(Owner(SHARED, SHARED, "", common.evidence, users))
    return owner


def _inherit(common: CommonEvidence, cuts: Ints, owner: Ints, dependent: Flags) -> Ints:
    """For each item, the owner of the code that reaches it through dependent items."""
    references, owners = common.references, common.owners
    rows = owners.rows
    # By crate, then by name, so that the choice of module and file does not follow addresses.
    ranked = sorted(range(len(rows)), key=lambda n: (rows[n].crate, rows[n].users, rows[n]))
    rank = np.argsort(ranked)
    at_site = last_up_to(cuts, references.site)
    seeds = np.flatnonzero(~dependent[at_site] & references.dependent[references.target])
    in_order = [rows[n] for n in ranked]
    numbers: dict[tuple[str, tuple[str, ...]], int] = {}
    group_of = ints([numbers.setdefault((row.crate, row.users), len(numbers)) for row in in_order])
    item, label = references.spread(references.target[seeds], rank[owner[at_site[seeds]]], group_of)

    first = np.flatnonzero(firsts(item))
    last = np.append(first[1:], len(item))[: len(first)]
    inherited = np.zeros(len(references.dependent), np.int64)
    alone = first[last - first == 1]
    inferred = np.zeros(len(rows), np.int64)
    for number in distinct(label[alone]).tolist():
        user = in_order[number]
        if user.crate not in (UNATTRIBUTED, PADDING):
            user = user._replace(evidence=common.evidence)
        inferred[number] = owners.number(user)
    inherited[item[alone]] = inferred[label[alone]]

    crates = [users or (crate,) for crate, users in numbers]
    groups = group_of[label].tolist()

    @cache
    def shared_by(users: tuple[int, ...]) -> int:
        names = tuple(sorted({crate for group in users for crate in crates[group]}))
        return owners.number(Owner(SHARED, SHARED, "", common.evidence, names))

    several = last - first > 1
    bounds = zip(first[several].tolist(), last[several].tolist(), strict=True)
    inherited[item[first[several]]] = [shared_by(tuple(groups[a:b])) for a, b in bounds]
    return inherited


def _spans(common: CommonEvidence, cuts: Ints, item: Ints, owner: Ints) -> list[Span]:
    kinds, rows = common.items.kind, common.owners.rows
    is_code = common.items.of_kind(Kind.CODE)[item]
    inside = is_code * (common.data_in_code.holds(cuts) * 1 + common.tables_in_code.holds(cuts))
    inside[common.owners.are(PADDING)[owner]] = 3

    keys = ((item * len(rows) + owner) * 4 + inside)[item >= 0]
    order = np.argsort(keys, kind="stable")
    first = np.flatnonzero(firsts(keys[order]))
    sizes = np.add.reduceat(np.diff(cuts, append=cuts[-1:])[item >= 0][order], first)
    keys = keys[order][first]
    columns = (keys // 4 // len(rows), sizes, keys % 4, keys // 4 % len(rows))
    return [
        Span(item, size, _INSIDE_CODE[part] or kinds[item], *rows[number])
        for item, size, part, number in zip(*(c.tolist() for c in columns), strict=True)
    ]


# Named constants that a linker merged with equal ones that had no name.

_POOLED_SIZES = (4, 8, 16, 32)  # those of .rodata.cst4 and its like


def mergeable_constants(contents: Contents, items: ItemTable, references: References) -> Flags:
    """Rust statics that the linker may have pooled: read-only, of a pool's size, and no pointer."""
    start, end = items.ranges.start, items.ranges.end
    found: Flags = np.isin(end - start, _POOLED_SIZES) & ~references.dependent
    found &= ~items.of_kind(Kind.CODE) & (end <= len(contents.data))
    found[references.source] = False
    for item, slot in zip(np.flatnonzero(found), contents.section_at(start[found]), strict=True):
        extent, data = items.extent[item], contents.data[start[item] : end[item]]
        # esp-hal places the pools in .data, where only text is plainly constant.
        is_text = data.isascii() and data.decode().isprintable()
        is_constant = is_text or not contents.sections[slot].writable
        found[item] = bool(extent and extent.name.role == "rust") and is_constant
    return found


# Attribute a build once for each mix of the evidence that it has.

_BASES: dict[Evidence, tuple[Basis, Basis]] = {
    Evidence.MAP: ("map", "dwarf+map"),
    Evidence.ARCHIVE: ("archives", "dwarf+archives"),
}


class Attribution(NamedTuple):
    spans: dict[Basis, list[Span]]
    archives: tuple[str, ...]  # as in `Snapshot`
    notes: tuple[str, ...]


def attribute_each_basis(
    contents: Contents,
    common: CommonEvidence,
    dwarf: DwarfClaims | None,
    link_map: LinkMap | None,
    archives: list[Archive] | None,
) -> Attribution:
    spans: dict[Basis, list[Span]] = {"plain": attribute(common, None, None)}
    if dwarf:
        spans["dwarf"] = attribute(common, dwarf.declared, None)

    def add(evidence: Evidence, ranges: ObjectRanges) -> None:
        for basis, debug in zip(
            _BASES[evidence], (None, dwarf) if dwarf else (None,), strict=False
        ):
            declared, compiled = (debug.declared, debug.compiled) if debug else (None, None)
            if not len(ranges.start):
                spans[basis] = spans["dwarf" if debug else "plain"]
                continue
            claims = claims_from_objects(ranges, common.owners, compiled, evidence, common.is_rust)
            spans[basis] = attribute(common, declared, claims)

    if link_map:
        add(Evidence.MAP, ranges_from_map(contents, link_map))
    if archives is None:
        return Attribution(spans, (), ())
    found = match_archives(contents, common.items, common.references, archives)
    add(Evidence.ARCHIVE, found.ranges)
    # With a map, the archives serve only for a comparison with a build that has none.
    return Attribution(spans, found.used, () if link_map else found.notes)
