"""Find the items that the linker keeps although nothing may refer to them."""

import re

import numpy as np

from sizer.arch import architecture_of
from sizer.measure.layout.items import ItemTable
from sizer.model.arrays import Ints
from sizer.model.contents import Contents
from sizer.model.graph import Root, RootKind
from sizer.model.snapshot import Kind

_STARTUP = re.compile(r"vector|isr|trap|init_array|fini_array|[cd]tors|rom_start", re.IGNORECASE)
_COLLECTED = re.compile(r"text|data(?!_desc)|bss|[nu][on]_?init|eh_frame|extab|exidx|heap|stack")


def find_roots(contents: Contents, items: ItemTable, source: Ints, target: Ints) -> list[Root]:
    address = min(contents.elf.entry, 1 << 62) & ~architecture_of(contents.elf.machine).code_bit
    (entry,) = items.ranges.find(contents.position(np.array([address]))).tolist()
    roots = {entry: RootKind.ENTRY_POINT} if entry >= 0 else {}
    starts_entry = set(source[target == entry].tolist())
    unused = np.flatnonzero(np.bincount(target, minlength=len(items.kind)) == 0)
    section_of = contents.section_at(items.ranges.start[unused])
    for item, slot in zip(unused.tolist(), section_of.tolist(), strict=True):
        kind, section = items.kind[item], contents.sections[slot].name
        if kind == Kind.PADDING or item in roots:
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
