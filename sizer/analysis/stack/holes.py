"""What the depths leave out, and the budget lines that would close each hole."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sizer.analysis.stack.depths import Depths
from sizer.analysis.stack.known_paths import USUAL_NESTING
from sizer.analysis.stack.network import BROAD, STATED, Network
from sizer.analysis.stack.routes import bounds_within
from sizer.model.calls import ChoiceKind, Doubt, DoubtKind
from sizer.model.cycles import components, depth_first, reachable
from sizer.model.graph import NO_TARGET
from sizer.model.stack import FORMATTING, POINTERS, ROM, Hole, HoleKind

_EXAMPLE_COST, _EXAMPLE_POINTERS = 512, 3
_LARGEST_SEARCHED = 200  # of the cycles in which one function is looked for that closes them
_CANDIDATES = 8  # of one call, that are named


class Holes:
    """The holes that the nodes of some depths reach."""

    def __init__(self, network: Network, depths: Depths) -> None:
        self._network = network
        self._found: dict[str, Hole] = {}  # by title
        self._at: dict[int, list[str]] = defaultdict(list)  # the titles of each node's own
        reached = self._running = depths.routes.keys()
        for members in depths.open_cycles:
            self._add_cycle(members)
        unknown = network.choices(ChoiceKind.UNKNOWN)
        for node in sorted(reached):
            for doubt in network.doubts_of(node, DoubtKind.DYNAMIC, DoubtKind.NOT_UNDERSTOOD):
                self._add(self._doubt(doubt), [node])
            for choice in unknown.intersection(network.callees[node]) if unknown else ():
                self._add(self._unknown_call(node, choice), [node])
        if rom := sorted(network.without_cost & reached):
            self._add(self._rom(rom), rom)
        for hole in holes_of_program(network):
            callers = network.left_out if hole.kind == "uncalled" else ()
            self._add(hole, [*network.functions.calls.starts, *callers])
        self._found = dict(sorted(self._found.items()))
        self._reached = self._spread(depths)

    def reached_from(self, nodes: Iterable[int]) -> tuple[Hole, ...]:
        bits = 0
        for node in nodes:
            bits |= self._reached.get(node, 0)
        return tuple(hole for n, hole in enumerate(self._found.values()) if bits >> n & 1)

    def _spread(self, depths: Depths) -> dict[int, int]:
        """For each node, a bit for each hole that it reaches."""
        bit = {title: 1 << n for n, title in enumerate(self._found)}
        reached: dict[int, int] = {}
        for members in depths.components if bit else ():
            bits = 0
            for node in members:
                for title in self._at.get(node, ()):
                    bits |= bit[title]
                for callee in self._network.callees[node]:
                    bits |= reached.get(callee, 0)
            reached |= dict.fromkeys(members, bits)
        return reached

    def _add(self, hole: Hole, nodes: Iterable[int]) -> None:
        self._found.setdefault(hole.title, hole)
        for node in nodes:
            self._at[node].append(hole.title)

    def _add_cycle(self, members: list[int]) -> None:
        """Take the shortest lines first: what is left then is the recursion that somebody wrote."""
        network = self._network
        left = set(members).difference(*(bound.nodes for bound in bounds_within(network, members)))
        formatting = network.choices(ChoiceKind.FORMATTERS, ChoiceKind.WRITERS)
        formatting |= set(network.panic_reporters())
        if any(formatting.intersection(cycle) for cycle in self._cycles(left)):
            self._add(_FORMATTING, members)
            left -= formatting
        broad = network.choices(*BROAD, ChoiceKind.TASKS)
        for cycle in self._cycles(left - broad):
            heads = self._heads(cycle)
            self._add(self._recursion(heads), members)
            left -= set(heads)
        for cycle in self._cycles(left):
            pointers = broad.intersection(cycle)
            callers = [node for node in cycle if pointers.intersection(network.callees[node])]
            # A bound on pointers that is less than one round would cut real paths short.
            is_long = len(pointers) > _EXAMPLE_POINTERS and len(cycle) <= _LARGEST_SEARCHED
            head = self._on_every_round(cycle) if is_long else None
            hole = self._pointer_cycle(callers) if head is None else self._recursion([head])
            self._add(hole, members)

    def _on_every_round(self, cycle: list[int]) -> int | None:
        """A function without which no cycle is left, and if possible one that enters it."""
        network, inside = self._network, set(cycle)
        entered = {n for caller in self._running - inside for n in network.callees[caller]}
        functions = inside - network.kinds.keys()
        for node in sorted(functions, key=lambda n: (n not in entered, network.name(n))):
            if not self._cycles({n for n in inside if network.name(n) != network.name(node)}):
                return node
        return None

    def _cycles(self, nodes: set[int]) -> list[list[int]]:
        callees: list[list[int]] = [[]] * len(self._network.callees)
        for node in nodes:
            callees[node] = [callee for callee in self._network.callees[node] if callee in nodes]
        found = components(callees, sorted(nodes))
        return [each for each in found if len(each) > 1 or each[0] in callees[each[0]]]

    def _heads(self, cycle: list[int]) -> list[int]:
        """Functions without which no cycle is left. The most called come first."""
        network, callers = self._network, dict.fromkeys(cycle, 0)
        for node in cycle:
            for callee in callers.keys() & network.callees[node]:
                callers[callee] += 1
        starts = sorted(cycle, key=lambda n: (n in network.kinds, -callers[n], network.name(n)))
        search = depth_first(lambda n: sorted(network.callees[n], key=network.name), starts)
        heads = (caller if head in network.kinds else head for caller, head in search.back_edges)
        return sorted(set(heads), key=network.name)

    def _names(self, nodes: Iterable[int]) -> tuple[str, ...]:
        return tuple(sorted(set(map(self._network.name, nodes))))

    def _recursion(self, heads: list[int]) -> Hole:
        names = self._names(heads)
        return Hole(
            kind="recursion",
            title=f"recursion through {names[0]}",
            functions=names,
            lines=tuple(_line("recursion", name, "4") for name in names),
            meaning="how many times that function can be on the stack at once",
        )

    def _pointer_cycle(self, callers: list[int]) -> Hole:
        return Hole(
            kind="recursion",
            title="calls through pointers that may lead back to their callers",
            functions=self._names(callers),
            lines=(_line("recursion", POINTERS, str(_EXAMPLE_POINTERS)),),
            meaning="how many such calls can be on the stack at once; or give each caller's "
            "targets in stack.calls",
        )

    def _doubt(self, doubt: Doubt) -> Hole:
        network, is_dynamic = self._network, doubt.kind is DoubtKind.DYNAMIC
        name = network.name(doubt.function)
        what = "a frame sized at run time" if is_dynamic else "code that is not understood"
        return Hole(
            kind="alloca" if is_dynamic else "code",
            title=f"{what} in {name}",
            functions=(name,),
            at=network.functions.outer_line(doubt.function, doubt.site),
            lines=(_line("frame", name, str(network.frames[doubt.function] + _EXAMPLE_COST)),),
            meaning="the most that its own frame takes",
        )

    def _unknown_call(self, node: int, choice: int) -> Hole:
        network, name = self._network, self._network.name(node)
        broad = (each for each in network.callees[node] if network.kinds.get(each) in BROAD)
        names = self._names(member for each in broad for member in network.callees[each])
        more = f" and {len(names) - _CANDIDATES:,} more" if len(names) > _CANDIDATES else ""
        among = f", perhaps among {', '.join(names[:_CANDIDATES])}{more}" if names else ""
        return Hole(
            kind="pointer",
            title=f"a call that cannot be resolved in {name}",
            functions=(name,),
            at=self._network.functions.line(node, self._network.site(node, choice) or 0),
            lines=(_line("calls", name, "[]"),),
            meaning=f"the functions that it can call through pointers{among}",
        )

    def _rom(self, nodes: list[int]) -> Hole:
        return Hole(
            kind="rom",
            title="calls into ROM, or other code outside the file",
            functions=self._names(nodes),
            lines=(_line("cost", ROM, str(_EXAMPLE_COST)),),
            meaning="the most stack that any of them takes",
        )


_FORMATTING = Hole(
    kind="recursion",
    title="recursion in formatting",
    functions=(),
    lines=(f"stack.recursion.{FORMATTING} = {USUAL_NESTING}",),
    meaning="how deep formatted values nest, and that reporting a panic does not panic",
)


def holes_of_program(network: Network) -> Iterator[Hole]:
    """What may run that is not counted at all, and the stacks that may not be checked."""
    functions, settings, calls = network.functions, network.settings, network.functions.calls
    if calls.escaped is None:
        yield Hole(
            kind="code",
            title="what the earlier sizer that took this snapshot did not look for",
            functions=(),
            lines=(),
            meaning="no line closes this; use the ELF file, or take the snapshot again",
        )
        return
    running = _reached(network, network.roots)

    def hole_at(doubts: list[Doubt], kind: HoleKind, title: str, line: str, meaning: str) -> Hole:
        names = tuple(dict.fromkeys(network.name(each.function) for each in doubts))
        at = functions.outer_line(doubts[0].function, doubts[0].site) if doubts else None
        return Hole(kind=kind, title=title, functions=names, at=at, lines=(line,), meaning=meaning)

    def doubts(kind: DoubtKind, nodes: set[int] = running) -> list[Doubt]:
        return [
            each
            for node in sorted(network.doubts.keys() & nodes)
            for each in network.doubts_of(node, kind)
        ]

    if settings.interrupts is None and settings.nesting != 0:
        installing, lacks_table = doubts(DoubtKind.HANDLERS), calls.interrupts.lacks_table
        if installing or lacks_table:
            what = (
                "that may be installed at run time"
                if installing
                else "of a vector table that was not found"
            )
            meaning = "all such handlers, also those of an SDK; [] if there are none"
            line = 'stack.interrupts = ["on_uart"]'
            yield hole_at(installing, "interrupts", f"interrupt handlers {what}", line, meaning)
    if settings.nesting is None and (
        found := doubts(DoubtKind.UNMASKS, _reached(network, network.handlers))
    ):
        meaning = "how many handlers can be active at once, which is how many priorities they have"
        yield hole_at(
            found,
            "interrupts",
            "handlers that let interrupts in again",
            "stack.nesting = 3",
            meaning,
        )

    example = _line("threads", "NAME", "2048")
    stated = sum(each.api == STATED for each in network.threads)
    if settings.threads is None and (found := doubts(DoubtKind.NEW_STACK)):
        meaning = "each function that gets a stack of its own; if none does, stack.threads = {}"
        yield hole_at(found, "threads", "a switch to another stack", example, meaning)
    if len(found := doubts(DoubtKind.THREAD)) > stated:
        for doubt in found:
            title = f"a thread whose entry is not known, made in {network.name(doubt.function)}"
            yield hole_at(
                [doubt], "threads", title, example, "its entry, and the size of its stack"
            )
    for thread in network.threads:
        if thread.size is None:
            name = network.name(thread.entry)
            doubt = Doubt(thread.creator, DoubtKind.THREAD, thread.site)
            hole = hole_at(
                [doubt],
                "threads",
                f"the size of the stack of {name}",
                _line("threads", name, "2048"),
                "in bytes",
            )
            yield replace(hole, functions=(name,))

    left_out = (each for caller, each in network.left_out.items() if caller in running)
    if nodes := _uncalled(network, running).union(*left_out):
        yield uncalled_hole(network, nodes)


def uncalled_hole(network: Network, nodes: Iterable[int]) -> Hole:
    """A line of stack.calls would else hide each function that is given to its caller later."""
    names = tuple(sorted(set(map(network.name, nodes))))
    reason = "stack.calls leaves out" if network.left_out else "nothing is known to call"
    return Hole(
        kind="uncalled",
        title=f"functions whose address is taken, and that {reason}",
        functions=names,
        lines=(f"stack.uncalled = {json.dumps(names, ensure_ascii=False)}",),
        meaning="that they run only where sizer counts them; put any other in stack.calls, "
        "interrupts or threads",
    )


def _uncalled(network: Network, running: set[int]) -> set[int]:
    """The functions that do not run, although code that runs or data that it reaches has them."""
    calls, snapshot = network.functions.calls, network.functions.snapshot
    counted = {calls.items[node] for node in running | network.uncalled if node < len(calls.items)}
    held = [
        (node, taker) for node, taker in calls.escaped or () if calls.items[node] not in counted
    ]
    if not held:
        return set()
    graph, is_code = snapshot.graph, network.functions.node_of_item.__contains__
    live = {calls.items[node] for node in running if node < len(calls.items)}
    live.update(root.item for root in graph.roots if not is_code(root.item))
    pending = list(live)
    while pending:
        targets = {graph.targets[row] for row in graph.rows_from(pending.pop())} - live
        data = [item for item in targets if item != NO_TARGET and not is_code(item)]
        live.update(data)
        pending += data
    return {node for node, taker in held if taker in live}


def _reached(network: Network, roots: Iterable[int]) -> set[int]:
    return set(reachable(roots, network.all_callees.__getitem__))


def _line(table: str, name: str, value: str) -> str:
    key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)
    return f"stack.{table}.{key} = {value}"
