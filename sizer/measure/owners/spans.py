"""Settle who owns each byte, and sum the result into spans."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.claims import Claims, Owner, Owners
from sizer.measure.owners.merged import mergeable_constants
from sizer.measure.owners.named import owners_by_name
from sizer.measure.owners.objects import ObjectClaims
from sizer.measure.references.graph import References
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Flags, Ints, Ranges, distinct, firsts, ints, last_up_to
from sizer.model.contents import Contents
from sizer.model.graph import Root
from sizer.model.names import STANDARD_CRATES
from sizer.model.snapshot import (
    NO_OWNER,
    PADDING,
    SHARED,
    START_UP,
    UNATTRIBUTED,
    Evidence,
    Kind,
    Span,
)

_INSIDE_CODE = (None, Kind.LITERAL_POOL, Kind.JUMP_TABLE, Kind.PADDING)


class Ground(Struct, frozen=True, kw_only=True):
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


def ground_of(
    contents: Contents,
    extents: Extents,
    sites: Sites,
    items: ItemTable,
    references: References,
    roots: Sequence[Root],
    toolchain: Sequence[str],
) -> Ground:
    owners, is_rust = Owners(), extents.is_rust
    return Ground(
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


def attribute(ground: Ground, dwarf: Claims | None, objects: ObjectClaims | None) -> list[Span]:
    """Cut items into atoms at every edge of a claim, so that each atom has one owner."""
    items, owners = ground.items, ground.owners
    edges: list[Ranges | Claims] = [items.ranges, ground.data_in_code, *(objects or ())]
    edges += [dwarf] if dwarf else []
    cuts = distinct(*(edge.start for edge in edges), *(edge.end for edge in edges))
    item = items.ranges.find(cuts)
    owner = np.where(item >= 0, ground.by_name[item], 0)
    dependent = ground.references.dependent[item]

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

    inherited = _inherit(ground, cuts, owner, dependent)
    # An item's own hint, such as the path in a panic location, yields to an owner that uses it.
    inherits = dependent & (~owners.are(UNATTRIBUTED)[inherited][item] | (owner == 0))
    inherits &= ~(owners.are(START_UP)[inherited][item] & (owner != 0))
    owner = np.where(inherits, inherited[item], owner)
    if objects is not None:
        owner = np.where(owners.are(UNATTRIBUTED)[owner] & (likely != 0), likely, owner)
    return _spans(ground, cuts, item, _with_merged_constants(ground, cuts, owner))


def _linked_as(owners: Owners, owner: Ints, by_object: Ints) -> Ints:
    """The same owners, each with the name of the archive that holds its bytes."""
    count = len(owners.rows)
    pairs, inverse = np.unique(owner * count + by_object, return_inverse=True)
    rows = [(owners.rows[pair // count], owners.rows[pair % count]) for pair in pairs.tolist()]
    return ints(owners.number(own._replace(linked_as=of.linked_as)) for own, of in rows)[inverse]


def _with_merged_constants(ground: Ground, cuts: Ints, owner: Ints) -> Ints:
    """The standard library cannot name a crate's constant. If it reads one, the two were merged."""
    references, owners, owner = ground.references, ground.owners, owner.copy()
    rows = np.flatnonzero(
        ground.mergeable[references.target] & ~references.dependent[references.source]
    )
    readers: dict[int, set[str]] = defaultdict(set)
    reading = owner[last_up_to(cuts, references.site[rows])]
    for constant, reader in zip(references.target[rows].tolist(), reading.tolist(), strict=True):
        readers[constant].add(owners.rows[reader].crate)
    for constant, crates in readers.items():
        atom = np.searchsorted(cuts, ground.items.ranges.start[constant])
        own = owners.rows[owner[atom]].crate
        if crates & STANDARD_CRATES and own not in (*STANDARD_CRATES, *NO_OWNER):
            users = tuple(sorted({own, *crates} - {SHARED}))
            owner[atom] = owners.number(Owner(SHARED, SHARED, "", ground.evidence, users))
    return owner


def _inherit(ground: Ground, cuts: Ints, owner: Ints, dependent: Flags) -> Ints:
    """For each item, the owner of the code that reaches it through dependent items."""
    references, owners = ground.references, ground.owners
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
            user = user._replace(evidence=ground.evidence)
        inferred[number] = owners.number(user)
    inherited[item[alone]] = inferred[label[alone]]

    crates = [users or (crate,) for crate, users in numbers]
    groups = group_of[label].tolist()

    @cache
    def shared_by(users: tuple[int, ...]) -> int:
        names = tuple(sorted({crate for group in users for crate in crates[group]}))
        return owners.number(Owner(SHARED, SHARED, "", ground.evidence, names))

    several = last - first > 1
    bounds = zip(first[several].tolist(), last[several].tolist(), strict=True)
    inherited[item[first[several]]] = [shared_by(tuple(groups[a:b])) for a, b in bounds]
    return inherited


def _spans(ground: Ground, cuts: Ints, item: Ints, owner: Ints) -> list[Span]:
    kinds, rows = ground.items.kind, ground.owners.rows
    is_code = ground.items.of_kind(Kind.CODE)[item]
    inside = is_code * (ground.data_in_code.holds(cuts) * 1 + ground.tables_in_code.holds(cuts))
    inside[ground.owners.are(PADDING)[owner]] = 3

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
