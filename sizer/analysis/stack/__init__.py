"""How deep each stack can get, and along which path."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

from sizer.analysis.report import describe
from sizer.analysis.stack.depths import Depths
from sizer.analysis.stack.functions import Functions
from sizer.analysis.stack.holes import Holes
from sizer.analysis.stack.nesting import nested_handlers
from sizer.analysis.stack.network import STATED, Network
from sizer.analysis.stack.room import Room, available_stack
from sizer.analysis.stack.routes import Route
from sizer.model.calls import NO_NODE, DoubtKind, FoundThread
from sizer.model.errors import SizerError
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot
from sizer.model.stack import (
    Entry,
    EntryKind,
    Frame,
    Local,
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
    only_certain: bool = False,
    with_likely: bool = False,
) -> Stack:
    """`asked` names further entries. Unless `strict`, settings may name what is not there.

    With `only_certain`, no path has a guess or a function twice, so each depth is a least one.
    `with_likely` adds each entry's `likely_path`.
    """
    functions = Functions(snapshot, groups)
    calls, network = functions.calls, Network(functions, settings, strict)
    if only_certain:
        network.drop_guesses()
    typed = (
        functions.node_of_item[calls.items[node]]
        for name in asked
        for node in functions.typed(name)
    )
    named = list(dict.fromkeys(typed))
    stacks = Stacks(network, range(len(functions.node_of_item)), with_likely)
    starts = stacks.entries("start", calls.starts)
    handlers = stacks.entries("interrupt", network.handlers)
    return Stack(
        depth=stacks.depth,
        available=stacks.room.bytes,
        complete=stacks.is_complete,
        build=describe(snapshot),
        available_from=stacks.room.source,
        interrupts=stacks.nesting,
        spill=calls.spills_below,
        entries=(*stacks.entries("named", named), *starts, *handlers),
        tasks=tuple(stacks.entries("task", calls.tasks)),
        threads=stacks.threads,
        holes=stacks.holes.reached_from([*network.roots, *calls.tasks, *named]),
        frames=stacks.frames(),
        stated=any(
            (settings.recursion, settings.calls, settings.cost, settings.frame, settings.uncalled)
        ),
        notes=tuple(stacks.notes()),
    )


class Stacks:
    """The depths of a network, held against the stacks that its code runs on."""

    def __init__(
        self, network: Network, further: Sequence[int] = (), with_likely: bool = False
    ) -> None:
        self.network, self._with_likely = network, with_likely
        self._functions = network.functions
        self._calls = network.functions.calls
        if not self._calls.starts:
            snapshot = network.functions.snapshot
            raise SizerError(
                f"the entry point of {snapshot.name}, {snapshot.entry:#x}, is in no function",
                "Name the first function with ENTRY() in the linker script.",
            )
        self._depths = Depths(network, [*network.roots, *self._calls.tasks, *further])
        self.routes = self._depths.routes
        self._label, self._line = cache(network.functions.label), cache(network.functions.line)

    @cached_property
    def holes(self) -> Holes:
        return Holes(self.network, self._depths)

    @cached_property
    def room(self) -> Room:
        size, stack = self.network.settings.size, self._calls.interrupts.stack
        if size is not None:
            return Room(size, "stack.size in the budget")
        if stack:
            return Room(stack[1] - stack[0], "the system's stack for interrupts")
        return available_stack(self._functions.snapshot, self._calls)

    @cached_property
    def start(self) -> int:
        return max(self._calls.starts, key=lambda node: self.routes[node].depth)

    @property
    def depth(self) -> int:
        """Of the stack that the handlers run on."""
        interrupts = self._calls.interrupts
        start = self.routes[self.start].depth if interrupts.shares_start else 0
        start += self.routes[self._calls.idle].depth if self._calls.idle != NO_NODE else 0
        if interrupts.stack:  # the kernel keeps interrupts masked until start-up has left it
            return max(start, self.nesting.bytes) + self._calls.spills_below
        return start + self.nesting.bytes + self._calls.spills_below

    @property
    def is_complete(self) -> bool:
        handlers = self.network.handlers if self.nesting.levels else ()
        return not self.holes.reached_from([*self._calls.starts, self._calls.idle, *handlers])

    @cached_property
    def nesting(self) -> Nesting:
        return nested_handlers(self.network, self.routes, self.start)

    def notes(self) -> Iterator[str]:
        if not self._calls.interrupts.shares_start:
            yield "Start-up code runs on the boot ROM's stack, and is not part of this depth."
        if self.depth <= (self.room.bytes or 0) < self.nesting.with_crash:
            yield (
                "A fatal error in a handler halts the system, and is not part of this depth. "
                f"Reporting it may take the handlers' stack to {exact(self.nesting.with_crash)}."
            )

    @cached_property
    def threads(self) -> tuple[Thread, ...]:
        """The fullest first."""
        found = map(self._thread, self.network.threads)
        return tuple(sorted(found, key=lambda thread: (-thread.share, thread.entry)))

    def _thread(self, thread: FoundThread) -> Thread:
        network, interrupts = self.network, self._calls.interrupts
        (root,) = self.entries("thread", [thread.entry])
        depth, counted = root.depth, [thread.entry]
        if thread.trampoline != NO_NODE:
            own = network.frames[thread.trampoline]
            depth = max(own + depth, self.routes[thread.trampoline].depth)
            counted.append(thread.trampoline)
        if interrupts.context is not None:  # handlers have a stack of their own
            depth += interrupts.pushed + interrupts.context
        elif self.nesting.levels:
            depth += self.nesting.bytes
            counted += network.handlers
        items = self._functions.snapshot.items
        return Thread(
            entry=root.name,
            name=None if thread.name is None else text_of(items[thread.name].name),
            depth=depth + self._calls.spills_below + self._calls.skipped_at_top,
            available=thread.size,
            complete=not self.holes.reached_from(counted),
            found=thread.api,
            at=None if thread.api == STATED else self._functions.made_at(thread),
            root=root,
        )

    def entries(self, kind: EntryKind, nodes: Sequence[int]) -> list[Entry]:
        """The deepest first."""
        found = (
            Entry(
                name=self._functions.names[node],
                label=self._label(node),
                kind=kind,
                depth=self.routes[node].depth,
                complete=not (unknown := self.holes.reached_from([node])),
                path=tuple(self.steps(self.routes[node])),
                unknown=tuple(hole.title for hole in unknown),
                likely_path=self._likely_path(node) if kind != "named" else (),
            )
            for node in nodes
        )
        return sorted(found, key=lambda entry: (-entry.depth, entry.name))

    def _likely_path(self, node: int) -> tuple[Step, ...]:
        network = self.network
        has_wide_guess = self._with_likely and any(
            step.rest
            and step.rest.node in network.kinds
            and network.is_guess(step.node, step.rest.node)
            and any(map(network.is_wide, network.callees[step.node]))
            for step in self.routes[node]
        )
        return tuple(self.steps(self._likely_routes[node])) if has_wide_guess else ()

    @cached_property
    def _likely_routes(self) -> dict[int, Route]:
        roots = [*self.network.roots, *self._calls.tasks]
        return Depths(self.network.without_wide_guesses(), roots).routes

    def steps(self, route: Route) -> Iterator[Step]:
        network = self.network
        via: Via = "call"
        caller = route.node
        for step in route:
            if step.node in network.kinds:
                via = "any pointer" if network.is_guess(caller, step.node) else "pointer"
                continue
            caller = step.node
            site = network.site(step.node, step.rest.node) if step.rest else None
            at = None if site is None else self._line(step.node, site)
            yield Step(network.name(step.node), self._label(step.node), step.held, via, at)
            via = "call"

    def frames(self) -> tuple[Frame, ...]:
        """The largest first."""
        network, calls, items = self.network, self._calls, self._functions.snapshot.items
        unsure = (DoubtKind.DYNAMIC, DoubtKind.NOT_UNDERSTOOD)
        doubted = {doubt.function for doubt in calls.doubts if doubt.kind in unsure}
        parts = dict(calls.locals)
        frames = (
            Frame(
                items[item].name,
                items[item].address,
                # A stated size stands only for a frame that cannot be measured.
                network.frames[node] if node in doubted else calls.frames[node],
                not network.doubts_of(node, *unsure),
                self._label(node),
                self.routes[node].depth,
                tuple(Local(each.name, each.size, each.shares) for each in parts.get(item, ())),
            )
            for item, node in self._functions.node_of_item.items()
        )
        return tuple(sorted(frames, key=lambda frame: (-frame.bytes, frame.address)))


def text_of(name: str) -> str | None:
    """What a string holds, if its name quotes that."""
    return name[1 : name.rindex('"')] if name.count('"') > 1 and name.startswith('"') else None
