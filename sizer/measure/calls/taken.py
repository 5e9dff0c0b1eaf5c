"""The functions whose address is taken, and what Rust's types say of who can call them.

A mangled name tells which trait a function implements, and so its signature:

- A method that only vtables hold is called only by loading its slot.
- A `fmt` method needs a Formatter, which is its second argument, and which holds a writer.
- embassy's executor polls a task with the very pointer through which it found it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from sizer.arch.constants import Constants, Making
from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import Flow
from sizer.measure.flow.memory import Extent, Memory
from sizer.measure.flow.value import ANY_SLOT, Source, Value
from sizer.measure.layout.extents import Extent as Symbols
from sizer.measure.layout.items import ItemTable
from sizer.model.arrays import Ints, among, distinct, ints
from sizer.model.calls import NO_NODE
from sizer.model.snapshot import Kind

FORMATTER, WRITER_VTABLE, WRITER_METHOD = -1, -2, -3  # as `Value.type`

_FORMATS = re.compile(
    r"core::fmt::(?:Display|Debug|Pointer|Binary|Octal|(?:Lower|Upper)(?:Hex|Exp))"
    r"(?: for .*)?>::fmt$"
)
_ONLY_IN_TRAITS = re.compile(r" as |<impl .* for |\{|core::ptr::drop_|core::ops::function::")
_WRITES = re.compile(r"core::fmt::Write\b")
_POLLS_TASK = re.compile(r"embassy_executor::raw::TaskStorage\b.*::poll$")
_POLLS_FUTURE = re.compile(r"\{(?:closure|async_\w+|coroutine)\}+$|::Future>::poll$")
# After a vtable's drop glue, size and alignment come its methods; core::fmt::Write has three.
_FIRST_METHOD, _WRITER_METHODS = 3, 3


class Taken:
    """All sets are of functions. Slots are by their offset in a Rust vtable."""

    def __init__(
        self,
        graph: FlowGraph,
        constants: Constants,
        memory: Memory,
        items: ItemTable,
        symbols: list[Symbols],
        hardware_tables: list[Extent],
    ) -> None:
        self._graph, self._memory, self.symbols = graph, memory, symbols
        names, contents = graph.program.names, memory.contents
        self.pointers = contents.address_at(graph.program.functions.start) | graph.code_bit

        function = self._functions_at(constants.value)
        is_direct = np.isin(graph.flow[constants.row], (Flow.CALL, Flow.JUMP))
        rows = np.flatnonzero((function >= 0) & ~is_direct & (constants.value != 0))
        taker = items.ranges.find(graph.code.site[graph.host[constants.row[rows]]])
        self.takers: dict[int, list[int]] = defaultdict(list)  # items, once for each time
        for each, holder in zip(function[rows].tolist(), taker.tolist(), strict=True):
            self.takers[each].append(holder)
        self.numbers: Ints = np.append(
            constants.value[constants.making != Making.SHORT], memory.words.value
        )

        value, address = memory.pointers
        function = self._functions_at(value)
        for start, end in hardware_tables:
            function[(address >= start) & (address < end)] = NO_NODE
        function, address = function[function >= 0], address[function >= 0]
        holder = items.ranges.find(contents.position(address))
        is_vtable = items.of_kind(Kind.VTABLE)
        self.class_vtables: dict[Extent, list[str]] = {}  # of C++, each with its symbols
        for item in np.flatnonzero(is_vtable).tolist():
            if (extent := items.extent[item]) and "vtable for " in extent.name.text:
                is_vtable[item] = False
                start = contents.address_at(ints([extent.start])).item()
                texts = [each.text for each in (extent.name, *extent.others)]
                self.class_vtables[Extent(start, start + extent.end - extent.start)] = texts
        self.in_data = frozenset(function.tolist())
        vtables: dict[int, dict[int, int]] = defaultdict(dict)
        columns = (function, address, holder, is_vtable[holder])
        pointers = set(address.tolist())
        words = [
            (each, at, item, list(self._vtables_around(at, pointers)) if in_vtable else [])
            for each, at, item, in_vtable in zip(*(c.tolist() for c in columns), strict=True)
        ]
        for each, at, _, starts in words:
            for start in starts:
                vtables[start][at - start] = each
        # A program's own table may have the shape of a vtable, and its pointers can go anywhere.
        is_method = cache(lambda function: self._has_name(function, _ONLY_IN_TRAITS))
        real = {start for start, vtable in vtables.items() if any(map(is_method, vtable.values()))}
        for each, _, item, starts in words:
            if real.isdisjoint(starts):
                self.takers[each].append(item)
        self._sort_methods(vtables)
        self.plain = frozenset(self.takers)
        self.tasks = frozenset(each for each in self.plain if _POLLS_TASK.search(names[each]))

    def _functions_at(self, values: Ints) -> Ints:
        """The function that each value is a pointer to, or NO_NODE."""
        order = np.argsort(self.pointers, kind="stable")
        nearest = order[np.searchsorted(self.pointers[order], values).clip(max=len(order) - 1)]
        return np.where(self.pointers[nearest] == values, nearest, NO_NODE)

    def _vtables_around(self, address: int, pointers: set[int]) -> Iterator[int]:
        """The starts of the vtables that a pointer may be the drop glue or a method of."""
        memory, word = self._memory, self._memory.word_size
        earlier = address - word
        while earlier in pointers or (
            not memory.read(earlier, word) and earlier - word in pointers
        ):
            earlier -= word
        for start in (address, earlier - 2 * word):
            size, alignment = (memory.read(start + n * word, word) for n in (1, 2))
            if alignment.bit_count() == 1 and size % alignment == 0:
                yield start

    def _sort_methods(self, vtables: dict[int, dict[int, int]]) -> None:
        names, word = self._graph.program.names, self._memory.word_size
        self.slots: dict[int, set[int]] = defaultdict(set)
        self.writer_slots: dict[int, set[int]] = defaultdict(set)
        self.futures: set[int] = set()  # what polls a `dyn Future`
        for start, vtable in vtables.items():
            methods = [method for offset, method in vtable.items() if offset]
            is_writer = any(self._has_name(method, _WRITES) for method in methods)
            for offset, method in vtable.items():
                self.slots[offset].add(method)
                if is_writer and offset:
                    self.writer_slots[offset].add(method)
            # A closure's vtable has several methods, and that of an async block only `poll`.
            first, after = _FIRST_METHOD * word, (_FIRST_METHOD + 1) * word
            is_alone = first in vtable and (after not in vtable or start + after in vtables)
            if is_alone and _POLLS_FUTURE.search(names[vtable[first]]):
                self.futures.add(vtable[first])
        # A writer's vtable that was not recognised must not leave core::fmt without its writer.
        if loose := {each for each in self.takers if self._has_name(each, _WRITES)}:
            for slot in range(_FIRST_METHOD, _FIRST_METHOD + _WRITER_METHODS):
                self.writer_slots[slot * word] |= loose

    def _has_name(self, function: int, pattern: re.Pattern[str]) -> bool:
        symbols = self.symbols[function]
        return any(pattern.search(name.text) for name in (symbols.name, *symbols.others))

    def is_rust(self, function: int) -> bool:
        return self.symbols[function].name.role != "symbol"

    @cached_property
    def methods(self) -> frozenset[int]:
        return frozenset().union(*self.slots.values())

    @cached_property
    def writers(self) -> frozenset[int]:
        return frozenset().union(*self.writer_slots.values())

    @cached_property
    def formatters(self) -> frozenset[int]:
        """The `fmt` methods, whether their address is taken or not."""
        named = (
            n
            for n, each in enumerate(self.symbols)
            if each.others or each.name.text.endswith("fmt")
        )
        return frozenset(each for each in named if self._has_name(each, _FORMATS))

    @cached_property
    def only_formatters(self) -> frozenset[int]:
        """Those that the linker has not folded with a function of another type."""
        symbols = self.symbols
        return frozenset(
            each
            for each in self.formatters
            if all(
                _FORMATS.search(name.text) for name in (symbols[each].name, *symbols[each].others)
            )
        )

    @cached_property
    def typed(self) -> frozenset[int]:
        """The functions whose type tells more than following their address would."""
        return self.methods | self.tasks | (self.only_formatters & self.plain)

    def in_slots(self, slots: dict[int, set[int]], offset: int) -> frozenset[int]:
        chosen = slots.values() if offset == ANY_SLOT else [slots.get(offset, set())]
        return frozenset().union(*chosen)

    def held_addresses(self, addresses: list[int]) -> list[int]:
        """Those of these addresses that code or data holds a pointer to."""
        pointers = ints(addresses) | self._graph.code_bit
        found: list[int] = ints(addresses)[among(pointers, distinct(self.numbers))].tolist()
        return found

    # As a `Typing`

    def argument(self, function: int, register: int) -> Value | None:
        """LTO may change the arguments of a function whose address is not taken."""
        is_formatter = function in self.only_formatters and function in self.typed
        if is_formatter and register == self._graph.instruction_set.arguments[1]:
            return Value(Source.UNKNOWN, type=FORMATTER)
        return None

    def variable(self, address: Value) -> Value | None:
        return None

    def loaded(self, pointer: Value) -> Value | None:
        if pointer.type == FORMATTER:
            return Value(Source.UNKNOWN, type=WRITER_VTABLE)
        if (
            pointer.type == WRITER_VTABLE
            and pointer.offset in self.writer_slots
            and not pointer.stride
        ):
            return Value(Source.UNKNOWN, of=pointer.offset, type=WRITER_METHOD)
        return None
