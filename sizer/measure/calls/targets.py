"""The nodes that each call through a register can lead to."""

from collections import defaultdict
from collections.abc import Container, Hashable

from sizer.measure.calls.candidates import ANY_SLOT, Candidates, Classifier
from sizer.measure.calls.listing import Links
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.nodes import Nodes
from sizer.measure.calls.polls import find_polls
from sizer.measure.calls.switches import stays_inside
from sizer.measure.calls.taken import Taken
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Values, number
from sizer.model.calls import ChoiceKind, Passed
from sizer.model.names import FMT_WRITE


class Targets:
    """`callees` are the functions that each calls directly. `entered` is as in `Classifier`."""

    def __init__(
        self,
        machine: Machine,
        tracer: Tracer,
        nodes: Nodes,
        taken: Taken,
        callees: Links,
        entered: set[int],
    ) -> None:
        self._machine, self._tracer, self._nodes, self._taken = machine, tracer, nodes, taken
        self._callees, self._writers = callees, taken.writers
        self._classifier = Classifier(machine, tracer, nodes, taken, entered)
        plain = taken.plain - taken.tasks
        self._plain = {
            True: plain,
            False: plain - taken.formatters,
        }  # by whether it has a Formatter
        self._choices: dict[Hashable, tuple[int, ...]] = {}  # by the arguments of `_find_choices`
        self.passed: list[Passed] = []  # filled by `of`

    def of(self, rows: list[int]) -> dict[int, tuple[int, ...]]:
        machine, taken = self._machine, self._taken
        values = {row: self._tracer.destination(row) for row in rows}
        polls = find_polls(machine, self._tracer, values) if taken.tasks else {}
        calls: dict[int, dict[int, Candidates]] = defaultdict(dict)  # by function and row
        for row, each in values.items():
            if not (polls.get(row) or stays_inside(machine, row, each)):
                function = machine.listing.function_at(row)
                calls[function][row] = self._classifier.candidates(function, each)
        formatting = self._with_formatter(calls)
        found: dict[int, tuple[int, ...]] = dict.fromkeys(rows, ())
        for function, own in calls.items():
            for row, candidates in own.items():
                found[row] = self._nodes_of(values[row], candidates, function in formatting)
            if all(each.is_all_known and len(each.known) > 1 for each in own.values()):
                self._add_passed(function, frozenset().union(*(values[row] for row in own)))
        for row in polls:
            found[row] += (self._nodes.choice(ChoiceKind.TASKS, taken.tasks),)
        return found

    def _add_passed(self, helper: int, values: Values) -> None:
        targets = self._classifier.by_caller(helper, values)
        if len(set(map(frozenset, targets.values()))) > 1:
            self.passed += (Passed(helper, n, sorted(each)) for n, each in sorted(targets.items()))

    def _with_formatter(self, calls: dict[int, dict[int, Candidates]]) -> set[int]:
        """The functions that can have a Formatter, and so can call a `fmt` method.

        It goes to no writer, into no panic and to no C function.
        """
        machine, taken, names = self._machine, self._taken, self._machine.program.names
        if FMT_WRITE not in names:  # it makes the first one, and may be inlined anywhere
            return set(range(len(names)))
        found = {*taken.formatters, names.index(FMT_WRITE)}
        pending = list(found)
        while pending:
            function = pending.pop()
            callees = set(self._callees.of(function))
            for each in calls.get(function, {}).values():
                callees |= each.known | _in_slots(taken.slots, each.slots)
                callees |= taken.plain if each.any_taken else set()
            for callee in callees - found - self._writers - taken.tasks - taken.futures:
                is_rust = callee < len(names) and machine.extents[callee].name.role != "symbol"
                if is_rust and machine.listing.may_return[callee]:
                    found.add(callee)
                    pending.append(callee)
        return found

    def _nodes_of(self, values: Values, found: Candidates, has_formatter: bool) -> tuple[int, ...]:
        if len(found.known) == 1 and values == {number(next(iter(values)).offset)}:
            return tuple(found.known)
        facts = (
            frozenset(found.known),
            frozenset(
                each for each in found.slots if each in self._taken.slots or each == ANY_SLOT
            ),
            frozenset(found.writer_slots),
            found.any_taken,
            found.unknown,
            has_formatter,
        )
        if facts not in self._choices:
            self._choices[facts] = self._find_choices(*facts)
        return self._choices[facts]

    def _find_choices(
        self,
        known: frozenset[int],
        slots: frozenset[int],
        writer_slots: frozenset[int],
        any_taken: bool,
        unknown: bool,
        has_formatter: bool,
    ) -> tuple[int, ...]:
        taken = self._taken
        methods = _in_slots(taken.slots, slots) - (
            frozenset() if has_formatter else taken.formatters
        )
        plain = self._plain[has_formatter] if any_taken else frozenset()
        known |= _in_slots(taken.writer_slots, writer_slots)
        everything = known | methods | plain
        formatters = everything & taken.formatters
        writers = everything & self._writers - formatters
        rest = everything - formatters - writers
        choices = {
            ChoiceKind.FORMATTERS: formatters,
            ChoiceKind.WRITERS: writers,
            ChoiceKind.KNOWN: rest & known,
            ChoiceKind.SLOT: rest & methods,
            ChoiceKind.TAKEN: rest & plain,
        }
        nodes = [self._nodes.choice(kind, members) for kind, members in choices.items() if members]
        if unknown or ((any_taken or writer_slots) and not everything):
            nodes.append(self._nodes.choice(ChoiceKind.UNKNOWN, ()))
        return tuple(nodes)


def _in_slots(slots: dict[int, set[int]], offsets: Container[int]) -> frozenset[int]:
    chosen = (each for offset, each in slots.items() if offset in offsets or ANY_SLOT in offsets)
    return frozenset().union(*chosen)
