"""The map that GNU ld writes.

ld translates its headings, so the parts of a map are found by what stays the same in every
language: the `*default*` region and the `OUTPUT(` line.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from sizer.model.memory import LinkMap, Placement, Region, Sizing, Statement
from sizer.readers.linkmap.common import (
    DATA_COMMAND,
    FILL,
    HEX,
    cut_short,
    is_allocated,
    split_member,
)
from sizer.readers.linkmap.sizing import sizing_of

_FIRST_HEADING = re.compile(
    r"\s*+(Archive member included|Discarded input sections|Allocating common symbols"
    r"|Memory Configuration\s|Merging program properties|As-needed library included"
    r"|There are no discarded input sections)"
)
_DEFAULT_REGION = re.compile(rf"\n\*default\* ++0x{HEX} ++0x{HEX}")
_REGION = re.compile(rf"^(\S++) ++0x({HEX}) ++0x({HEX})(.*)", re.MULTILINE)

# A long name pushes the numbers to the next line. Names may hold single spaces.
_NAME = r"(\S++(?> \S++)*+)(?: ++|\n ++)"
_UNINDENTED = re.compile(r"\n(?=\S)")
_OUTPUT = re.compile(rf"{_NAME}0x({HEX}) ++0x({HEX})")
_ENTRY = re.compile(
    rf"\n (?:{_NAME}| ++)0x({HEX}) ++"
    rf"(?:0x({HEX}) *+(.*)(?:\n ++0x({HEX}) \()?"  # size, file and "size before relaxing"
    r"|([^(\n].*))"  # or a symbol
)
_STATEMENT = re.compile(r" (?:[-+*/&|^]|<<|>>)?= |^(?:ASSERT|PROVIDE) \(")
_LONGEST_RESERVE = 1 << 16  # characters; a longer listing is of code or data
_MERGEABLE = re.compile(r"\.(?:str|cst)\d")


def is_gnu_map(text: str) -> bool:
    return bool(_FIRST_HEADING.match(text) or _DEFAULT_REGION.search(text))


def parse_gnu_map(text: str, path: str) -> LinkMap:
    default = _DEFAULT_REGION.search(text)
    if not default:
        raise cut_short(path, 'its "Memory Configuration"')
    if text.find("\nOUTPUT(", default.end()) < 0:
        raise cut_short(path, "the OUTPUT line that closes its list of sections")
    sections = []
    placements: list[Placement] = []
    symbols: list[tuple[str, int]] = []
    statements = []
    for block in _blocks(text, default.end()):
        header = _OUTPUT.match(block)
        if not header:
            continue
        name, address, size = header[1], int(header[2], 16), int(header[3], 16)
        if is_allocated(name, address):
            sections.append((name, address, size))
            listed, defined = _entries(name, block[header.end() :])
            placements += _without_overlap(listed, address, address + size)
            symbols += defined
            if len(block) < _LONGEST_RESERVE and (sizing := sizing_of(block)) is not Sizing.UNKNOWN:
                statements.append(Statement(name, sizing=sizing))
    regions = _regions(text, default.start())
    return LinkMap(
        path, regions, tuple(sections), tuple(placements), tuple(symbols), tuple(statements)
    )


def _regions(text: str, end: int) -> tuple[Region, ...]:
    rows = _REGION.findall(text, text.rfind("\n\n", 0, end) + 1, end)
    return tuple(
        Region(name, int(origin, 16), int(length, 16), "".join(attributes.split()))
        for name, origin, length, attributes in rows
    )


def _blocks(text: str, start: int) -> Iterator[str]:
    """Each unindented line, with the indented ones below it."""
    for match in _UNINDENTED.finditer(text, start):
        yield text[start : match.start()]
        start = match.end()
    yield text[start:]


def _entries(output: str, body: str) -> tuple[list[Placement], list[tuple[str, int]]]:
    placements = []
    symbols = []
    symbols_hold = True
    for name, address, size, file, size_before, symbol in _ENTRY.findall(body):
        if symbol:
            if symbols_hold and not _STATEMENT.search(symbol):
                symbols.append((symbol.rstrip(), int(address, 16)))
            continue
        mergeable = bool(_MERGEABLE.search(name))
        symbols_hold = not mergeable  # there they are printed at their offsets before merging
        length = int(size, 16)
        if not length:
            continue
        # Since binutils 2.41 the first section of a merged pool is listed with the whole pool.
        pool = mergeable and length > int(size_before or size, 16)
        if data := DATA_COMMAND.match(file):
            name, file = data[1], ""
        elif pool or name == FILL or file.startswith("linker stubs"):
            file = ""
        archive, member = split_member(file.rstrip())
        placements.append(Placement(output, int(address, 16), length, name, archive, member))
    return placements, symbols


def _without_overlap(listed: list[Placement], start: int, end: int) -> list[Placement]:
    """Cut each placement off where the next one starts.

    A section whose strings were all merged away is still listed with a size, at the address of
    whatever follows it. So of several placements at one address, the last is the real one.
    """
    kept = {}
    for index in sorted(range(len(listed)), key=lambda i: (listed[i].address, i), reverse=True):
        placement = listed[index]
        room = end - placement.address
        if room > 0 and placement.address >= start:
            kept[index] = placement if placement.size <= room else replace(placement, size=room)
            end = placement.address
    return [kept[index] for index in sorted(kept)]
