"""References between items, the roots that keep them linked, and who inherits an owner."""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from sizer.arch import architecture_of
from sizer.arch.program import Program, Uses
from sizer.measure.layout.extents import REGION_TABLE, VECTOR_TABLES, Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.layout.unwind import Unwind
from sizer.measure.references.doubts import judge_by_type, judge_by_use
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Flags, Ints, among, distinct, expand, firsts, ints
from sizer.model.columns import column
from sizer.model.contents import Contents
from sizer.model.graph import NO_TARGET, Graph, ReferenceKind, Root, RootKind
from sizer.model.snapshot import Kind
from sizer.model.source import NO_CALL
from sizer.readers.dwarf.entries import Entries

_MAX_LIFTED = 8
_STARTUP = re.compile(r"vector|isr|trap|init_array|fini_array|[cd]tors|rom_start", re.IGNORECASE)
_COLLECTED = re.compile(r"text|data(?!_desc)|bss|[nu][on]_?init|eh_frame|extab|exidx|heap|stack")
_MAX_ELEMENTS = 16
_MIN_ELEMENT_SIZE = 16


class References(Struct, frozen=True, dict=True):
    """The graph's rows between different items, as arrays, for the steps that follow."""

    site: Ints  # a position
    source: Ints  # items
    target: Ints
    kind: Ints  # of ReferenceKind
    possible: Flags  # the site may as well hold a number that only equals the target's address
    dependent: Flags  # for each item: it takes its owner from those that use it
    # Those that lead to no other item: recursion, and calls whose callee is not known.
    inner_site: Ints
    inner_kind: Ints
    # Sites and items. They are so probably none that only the graph has them, as possible ones.
    unlikely: Uses

    @cached_property
    def onward(self) -> dict[int, list[int]]:
        """For each dependent item, the dependent items that it refers to."""
        keep = self.dependent[self.source] & self.dependent[self.target]
        onward = defaultdict(list)
        for source, target in zip(
            self.source[keep].tolist(), self.target[keep].tolist(), strict=True
        ):
            onward[source].append(target)
        return dict(sorted(onward.items()))

    @cached_property
    def seeds(self) -> Ints:
        """The references from items that have an owner of their own to those that have none."""
        return np.flatnonzero(~self.dependent[self.source] & self.dependent[self.target])

    def spread(self, start: Ints, label: Ints, group_of: Ints) -> tuple[Ints, Ints]:
        """Carry labels from their starting items through dependent items.

        Each item keeps, of each group of labels, the lowest that reaches it. `group_of` must
        not fall as labels rise. Returns items and labels, sorted by both.
        """
        count, onward = len(group_of), self.onward
        start, label = _lowest(start, label, group_of)
        leads_on = np.flatnonzero(among(start, ints(onward)))
        leads_on = leads_on[np.argsort(label[leads_on], kind="stable")]
        found: list[int] = []
        seen: dict[int, int] = {}  # the last group that reached each item
        columns = (start[leads_on], label[leads_on], group_of[label[leads_on]])
        for first, carried, group in zip(*(each.tolist() for each in columns), strict=True):
            pending = [first]
            while pending:
                for item in onward.get(pending.pop(), ()):
                    if seen.get(item) != group:
                        seen[item] = group
                        found.append(item * count + carried)
                        pending.append(item)
        further, its_label = np.divmod(ints(found), count)
        return _lowest(np.append(start, further), np.append(label, its_label), group_of)


def _lowest(item: Ints, label: Ints, group_of: Ints) -> tuple[Ints, Ints]:
    item, label = np.divmod(distinct(item * len(group_of) + label), len(group_of))
    first = firsts(item) | firsts(group_of[label])
    return item[first], label[first]


def find_references(
    program: Program, extents: Extents, items: ItemTable, sites: Sites, unwind: Unwind
) -> References:
    possible, is_number = judge_by_use(program, extents, sites)
    meant = np.where(is_number, -1, _items_meant(items, sites))
    site = np.concatenate([sites.site, unwind.site])
    source = items.ranges.find(site)
    target = np.concatenate([meant, items.ranges.find(unwind.target)])
    kind = np.concatenate([sites.kind, np.full(len(unwind.site), ReferenceKind.UNWIND)])
    possible = np.append(possible, np.zeros(len(unwind.site), bool))
    # A jump table's entries lead back into the function that it is part of.
    recursion = site[(source == target) & (source >= 0) & (kind == ReferenceKind.CALL)]
    indirect = sites.indirect_calls[items.ranges.holds(sites.indirect_calls)]
    keep = (
        (source >= 0) & (target >= 0) & (source != target) & ~items.of_kind(Kind.JUMP_TABLE)[source]
    )
    roles = [extent.name.role if extent else "anonymous" for extent in items.extent]
    role = np.array(roles, object)
    helper = (role == "outlined") | (role == "thunk")
    dependent = (
        helper | ((role == "anonymous") & ~items.of_kind(Kind.CODE)) | items.of_kind(Kind.BLOB)
    )
    return _lift(
        References(
            site=site[keep],
            source=source[keep],
            target=target[keep],
            kind=kind[keep],
            possible=possible[keep],
            dependent=dependent,
            inner_site=np.concatenate([recursion, indirect]),
            inner_kind=np.repeat(
                [ReferenceKind.CALL, ReferenceKind.INDIRECT_CALL], [len(recursion), len(indirect)]
            ),
            unlikely=_unlikely(items, sites, meant),
        ),
        helper,
    )


