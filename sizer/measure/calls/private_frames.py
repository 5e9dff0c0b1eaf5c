"""Frames that no other function can write to, as those of small functions built with -O0."""

from sizer.arch.frames import NEXT, Operator
from sizer.measure.calls.listing import Listing


def is_private(listing: Listing, function: int, frame_pointer: int, stack_pointer: int) -> bool:
    """Whether the frame is written only by word stores through the frame pointer."""
    decoded, bases = listing.decoded, {frame_pointer, stack_pointer}
    base_bits = 1 << frame_pointer | 1 << stack_pointer
    is_set_up = False  # before that, stores save the caller's registers
    for row in range(int(listing.first[function]), int(listing.end[function])):
        origin, writes = int(listing.origin[row]), int(listing.writes[row])
        if listing.grows[row] or not any(decoded.may_read(origin, base) for base in bases):
            continue
        if listing.flow[row] != NEXT:  # a call or a branch makes no address
            continue
        if stores := decoded.stored(origin) if decoded.stores[origin] else []:
            is_plain = all(s.base == frame_pointer and s.register not in bases for s in stores)
            if is_set_up and not is_plain:
                return False
        elif not writes:
            return False
        elif decoded.operation(origin, writes.bit_length() - 1).operator is not Operator.LOAD:
            if writes & ~base_bits:
                return False
            is_set_up = True
    return is_set_up
