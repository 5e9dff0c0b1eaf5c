"""Claims from the object file that holds each byte, as a link map or the archives tell it."""

import re
from collections import Counter, defaultdict
from posixpath import basename
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sizer.measure.owners.claims import FILL, NOBODY, Claims, Owner, Owners
from sizer.measure.owners.libraries import (
    cmake_target_of,
    file_names,
    in_sdk,
    library_of_archive,
    library_of_object,
    module_of_archive,
)
from sizer.model.arrays import Flags, Ints, ints
from sizer.model.contents import Contents
from sizer.model.memory import FILL_SECTION, INITIAL_VALUES, START_UP_TABLE, LinkMap, Placement
from sizer.model.names import PART, STANDARD_CRATES
from sizer.model.snapshot import PACKED_DATA, PADDING, STACK_AND_HEAP, START_UP, Evidence

# The linker keeps one of equal strings and constants, and lists it under the first object.
_MERGEABLE = re.compile(r"\.(?:str\d+\.\d+|cst\d+)$")
# What gcc, lld and LLVM's plugin call the objects that link-time optimisation makes of all others.
_LINK_TIME_OBJECT = re.compile(r"\.ltrans|(?:^|/)lto\.tmp$|\.lto\.(?:.*\.)?o$|lto-llvm-")


class LinkedObject(NamedTuple):
    archive: str  # "" for an object that was linked on its own
    member: str
    bundled_in: str = ""  # as in `Archive`
    made_for: str = ""  # the owner of bytes that are no object's, such as [padding]


# CMSIS's start-up files for armlink, and IAR's .icf files, give a stack and a heap these names.
_MADE_FOR = {
    FILL_SECTION: PADDING,
    START_UP_TABLE: START_UP,
    INITIAL_VALUES: PACKED_DATA,
    **dict.fromkeys(("STACK", "HEAP", "CSTACK", "PROC_STACK"), STACK_AND_HEAP),
}


class ObjectRanges(Struct, frozen=True, kw_only=True):
    """Ranges of positions, and the object that each came from."""

    start: Ints
    end: Ints
    object: Ints  # an index into `objects`
    is_certain: Flags  # false where other objects may have brought the same bytes
    objects: list[LinkedObject]


class ObjectClaims(NamedTuple):
    certain: Claims
    likely: Claims  # these yield to the code that uses the bytes


def ranges_from_map(contents: Contents, link_map: LinkMap) -> ObjectRanges:
    names = {"", *(section.name for section in contents.sections)}
    placements = [p for p in link_map.placements if p.output in names and p.address < 1 << 62]
    start = contents.position(ints(placement.address for placement in placements))
    size = ints(min(placement.size, 1 << 47) for placement in placements)
    end = np.minimum(start + size, contents.end[contents.section_at(start)])
    numbers: dict[LinkedObject, int] = {}
    objects = map(_object_of, placements)
    number = ints(numbers.setdefault(each, len(numbers)) for each in objects)
    is_certain = np.array([not _MERGEABLE.search(p.name) for p in placements], bool)
    keep = start >= 0
    return ObjectRanges(
        start=start[keep],
        end=end[keep],
        object=number[keep],
        is_certain=is_certain[keep],
        objects=list(numbers),
    )


def _object_of(placement: Placement) -> LinkedObject:
    if made_for := _MADE_FOR.get(placement.name):
        return LinkedObject("", "", made_for=made_for)
    return LinkedObject(placement.archive, placement.object)


def claims_from_objects(
    ranges: ObjectRanges, owners: Owners, units: Claims | None, evidence: Evidence, is_rust: bool
) -> ObjectClaims:
    """`units` claim bytes for the file that was compiled. That, where known, names the library."""
    compiled = _compiled_files(ranges, owners, units) if units else {}
    modules = [_module(each, is_rust) for each in ranges.objects]
    libraries = [module.partition(PART)[0] for module in modules]
    files = file_names(zip(libraries, (each.member for each in ranges.objects), strict=True))
    all_modules = (*modules, *(owner.module for owner in compiled.values()))
    named = {name for module in all_modules for name in module.split(PART)}

    def owner_of(number: int, linked: LinkedObject) -> Owner:
        library = libraries[number]
        if made_for := linked.made_for:
            return FILL if made_for == PADDING else Owner(made_for, made_for, "", evidence)
        if not library:
            return NOBODY
        file = "" if linked.member.endswith(".rcgu.o") else files[library, linked.member]
        owner = compiled.get(number, Owner(library, modules[number], file, evidence))
        if linked.archive:
            linked_as = library_of_archive(linked.archive)
        else:
            linked_as = "" if (target := cmake_target_of(linked.member)) in named else target
        is_taken = is_rust and linked_as in STANDARD_CRATES
        return owner._replace(evidence=evidence, linked_as="" if is_taken else linked_as)

    numbers = ints(owners.number(owner_of(*entry)) for entry in enumerate(ranges.objects))
    owner = numbers[ranges.object]

    def claims(keep: Flags) -> Claims:
        keep = keep & (owner != 0)
        return Claims(ranges.start[keep], ranges.end[keep], owner[keep])

    return ObjectClaims(claims(ranges.is_certain), claims(~ranges.is_certain))


def _module(linked: LinkedObject, is_rust: bool) -> str:
    """That of an object that has no DWARF, or "" if it has none. It starts with the library."""
    archive, member, bundled_in, _ = linked
    if member.endswith(".rcgu.o"):
        # Outside its rlib, a Rust object may hold every crate, merged by link-time optimisation.
        return library_of_archive(archive) if archive.endswith(".rlib") else ""
    if not member or member == "linker stubs" or _LINK_TIME_OBJECT.search(member):
        return ""
    alone = "" if archive else in_sdk(library_of_object(member), member)
    module = bundled_in or alone or module_of_archive(archive)
    # Espressif's libcore.a is not Rust's core.
    return f"lib{module}" if is_rust and module in STANDARD_CRATES else module


def _compiled_files(ranges: ObjectRanges, owners: Owners, units: Claims) -> dict[int, Owner]:
    """For each object that has DWARF, the owner of its source file."""
    order = np.argsort(ranges.start, kind="stable")
    order = order[ranges.is_certain[order]]
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    at_start = units.at(ranges.start[order])
    for number, unit in zip(ranges.object[order].tolist(), at_start.tolist(), strict=True):
        if unit:
            votes[number][unit] += 1

    def likeliest(number: int) -> Owner:
        # Every unit that had a copy of an inline function may claim the one that was kept.
        stem = _stem(ranges.objects[number].member)
        voted = [owners.rows[unit] for unit, _ in votes[number].most_common()]
        return next((owner for owner in voted if _stem(owner.file) == stem), voted[0])

    return {number: likeliest(number) for number in votes}


def _stem(path: str) -> str:
    return basename(path.replace("\\", "/")).partition(".")[0]