def _unlikely(items: ItemTable, sites: Sites, meant: Ints) -> Uses:
    """Where a value was taken for a number or for another item, it may still mean what is there."""
    held = Uses(sites.site, sites.held)
    site, position = Uses.joined(
        [sites.unlikely, held.only(items.ranges.find(sites.held) != meant)]
    )
    source, target = items.ranges.find(site), items.ranges.find(position)
    keep = (source >= 0) & (target >= 0) & (source != target) & ~items.of_kind(Kind.PADDING)[target]
    # Text and the linker's own tables hold no pointer, but any item may only seem to be text.
    holds_none = items.of_kind(Kind.UNWIND) | items.of_kind(Kind.JUMP_TABLE)
    is_text = items.of_kind(Kind.STRING)[source] & ~items.of_kind(Kind.CODE)[target]
    return Uses(site, target).only(keep & ~holds_none[source] & ~is_text)


def _lift(references: References, helper: Flags) -> References:
    """Move the references of outlined code and thunks to their callers."""
    for _ in range(3):  # outlined code can be outlined again
        site = references.site
        source = references.source
        target = references.target
        kind = references.kind
        count = np.bincount(source, minlength=len(helper))
        called = np.bincount(target, minlength=len(helper)) > 0
        lifted = helper & called & (count > 0) & (count <= _MAX_LIFTED)
        if not lifted.any():
            break
        inner = np.flatnonzero(lifted[source])
        inner = inner[np.argsort(source[inner], kind="stable")]
        calls = np.flatnonzero(lifted[target])
        repeats = count[target[calls]]
        onward = inner[expand(np.searchsorted(source[inner], target[calls]), repeats)]
        caller = np.repeat(calls, repeats)
        # A helper that ends in a jump passes on whatever its caller did: a call, or a jump.
        onward_kind = np.where(kind[onward] == ReferenceKind.TAIL_CALL, kind[caller], kind[onward])
        # What was lifted into other outlined code is lifted again in the next round.
        others = np.flatnonzero(~lifted[source])
        site, source = (each[np.append(others, caller)] for each in (site, source))
        target, kind = target[np.append(others, onward)], np.append(kind[others], onward_kind)
        possible = references.possible[np.append(others, onward)]
        differs = source != target
        recursion = ~differs & (kind == ReferenceKind.CALL)
        references = replace(
            references,
            site=site[differs],
            source=source[differs],
            target=target[differs],
            kind=kind[differs],
            possible=possible[differs],
            inner_site=np.append(references.inner_site, site[recursion]),
            inner_kind=np.append(references.inner_kind, kind[recursion]),
        )
    return references


def with_types(
    references: References,
    entries: Entries,
    contents: Contents,
    items: ItemTable,
    roots: list[Root],
) -> tuple[References, Ints]:
    """The same references, of which those from a variable's numbers are only possible. Also the
    addresses of the words that look like pointers, and whose type cannot hold one."""
    rows = np.flatnonzero(references.kind == ReferenceKind.POINTER)
    site = np.append(references.site[rows], references.unlikely.site)
    is_number, is_no_address = judge_by_type(entries, contents, items, site)
    is_root = np.isin(references.source[rows], [root.item for root in roots])
    possible = references.possible.copy()
    possible[rows] |= is_number[: len(rows)] & ~is_root
    return replace(references, possible=possible), distinct(
        contents.address_at(site[is_no_address])
    )


def roots_of(contents: Contents, items: ItemTable, references: References) -> list[Root]:
    runs_on = _running_on(items)
    source = np.append(references.source, runs_on)
    target = np.append(references.target, runs_on + 1)
    return _find_roots(contents, items, source, target)


def _running_on(items: ItemTable) -> Ints:
    """The functions that end by running into the next."""
    rows = ints(
        n
        for n, extent in enumerate(items.extent[:-1])
        if extent and extent.runs_on and items.kind[n + 1] == Kind.CODE
    )
    touching: Ints = rows[items.ranges.end[rows] == items.ranges.start[rows + 1]]
    return touching


