"""The threads that an RTOS starts, and that the budget does not name."""

import re
from collections.abc import Iterator

from sizer.analysis.stack.network import Network
from sizer.model.graph import ReferenceKind

_STARTS_THREADS = re.compile(
    r"xTaskCreate|(?:z_impl_)?k_thread_create|z_setup_new_thread|osThread(?:New|Create)"
    r"|_?txe?_thread_create|rt_thread_create|chThdCreate|<?esp_rtos::.*(?:create_task|task_create)"
)
_NAMED_AS_THREAD = re.compile(r"thread|task", re.IGNORECASE)
_TAKES = (ReferenceKind.ADDRESS, ReferenceKind.POINTER)
_MOST_LISTED = 12


def unchecked_threads(network: Network) -> Iterator[str]:
    """A note, if there seem to be any."""
    names = network.functions.names
    starters = {node for node, name in enumerate(names) if _STARTS_THREADS.match(name)}
    likely = sorted({names[node] for node in _handed_over(network, starters)})
    listed = ", ".join(likely[:_MOST_LISTED]) + (", …" if len(likely) > _MOST_LISTED else "")
    if starters and not network.threads:
        examples = f" These may be some: {listed}." if likely else ""
        yield (
            "It starts threads, whose stacks are not checked. Give each one's function and stack "
            f"size as stack.threads.NAME = SIZE.{examples}"
        )
    elif likely:
        yield f"These may be threads too, and are not in stack.threads: {listed}."


def _handed_over(network: Network, starters: set[int]) -> Iterator[int]:
    """The functions that nothing calls, and whose address a caller of a starter takes."""
    functions = network.functions
    graph, calls = functions.snapshot.graph, functions.calls
    edges = zip(calls.callers, calls.callees, strict=True) if starters else ()
    for caller in {caller for caller, callee in edges if callee in starters} - starters:
        rows = (row for row in graph.rows_from(calls.items[caller]) if graph.kinds[row] in _TAKES)
        items = {graph.targets[row] for row in rows} & functions.node_of_item.keys()
        nodes = {functions.node_of_item[item] for item in items} - network.surely_called
        # It may hand over callbacks too.
        named = {node for node in nodes if _NAMED_AS_THREAD.search(functions.names[node])}
        yield from (named or nodes) - network.threads.keys()
