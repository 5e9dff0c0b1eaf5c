"""Settle who owns each byte, and sum the result into spans."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.claims import Claims, Owner, Owners
from sizer.measure.references.graph import References
from sizer.model.arrays import Flags, Ints, Ranges, distinct, firsts, ints
from sizer.model.names import STANDARD_CRATES
from sizer.model.snapshot import PADDING, SHARED, UNATTRIBUTED, Evidence, Kind, Span

_INSIDE_CODE = (None, Kind.LITERAL_POOL, Kind.JUMP_TABLE, Kind.PADDING)


@dataclass(frozen=True)
class Ground:
    """What the ELF file alone gives, which every mix of evidence starts from."""

    items: ItemTable
    references: References
    owners: Owners
    by_name: Ints  # each item's owner
    data_in_code: Ranges
    tables_in_code: Ranges
    evidence: Evidence  # for owners that are inferred from references


def attribute(ground: Ground, dwarf: Claims | None, link_map: Claims | None) -> list[Span]:
    """Cut items into atoms at every edge of a claim, so that each atom has one owner."""
    items, owners = ground.items, ground.owners
    edges: list[Ranges | Claims] = [
        items.ranges,
        ground.data_in_code,
        *filter(None, (dwarf, link_map)),
    ]
    cuts = distinct(*(edge.start for edge in edges), *(edge.end for edge in edges))
    item = items.ranges.find(cuts)
    owner = np.where(item >= 0, ground.by_name[item], 0)
    dependent = ground.references.dependent[item]
    crate = np.array([row.crate for row in owners.rows], object)

    if dwarf is not None:
        claimed = dwarf.at(cuts)
        is_standard = np.array([name in STANDARD_CRATES for name in crate], bool)
        # Drop glue is declared in core, but its symbol names the crate whose type it drops.
        keeps_name = is_standard[claimed] & ~(is_standard | (crate == UNATTRIBUTED))[owner]
        settled = ((crate == SHARED) | (crate == PADDING))[owner]
        owner = np.where((claimed != 0) & ~(dependent | keeps_name | settled), claimed, owner)
    if link_map is not None:
        claimed = link_map.at(cuts)
        # An rlib also holds other crates' generics, and a linker's own tables have no library.
        by_rust = np.array([bool(e and e.name.module) for e in items.extent], bool)[item]
        is_unwind = items.of_kind(Kind.UNWIND)[item]
        owner = np.where((claimed != 0) & ~by_rust & ~is_unwind, claimed, owner)
        dependent &= (claimed == 0) | is_unwind

    inherited = _inherit(ground, cuts, owner, dependent)
    is_owned = np.array([row.crate != UNATTRIBUTED for row in owners.rows], bool)
    # An item's own hint, such as the path in a panic location, yields to an owner that uses it.
    inherits = dependent & (is_owned[inherited][item] | (owner == 0))
    owner = np.where(inherits, inherited[item], owner)
    return _spans(ground, cuts, item, owner)


def _inherit(ground: Ground, cuts: Ints, owner: Ints, dependent: Flags) -> Ints:
    """For each item, the owner of the code that reaches it through dependent items."""
    references, owners = ground.references, ground.owners
    rows = owners.rows
    # By crate, then by name, so that the choice of module and file does not follow addresses.
    ranked = sorted(range(len(rows)), key=lambda n: (rows[n].crate, rows[n].users, rows[n]))
    rank = np.argsort(ranked)
    at_site = np.searchsorted(cuts, references.site, "right") - 1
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
    inside[np.array([row.crate == PADDING for row in rows], bool)[owner]] = 3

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
