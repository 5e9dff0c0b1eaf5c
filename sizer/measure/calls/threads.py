"""The threads of an RTOS, from the arguments that reach the functions which make one."""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from sizer.arch.constants import constant_before
from sizer.measure.calls.targets import contexts_of
from sizer.measure.flow.code import Code
from sizer.measure.flow.frames import RowDoubt
from sizer.measure.flow.uses import STARTS_THREAD
from sizer.measure.flow.value import ARGUMENT, NEVER_LOADED, UNKNOWN, Values, constants_in
from sizer.measure.flow.values import Context, ValueAnalysis
from sizer.model.calls import NO_NODE, DoubtKind
from sizer.model.elf import Symbol

_MAX_ELEMENTS = 256  # of a table of threads


class Parameter(NamedTuple):
    nth: int
    member: int | None = None  # its offset, if the argument points at a struct that holds it


class Creation(NamedTuple):
    """Functions that make a thread, and where each is told what it is."""

    functions: tuple[str, ...]
    entry: Parameter
    size: Parameter
    name: Parameter | None = None
    counts_words: bool = False


class Records(NamedTuple):
    """Variables that each describe a thread, and that start-up code goes through."""

    label: str  # of the first, as a pattern
    prefix: str  # of their symbols
    entry: int  # offsets
    size: int


class System(NamedTuple):
    name: str
    mark: str  # a symbol that shows that it is linked
    creations: tuple[Creation, ...]
    # Its functions that set a stack pointer, besides the handlers of SVCall and PendSV.
    port: str
    trampoline: str = ""  # the function with which each thread starts, and which calls the entry
    handler_stack: tuple[str, ...] = ()  # the variable, if it is not the one of the vector table
    starts_on_it: bool = False
    records: Records | None = None


_TASK = (Parameter(0), Parameter(2), Parameter(1))
_TASK_FUNCTIONS = ("xTaskCreate", "xTaskCreateStatic")
# cmsis_os2.h: osThreadAttr_t has its name first, and stack_size as its sixth word.
_CMSIS_2 = (Parameter(0), Parameter(2, 20), Parameter(2, 0))

SYSTEMS = (
    # components/freertos. Its task.h makes xTaskCreate an inline function, and counts bytes.
    System(
        name="ESP-IDF",
        mark="esp_startup_start_app",
        creations=(
            Creation(
                ("xTaskCreatePinnedToCore", "xTaskCreateStaticPinnedToCore", *_TASK_FUNCTIONS),
                *_TASK,
            ),
        ),
        port=r"rtos_int_\w+|restore_stack_pointer|_(?:interrupt|panic)_handler|_(?:fr)?xt_\w+"
        r"|vPortYield\w*",
        trampoline="vPortTaskWrapper",
        handler_stack=("xIsrStack", "port_IntStack"),
    ),
    # task.h. CMSIS-RTOS 1 passes its osThreadDef_t on to these as it is.
    System(
        name="FreeRTOS",
        mark="vTaskSwitchContext",
        creations=(
            Creation(("osThreadNew",), *_CMSIS_2),
            Creation(
                (*_TASK_FUNCTIONS, "xTaskCreateAffinitySet", "xTaskCreateStaticAffinitySet"),
                *_TASK,
                counts_words=True,
            ),
        ),
        port=r"\w*StartFirstTask|xPortStartScheduler|vRestoreContextOfFirstTask"
        r"|freertos_risc_v_\w+",
    ),
    # kernel/thread.c. Main, idle and work queues all go through this function, and
    # K_THREAD_DEFINE makes a struct _static_thread_data.
    System(
        name="Zephyr",
        mark="z_cstart",
        creations=(Creation(("z_setup_new_thread",), Parameter(3), Parameter(2), Parameter(9)),),
        port=r"z_(?:arm|riscv)_\w+|arch_switch\w*|xtensa_switch|__start|__initialize|_isr_wrapper"
        r"|z_cstart|z_fatal_error|mem_manage_fault",
        trampoline="z_thread_entry",
        handler_stack=("z_interrupt_stacks",),
        starts_on_it=True,
        records=Records(r"_+static_thread_data_list_start", "_k_thread_data_", entry=12, size=8),
    ),
    # tx_api.h
    System(
        name="ThreadX",
        mark="_tx_thread_schedule",
        creations=(Creation(("_tx_thread_create",), Parameter(2), Parameter(5), Parameter(1)),),
        port=r"_+tx_\w+",
        trampoline="_tx_thread_shell_entry",
    ),
    # CMSIS-RTX, rtx_thread.c. The kernel makes its idle and timer threads without the SVC.
    System(
        name="RTX 5",
        mark="osRtxInfo",
        creations=(Creation(("osThreadNew", "svcRtxThreadNew"), *_CMSIS_2),),
        port=r"SVC_\w+|svcRtx\w+|osRtx\w+",
        trampoline="osThreadEntry",
    ),
)


