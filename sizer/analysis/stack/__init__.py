"""How deep the stack can get, and along which path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from sizer.analysis.report import describe
from sizer.analysis.stack.depths import Depths
from sizer.analysis.stack.functions import Functions
from sizer.analysis.stack.holes import Holes
from sizer.analysis.stack.network import Network
from sizer.analysis.stack.room import available_stack
from sizer.analysis.stack.routes import Route
from sizer.analysis.stack.threads import unchecked_threads
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.model.stack import (
    Entry,
    EntryKind,
    Frame,
    Nesting,
    Stack,
    StackSettings,
    Step,
    Thread,
    Via,
)


def analyse_stack(
    snapshot: Snapshot,
    settings: StackSettings,
    asked: Sequence[str] = (),
    *,
    groups: Mapping[str, Sequence[str]] | None = None,
    strict: bool = True,
) -> Stack:
    """`asked` names further entries. Unless `strict`, settings may name what is not there."""
    functions = Functions(snapshot, groups)
    calls, network = functions.calls, Network(functions, settings, strict)
    if not calls.starts:
        raise SizerError(
            f"the entry point of {snapshot.name}, {snapshot.entry:#x}, is in none of its functions",
            "Name the first function with ENTRY() in the linker script.",
        )
    named = list(dict.fromkeys(node for name in asked for node in functions.typed(name)))
    roots = [*calls.starts, *network.handlers, *calls.tasks, *network.threads, *named]
    depths = Depths(network, roots)
    holes, label = Holes(network, depths), cache(functions.label)

    def entries(kind: EntryKind, nodes: Sequence[int]) -> list[Entry]:
        found = (
            Entry(
                name=functions.names[node],
                label=label(node),
                kind=kind,
                depth=depths.routes[node].depth,
                complete=not (unknown := holes.reached_from([node])),
                path=tuple(steps_of(network, depths.routes[node], label)),
                unknown=tuple(hole.title for hole in unknown),
            )
            for node in nodes
        )
        return sorted(found, key=lambda entry: (-entry.depth, entry.name))

    starts, handlers = entries("start", calls.starts), entries("interrupt", network.handlers)
    nesting = nesting_of(network, depths, settings)
    available, source = available_stack(snapshot, calls)
    return Stack(
        depth=starts[0].depth + nesting.bytes + calls.spills_below,
        available=available if settings.size is None else settings.size,
        complete=all(entry.complete for entry in (*starts, *(handlers if nesting.levels else ()))),
        build=describe(snapshot),
        available_from=source if settings.size is None else "stack.size in the budget",
        interrupts=nesting,
        spill=calls.spills_below,
        entries=(*entries("named", named), *starts, *handlers),
        tasks=tuple(entries("task", calls.tasks)),
        threads=tuple(
            _thread(network, entries("thread", [node])[0], size, nesting, handlers)
            for node, size in network.threads.items()
        ),
        holes=holes.reached_from(roots),
        frames=frames_of(network),
        stated=any((settings.recursion, settings.calls, settings.cost, settings.frame)),
        notes=(*network.unused, *_notes(network)),
    )


def nesting_of(network: Network, depths: Depths, settings: StackSettings) -> Nesting:
    interrupts = network.functions.calls.interrupts
    handlers = sorted(network.handlers, key=lambda n: (-depths.routes[n].depth, network.name(n)))
    levels = len(handlers) if interrupts.nest else min(len(handlers), 1)
    if settings.nesting is not None and handlers:
        levels = settings.nesting
    # With more levels than handlers, one handler serves several interrupts.
    nested = handlers[:levels] + handlers[:1] * (levels - len(handlers))
    return Nesting(
        levels=levels,
        stated=settings.nesting is not None,
        pushed=interrupts.pushed,
        handlers=tuple(map(network.name, nested)),
        bytes=sum(depths.routes[node].depth + interrupts.pushed for node in nested),
    )


def frames_of(network: Network) -> tuple[Frame, ...]:
    snapshot, calls = network.functions.snapshot, network.functions.calls
    doubted = {doubt.function for doubt in calls.doubts}
    frames = [
        Frame(
            snapshot.items[item].name,
            snapshot.items[item].address,
            # A stated size stands only for a frame that cannot be measured.
            network.frames[node] if node in doubted else calls.frames[node],
            node not in network.doubts,
            network.functions.label(node),
        )
        for node, item in enumerate(calls.items)
    ]
    return tuple(sorted(frames, key=lambda frame: -frame.bytes))


def steps_of(network: Network, route: Route, label: Callable[[int], str]) -> Iterator[Step]:
    via: Via = "call"
    caller = route.node
    for step in route:
        if step.node in network.kinds:
            via = "any pointer" if network.is_guess(caller, step.node) else "pointer"
            continue
        caller = step.node
        site = network.site(step.node, step.rest.node) if step.rest else None
        at = None if site is None else network.functions.line(step.node, site)
        yield Step(network.name(step.node), label(step.node), step.held, via, at)
        via = "call"


def _thread(
    network: Network, entry: Entry, size: int, nesting: Nesting, handlers: list[Entry]
) -> Thread:
    calls = network.functions.calls
    added, complete = nesting.bytes, entry.complete
    if calls.interrupts.context is not None:  # handlers have a stack of their own
        added = calls.interrupts.pushed + calls.interrupts.context
    elif nesting.levels:
        complete = complete and all(handler.complete for handler in handlers)
    depth = entry.depth + added + calls.spills_below
    return Thread(entry=entry, depth=depth, available=size, complete=complete)


def _notes(network: Network) -> Iterator[str]:
    calls = network.functions.calls
    yield from unchecked_threads(network)
    if calls.interrupts.nest and calls.initial_sp is None and not network.handlers:
        yield "No vector table was found. Name the interrupt handlers in stack.interrupts."
