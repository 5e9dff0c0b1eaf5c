"""The compilers and the linker that an ELF file says it was built with."""

import re

from sizer.model.elf import Elf


def read_toolchain(elf: Elf) -> tuple[str, ...]:
    lines = elf.note_section(".comment").decode(errors="replace").split("\0")
    # lld adds the folder or URL that it was built from, which is no part of its version.
    versions = (re.sub(r" \((?:/|https?:|[A-Z]:\\).*", "", line).strip() for line in lines)
    return tuple(sorted(set(filter(None, versions))))
