"""Read the types of the variables that are at a fixed address."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from math import prod

import numpy as np

from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.ranges import variable_addresses
from sizer.readers.dwarf.sections import DAMAGE
from sizer.readers.dwarf.types.records import (
    Array,
    Composite,
    Member,
    Scalar,
    Type,
    Variable,
    Variant,
    is_future_name,
)
from sizer.readers.dwarf.types.tree import Entry, Tree

MAX_NESTING = 100
_MAX_SCOPES = 64
_MAX_MEMBERS = 10_000

_COMPOSITES = (dw.DW_TAG_structure_type, dw.DW_TAG_class_type, dw.DW_TAG_union_type)
_POINTERS = (dw.DW_TAG_pointer_type, dw.DW_TAG_reference_type, dw.DW_TAG_rvalue_reference_type)
_NUMBERS = (dw.DW_TAG_base_type, dw.DW_TAG_enumeration_type)
_NO_BOUND = 0xFFFFFFFF  # gcc's upper bound for an array of no elements


class Types:
    """A type that is damaged, or nested more than MAX_NESTING deep, is not known."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._tree = Tree(entries)
        self._known: dict[int, Type | None] = {}
        self._nesting = 0

    def variables(self, wanted: Collection[int]) -> Iterator[Variable]:
        """The variables at these addresses whose type is known."""
        entries = self._entries
        rows, addresses = variable_addresses(
            entries, np.flatnonzero(entries.tag == dw.DW_TAG_variable)
        )
        for offset, address in zip(entries.offset[rows].tolist(), addresses.tolist(), strict=True):
            entry = self._tree.at(offset) if address in wanted else None
            if entry and (variable := self._variable(entry, address)):
                yield variable

    def named(self, prefix: str) -> list[Composite]:
        """One struct for each name that starts so."""
        found = (same[0] for name, same in self._definitions.items() if name.startswith(prefix))
        return [type_ for type_ in map(self._type, found) if isinstance(type_, Composite)]

    def _variable(self, entry: Entry, address: int) -> Variable | None:
        tree, stages = self._tree, [entry]
        # A definition may leave its name and type to a declaration.
        for link in (dw.DW_AT_abstract_origin, dw.DW_AT_specification):
            if declaration := tree.referred(stages[-1], link):
                stages.append(declaration)
        typed = next((stage for stage in stages if dw.DW_AT_type in stage.values), entry)
        type_ = self._type_of(typed)
        if type_ is None:
            return None
        return Variable(tree.name(stages[-1]), address, self._scope(stages[-1]), type_)

    def _scope(self, entry: Entry) -> tuple[str, ...]:
        outward = islice(self._ancestors(entry), _MAX_SCOPES)
        names = [self._tree.name(each) for each in outward if each.tag != dw.DW_TAG_compile_unit]
        return tuple(reversed(names))

    def _ancestors(self, entry: Entry) -> Iterator[Entry]:
        while parent := self._tree.parent(entry):
            yield (entry := parent)

    @cached_property
    def _definitions(self) -> dict[str, list[Entry]]:
        by_name: dict[str, list[Entry]] = {}
        for entry in self._tree.tagged(_COMPOSITES):
            if dw.DW_AT_declaration not in entry.values:
                by_name.setdefault(self._tree.name(entry), []).append(entry)
        return by_name

    def _type_of(self, entry: Entry) -> Type | None:
        referred = self._tree.referred(entry, dw.DW_AT_type)
        return self._type(referred) if referred else None

    def _type(self, entry: Entry) -> Type | None:
        if entry.index not in self._known and self._nesting < MAX_NESTING:
            self._known[entry.index] = None  # which a type that holds itself will find
            self._nesting += 1
            try:
                self._known[entry.index] = self._read(entry)
            except DAMAGE:
                return None
            finally:
                self._nesting -= 1
        return self._known.get(entry.index)

    def _read(self, entry: Entry) -> Type | None:
        size = entry.constant(dw.DW_AT_byte_size)
        if entry.tag == dw.DW_TAG_array_type:
            return self._array(entry)
        if entry.tag in _COMPOSITES:
            if dw.DW_AT_declaration in entry.values:
                return self._defined_elsewhere(entry)
            return None if size is None or size < 0 else self._composite(entry, size)
        if size is not None:
            is_float = entry.constant(dw.DW_AT_encoding) == dw.DW_ATE_float
            return Scalar(size, entry.tag in _NUMBERS, is_float) if size >= 0 else None
        if entry.tag in _POINTERS:
            return Scalar(self._tree.address_size(entry))
        if entry.tag == dw.DW_TAG_ptr_to_member_type:
            target = self._tree.referred(entry, dw.DW_AT_type)
            words = 2 if target and target.tag == dw.DW_TAG_subroutine_type else 1
            return Scalar(words * self._tree.address_size(entry))
        return self._type_of(entry)  # a typedef or a qualifier

    def _defined_elsewhere(self, declaration: Entry) -> Type | None:
        """C++ compilers describe a class only in the file that holds its vtable or constructor."""
        name, scope = self._tree.name(declaration), self._scope(declaration)
        same = (entry for entry in self._definitions.get(name, ()) if self._scope(entry) == scope)
        definition = next(same, None) if name else None
        return self._type(definition) if definition else None

    def _array(self, entry: Entry) -> Array | None:
        element = self._type_of(entry)
        count = prod(map(_length, self._tree.children(entry, dw.DW_TAG_subrange_type)[:8]))
        return Array(element, count) if element else None

    def _composite(self, entry: Entry, size: int) -> Composite:
        tree, name = self._tree, self._tree.name(entry)
        found: list[Member | None] = []
        for child in tree.children(entry, dw.DW_TAG_member, dw.DW_TAG_inheritance):
            if child.tag == dw.DW_TAG_inheritance:
                found += self._inherited(child)
            elif dw.DW_AT_declaration not in child.values:  # which a static member has
                found.append(self._member(child))
            if len(found) > _MAX_MEMBERS:
                return Composite(name=name, size=size, is_complete=False)
        members, is_complete = tuple(filter(None, found)), None not in found
        if entry.tag == dw.DW_TAG_union_type:
            variants = tuple(Variant("", (member,)) for member in members)
            return Composite(name=name, size=size, variants=variants, is_complete=is_complete)
        for part in tree.children(entry, dw.DW_TAG_variant_part)[:1]:
            return self._enum(entry, size, part)
        return Composite(name=name, size=size, members=members, is_complete=is_complete)

    def _enum(self, entry: Entry, size: int, part: Entry) -> Composite:
        """rustc gives each variant one member: a struct with the variant's name and fields."""
        tree, name = self._tree, self._tree.name(entry)
        found = [
            self._type_of(holder)
            for variant in tree.children(part, dw.DW_TAG_variant)
            for holder in tree.children(variant, dw.DW_TAG_member)
        ]
        bodies = [body for body in found if isinstance(body, Composite)]
        tag = tree.referred(part, dw.DW_AT_discr)
        return Composite(
            name=name,
            size=size,
            scope=self._scope(entry) if is_future_name(name) else (),
            variants=tuple(Variant(body.name, body.members) for body in bodies),
            tag=self._member(tag) if tag else None,
            is_complete=len(bodies) == len(found) and all(body.is_complete for body in bodies),
        )

    def _inherited(self, entry: Entry) -> list[Member | None]:
        base, offset = self._type_of(entry), self._tree.member_offset(entry)
        if not isinstance(base, Composite) or offset is None:
            return [None]
        moved = [member._replace(offset=member.offset + offset) for member in base.members]
        return [*moved] if base.is_complete else [*moved, None]

    def _member(self, entry: Entry) -> Member | None:
        name, offset = self._tree.name(entry), self._tree.member_offset(entry)
        type_ = self._type_of(entry)
        if offset is None or type_ is None:
            return None
        bits = entry.constant(dw.DW_AT_bit_size)
        if bits is None:
            return Member(name, offset, type_.size, type_)
        first = entry.constant(dw.DW_AT_data_bit_offset)
        if first is None:
            # The older form counts from the most significant bit of a unit of storage.
            above = entry.constant(dw.DW_AT_bit_offset) or 0
            unit = 8 * (entry.constant(dw.DW_AT_byte_size) or type_.size)
            first = 8 * offset + (unit - above - bits if self._tree.is_little_endian else above)
        return Member(name, first // 8, (first + bits + 7) // 8 - first // 8, None)


def _length(dimension: Entry) -> int:
    count, upper = dimension.constant(dw.DW_AT_count), dimension.constant(dw.DW_AT_upper_bound)
    if count is None:
        count = 0 if upper is None or upper == _NO_BOUND else upper + 1
    return max(count, 0)
