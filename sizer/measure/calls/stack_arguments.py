"""Arguments that are passed on the stack, as newlib's printf passes its output function."""

from sizer.arch.frames import CALL, NEXT, Operator
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Source, Value, Values


class StackArguments:
    """An argument's place is its offset from the stack pointer at the call."""

    def __init__(self, machine: Machine, tracer: Tracer) -> None:
        self._listing, self._tracer = machine.listing, tracer
        self._sp = machine.frames.stack_pointer
        self._are_unchanged: dict[int, bool] = {}  # by function

    def place_of(self, value: Value) -> int | None:
        """None unless the value is such an argument, as the caller left it."""
        if value.source is not Source.STACK or len(value.loads) != 1 or value.offset:
            return None
        listing = self._listing
        function = listing.function_at(value.at)
        if function not in self._are_unchanged:
            self._are_unchanged[function] = self._find_unchanged(function)
        if not self._are_unchanged[function]:
            return None
        depth = self._depth_at(function, value.at)
        return None if depth is None or value.loads[0] < depth else value.loads[0] - depth

    def passed(self, call: int, place: int) -> Values | None:
        """What the rows just before a call store there, if they do."""
        listing = self._listing
        if listing.flow[call] != CALL:
            return None
        for row in range(call - 1, self._tracer.block_start(call) - 1, -1):
            if listing.flow[row] != NEXT or self._moves_sp(row):
                break
            for register, base, offset in self._stores(row):
                if (base, offset) == (self._sp, place):
                    return None if listing.conditional[row] else self._tracer.before(row, register)
        return None

    def _depth_at(self, function: int, row: int) -> int | None:
        """The bytes on the stack before a row of the function's first block."""
        first = int(self._listing.first[function])
        if self._tracer.block_start(row) != first or self._tracer.arrivals.of(first):
            return None
        grows, flow = self._listing.grows[first:row], self._listing.flow[first:row]
        is_unsure = self._listing.conditional[first:row] | (flow != NEXT)
        return None if grows[is_unsure].any() else int(grows.sum())

    def _find_unchanged(self, function: int) -> bool:
        """Whether it only loads through the stack pointer, apart from pushing and popping."""
        listing, decoded = self._listing, self._listing.decoded
        for row in range(int(listing.first[function]), int(listing.end[function])):
            origin, writes = int(listing.origin[row]), int(listing.writes[row])
            if writes >> self._sp & 1:
                return False
            is_plain = listing.flow[row] == NEXT and not listing.grows[row]
            if is_plain and decoded.may_read(origin, self._sp) and not self._loads(origin, writes):
                return False
        return True

    def _loads(self, origin: int, writes: int) -> bool:
        operation = self._listing.decoded.operation
        return writes > 0 and operation(origin, writes.bit_length() - 1).operator is Operator.LOAD

    def _moves_sp(self, row: int) -> bool:
        return bool(self._listing.grows[row] or self._listing.writes[row] >> self._sp & 1)

    def _stores(self, row: int) -> list[tuple[int, int, int]]:
        decoded, origin = self._listing.decoded, int(self._listing.origin[row])
        return list(decoded.stored(origin)) if decoded.stores[origin] else []
