"""Find and read link maps. Those of GNU ld and lld are parsed here."""

import codecs
import os
import re
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from msgspec.structs import replace

from sizer.files import read_bytes
from sizer.model.errors import SizerError
from sizer.model.memory import (
    FILL_SECTION,
    LinkMap,
    Placement,
    Region,
    Sizing,
    Statement,
    cut_short,
    split_member,
)
from sizer.readers import vendor_maps

HEX = r"[0-9a-fA-F]{1,16}+"
DATA_COMMAND = re.compile(r"(BYTE|SHORT|LONG|S?QUAD|ASCIZ)[ (]")

_NOT_ALLOCATED = re.compile(
    r"\.(z?debug|stab|comment|line$|symtab|(sh)?strtab|rela?\.|defmt|xt\.|xtensa\.info|llvm"
    r"|gnu\.build|gnu_debug|note\.(GNU-|gnu\.avr)|espressif\.metadata|\w+\.attributes)"
)


def is_allocated(section: str, address: int) -> bool:
    """Maps print no section flags, and on many chips real code starts at address 0 too."""
    return address != 0 or not _NOT_ALLOCATED.match(section)


MAX_MAP = 256 << 20
_NOT_UTF8 = re.compile("[\udc80-\udcff]")

_MAKE_MAP = "Link with -Wl,-Map=firmware.map and give that file."
_UNSUPPORTED = "Only maps of GNU ld, lld, armlink and ILINK can be read; leave the map out."
_OTHER_FORMATS = (
    (r"\A\s*+\Z", "is empty", "Link again."),
    (r"\A\x7fELF", "is an ELF file, not a link map", _MAKE_MAP),
    (r"\Aversion https://git-lfs", "is a Git LFS pointer", "Run `git lfs pull` to get the file."),
    (r"IAR Universal Linker", "is a map of IAR's XLINK", _UNSUPPORTED),
    (r"\bTI \w+ (Clang )?Linker", "is a map of TI's linker", _UNSUPPORTED),
    (r"\bMEMORY\s*+\{|\bSECTIONS\s*+\{", "is a linker script, not a link map", _MAKE_MAP),
)
# µVision and Embedded Workbench write the map to a folder beside that of the ELF file.
_LISTING_FOLDERS = ("Listings", "Listing", "List")


def map_named_after(elf: Path) -> Path | None:
    folders = (elf.parent, *(elf.parent / os.pardir / name for name in _LISTING_FOLDERS))
    paths = (folder / f"{name}.map" for folder in folders for name in (elf.name, elf.stem))
    return next((Path(os.path.normpath(p)) for p in paths if os.path.isfile(p)), None)  # noqa: PTH113


def is_link_map(text: str) -> bool:
    """Whether a known linker wrote this text, even if only its start is left."""
    return _parser_of(text) is not None


def read_map(path: Path) -> LinkMap:
    """Read a map. Within one output section, no two placements overlap."""
    return parse_map(read_linker_text(path), path)


def read_linker_text(path: Path) -> str:
    """With plain line ends, and no spaces before them."""
    data = read_bytes(path, MAX_MAP)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's > writes
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    # Linkers pass paths through as bytes, in any encoding. Different paths must stay different.
    if not text.isascii():
        text = _NOT_UTF8.sub(lambda byte: f"%{ord(byte[0]) & 255:X}", text)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return "\n".join(line.rstrip() for line in lines)


def parse_map(text: str, path: Path) -> LinkMap:
    if parse := _parser_of(text):
        return parse(text, str(path))
    for pattern, problem, fix in _OTHER_FORMATS:
        if re.search(pattern, text[:8192]):
            raise SizerError(f"{path} {problem}", fix)
    raise SizerError(f"{path} is not a link map of GNU ld, lld, armlink or ILINK", _MAKE_MAP)


def _parser_of(text: str) -> Callable[[str, str], LinkMap] | None:
    parsers = (
        (is_lld_map, parse_lld_map),
        (is_gnu_map, parse_gnu_map),
        (vendor_maps.is_armlink_map, vendor_maps.parse_armlink_map),
        (vendor_maps.is_ilink_map, vendor_maps.parse_ilink_map),
    )
    return next((parse for recognises, parse in parsers if recognises(text)), None)


# The map that GNU ld writes.
#
# ld translates its headings, so the parts of a map are found by what stays the same in every
# language: the `*default*` region and the `OUTPUT(` line.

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
_MAX_RESERVE_TEXT = 1 << 16  # characters; a longer listing is of code or data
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
            if (
                len(block) < _MAX_RESERVE_TEXT
                and (sizing := sizing_of(block)) is not Sizing.UNKNOWN
            ):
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
                symbols.append((symbol, int(address, 16)))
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
        elif pool or name == FILL_SECTION or file.startswith("linker stubs"):
            file = ""
        archive, member = split_member(file)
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


