"""Read the link maps of Keil's armlink and IAR's ILINK.

Neither lists the ELF file's own sections, so their placements name no output section.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sizer.model.errors import SizerError
from sizer.model.memory import (
    FILL_SECTION,
    INITIAL_VALUES,
    START_UP_TABLE,
    LinkMap,
    Placement,
    Region,
    Sizing,
    Statement,
    cut_short,
    split_member,
)

_ADDRESS_SPACE = 1 << 32
_NUMBER = r"0x[0-9a-fA-F][0-9a-fA-F']{0,18}+"  # since version 8, ILINK writes 0x800'0000


def _number(text: str) -> int:
    return int(text.replace("'", ""), 16)


# armlink lists load regions, the execution regions that each stores, and their input sections.

_ARMLINK = re.compile(r"Tool: armlink|^ARM Linker, |^Memory Map of the image$", re.MULTILINE)
_ARMLINK_REGION = re.compile(
    rf"^ *+(?P<kind>Load|Execution) Region (?P<name>\S++) \((?:Exec b|B)ase: (?P<base>{_NUMBER}), "
    rf"(?:Load base: (?P<load>{_NUMBER}), )?Size: (?P<size>{_NUMBER}), Max: (?P<max>{_NUMBER})"
    rf"(?:.*COMPRESSED\[(?P<packed>{_NUMBER})\])?",
    re.MULTILINE,
)
# Version 5.06u5 added the column of load addresses. A star marks an entry point.
_ARMLINK_ROW = re.compile(
    rf"^ ++(?P<address>{_NUMBER}) ++(?:(?:{_NUMBER}|COMPRESSED|-) ++)?(?P<size>{_NUMBER}) ++"
    r"(?:PAD|(?P<type>\w++) ++(?P<access>\w++) ++\d++ ++(?:\* )?"
    r"(?P<name>\S++(?> \S++)*+)  ++(?P<object>.+))",
    re.MULTILINE,
)
_ARMLINK_SYMBOL = re.compile(
    rf"^ ++(?!0x)(\S++) ++({_NUMBER}) ++(?:\d++ ++)?(?:Thumb Code|ARM Code|Data) ", re.MULTILINE
)
_ARMLINK_SOURCE = re.compile(
    r"^ ++(\S.*)[\\/][^\\/\n]* 0x00000000 ++Number ++0  (.+) ABSOLUTE$", re.MULTILINE
)
_ARMLINK_OWN = "anon$$obj.o"
_NO_LIMIT = 0xFFFFFFFF


class _ExecutionRegion(NamedTuple):
    region: Region
    size: int
    load_region: str


def is_armlink_map(text: str) -> bool:
    return bool(_ARMLINK.search(text, 0, 8192))


def parse_armlink_map(text: str, path: str) -> LinkMap:
    headers = list(_ARMLINK_REGION.finditer(text))
    if not headers:
        raise SizerError(
            f'{path} has no "Memory Map of the image"',
            "Turn on Memory Map under Options for Target, Listing, or link with --map.",
        )
    folders = {member: folder for folder, member in _ARMLINK_SOURCE.findall(text)}
    loads: list[Region] = []
    executions = []
    placements: list[Placement] = []
    stored_end, load_name = 0, ""
    ends = [*(header.start() for header in headers[1:]), len(text)]
    for header, end in zip(headers, ends, strict=True):
        name = header["name"]
        base, size, limit = (_number(header[key]) for key in ("base", "size", "max"))
        if header["kind"] == "Load":
            stored_end, load_name = base, name
            loads += [Region(name, base, limit, "xr")] if size else []
            continue
        rows = list(_ARMLINK_ROW.finditer(text, header.end(), end))
        listed = [_armlink_placement(row, folders) for row in rows]
        if size and max((each.address + each.size for each in listed), default=0) < base + size:
            raise cut_short(path, f"the last section of {name}")
        placements += (each for each in listed if each.size)
        # Older maps give no load address. Each region is then stored right after the last.
        load = _number(header["load"]) if header["load"] else stored_end
        stored = [_end_of(row) - base for row in rows if row["type"] not in (None, "Zero")]
        stored_end = load + max(stored, default=0)
        if header["packed"]:
            stored_end = load + _number(header["packed"])
            placements.append(Placement("", load, stored_end - load, INITIAL_VALUES, "", ""))
        is_writable = any(row["access"] == "RW" for row in rows)
        attributes = "rw" if is_writable else "xr" if rows and load == base else ""
        executions.append(_ExecutionRegion(Region(name, base, limit, attributes), size, load_name))
    statements = (
        Statement(each.region.name, each.region.name, each.load_region, sizing=Sizing.FIXED)
        for each in executions
    )
    return LinkMap(
        path,
        _armlink_regions(loads, executions),
        tuple(("", each.region.origin, each.size) for each in executions if each.size),
        tuple(placements),
        tuple((name, _number(address)) for name, address in _ARMLINK_SYMBOL.findall(text)),
        tuple(statements),
    )


def _end_of(row: re.Match[str]) -> int:
    return _number(row["address"]) + _number(row["size"])


def _armlink_placement(row: re.Match[str], folders: dict[str, str]) -> Placement:
    """An object is listed without a folder, so it gets that of its source, if the map tells."""
    address, size = _number(row["address"]), _number(row["size"])
    if not row["type"]:
        return Placement("", address, size, FILL_SECTION, "", "")
    name, (archive, member) = row["name"], split_member(row["object"])
    if member == _ARMLINK_OWN:
        return Placement("", address, size, START_UP_TABLE if "$$Table" in name else name, "", "")
    if not archive and member in folders:
        member = f"{folders[member]}/{member}"
    return Placement("", address, size, name, archive, member)


def _armlink_regions(
    loads: Sequence[Region], executions: Sequence[_ExecutionRegion]
) -> tuple[Region, ...]:
    """No regions if flash has no limit, as in a link without a scatter file."""
    if not loads or any(region.length == _NO_LIMIT for region in loads):
        return ()
    regions = [*loads, *(each.region for each in executions if each.region.length != _NO_LIMIT)]
    for region in (each.region for each in executions if each.size):
        if not any(other.origin <= region.origin < other.end for other in regions):
            above = (other.origin for other in regions if other.origin > region.origin)
            length = min(above, default=_ADDRESS_SPACE) - region.origin
            regions.append(Region(region.name, region.origin, length, region.attributes))
    return tuple(regions)


# ILINK repeats the `place` directives of the .icf file, then lists what each has placed.

_ILINK = re.compile(r"IAR ELF Linker|^\*\*\* PLACEMENT SUMMARY$", re.MULTILINE)
_ILINK_DIRECTIVE = re.compile(r'^"([^"\n]++)":\s*+place\s([^{;]*+)\{([^;]*+);', re.MULTILINE)
_ILINK_RANGE = re.compile(rf"\[from\s++({_NUMBER})\s++to\s++({_NUMBER})\]")
_ILINK_PART = re.compile(rf'^"([^"\n]++)"(?:, part \d++ of \d++)?: ++{_NUMBER}$', re.MULTILINE)
# A long name pushes the rest to the next line. A block has no kind.
_ILINK_ROW = re.compile(
    r"^ ++(?P<name>[^\s-]\S*+(?> \S++)*+)\s++(?P<kind>[a-z]++(?: [a-z]++)? ++)?"
    rf"(?P<address>{_NUMBER}) ++(?P<size>{_NUMBER}) ++(?P<object>.+)",
    re.MULTILINE,
)
_ILINK_END = re.compile(rf"^ ++- ({_NUMBER}) ++({_NUMBER})$", re.MULTILINE)
_ILINK_OBJECT = re.compile(r"(.+) \[(\d++)\]")
_ILINK_SOURCE = re.compile(r"^\[(\d++)\] = (.+)", re.MULTILINE)
_ILINK_SYMBOL = re.compile(
    rf"^(\S++)\s++({_NUMBER}) ++(?:{_NUMBER} ++)?(?:Code|Data) ++(?:Gb|Wk) ", re.MULTILINE
)
_ILINK_COPY = re.compile(
    rf"^Copy \(__iar_copy_init\d*+\)\n.*\n *+({_NUMBER}) ++({_NUMBER})\n"
    rf" *+1 destination.*\n *+({_NUMBER}) ",
    re.MULTILINE,
)
# Below Debug\Obj, the IDE makes a folder for each group of files, such as Drivers_1234567.dir.
_ILINK_FOLDER = re.compile(r"^(?:.*[\\/])?Obj(?:[\\/]|$)|_\d++\.dir\b")
_ILINK_CATCH_ALL = {
    "RAM": re.compile(r"(?:^|,)\s*+(?:rw|readwrite)(?: data)?\s*+[,}]"),
    "FLASH": re.compile(r"(?:^|,)\s*+(?:ro|readonly)(?: code)?\s*+[,}]"),
}


def is_ilink_map(text: str) -> bool:
    return bool(_ILINK.search(text, 0, 8192))


def parse_ilink_map(text: str, path: str) -> LinkMap:
    summary, closed, rest = text.partition("*** PLACEMENT SUMMARY")[2].partition("\n*****")
    if not closed or "\nErrors: " not in rest:
        raise cut_short(path, "the count of errors that closes it")
    sources = dict(_ILINK_SOURCE.findall(rest))
    placements: list[Placement] = []
    parts = []
    _, *pieces = _ILINK_PART.split(summary)
    for label, body in zip(pieces[::2], pieces[1::2], strict=True):
        rows = list(_ILINK_ROW.finditer(body))
        listed = [_ilink_placement(row, sources) for row in rows if row["kind"]]
        if listed := [each for each in listed if each.size]:
            # A part may start with the padding before its first section.
            whole = (_number(end) - _number(size) for end, size in _ILINK_END.findall(body))
            start, end = min((_number(rows[0]["address"]), *whole)), max(map(_end_of, rows))
            parts.append((label, start, end - start))
            placements += (*listed, *_gaps(listed, start, end))
    for copy in _ILINK_COPY.findall(rest):
        placements = _with_copy(placements, *map(_number, copy))
    return LinkMap(
        path,
        _ilink_regions(summary, parts),
        tuple(("", start, size) for _, start, size in parts),
        tuple(placements),
        tuple((name, _number(address)) for name, address in _ILINK_SYMBOL.findall(rest)),
    )


def _ilink_placement(row: re.Match[str], sources: dict[str, str]) -> Placement:
    address, size, name = _number(row["address"]), _number(row["size"]), row["name"]
    if listed := _ILINK_OBJECT.match(row["object"]):
        member, source = listed[1], sources.get(listed[2], "")
        if source.lower().endswith((".a", ".lib")):
            return Placement("", address, size, name, source, member)
        folder = _ILINK_FOLDER.sub("", source)
        return Placement("", address, size, name, "", f"{folder}/{member}" if folder else member)
    if name == ".iar.init_table":
        name = START_UP_TABLE
    elif row["object"].startswith("<for "):
        name = INITIAL_VALUES
    return Placement("", address, size, name, "", "")


def _gaps(listed: Sequence[Placement], start: int, end: int) -> Iterator[Placement]:
    firsts = (start, *(each.address + each.size for each in listed))
    lasts = (*(each.address for each in listed), end)
    for first, last in zip(firsts, lasts, strict=True):
        if first < last:
            yield Placement("", first, last - first, FILL_SECTION, "", "")


def _with_copy(placements: list[Placement], source: int, size: int, target: int) -> list[Placement]:
    """Initial values that are stored as they are belong to the objects of their variables."""
    copies = [
        replace(each, address=each.address - target + source)
        for each in placements
        if target <= each.address <= target + size - each.size
    ]
    stored = Placement("", source, size, INITIAL_VALUES, "", "")
    if stored not in placements:
        return placements
    return [*(each for each in placements if each != stored), *copies]


def _ilink_regions(summary: str, parts: Sequence[tuple[str, int, int]]) -> tuple[Region, ...]:
    """The map has lost the names of the .icf file, so the two usual ranges get the usual names."""
    regions: list[Region] = []
    for label, place, selectors in _ILINK_DIRECTIVE.findall(summary):
        usual = (name for name, takes in _ILINK_CATCH_ALL.items() if takes.search(selectors))
        name = next(usual, label)
        for number, (start, end) in enumerate(_joined_ranges(place), 1):
            is_taken = any(region.name == name for region in regions)
            own = f"{label}_{number}" if is_taken else name
            aliases = (label,) if own == name != label else ()
            regions.append(Region(own, start, end - start, aliases=aliases))
    regions.sort(key=lambda region: region.name not in _ILINK_CATCH_ALL)
    if not regions:
        return ()
    # What is placed at an address, as the vectors are, may lie outside every range.
    for label, start, size in parts:
        if not any(region.origin <= start < region.end for region in regions):
            regions.append(Region(label, start, size))
    return tuple(regions)


def _joined_ranges(place: str) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    ranges = ((_number(first), _number(last) + 1) for first, last in _ILINK_RANGE.findall(place))
    for start, end in sorted(each for each in ranges if each[0] < each[1]):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
