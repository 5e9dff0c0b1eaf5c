"""The compilers and the linker that an ELF file says it was built with."""

import re
from collections.abc import Iterable

from sizer.model.elf import Elf

_VERSION = re.compile(r"[A-Za-z].* [vV]?\d+\.\d")
_ARGUMENT = re.compile(r"""\s--?\w|[=\\"'\n]""")


def read_toolchain(elf: Elf) -> tuple[str, ...]:
    return tools_in(elf.note_section(".comment").decode(errors="replace").split("\0"))


def tools_in(lines: Iterable[str]) -> tuple[str, ...]:
    """Only a tool's name and version. Keil and IAR also record command lines, with -D values."""
    # lld adds the folder or URL that it was built from, which is no part of its version.
    versions = (re.sub(r" \((?:/|https?:|[A-Z]:\\).*", "", line).strip() for line in lines)
    tools = {line for line in versions if _VERSION.match(line) and not _ARGUMENT.search(line)}
    return tuple(sorted(tools))
