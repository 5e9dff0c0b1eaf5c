"""Decide whether the two values of an operand mean the same: one place, or one number.

A value does not say which it is, and a pointer need not mean what lies at its address. The end of
an array has the address of the next variable, `_sdata` that of the first, and a compiler makes
`table - 4` of `table[i - 1]`. When the neighbours change, such a pointer seems to point at
something else. So does one that was edited. Each reading therefore needs evidence, and without any
the operand is undecided.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property

from sizer.analysis.proof.matches import CodePairing, Match, Mismatch, Operand, Two
from sizer.analysis.proof.side import MAX_BIAS, Side, Sides
from sizer.arch.listing import Role
from sizer.arch.usage import Use
from sizer.model.arrays import grouped
from sizer.model.contents import LOW_MEMORY
from sizer.model.elf import Section
from sizer.model.graph import RootKind
from sizer.model.results import Difference
from sizer.model.sizes import align_up

_ALIGNMENTS = tuple(1 << bits for bits in range(2, 17))
_MAX_EDGES = 400  # for the search of pairs of them


def section_pairs(sides: Sides) -> list[tuple[Section, Section]]:
    """The allocated sections that have one name in both builds."""
    old, new = ([placed.header for placed in side.snapshot.sections] for side in sides)
    waiting = grouped(reversed(new), lambda header: header.name)
    return [(header, waiting[header.name].pop()) for header in old if waiting[header.name]]


class LinkerSymbols:
    """The symbols of a linker script, and which of their changes follow from a move."""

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
        edges = self._edges[:_MAX_EDGES]
        return {(end[0] - start[0], end[1] - start[1]) for start in edges for end in edges}


class Bounds:
    """The pointers that mean something other than what lies at their address."""

    def __init__(
        self, pairing: CodePairing, labels: LinkerSymbols, use_of: Callable[[Operand], Use]
    ) -> None:
        self._pairing, self._sides = pairing, pairing.sides
        self._labels, self._use_of = labels, use_of

    def is_label(self, operand: Operand) -> bool:
        """Whether it means a symbol of the linker script, which moved with the sections."""
        value, labels, use = operand.value, self._labels, self._use_of(operand)
        if not labels.shared(value) or not labels.follows_sections(value):
            return False
        if not self._is_at_object(value):
            return True
        if use.accessed and not (use.is_stepped or use.is_compared):
            return False
        # Code that means a bound holds the other bound too.
        others = {each.value for each in operand.owner.operands if labels.shared(each.value)}
        others = {other for other in others if other[0] not in (0, value[0])}
        has_end = any(v in labels.ends or not self._is_at_object(v) for v in (value, *others))
        return labels.names_empty_object(value) or bool(others and (has_end or use.is_compared))

    def _is_at_object(self, value: Two) -> bool:
        return any(map(Side.object_at, self._sides, value))

    def is_in_reserve(self, value: Two) -> bool:
        """A stack or a heap holds no items, so a place in it counts from one of its ends."""
        return not self._is_at_object(value) and any(
            old.address <= value[0] <= old.end
            and value[1] - value[0] in (new.address - old.address, new.end - old.end)
            for old, new in self._labels.sections
        )

    def is_beside_its_data(self, operand: Operand) -> bool:
        return any(self._is_meant(data, operand) for data in self._neighbours(operand.value))

    def may_be_a_bound(self, operand: Operand) -> bool:
        """Whether it is the end of some data, or a loop may step from it into some."""
        use = self._use_of(operand)
        is_unclear = use.is_stepped or not all(map(Side.starts_object, self._sides, operand.value))
        return not use.accessed and any(
            use.is_stepped or operand.value == data.end
            for data in self._neighbours(operand.value)
            if is_unclear or self._siblings(data, operand)
        )

    def _neighbours(self, value: Two) -> list[Match]:
        """The data from which both values are equally far."""
        near = self._sides[0].items_in(value[0] - MAX_BIAS, value[0] + MAX_BIAS)
        matches = (match for index in near for match in self._pairing.covering(0, index))
        return [m for m in matches if not m.is_code and m.shift == value[1] - value[0]]

    def _is_meant(self, data: Match, operand: Operand) -> bool:
        use, value = self._use_of(operand), operand.value[0]
        inside = range(data.start[0] - value, data.end[0] - value)
        if reached := use.accessed or use.indexed:
            if all(offset in inside for offset in reached):
                return True
            if use.accessed:
                return False
        siblings = self._siblings(data, operand)
        walks = any(self._use_of(each).is_stepped for each in siblings)
        if use.is_compared and (walks or any(offset in inside for offset in use.derived)):
            return True

        is_end = operand.value == data.end
        if is_end and (use.is_stack_top or self._is_first_vector(operand)):
            return True
        # Where nothing lies in either build, the values can mean nothing else.
        return (is_end or use.is_stepped) and not self._is_at_object(operand.value)

    def _is_first_vector(self, operand: Operand) -> bool:
        """A Cortex-M loads its stack pointer from there."""
        base = self._sides[0]
        roots = base.snapshot.graph.roots
        tables = (base.items[root.item] for root in roots if root.kind is RootKind.VECTOR_TABLE)
        is_first = any(table.address == operand.site[0] for table in tables)
        return is_first and bool(base.architecture.code_bit)

    def _siblings(self, data: Match, operand: Operand) -> list[Operand]:
        """The other pointers of the same function or table into this data, or to its end."""
        return [
            each
            for each in operand.owner.operands
            if each.value != operand.value and (data.maps(each.value) or each.value == data.end)
        ]

    @cached_property
    def pointed_at(self) -> set[Match | None]:
        """What some operand leads to. The linker kept the rest for another reason."""
        operands = (operand for match in self._pairing.matches for operand in match.operands)
        found = {self._pairing.match_of(operand.value) for operand in operands}
        roots = self._sides[0].snapshot.graph.roots
        vectors = (root.item for root in roots if root.kind is RootKind.VECTOR_TABLE)
        return found.union(*(self._pairing.covering(0, table) for table in vectors))


class OperandJudge:
    def __init__(self, pairing: CodePairing, labels: LinkerSymbols) -> None:
        self._pairing, self._labels, self._sides = pairing, labels, pairing.sides
        self._use_at = cache(pairing.sides[1].steps.use_of)
        self._is_relocated = all(side.loaded.relocated for side in self._sides)
        self.bounds = Bounds(pairing, labels, self._use_of)

    def _use_of(self, operand: Operand) -> Use:
        return Use(accessed={0}) if operand.is_access else self._use_at(operand.step)

    def mismatch_of(self, operand: Operand) -> Mismatch | None:
        if match := self._pairing.match_of(operand.value):
            doubt = self._doubt_about_number(operand, match)
            return doubt or self._doubt_about_reach(operand, match)
        if operand.role is Role.RUNS_ON:
            return self._undecided(operand, "it may run on into {} in base and {} in head")
        if self._is_same_number(operand):
            return None
        if operand.role is Role.JUMP:
            return self._mismatch("content", operand, "it leads to {} in base and to {} in head")
        bounds = self.bounds
        if bounds.is_label(operand) or bounds.is_in_reserve(operand.value):
            return None
        if self._is_relocated_alike(operand) or bounds.is_beside_its_data(operand):
            return None
        is_address = operand.role is not Role.NUMBER or self._seems_an_address(operand)
        is_unchanged = operand.value[0] == operand.value[1]
        if is_unchanged and not (is_address and self._is_at_starts(operand)):
            return self._undecided(operand, "a number may mean {} in base and {} in head")
        if bounds.may_be_a_bound(operand):
            return self._undecided(operand, "an array's bound may mean {} in base and {} in head")
        return self._mismatch("content", operand, "it holds {} in base and {} in head")

    def _undecided(self, operand: Operand, reason: str) -> Mismatch:
        return self._mismatch("undecided", operand, reason)

    def _mismatch(self, change: Difference, operand: Operand, reason: str) -> Mismatch:
        names = list(map(Side.name_of, self._sides, operand.value))
        if names[0] == names[1] and not names[0].startswith("0x"):
            names = [f"{names[0]} at {address:#x}" for address in operand.value]
        steps = self._sides[1].steps
        site = operand.site[1] if operand.step is None else steps.address[operand.step]
        return Mismatch(change, site, reason.format(*names))

    def _is_at_starts(self, operand: Operand) -> bool:
        return all(map(Side.starts_object, self._sides, operand.value))

    def _seems_an_address(self, operand: Operand) -> bool:
        """In either build."""
        return any(
            site in side.pointers or site in side.relocated_objects
            for side, site in zip(self._sides, operand.site, strict=True)
        )

    def _is_relocated_alike(self, operand: Operand) -> bool:
        """Whether relocations say that both values are equally far from the same object."""
        base, head = self._sides
        old = base.relocated_objects.get(operand.site[0])
        new = head.relocated_objects.get(operand.site[1])
        if old is None or new is None or operand.value[1] - operand.value[0] != new - old:
            return False
        return self._pairing.match_of((old, new)) is not None

    def _is_same_number(self, operand: Operand) -> bool:
        value = operand.value[0]
        if value != operand.value[1]:
            return False
        if all(side.item_at(value) is None for side in self._sides):
            return value < LOW_MEMORY or not self._labels.has_moved_from(value)
        if operand.role is not Role.NUMBER:
            return False
        if self._has_relocations_for(operand):
            return not self._seems_an_address(operand)
        sites = list(zip(self._sides, operand.site, strict=True))
        if all(site in side.numbers for side, site in sites):
            return True
        may_point = any(s.may_be_pointed_at(value) and site not in s.numbers for s, site in sites)
        return not (may_point or self._seems_an_address(operand))

    def _has_relocations_for(self, operand: Operand) -> bool:
        """They are read for instructions and for aligned words."""
        return self._is_relocated and (operand.step is not None or operand.site[0] % 4 == 0)

    def _doubt_about_number(self, operand: Operand, match: Match) -> Mismatch | None:
        """The values are the same place, but may be a constant that was edited by as much."""
        old, new = operand.value
        if operand.role is not Role.NUMBER or old == new:
            return None
        if match is operand.owner or self._labels.shared(operand.value):
            return None
        if self._has_relocations_for(operand):
            is_address = self._seems_an_address(operand)
        elif any(site in s.numbers for s, site in zip(self._sides, operand.site, strict=True)):
            is_address = False
        else:
            is_address = min(old, new) >= LOW_MEMORY or self._is_low_address(operand, match)
        if is_address:
            return None
        return self._undecided(operand, "a number changed from {} to {}")

    def _is_low_address(self, operand: Operand, match: Match) -> bool:
        """Where flash starts at 0, an everyday number lies in it too, and may move with it."""
        is_case = match.is_code and any(operand.owner.maps(each.value) for each in match.operands)
        is_start = self._is_at_starts(operand) or (not match.items and operand.value == match.start)
        return is_case or is_start or self._use_of(operand).is_dereferenced

    def _doubt_about_reach(self, operand: Operand, match: Match) -> Mismatch | None:
        """gcc reaches all variables of a file from the address of the first."""
        if match.is_code or not match.items or operand.role is Role.JUMP:
            return None
        (old, new), use, base = operand.value, self._use_of(operand), self._sides[0]
        size = match.end[0] - old
        beyond = {n for n in use.accessed | use.indexed if n >= size and base.object_at(old + n)}
        # A pointer that is only made may be the bound of a loop.
        if not use.is_compared:
            beyond |= {n for n in use.derived if n >= size and base.starts_object(old + n)}
        for offset in sorted(beyond):
            further = operand._replace(value=(old + offset, new + offset))
            if not self._pairing.match_of(further.value):
                change: Difference = "content" if offset in use.accessed else "undecided"
                return self._mismatch(change, further, "it reaches {} in base and {} in head")
        return None
