"""Split the largest stack frames by the local variables that lie in them."""

from collections.abc import Sequence

from sizer.model.calls import Calls
from sizer.model.fields import Field
from sizer.model.snapshot import Item
from sizer.readers.dwarf.types.functions import Functions, Slot

UNNAMED = "[registers and temporaries]"
_MIN_FRAME, _MAX_FRAMES = 128, 50


def find_locals(
    functions: Functions, calls: Calls, items: Sequence[Item], stack_pointer: int
) -> list[tuple[int, tuple[Field, ...]]]:
    """For each such item, fields that add up to its frame."""
    frames = dict(zip(calls.items, calls.frames, strict=True))
    large = [item for item, size in frames.items() if size >= _MIN_FRAME]
    found = []
    for item in sorted(large, key=lambda item: -frames[item])[:_MAX_FRAMES]:
        if slots := functions.slots(items[item].address, stack_pointer):
            found.append((item, _fields(slots, frames[item])))
    return found


def _fields(slots: list[Slot], frame: int) -> tuple[Field, ...]:
    """Variables that do not live at the same time share bytes, and the largest stands for them."""
    kept: list[Slot] = []
    shares: dict[Slot, str] = {}
    left = frame
    for slot in sorted(set(slots), key=lambda slot: (-slot.size, slot.name, slot.offset)):
        if holder := next((each for each in kept if each.overlaps(slot)), None):
            if slot.name != holder.name:
                shares.setdefault(holder, slot.name)
        elif slot.size <= left:
            kept.append(slot)
            left -= slot.size
    fields = [Field(slot.name, slot.size, shares=shares.get(slot, "")) for slot in kept]
    return (*fields, Field(UNNAMED, left)) if left else tuple(fields)