# The map that lld writes: columns of numbers, then a name whose indent gives its level.

# lld 7 added the LMA column.
_LLD_HEADER = re.compile(r"\s*+(?:VMA ++(LMA)|Address) ++Size ++Align ++Out ++In ++Symbol")
_INPUT_INDENT = 8
_LLD_STATEMENT = re.compile(r"\s(?:[-+*/&|^]|<<|>>)?=\s|^(?:ASSERT|PROVIDE(?:_HIDDEN)?|HIDDEN) ?\(")
_PIECE_OFFSET = re.compile(rf"\+0x{HEX}$")
_LOCAL_LABEL = re.compile(r"\$[adtx](?:$|\.|rv)|\.L")


def is_lld_map(text: str) -> bool:
    return bool(_LLD_HEADER.match(text))


def parse_lld_map(text: str, path: str) -> LinkMap:
    header = _LLD_HEADER.match(text)
    load_address = rf"{HEX} ++" if header and header[1] else ""
    row = re.compile(rf"\n *+({HEX}) ++{load_address}({HEX}) ++\d++ ( *+)(.+)")
    sections = []
    placements = []
    symbols = []
    output = ""  # stays empty inside a section that is not allocated
    complete = False
    for match in row.finditer(text):
        address, size = int(match[1], 16), int(match[2], 16)
        indent, name = len(match[3]), match[4]
        if indent > _INPUT_INDENT:
            if output and not _LOCAL_LABEL.match(name):
                symbols.append((name, address))
        elif indent:
            if output and size:
                placements.append(_lld_placement(output, address, size, name))
        elif not _LLD_STATEMENT.search(name):
            complete |= name == ".shstrtab"
            output = name if is_allocated(name, address) else ""
            if output:
                sections.append((name, address, size))
    if not complete:
        raise cut_short(path, ".shstrtab, which lld lists after all the sections that are loaded")
    return LinkMap(path, (), tuple(sections), tuple(placements), tuple(symbols))


def _lld_placement(output: str, address: int, size: int, text: str) -> Placement:
    file, found, section = text.partition(":(")
    if not found:
        # A script's own statement has a size when it stores data or moves the location counter.
        data = DATA_COMMAND.match(text.replace(" ", ""))
        return Placement(output, address, size, data[1] if data else FILL_SECTION, "", "")
    name = _PIECE_OFFSET.sub("", section.removesuffix(")"))
    archive, member = split_member("" if file == "<internal>" else file)
    return Placement(output, address, size, name, archive, member)


# Tell from the way that a section moves the location counter whether it fills what is left.

# A script ends an assignment with a semicolon, and a map with the line.
MOVE = re.compile(r"(?<![\w.$])\.\s*+(\+?)=(?!=)([^;\n]*+)")

_WORD = re.compile(r"(?<![\w.$])[A-Za-z_][\w.$]*+|(?<![\w.$])\.(?![\w.$])")
_FUNCTIONS = frozenset({"ALIGN", "MAX", "MIN", "DEFINED"})
_ADDS = re.compile(r"[\s(]*+(?:ALIGN\s*+\([\s(]*+)?\.\s*+\+(.*)")


def sizing_of(body: str, constants: Container[str] = ()) -> Sizing:
    """`body` is the text between an output section's braces. `constants` are plain numbers."""
    sizings = {_of_move(bool(plus), value, constants) for plus, value in MOVE.findall(body)}
    sizings.discard(None)
    if Sizing.FILLS in sizings:
        return Sizing.FILLS
    return Sizing.FIXED if sizings == {Sizing.FIXED} else Sizing.UNKNOWN


def _of_move(adds: bool, value: str, constants: Container[str]) -> Sizing | None:
    """None for a move that only aligns."""
    if added := _ADDS.match(value):
        adds, value = True, added[1]
    words = set(_WORD.findall(value))
    if "ORIGIN" in words and (not adds or "." in words):
        return Sizing.FILLS
    if not adds and "ALIGN" in words and words <= {"ALIGN", "."}:
        return None
    is_constant = all(word in _FUNCTIONS or word in constants for word in words)
    # A number that is assigned, and not added, is an offset to GNU ld and an address to lld.
    return Sizing.FIXED if is_constant and adds else Sizing.UNKNOWN