class Thread(NamedTuple):
    entry: int
    size: int | None
    api: str
    row: int  # of the outermost call that tells it apart
    name: int | None  # an item


class Threads:
    """The RTOS that a program is linked with, if sizer knows it, and the threads that it makes."""

    def __init__(self, code: Code) -> None:
        self._code, self._graph, self._memory = code, code.graph, code.memory
        self._symbols = {each.name: each for each in code.memory.contents.elf.symbols}
        self.found: list[Thread] = []
        self.doubts: list[RowDoubt] = []
        self.system = next((each for each in SYSTEMS if self._is_linked(each)), None)
        self._creations = {
            function: (name, creation)
            for creation in (self.system.creations if self.system else ())
            for name in creation.functions
            if (function := self._function(name)) != NO_NODE
        }
        registers = code.graph.instruction_set.arguments
        for function, (_, creation) in self._creations.items():
            code.entry_parameters.add((function, registers[creation.entry.nth]))
        self.trampoline = self._function(self.system.trampoline) if self.system else NO_NODE

    def _is_linked(self, system: System) -> bool:
        """FreeRTOS's functions are enough to tell it, since the systems built on it come first."""
        is_freertos = system.name == "FreeRTOS" and not self._symbols.keys().isdisjoint(
            _TASK_FUNCTIONS
        )
        return system.mark in self._symbols or is_freertos

    def _function(self, name: str) -> int:
        symbol = self._symbols.get(name)
        place = self._memory.function_at(symbol.address) if symbol else None
        return place[0] if place and not place[1] else NO_NODE

    @property
    def handler_stack(self) -> Symbol | None:
        names = self.system.handler_stack if self.system else ()
        return next((self._symbols[name] for name in names if name in self._symbols), None)

    @property
    def is_whole(self) -> bool:
        """Whether every thread must go through the functions that were found.

        LTO makes them local. It may then have inlined some of their calls, or dropped arguments.
        """
        return any(self._symbols[name].binding != "local" for name, _ in self._creations.values())

    def is_port(self, function: int) -> bool:
        name = self._graph.program.names[function]
        return self.system is not None and re.fullmatch(self.system.port, name) is not None

    def find(self, values: ValueAnalysis) -> None:
        at_element = cache(partial(ValueAnalysis, self._code, values))
        for row, context, api, creation in self._calls(values):
            if (recorded := self._recorded(row, api, creation)) is not None:
                self.found += recorded
                continue
            # A loop over a table makes a thread of each element.
            first = at_element(0)
            threads = self._read(first, row, context, api, creation)
            for element in range(1, min(first.most_elements, _MAX_ELEMENTS)):
                threads += self._read(at_element(element), row, context, api, creation)
            outermost = context[0] if context else row
            if any(thread.entry == NO_NODE for thread in threads):
                creator = self._graph.function_at(outermost)
                self.doubts.append(RowDoubt(creator, DoubtKind.THREAD, outermost))
            self.found += (thread for thread in dict.fromkeys(threads) if thread.entry != NO_NODE)
        # A wrapper may pass one request on to either of two functions.
        unique = {
            (each.entry, each.row, each.name, each.size): each for each in reversed(self.found)
        }
        self.found = list(reversed(unique.values()))
        # Addresses are also followed forward, and both ways must give the same threads.
        for function in sorted(self._code.followed - {each.entry for each in self.found}):
            if self._creations and STARTS_THREAD in values.uses.of_function(function):
                row = self._graph.first.item(function)
                self.doubts.append(RowDoubt(function, DoubtKind.THREAD, row))

    def _calls(self, values: ValueAnalysis) -> Iterator[tuple[int, Context, str, Creation]]:
        for function, (api, creation) in self._creations.items():
            callers, is_open = values.uses.callers(function)
            if is_open and function in self._code.followed and not api.startswith("svc"):
                self.doubts.append(
                    RowDoubt(function, DoubtKind.THREAD, self._graph.first.item(function))
                )
            for row in callers:
                if self._graph.function_at(row) in self._creations:
                    continue

                def depends(
                    context: Context, row: int = row, creation: Creation = creation
                ) -> bool:
                    parameters = filter(None, (creation.entry, creation.size))
                    return any(
                        ARGUMENT in _passed(values, row, each, context) for each in parameters
                    )

                for context in contexts_of(values, row, depends, only_direct=False):
                    chain = map(self._graph.function_at, context)
                    if self._creations.keys().isdisjoint(chain):
                        yield row, context, api, creation

    def _read(
        self, values: ValueAnalysis, row: int, context: Context, api: str, creation: Creation
    ) -> list[Thread]:
        """One for each function that may be the entry. NO_NODE stands for one that is not known."""
        memory, bit = self._memory, self._graph.code_bit
        passed = _passed(values, row, creation.entry, context)
        if NEVER_LOADED in passed:  # the table may be empty, and then another one was read
            passed = frozenset([UNKNOWN])
        places = [memory.function_at(each & ~bit) for each in constants_in(passed) if each]
        entries = [place[0] if place and not place[1] else NO_NODE for place in places]
        entries += [NO_NODE] * any(not each.is_constant for each in passed)

        passed = _passed(values, row, creation.size, context)
        sizes = [each for each in constants_in(passed) if each]
        is_known = sizes and all(each.is_constant for each in passed)
        size = min(sizes) * (memory.word_size if creation.counts_words else 1) if is_known else None

        names = constants_in(_passed(values, row, creation.name, context)) if creation.name else []
        name = memory.whole_string_at(names[0]) if len(names) == 1 and names[0] else None
        outermost = context[0] if context else row
        return [Thread(entry, size, api, outermost, name) for entry in entries]

    def _recorded(self, row: int, api: str, creation: Creation) -> list[Thread] | None:
        """The threads of the system's records, if this is the call that makes them."""
        graph, memory, constants = self._graph, self._memory, self._code.constants
        records = self.system.records if self.system else None
        register = self._code.argument_register(row, creation.entry.nth)
        if records is None or constant_before(graph, row, register) is not None:
            return None
        firsts = {
            s.address for name, s in self._symbols.items() if re.fullmatch(records.label, name)
        }
        held = constants.value[graph.function[constants.row] == graph.function_at(row)].tolist()
        symbols = memory.contents.elf.symbols
        found = [each for each in symbols if each.size and each.name.startswith(records.prefix)]
        if firsts.isdisjoint(held) or (found and min(each.address for each in found) not in firsts):
            return None
        threads = []
        for record in found:
            words = {n: memory.read(record.address + n, 4) for n in range(0, record.size, 4)}
            place = memory.function_at(words.get(records.entry, 0) & ~graph.code_bit)
            if not place or place[1]:
                return None
            # Its name is the last string in it, at an offset that differs between versions.
            names = (memory.whole_string_at(word) for word in reversed(words.values()) if word)
            name = next((each for each in names if each is not None), None)
            threads.append(Thread(place[0], words[records.size], api, row, name))
        return threads


def _passed(values: ValueAnalysis, row: int, parameter: Parameter, context: Context) -> Values:
    found = values.argument(row, parameter.nth, context)
    if parameter.member is None:
        return found
    return values.member(row, found, parameter.member, values.code.memory.word_size, context)