def build_graph(items: ItemTable, references: References, roots: list[Root]) -> Graph:
    """The graph as a snapshot keeps it. No site is in inlined code until DWARF says so."""
    start, end, runs_on = items.ranges.start, items.ranges.end, _running_on(items)
    inner = items.ranges.find(references.inner_site)
    inner_target = np.where(references.inner_kind == ReferenceKind.CALL, inner, NO_TARGET)

    other_site, other_source, other_target = _unlikely_pairs(items, references)
    in_code = items.of_kind(Kind.CODE)[other_source]

    site = np.concatenate([references.site, end[runs_on] - 1, references.inner_site, other_site])
    source = np.concatenate([references.source, runs_on, inner, other_source])
    target = np.concatenate([references.target, runs_on + 1, inner_target, other_target])
    kind = np.concatenate(
        [
            references.kind,
            np.full(len(runs_on), ReferenceKind.TAIL_CALL),
            references.inner_kind,
            np.where(in_code, ReferenceKind.ADDRESS, ReferenceKind.POINTER),
        ]
    )
    possible = np.concatenate(
        [references.possible, np.zeros(len(runs_on) + len(inner), bool), np.ones_like(in_code)]
    )
    pair = site * (len(start) + 1) + target - NO_TARGET
    order = np.argsort((pair * 2 + possible) * len(ReferenceKind) + kind, kind="stable")
    order = order[firsts(pair[order])]
    return Graph(
        sources=column(source[order]),
        targets=column(target[order]),
        kinds=column(kind[order]),
        sites=column((site - start[source])[order]),
        inlined=column(np.full(len(order), NO_CALL)),
        possible=column(possible[order].astype(np.int64)),
        roots=roots,
    )


def _unlikely_pairs(items: ItemTable, references: References) -> tuple[Ints, Ints, Ints]:
    """Sites, sources and targets: one for each two items that no other reference joins."""
    site, target = references.unlikely
    source, count = items.ranges.find(site), len(items.kind)
    pair, first = np.unique(source * count + target, return_index=True)
    rows = first[~among(pair, distinct(references.source * count + references.target))]
    return site[rows], source[rows], target[rows]


def _find_roots(contents: Contents, items: ItemTable, source: Ints, target: Ints) -> list[Root]:
    """The items that the linker keeps although nothing may refer to them."""
    address = min(contents.elf.entry, 1 << 62) & ~architecture_of(contents.elf.machine).code_bit
    (entry,) = items.ranges.find(contents.position(np.array([address]))).tolist()
    roots = {entry: RootKind.ENTRY_POINT} if entry >= 0 else {}
    tables = (n for n, each in enumerate(items.extent) if each and each.name.text in VECTOR_TABLES)
    roots = dict.fromkeys(tables, RootKind.VECTOR_TABLE) | roots
    starts_entry = set(source[target == entry].tolist())
    # armlink and ILINK make one section of a whole region, so its name says nothing of a function.
    has_mixed_sections = any(symbol.name.endswith(REGION_TABLE) for symbol in contents.elf.symbols)
    unused = np.flatnonzero(np.bincount(target, minlength=len(items.kind)) == 0)
    section_of = contents.section_at(items.ranges.start[unused])
    for item, slot in zip(unused.tolist(), section_of.tolist(), strict=True):
        kind, section = items.kind[item], contents.sections[slot].name
        if kind == Kind.PADDING or item in roots or (kind == Kind.CODE and has_mixed_sections):
            continue
        if kind != Kind.CODE and item in starts_entry:
            roots[item] = RootKind.VECTOR_TABLE
        # What nothing refers to survives --gc-sections only in a section that the script keeps.
        elif _STARTUP.search(section) or not (kind == Kind.UNWIND or _COLLECTED.search(section)):
            roots[item] = RootKind.KEPT_SECTION
    # Start-up code may also take the address of a vector table, to install it.
    for slot, header in enumerate(contents.sections):
        if header.has_contents and _STARTUP.search(header.name):
            first = int(np.searchsorted(items.ranges.start, contents.start[slot]))
            roots.setdefault(first, RootKind.KEPT_SECTION)
    return [Root(item, kind) for item, kind in roots.items()]


def _items_meant(items: ItemTable, sites: Sites) -> Ints:
    """For each site, the item that it refers to, or -1.

    A loop over an array may start one element early and step before each use. The code then holds
    an address inside whatever the linker put before the array, and nothing seems to use the array.
    """
    start, end = items.ranges.start, items.ranges.end
    target = items.ranges.find(sites.target)
    is_unused = np.bincount(target[target >= 0], minlength=len(start)) == 0
    rows = np.flatnonzero((sites.kind == ReferenceKind.ADDRESS) & (target >= 0))
    inside_variable = items.of_kind(Kind.VARIABLE)[target[rows]] & ~among(sites.held[rows], start)
    rows = rows[inside_variable]
    candidates = distinct(sites.held[rows])

    arrays = np.flatnonzero(is_unused & items.of_kind(Kind.VARIABLE))
    for count in range(1, _MAX_ELEMENTS + 1):
        element, rest = np.divmod(end[arrays] - start[arrays], count)
        early = start[arrays] - element
        found = (rest == 0) & (element >= _MIN_ELEMENT_SIZE) & among(early, candidates)
        for array, position in zip(arrays[found].tolist(), early[found].tolist(), strict=True):
            target[rows[sites.held[rows] == position]] = array
        arrays = arrays[~found]
    return target
