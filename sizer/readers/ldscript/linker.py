"""Which linker a script is read for. GNU ld and lld give some scripts different values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_LLD = re.compile(r"Linker: (?:\w+ )?LLD(?: (\d{1,4}))?")
_FIRST_ORDERLY_LLD = 18


@dataclass(frozen=True)
class Linker:
    name: str
    decimal_only: bool = False  # a leading 0 does not mean octal
    signed_division: bool = True
    provide_defines: bool = False  # DEFINED sees a PROVIDEd symbol that the script uses
    defined_looks_ahead: bool = False  # DEFINED sees assignments further down
    memory_comes_last: bool = True  # in MEMORY, DEFINED sees every assignment


GNU_LD = Linker("GNU ld")
LLD = Linker(
    "lld", decimal_only=True, signed_division=False, provide_defines=True, memory_comes_last=False
)
EARLY_LLD = Linker(
    "lld", decimal_only=True, signed_division=False, provide_defines=True, defined_looks_ahead=True
)


def linker_of(toolchain: Sequence[str]) -> Linker | None:
    """From an ELF file's comments, which lld signs. None if they were discarded."""
    for line in toolchain:
        if found := _LLD.match(line):
            return EARLY_LLD if found[1] and int(found[1]) < _FIRST_ORDERLY_LLD else LLD
    return GNU_LD if toolchain else None
