"""Read the types of variables and functions."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from math import prod
from operator import itemgetter

import numpy as np

from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.ranges import variable_addresses
from sizer.readers.dwarf.sections import DAMAGE, MAX_TEXT, damage_reported
from sizer.readers.dwarf.types.records import (
    Array,
    Composite,
    Member,
    Pointer,
    Scalar,
    Signature,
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
_TYPES = (
    *_COMPOSITES,
    *_POINTERS,
    *_NUMBERS,
    dw.DW_TAG_array_type,
    dw.DW_TAG_subroutine_type,
    dw.DW_TAG_ptr_to_member_type,
)
_NO_BOUND = 0xFFFFFFFF  # gcc's upper bound for an array of no elements


class Types:
    """A type that is damaged, or nested more than MAX_NESTING deep, is not known."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self.tree = Tree(entries)
        self._known: dict[int, Type | None] = {}
        self._targets: dict[int, Type | Signature | None] = {}
        self._spellings: dict[int, str] = {}
        self._nesting = 0

    def variables(self, wanted: Collection[int]) -> Iterator[Variable]:
        """The variables at these addresses whose type is known."""
        for offset, address in self._located:
            entry = self.tree.at(offset) if address in wanted else None
            if entry and (variable := self._variable(entry, address)):
                yield variable

    @damage_reported()
    def last_before(self, address: int) -> Variable | None:
        """The last variable that starts at or before an address, unless several start there."""
        located = self._by_address
        end = bisect_right(located, address, key=itemgetter(1))
        start = bisect_left(located, located[end - 1][1], key=itemgetter(1)) if end else 0
        entry = self.tree.at(located[start][0]) if end - start == 1 else None
        return self._variable(entry, located[start][1]) if entry else None

    @cached_property
    def _located(self) -> list[tuple[int, int]]:
        """The offset of each variable's entry, and its address."""
        entries = self._entries
        rows, addresses = variable_addresses(
            entries, np.flatnonzero(entries.tag == dw.DW_TAG_variable)
        )
        return list(zip(entries.offset[rows].tolist(), addresses.tolist(), strict=True))

    @cached_property
    def _by_address(self) -> list[tuple[int, int]]:
        return sorted(self._located, key=itemgetter(1))

    def named(self, prefix: str) -> list[Composite]:
        """One struct for each name that starts so."""
        found = (same[0] for name, same in self._definitions.items() if name.startswith(prefix))
        return [type_ for type_ in map(self._type, found) if isinstance(type_, Composite)]

    def instances(self, name: str) -> list[Composite | None]:
        """The classes that have a name, in any namespace and with any template arguments."""
        with damage_reported():
            found = (self._type(each) for each in self._by_template.get(name, ()))
            return [each if isinstance(each, Composite) else None for each in found]

    @cached_property
    def _by_template(self) -> dict[str, list[Entry]]:
        found: dict[str, list[Entry]] = {}
        for name, same in self._definitions.items():
            found.setdefault(name.partition("<")[0], []).extend(same)
        return found

    def declared(self, entry: Entry) -> Type | None:
        """The type of a variable or a parameter, or of a function's result."""
        typed = (each for each in self.tree.stages(entry) if dw.DW_AT_type in each.values)
        return self._type_of(next(typed, entry))

    def target(self, pointer: Pointer) -> Type | Signature | None:
        """What it points at. None for void, and for a record that is nowhere defined."""
        if pointer.entry not in self._targets:
            self._targets[pointer.entry] = self._read_target(pointer)
        return self._targets[pointer.entry]

    @damage_reported()
    def _read_target(self, pointer: Pointer) -> Type | Signature | None:
        entry = self.tree.at(pointer.entry)
        target = self._unqualified(entry) if entry else None
        if target and target.tag == dw.DW_TAG_subroutine_type:
            return self.signature(target)
        return self._type(target) if target else None

    def signature(self, function: Entry) -> Signature:
        """Of a function type, or of a function as its source declares it."""
        parameters = self._parameters(function)
        types = tuple(self.declared(each) for each in parameters)
        is_variadic = any(each.tag == dw.DW_TAG_unspecified_parameters for each in parameters)
        return Signature(self._spelling(function), self.declared(function), types, is_variadic)

    def _parameters(self, function: Entry) -> list[Entry]:
        tags = (dw.DW_TAG_formal_parameter, dw.DW_TAG_unspecified_parameters)
        return self.tree.children(self.tree.stages(function)[-1], *tags)

    def _unqualified(self, entry: Entry) -> Entry | None:
        """An entry's type, without typedefs and qualifiers. None for void."""
        stages = self.tree.stages(entry)
        found: Entry | None = next((each for each in stages if dw.DW_AT_type in each.values), None)
        for _ in range(MAX_NESTING):
            found = self.tree.referred(found, dw.DW_AT_type) if found else None
            if found is None or found.tag in _TYPES:
                return found
        return None

    def _spelling(self, entry: Entry | None) -> str:
        """A record goes by its name, and a number by its size."""
        if entry is None:
            return "void"
        if entry.index not in self._spellings and self._nesting < MAX_NESTING:
            self._nesting += 1
            try:
                self._spellings[entry.index] = self._spell(entry)[:MAX_TEXT]
            finally:
                self._nesting -= 1
        return self._spellings.get(entry.index, "")

    def _spell(self, entry: Entry) -> str:
        size = entry.constant(dw.DW_AT_byte_size)
        if entry.tag in _COMPOSITES:
            return self.tree.name(entry) or f"{{{size}}}"
        if entry.tag in _NUMBERS:
            return str(size)
        inner = self._spelling(self._unqualified(entry))
        if entry.tag in (dw.DW_TAG_subroutine_type, dw.DW_TAG_subprogram):
            parameters = map(self._unqualified, self._parameters(entry))
            return f"{inner}({','.join(map(self._spelling, parameters))})"
        return f"{inner}*"

    def _variable(self, entry: Entry, address: int) -> Variable | None:
        type_, declaration = self.declared(entry), self.tree.stages(entry)[-1]
        if type_ is None:
            return None
        return Variable(self.tree.name(declaration), address, self._scope(declaration), type_)

    def _scope(self, entry: Entry) -> tuple[str, ...]:
        outward = islice(self._ancestors(entry), _MAX_SCOPES)
        names = [self.tree.name(each) for each in outward if each.tag != dw.DW_TAG_compile_unit]
        return tuple(reversed(names))

    def _ancestors(self, entry: Entry) -> Iterator[Entry]:
        while parent := self.tree.parent(entry):
            yield (entry := parent)

    @cached_property
    def _definitions(self) -> dict[str, list[Entry]]:
        by_name: dict[str, list[Entry]] = {}
        for entry in self.tree.tagged(_COMPOSITES):
            if dw.DW_AT_declaration not in entry.values:
                by_name.setdefault(self.tree.name(entry), []).append(entry)
        return by_name

    def _type_of(self, entry: Entry) -> Type | None:
        referred = self.tree.referred(entry, dw.DW_AT_type)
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
        if entry.tag in _POINTERS:
            size = size if size and size > 0 else self.tree.address_size(entry)
            return Pointer(size, entry=self._entries.walked.offset.item(entry.index))
        if size is not None:
            is_float = entry.constant(dw.DW_AT_encoding) == dw.DW_ATE_float
            return Scalar(size, entry.tag in _NUMBERS, is_float) if size >= 0 else None
        if entry.tag == dw.DW_TAG_ptr_to_member_type:
            target = self.tree.referred(entry, dw.DW_AT_type)
            words = 2 if target and target.tag == dw.DW_TAG_subroutine_type else 1
            return Scalar(words * self.tree.address_size(entry))
        return self._type_of(entry)  # a typedef or a qualifier

    def _defined_elsewhere(self, declaration: Entry) -> Type | None:
        """C++ compilers describe a class only in the file that holds its vtable or constructor."""
        name, scope = self.tree.name(declaration), self._scope(declaration)
        same = (entry for entry in self._definitions.get(name, ()) if self._scope(entry) == scope)
        definition = next(same, None) if name else None
        return self._type(definition) if definition else None

    def _array(self, entry: Entry) -> Array | None:
        element = self._type_of(entry)
        count = prod(map(_length, self.tree.children(entry, dw.DW_TAG_subrange_type)[:8]))
        return Array(element, count) if element else None

    def _composite(self, entry: Entry, size: int) -> Composite:
        tree, name = self.tree, self.tree.name(entry)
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
        tree, name = self.tree, self.tree.name(entry)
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
        base, offset = self._type_of(entry), self.tree.member_offset(entry)
        if not isinstance(base, Composite) or offset is None:
            return [None]
        moved = [
            member._replace(offset=member.offset + offset, base_offset=member.base_offset + offset)
            for member in base.members
        ]
        return [*moved] if base.is_complete else [*moved, None]

    def _member(self, entry: Entry) -> Member | None:
        name, offset = self.tree.name(entry), self.tree.member_offset(entry)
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
            first = 8 * offset + (unit - above - bits if self.tree.is_little_endian else above)
        return Member(name, first // 8, (first + bits + 7) // 8 - first // 8, None)


def _length(dimension: Entry) -> int:
    count, upper = dimension.constant(dw.DW_AT_count), dimension.constant(dw.DW_AT_upper_bound)
    if count is None:
        count = 0 if upper is None or upper == _NO_BOUND else upper + 1
    return max(count, 0)
