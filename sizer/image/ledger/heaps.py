"""Show the variables that are an allocator's heap as parts of their own. No figure changes."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sizer.model.ledger import Purpose, RegionPart, RegionUse
from sizer.model.snapshot import Item, Kind, Snapshot

# esp-alloc's and embedded-alloc's usual names, FreeRTOS's and Zephyr's.
_HEAP = re.compile(r"(?:.*::)?(?:HEAP(?:_MEM|_MEMORY)?\d?|ucHeap|kheap_\w+)")
_SMALLEST = 1024


def with_heaps(regions: Sequence[RegionUse], snapshot: Snapshot) -> tuple[RegionUse, ...]:
    heaps = [
        item
        for item in snapshot.items
        if item.size >= _SMALLEST and item.kind is Kind.VARIABLE and _HEAP.fullmatch(item.name)
    ]
    heaps.sort(key=lambda item: item.address)
    return tuple(
        replace(region, parts=tuple(cut for part in region.parts for cut in _cut(part, heaps)))
        for region in regions
    )


def _cut(part: RegionPart, heaps: Sequence[Item]) -> Iterator[RegionPart]:
    start = part.start
    for heap in heaps if part.kind is Purpose.DATA and not part.stored else ():
        if start <= heap.address and heap.address + heap.size <= part.end:
            if start < heap.address:
                yield replace(part, start=start, bytes=heap.address - start)
            name = f"{heap.name.rpartition('::')[2]} in {part.name}"
            yield RegionPart(name, Purpose.HEAP, "used", heap.address, heap.size)
            start = heap.address + heap.size
    if start < part.end:
        yield replace(part, start=start, bytes=part.end - start)
