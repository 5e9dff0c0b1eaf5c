"""The functions of a snapshot's calls, by name."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from sizer.analysis.graph import GraphIndex
from sizer.analysis.labels import item_label
from sizer.analysis.places import UserLines
from sizer.analysis.selection import Names, Subject
from sizer.model.calls import Calls, FoundThread
from sizer.model.errors import SizerError
from sizer.model.names import name_pattern
from sizer.model.origin import is_users
from sizer.model.snapshot import Detail, Snapshot
from sizer.model.source import SourceLine
from sizer.model.text import did_you_mean


def require_calls(snapshot: Snapshot) -> Calls:
    """The snapshot's frames and calls, or the reason why it has none."""
    if snapshot.calls:
        return snapshot.calls
    name = snapshot.name
    if not snapshot.sections:
        raise SizerError(f"{name} is only a flash image", "The stack is read from the ELF file.")
    if snapshot.is_stripped:
        raise SizerError(
            f"{name} is stripped, so its functions cannot be told apart",
            "Keep its symbols (in Cargo, strip = false). They are not flashed.",
        )
    if Detail.FRAMES in snapshot.lacks:
        raise SizerError(
            f"{name} is a snapshot from an earlier sizer, which kept no stack frames",
            "Use its ELF file, or take the snapshot again.",
        )
    raise SizerError(
        f"the stack frames of {name} cannot be read: it is for {snapshot.target.machine}",
        "sizer reads the functions of little-endian Thumb, RISC-V and Xtensa code.",
    )


class Functions:
    """Nodes are as in `Calls`, without the choices. `groups` are the user's own."""

    def __init__(self, snapshot: Snapshot, groups: Mapping[str, Sequence[str]] | None = None):
        self.snapshot, self.calls = snapshot, require_calls(snapshot)
        self.names = [snapshot.items[item].name for item in self.calls.items]
        self.names += (outside.name for outside in self.calls.outside)
        self._groups, self._places = groups, UserLines(GraphIndex(snapshot))

    @cached_property
    def node_of_item(self) -> dict[int, int]:
        """The first node of each function, which stands for all its callers."""
        return {item: node for node, item in reversed(list(enumerate(self.calls.items)))}

    def is_outside(self, node: int) -> bool:
        return len(self.calls.items) <= node < len(self.names)

    def label(self, node: int) -> str:
        if self.is_outside(node):
            return self.names[node]
        return item_label(self.snapshot, self.calls.items[node])

    def line(self, node: int, site: int) -> str | None:
        return self._places.spelled(self.snapshot.source.line_at(self.calls.items[node], site))

    def made_at(self, thread: FoundThread) -> str | None:
        line = None if thread.record is None else self.snapshot.source.line_at(thread.record, 0)
        return self._places.spelled(line) or self.outer_line(thread.creator, thread.site)

    def outer_line(self, node: int, site: int) -> str | None:
        """Past what is inlined from headers and from libraries, as far as there is such a line."""
        source, item = self.snapshot.source, self.calls.items[node]
        runs = source.lines.runs_of(item, self.snapshot.items[item].size)
        rows = [row for row, _ in runs if source.lines.offset[row] <= site]
        calls = source.enclosing(source.lines.call[rows[-1]]) if rows else ()
        lines = filter(None, (source.line_at(item, site), *map(source.line_of_call, calls)))

        def rank(line: SourceLine) -> tuple[bool, bool]:
            return line.file.path.endswith(".h"), not is_users(line.file)

        return self._places.spelled(min(lines, key=rank, default=None))

    def own_start(self, node: int) -> str | None:
        """The line at which a function starts, if that is in the user's code."""
        if self.is_outside(node):
            return None
        return self._places.spelled(self._places.of_definition(self.calls.items[node]))

    def matching(self, pattern: str) -> list[int]:
        """For a budget: the nodes of that very name, or else those that it matches whole."""
        outside = range(len(self.calls.items), len(self.names))
        named = self._nodes(self.selector.items_named(pattern))
        if named := named + [node for node in outside if self.names[node] == pattern]:
            return named
        matches = name_pattern(pattern).match
        inside = self._nodes(span.item for span in self.selector.select(Subject.ANY, pattern))
        return inside + [node for node in outside if matches(self.names[node])]

    def typed(self, name: str) -> list[int]:
        """For the command line, which also takes a part of a name."""
        found = Names(self.snapshot, is_sure=True).find(name)
        if found.matched != "inlined" and (nodes := self._nodes(span.item for span in found.spans)):
            return nodes
        holder = self.snapshot.items[found.spans[0].item].name
        if found.matched == "inlined":
            raise SizerError(
                f"{name} is inlined, so it has no frame of its own",
                f"Its locals are in the frame of its host, such as {holder}.",
            )
        raise SizerError(f"{holder} is data, and an entry must be a function")

    def missing(self, key: str, pattern: str) -> SizerError:
        return SizerError(
            f'{key} names "{pattern}", and {self.snapshot.name} has no such function',
            did_you_mean(pattern, set(self.names)).strip()
            or "It is not linked, or it was inlined. `sizer stack --top 0` lists the functions.",
        )

    def _nodes(self, items: Iterable[int]) -> list[int]:
        return sorted(self.node_of_item[item] for item in self.node_of_item.keys() & items)

    @cached_property
    def selector(self) -> Names:
        """Without DWARF, by which a crate would also have the hosts of its inlined code."""
        has_map = "map" in self.snapshot.spans
        is_sure = "dwarf" in self.snapshot.basis
        return Names(self.snapshot, "map" if has_map else "plain", self._groups, is_sure)
