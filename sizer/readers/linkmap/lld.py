"""The map that lld writes: columns of numbers, then a name whose indent gives its level."""

import re

from sizer.model.memory import LinkMap, Placement
from sizer.readers.linkmap.common import (
    DATA_COMMAND,
    FILL,
    HEX,
    cut_short,
    is_allocated,
    split_member,
)

# lld 7 added the LMA column.
_HEADER = re.compile(r"\s*+(?:VMA ++(LMA)|Address) ++Size ++Align ++Out ++In ++Symbol")
_INPUT_INDENT = 8
_STATEMENT = re.compile(r"\s(?:[-+*/&|^]|<<|>>)?=\s|^(?:ASSERT|PROVIDE(?:_HIDDEN)?|HIDDEN) ?\(")
_PIECE_OFFSET = re.compile(rf"\+0x{HEX}$")
_LOCAL_LABEL = re.compile(r"\$[adtx](?:$|\.|rv)|\.L")


def is_lld_map(text: str) -> bool:
    return bool(_HEADER.match(text))


def parse_lld_map(text: str, path: str) -> LinkMap:
    header = _HEADER.match(text)
    load_address = rf"{HEX} ++" if header and header[1] else ""
    row = re.compile(rf"\n *+({HEX}) ++{load_address}({HEX}) ++\d++ ( *+)(.+)")
    sections = []
    placements = []
    symbols = []
    output = ""  # stays empty inside a section that is not allocated
    complete = False
    for match in row.finditer(text):
        address, size = int(match[1], 16), int(match[2], 16)
        indent, name = len(match[3]), match[4].rstrip()
        if indent > _INPUT_INDENT:
            if output and not _LOCAL_LABEL.match(name):
                symbols.append((name, address))
        elif indent:
            if output and size:
                placements.append(_placement(output, address, size, name))
        elif not _STATEMENT.search(name):
            complete |= name == ".shstrtab"
            output = name if is_allocated(name, address) else ""
            if output:
                sections.append((name, address, size))
    if not complete:
        raise cut_short(path, ".shstrtab, which lld lists after all the sections that are loaded")
    return LinkMap(path, (), tuple(sections), tuple(placements), tuple(symbols))


def _placement(output: str, address: int, size: int, text: str) -> Placement:
    file, found, section = text.partition(":(")
    if not found:
        # A script's own statement has a size when it stores data or moves the location counter.
        data = DATA_COMMAND.match(text.replace(" ", ""))
        return Placement(output, address, size, data[1] if data else FILL, "", "")
    name = _PIECE_OFFSET.sub("", section.removesuffix(")"))
    archive, member = split_member("" if file == "<internal>" else file)
    return Placement(output, address, size, name, archive, member)
