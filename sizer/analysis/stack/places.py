"""What a word of `never_reach` stands for: a section, a region, or a name."""

from dataclasses import dataclass, field

from sizer.analysis.selection import Names, Subject
from sizer.analysis.stack.network import Network
from sizer.model.names import name_pattern
from sizer.model.snapshot import Kind, Medium, Snapshot, Span
from sizer.model.stack import INTERRUPTS, ROM

_MEDIA = {"flash": Medium.FLASH, "ram": Medium.RAM}


@dataclass
class Place:
    items: set[int] = field(default_factory=set)
    outside: set[int] = field(default_factory=set)  # nodes
    inlined: set[int] = field(default_factory=set)  # indexes into SourceMap.functions
    hosts: set[int] = field(default_factory=set)  # the items that hold such inlined code
    exists: bool = False  # a region does even if nothing lies in it

    def add(self, other: "Place") -> None:
        self.items |= other.items
        self.outside |= other.outside
        self.inlined |= other.inlined
        self.hosts |= other.hosts


class Places:
    def __init__(self, network: Network, names: Names) -> None:
        self._network, self._names = network, names
        self._snapshot: Snapshot = names.snapshot

    def find(self, word: str) -> Place:
        snapshot, functions = self._snapshot, self._network.functions
        matches = name_pattern(word).match
        # A pattern such as "*_isr" means functions, unless it starts as a section's name does.
        sections = {
            n
            for n, placed in enumerate(snapshot.sections)
            if placed.header.name == word or (word.startswith(".") and matches(placed.header.name))
        }
        if sections:
            return Place(self._in_sections(sections), exists=True)
        if region := self._region(word):
            return region
        if word.lower() in _MEDIA:
            medium = _MEDIA[word.lower()]
            sections = {n for n, placed in enumerate(snapshot.sections) if placed.medium is medium}
            return Place(self._in_sections(sections), exists=True)
        if word == ROM:
            return Place(outside=set(self._outside()), exists=True)
        if word == INTERRUPTS:
            items = {
                functions.calls.items[node]
                for node in self._network.handlers
                if not functions.is_outside(node)
            }
            return Place(items, exists=bool(items))
        return self._named(word)

    def known(self) -> set[str]:
        """The sections and regions."""
        sections = {placed.header.name for placed in self._snapshot.sections}
        return sections | {window.name for window in self._snapshot.ledger.windows}

    def _outside(self) -> range:
        calls = self._network.functions.calls
        return range(len(calls.items), calls.first_choice)

    def _in_sections(self, sections: set[int]) -> set[int]:
        items = enumerate(self._snapshot.items)
        return {n for n, item in items if item.section in sections and item.kind != Kind.PADDING}

    def _region(self, word: str) -> Place | None:
        ledger, calls = self._snapshot.ledger, self._network.functions.calls
        regions = [
            region
            for region in (*ledger.regions, *ledger.windows)
            if word in (region.name, *region.aliases)
        ] or [each for each in ledger.windows if each.name.lower() == word.lower() not in _MEDIA]

        def holds(address: int) -> bool:
            return any(region.start <= address < region.end for region in regions)

        if not regions:
            return None
        items = enumerate(self._snapshot.items)
        outside = zip(self._outside(), calls.outside, strict=True)
        return Place(
            items={n for n, item in items if holds(item.address) and item.kind != Kind.PADDING},
            outside={node for node, code in outside if holds(code.address)},
            exists=True,
        )

    def _named(self, word: str) -> Place:
        functions, names = self._network.functions, self._names
        whole = _items(functions.selector.select(Subject.ANY, word))
        hosts = _items(names.select(Subject.ANY, word)) | _items(names.inlined(word))
        matches = name_pattern(word).match
        outside = {node for node in self._outside() if matches(functions.names[node])}
        inlined = names.inlined_functions(word) | {
            n
            for n, function in enumerate(self._snapshot.source.functions)
            if function.crate == word
        }
        # A C file's functions have their library from DWARF alone.
        owned = {span.item for span in names.select(Subject.ANY, word) if self._fills(span)}
        whole |= owned
        return Place(whole, outside, inlined, hosts - whole, bool(whole or hosts or outside))

    def _fills(self, span: Span) -> bool:
        return span.size == self._snapshot.items[span.item].size


def _items(spans: list[Span]) -> set[int]:
    return {span.item for span in spans}
