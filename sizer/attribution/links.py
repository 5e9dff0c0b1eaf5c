"""References between pieces, and which pieces take their owner from those that use them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sizer.attribution.extents import Extent
from sizer.attribution.intervals import among, distinct, expand, firsts, ints
from sizer.attribution.memory import Flags, Ints, Memory
from sizer.attribution.pieces import Pieces
from sizer.attribution.references import References
from sizer.attribution.unwind import Unwind
from sizer.model.snapshot import Graph

VECTOR_TABLE = "vector table"

_STARTUP = re.compile(r"vector|isr|trap|init_array|fini_array|[cd]tors|rom_start", re.IGNORECASE)
_COLLECTED = re.compile(r"text|data(?!_desc)|bss|[nu][on]_?init|eh_frame|extab|exidx|heap|stack")
_MOST_LIFTED = 8


@dataclass(frozen=True)
class Links:
    site: Ints  # a position
    source: Ints  # pieces
    target: Ints
    dependent: Flags  # for each piece

    @cached_property
    def onward(self) -> dict[int, list[int]]:
        """For each dependent piece, the dependent pieces that it refers to."""
        keep = self.dependent[self.source] & self.dependent[self.target]
        onward = defaultdict(list)
        for source, target in zip(
            self.source[keep].tolist(), self.target[keep].tolist(), strict=True
        ):
            onward[source].append(target)
        return dict(sorted(onward.items()))

    @cached_property
    def seeds(self) -> Ints:
        """The references from pieces that have an owner of their own to those that have none."""
        return np.flatnonzero(~self.dependent[self.source] & self.dependent[self.target])

    def spread(self, start: Ints, label: Ints, group_of: Ints) -> tuple[Ints, Ints]:
        """Carry labels from their starting pieces through dependent pieces.

        Each piece keeps, of each group of labels, the lowest that reaches it. `group_of` must
        not fall as labels rise. Returns pieces and labels, sorted by both.
        """
        count, onward = len(group_of), self.onward
        start, label = _lowest(start, label, group_of)
        leads_on = np.flatnonzero(among(start, ints(onward)))
        leads_on = leads_on[np.argsort(label[leads_on], kind="stable")]
        found: list[int] = []
        seen: dict[int, int] = {}  # the last group that reached each piece
        columns = (start[leads_on], label[leads_on], group_of[label[leads_on]])
        for first, carried, group in zip(*(column.tolist() for column in columns), strict=True):
            pending = [first]
            while pending:
                for piece in onward.get(pending.pop(), ()):
                    if seen.get(piece) != group:
                        seen[piece] = group
                        found.append(piece * count + carried)
                        pending.append(piece)
        further, its_label = np.divmod(ints(found), count)
        return _lowest(np.append(start, further), np.append(label, its_label), group_of)


def _lowest(piece: Ints, label: Ints, group_of: Ints) -> tuple[Ints, Ints]:
    piece, label = np.divmod(distinct(piece * len(group_of) + label), len(group_of))
    first = firsts(piece) | firsts(group_of[label])
    return piece[first], label[first]


def link_pieces(pieces: Pieces, references: References, unwind: Unwind) -> Links:
    site = np.concatenate([references.site, unwind.site])
    source = pieces.ranges.find(site)
    target = pieces.ranges.find(np.concatenate([references.target, unwind.target]))
    # A jump table's entries lead back into the function that it is part of.
    keep = (
        (source >= 0) & (target >= 0) & (source != target) & ~pieces.of_kind("jump-table")[source]
    )
    # The formatter builds its flags, such as 0x20000030, where a Cortex-M has its first variables.
    to_variable = np.flatnonzero(keep & pieces.of_kind("variable")[target])
    keep[to_variable] = [not _is_formatter(pieces.extent[n]) for n in source[to_variable].tolist()]
    roles = [extent.name.role if extent else "anonymous" for extent in pieces.extent]
    role = np.array(roles, object)
    helper = (role == "outlined") | (role == "thunk")
    dependent = helper | ((role == "anonymous") & ~pieces.of_kind("code")) | pieces.of_kind("blob")
    site, source, target = _lift(site[keep], source[keep], target[keep], helper)
    return Links(site, source, target, dependent)


def _is_formatter(extent: Extent | None) -> bool:
    return extent is not None and extent.name.text.lstrip("<").startswith("core::fmt::Formatter")


def _lift(site: Ints, source: Ints, target: Ints, helper: Flags) -> tuple[Ints, Ints, Ints]:
    """Move the references of outlined code and thunks to their callers."""
    for _ in range(3):  # outlined code can be outlined again
        count = np.bincount(source, minlength=len(helper))
        called = np.bincount(target, minlength=len(helper)) > 0
        lifted = helper & called & (count > 0) & (count <= _MOST_LIFTED)
        if not lifted.any():
            break
        inner = np.flatnonzero(lifted[source])
        inner = inner[np.argsort(source[inner], kind="stable")]
        calls = np.flatnonzero(lifted[target])
        repeats = count[target[calls]]
        onward = target[inner][expand(np.searchsorted(source[inner], target[calls]), repeats)]
        caller = np.repeat(calls, repeats)
        # What was lifted into other outlined code is lifted again in the next round.
        kept = np.concatenate([np.flatnonzero(~lifted[source]), caller])
        site, source, target = site[kept], source[kept], np.append(target[~lifted[source]], onward)
        differs = source != target
        site, source, target = site[differs], source[differs], target[differs]
    return site, source, target


def build_graph(memory: Memory, pieces: Pieces, links: Links) -> Graph:
    count = len(pieces.kind)
    runs_on = ints(
        n
        for n, extent in enumerate(pieces.extent[:-1])
        if extent and extent.runs_on and pieces.kind[n + 1] == "code"
    )
    runs_on = runs_on[pieces.ranges.end[runs_on] == pieces.ranges.start[runs_on + 1]]
    source, target = np.divmod(
        distinct(links.source * count + links.target, runs_on * count + runs_on + 1), count
    )
    return Graph(source.tolist(), target.tolist(), _roots(memory, pieces, source, target))


def _roots(memory: Memory, pieces: Pieces, source: Ints, target: Ints) -> list[tuple[int, str]]:
    address = min(memory.elf.entry, 1 << 62) & (~1 if memory.elf.machine == "ARM" else -1)
    (entry,) = pieces.ranges.find(memory.position(np.array([address]))).tolist()
    roots = {entry: "entry point"} if entry >= 0 else {}
    starts_entry = set(source[target == entry].tolist())
    unused = np.flatnonzero(np.bincount(target, minlength=len(pieces.kind)) == 0)
    section_of = memory.section_at(pieces.ranges.start[unused])
    for piece, slot in zip(unused.tolist(), section_of.tolist(), strict=True):
        kind, section = pieces.kind[piece], memory.sections[slot].name
        if kind == "padding" or piece in roots:
            continue
        if kind != "code" and piece in starts_entry:
            roots[piece] = VECTOR_TABLE
        # What nothing refers to survives --gc-sections only in a section that the script keeps.
        elif _STARTUP.search(section) or not (kind == "unwind" or _COLLECTED.search(section)):
            roots[piece] = f"kept section {section}"
    # Start-up code may also take the address of a vector table, to install it.
    for slot, header in enumerate(memory.sections):
        if header.has_contents and _STARTUP.search(header.name):
            first = int(np.searchsorted(pieces.ranges.start, memory.start[slot]))
            roots.setdefault(first, f"kept section {header.name}")
    return list(roots.items())
