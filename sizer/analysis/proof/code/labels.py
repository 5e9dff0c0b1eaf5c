"""The symbols of a linker script, and which of their changes follow from things having moved."""

from collections import defaultdict
from functools import cached_property

from sizer.analysis.proof.code.pairing import Two
from sizer.analysis.proof.code.side import Sides
from sizer.model.elf import Section
from sizer.model.sizes import align_up

_ALIGNMENTS = tuple(1 << bits for bits in range(2, 17))
_MOST_EDGES = 400  # for the search of pairs of them


def section_pairs(sides: Sides) -> list[tuple[Section, Section]]:
    """The allocated sections that have one name in both builds."""
    waiting = defaultdict(list)
    for placed in reversed(sides[1].snapshot.sections):
        waiting[placed.header.name].append(placed.header)
    headers = (placed.header for placed in sides[0].snapshot.sections)
    return [(header, waiting[header.name].pop()) for header in headers if waiting[header.name]]


class Labels:
    def __init__(self, sides: Sides) -> None:
        self.sections = section_pairs(sides)
        self.starts = {(old.address, new.address) for old, new in self.sections}
        self.ends = {(old.end, new.end) for old, new in self.sections}
        self._edges = sorted(
            (first + old.size * at_end, second + new.size * at_end)
            for old, new in self.sections
            for first, second in {(old.address, new.address), (old.load_address, new.load_address)}
            for at_end in (False, True)
        )
        base, head = sides
        self._names: tuple[dict[int, set[str]], ...] = (defaultdict(set), defaultdict(set))
        for names, side in zip(self._names, sides, strict=True):
            for label in side.loaded.labels:
                names[label.address].add(label.name)
        self._empty = {label.name for label in base.loaded.labels if label.is_object}
        self._moved = {
            address
            for name, old in base.labels.items()
            if len(old) == len(new := head.labels.get(name, ())) == 1 and old != new
            for address in (old[0], *new)
        }

    def shared(self, value: Two) -> set[str]:
        """The labels that have the first value in base and the second in head."""
        return self._names[0].get(value[0], set()) & self._names[1].get(value[1], set())

    def names_empty_object(self, value: Two) -> bool:
        """An object without a size has the address of whatever follows it."""
        return not self._empty.isdisjoint(self.shared(value))

    def has_moved_from(self, address: int) -> bool:
        """Whether a label has this value in one build only."""
        return address in self._moved and not self.shared((address, address))

    def follows_sections(self, value: Two) -> bool:
        """Whether a label changed only as the sections did, and not by a setting in the script."""
        old, new = value
        if old == new or self._is_inside_section(value) or value in self._lengths:
            return True
        return any(
            old - first == new - second
            or any((align_up(first, n), align_up(second, n)) == value for n in _ALIGNMENTS)
            for first, second in self._edges
        )

    def _is_inside_section(self, value: Two) -> bool:
        return any(
            old.address <= value[0] <= old.end and new.address <= value[1] <= new.end
            for old, new in self.sections
        )

    @cached_property
    def _lengths(self) -> set[Two]:
        """The distances between two edges, such as the size of .bss."""
        edges = self._edges[:_MOST_EDGES]
        return {(end[0] - start[0], end[1] - start[1]) for start in edges for end in edges}
