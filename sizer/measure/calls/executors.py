"""Which of embassy's tasks an interrupt executor can poll, by the types that DWARF gives.

An `InterruptExecutor` hands out only a `SendSpawner`. So a task that is spawned only through a
`Spawner` never runs in a handler, unless a task there asks for its own executor's `Spawner`.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from sizer.measure.calls.targets import contexts_of
from sizer.measure.flow.values import Context, ValueAnalysis
from sizer.model.arrays import ints
from sizer.readers.dwarf import DwarfError, Sources
from sizer.readers.dwarf.generics import Instance, instances_of

# embassy-executor: spawner.rs and raw/mod.rs. A token's type is that of the task's closure.
_SPAWN = re.compile(r"spawn<(?P<token>.+)>")
_POOL = re.compile(r"_spawn_async_fn<(?P<future>.+?), (?P<size>\d+), (?P<token>.+)>")
_POLL = re.compile(r"poll<(?P<future>.+)>")
_ON_INTERRUPT = "on_interrupt"


class Executors:
    """`in_handlers` are the tasks that may run in one, and `single` those with one instance."""

    def __init__(
        self,
        values: ValueAnalysis,
        tasks: frozenset[int],
        read_sources: Callable[[], Sources | None],
    ) -> None:
        self._values, self._graph = values, values.code.graph
        self.in_handlers, self.single = tasks, frozenset[int]()
        self._interrupt_code: list[range] = []
        with suppress(DwarfError):
            sources = read_sources() if tasks else None
            strings = sources.entries.sections.strings if sources else b""
            if sources and re.search(b"SendSpawner", strings):
                names = ("spawn", "_spawn_async_fn", "poll", _ON_INTERRUPT)
                asks_for_own = bool(re.search(b"for_current_executor", strings))
                self._read(instances_of(sources, names), tasks, asks_for_own)

    def contexts_in_handlers(self, row: int) -> list[Context]:
        """The chains of calls on which a row polls for an interrupt executor."""

        def is_in_handler(context: Context) -> bool:
            rows = ints(each for each in (*context, row) if each >= 0)
            sites = self._graph.code.site[self._graph.host[rows]]
            addresses = self._graph.program.contents.address_at(sites).tolist()
            return any(at in code for at in addresses for code in self._interrupt_code)

        if not self._interrupt_code:
            return []
        contexts = contexts_of(self._values, row, lambda c: not is_in_handler(c), only_direct=True)
        return [each for each in contexts if is_in_handler(each)]

    def _read(self, instances: list[Instance], tasks: frozenset[int], asks_for_own: bool) -> None:
        pools, tokens, task_of = {}, defaultdict(set), {}
        for each in instances:
            if pool := _POOL.fullmatch(each.name):
                pools[pool["token"]] = pool
            elif (spawn := _SPAWN.fullmatch(each.name)) and "Spawner" in each.symbol:
                tokens["SendSpawner" in each.symbol].add(spawn["token"])
            elif (poll := _POLL.fullmatch(each.name)) and "TaskStorage" in each.symbol:
                place = each.code and self._values.code.memory.function_at(each.code[0].start)
                if place and not place[1]:
                    task_of[poll["future"]] = place[0]
            elif each.name == _ON_INTERRUPT and "InterruptExecutor" in each.symbol:
                self._interrupt_code += each.code

        # A compiler may have merged the code of two tasks, and then their types tell nothing.
        found = {token: task_of.get(pool["future"]) for token, pool in pools.items()}
        if len(tasks.intersection(found.values())) != len(found) or tokens[True] - found.keys():
            return
        self.single = tasks & {found[token] for token, pool in pools.items() if pool["size"] == "1"}
        if not asks_for_own:
            self.in_handlers = tasks - {found.get(each) for each in tokens[False] - tokens[True]}
