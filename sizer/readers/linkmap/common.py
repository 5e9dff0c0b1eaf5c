"""What the two map formats share."""

import re

from sizer.model.errors import SizerError

HEX = r"[0-9a-fA-F]{1,16}+"
FILL = "*fill*"
DATA_COMMAND = re.compile(r"(BYTE|SHORT|LONG|S?QUAD|ASCIZ)[ (]")

_NOT_ALLOCATED = re.compile(
    r"\.(z?debug|stab|comment|line$|symtab|(sh)?strtab|rela?\.|defmt|xt\.|xtensa\.info|llvm"
    r"|gnu\.build|gnu_debug|note\.(GNU-|gnu\.avr)|espressif\.metadata|\w+\.attributes)"
)


def is_allocated(section: str, address: int) -> bool:
    """Maps print no section flags, and on many chips real code starts at address 0 too."""
    return address != 0 or not _NOT_ALLOCATED.match(section)


def split_member(file: str) -> tuple[str, str]:
    """Split "libc.a(memcpy.o)" in two. A plain object file has no archive."""
    archive, _, member = file.rpartition("(")
    if archive and member.endswith(")"):
        return archive, member[:-1]
    return "", file


def cut_short(path: str, missing: str) -> SizerError:
    return SizerError(
        f"{path} is cut short: it ends before {missing}",
        "The link failed or the copy is incomplete. Link again and give the whole map.",
    )
