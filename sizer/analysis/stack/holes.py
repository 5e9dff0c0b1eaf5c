"""What the depths leave out, and the budget lines that would close each hole."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable

from sizer.analysis.stack.bounded import bounds_within
from sizer.analysis.stack.depths import Depths
from sizer.analysis.stack.known_paths import USUAL_NESTING
from sizer.analysis.stack.network import BROAD, Network
from sizer.model.calls import ChoiceKind, Doubt, DoubtKind
from sizer.model.cycles import components, depth_first
from sizer.model.stack import FORMATTING, POINTERS, ROM, Hole

_EXAMPLE_COST = 512


class Holes:
    """The holes that the nodes of some depths reach."""

    def __init__(self, network: Network, depths: Depths) -> None:
        self._network = network
        self._found: dict[str, Hole] = {}  # by title
        self._at: dict[int, list[str]] = defaultdict(list)  # the titles of each node's own
        reached = depths.routes.keys()
        for members in depths.open_cycles:
            self._add_cycle(members)
        unknown = network.choices(ChoiceKind.UNKNOWN)
        for node in sorted(reached):
            for doubt in network.doubts.get(node, ()):
                self._add(self._doubt(doubt), [node])
            for choice in unknown.intersection(network.callees[node]) if unknown else ():
                self._add(self._unknown_call(node, choice), [node])
        if rom := sorted(network.without_cost & reached):
            self._add(self._rom(rom), rom)
        if signs := network.signs_of_missing_handlers:
            self._add(_installed_handlers(signs), network.functions.calls.starts)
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
            self._add(self._pointer_cycle(callers), members)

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
            lines=(_line("recursion", POINTERS, "3"),),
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
            at=network.functions.line(doubt.function, doubt.site),
            lines=(_line("frame", name, str(network.frames[doubt.function] + _EXAMPLE_COST)),),
            meaning="the most that its own frame takes",
        )

    def _unknown_call(self, node: int, choice: int) -> Hole:
        name = self._network.name(node)
        return Hole(
            kind="pointer",
            title=f"a call that cannot be resolved in {name}",
            functions=(name,),
            at=self._network.functions.line(node, self._network.site(node, choice) or 0),
            lines=(_line("calls", name, "[]"),),
            meaning="the functions that it can call through pointers",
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


def _installed_handlers(signs: tuple[str, ...]) -> Hole:
    return Hole(
        kind="interrupts",
        title="interrupt handlers that may be installed at run time",
        functions=signs,
        lines=('stack.interrupts = ["on_uart"]',),
        meaning="all such handlers, also those of an SDK; [] if there are none",
    )


def _line(table: str, name: str, value: str) -> str:
    key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)
    return f"stack.{table}.{key} = {value}"
