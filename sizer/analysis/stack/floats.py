"""Whether printing a float can lead to printing another.

Its frame is by far the largest in core::fmt. Its code can panic, and a panic handler prints, so the
calls alone would count that frame twice. But core::fmt::write runs a `fmt` method only for a
`format_args!` that names it, and that lives no longer than the function that makes it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from sizer.analysis.stack.functions import Functions
from sizer.model.calls import ChoiceKind
from sizer.model.graph import ReferenceKind
from sizer.model.names import FMT_WRITE
from sizer.model.snapshot import OUTLINED

_FLOAT = re.compile(r"(?:<f\d+ as core::fmt::\w+|core::fmt::float::<impl [\w:]+ for f\d+)>::fmt$")
_IN_CORE = re.compile(r"<?core::|<f\d+ as core::")
# These panic with a message or a value that their caller hands them.
_TAKES_MESSAGE = re.compile(
    r"core::(?:panicking::(?:panic_\w*(?:fmt|display)|assert_\w*failed)|result::unwrap_failed)"
    r"|(?:__rustc::)?rust_begin_unwind"
)
# These put a method's address in the `format_args!` of their caller.
_LOADS_FOR_CALLER = re.compile(rf"{re.escape(OUTLINED)}|<?core::fmt::rt::")


def floats_printed_once(
    functions: Functions, callees: Sequence[Sequence[int]], kinds: Mapping[int, ChoiceKind]
) -> frozenset[int]:
    """The `fmt` methods of floats under which no such method can run."""
    floats = {node for node, name in enumerate(functions.names) if _FLOAT.match(name)}
    if not floats or FMT_WRITE not in functions.names:
        return frozenset()
    search = _Search(functions, callees, kinds)
    unknown = {node for node, kind in kinds.items() if kind is ChoiceKind.UNKNOWN}
    return frozenset(
        node
        for node in floats
        if search.prints_only_own_panics(node) and search.below(node).isdisjoint(floats | unknown)
    )


class _Search:
    def __init__(
        self,
        functions: Functions,
        callees: Sequence[Sequence[int]],
        kinds: Mapping[int, ChoiceKind],
    ) -> None:
        self._names, self._callees, self._kinds = functions.names, callees, kinds
        self._makers = _makers(functions)

    def prints_only_own_panics(self, start: int) -> bool:
        """Otherwise a writer could print a `format_args!` that it was given earlier."""
        seen, pending = {start}, [start]
        while pending:
            node = pending.pop()
            if self._kinds.get(node) is ChoiceKind.FORMATTERS:
                return False
            for callee in self._callees[node]:
                if _TAKES_MESSAGE.match(self._name(callee)):
                    if not _IN_CORE.match(self._name(node)):
                        return False
                elif callee not in seen:
                    seen.add(callee)
                    pending.append(callee)
        return True

    def below(self, start: int) -> set[int]:
        """What can run while `start` is on the stack."""
        found: set[int] = set()
        waiting: set[int] = set()  # methods that run only if one of their makers does
        pending = list(self._callees[start])
        while pending:
            node = pending.pop()
            if node not in found:
                found.add(node)
                is_write = self._name(node) == FMT_WRITE
                for callee in self._callees[node]:
                    if is_write and self._kinds.get(callee) is ChoiceKind.FORMATTERS:
                        waiting.update(self._callees[callee])
                    else:
                        pending.append(callee)
            if not pending:
                running = found | {start}
                pending = [each for each in waiting - found if self._is_named(each, running)]
        return found

    def _is_named(self, method: int, running: set[int]) -> bool:
        makers = self._makers.get(method)
        return not makers or None in makers or not running.isdisjoint(makers)

    def _name(self, node: int) -> str:
        return "" if node in self._kinds else self._names[node]


def _makers(functions: Functions) -> dict[int, set[int | None]]:
    """For each function, those that take its address. None stands for data."""
    graph, node_of = functions.snapshot.graph, functions.node_of_item
    helpers = {n for n, name in enumerate(functions.names) if _LOADS_FOR_CALLER.match(name)}
    makers: dict[int, set[int | None]] = defaultdict(set)
    for source, target, kind in zip(graph.sources, graph.targets, graph.kinds, strict=True):
        node = node_of.get(target)
        is_taken = kind in (ReferenceKind.ADDRESS, ReferenceKind.POINTER)
        if node is not None and (is_taken or node in helpers):
            makers[node].add(node_of.get(source))
    for found in makers.values():
        followed: set[int] = set()
        while new := helpers.intersection(found) - followed:
            followed |= new
            found.update(*(makers.get(helper) or {None} for helper in new))
    return makers
