"""Turn the instructions that ran into the calls between functions, by the symbol table alone."""

import io
import re
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

# Code that compilers and linkers add to a function, or put between two.
_GLUE = re.compile(
    r"OUTLINED_FUNCTION|__riscv_(save|restore)_|__gnu_thumb1_case|.*(_veneer$|Thunk_)"
)


class Function(NamedTuple):
    address: int
    name: str
    is_glue: bool


class Call(NamedTuple):
    """A call or a tail call that ran."""

    caller: int  # the function that was last entered at its start, and has not returned
    site: int  # in the caller, in glue, or in a function that the caller jumped into
    callee: int


class Step(NamedTuple):
    """An instruction that ran."""

    address: int
    size: int
    jumps: bool  # it is a call or an unconditional branch, whose target may be the next address
    links: bool  # it saves a return address


def thumb_step(address: int, code: bytes) -> Step:
    first, second = int.from_bytes(code[:2], "little"), int.from_bytes(code[2:4], "little")
    if first >= 0xE800:
        b_or_bl = first & 0xF800 == 0xF000 and second & 0x9000 == 0x9000
        return Step(address, 4, b_or_bl, b_or_bl and second & 0x4000 != 0)
    b, bx_or_blx = first & 0xF800 == 0xE000, first & 0xFF07 == 0x4700
    return Step(address, 2, b or bx_or_blx, bx_or_blx and first & 0x80 != 0)


def riscv_step(address: int, code: bytes) -> Step:
    word = int.from_bytes(code[:4], "little")
    register = word >> 7 & 31
    if word & 3 == 3:
        jal_or_jalr = word & 0x7F in (0x6F, 0x67)
        return Step(address, 4, jal_or_jalr, jal_or_jalr and register != 0)
    j_or_jal, jr_or_jalr = word & 0x6003 == 0x2001, word & 0xE07F == 0x8002 and register != 0
    links = (j_or_jal and word & 0x8000 == 0) or (jr_or_jalr and word & 0x1000 != 0)
    return Step(address, 2, j_or_jal or jr_or_jalr, links)


def functions_of(path: Path) -> list[Function]:
    symbols = ELFFile(io.BytesIO(path.read_bytes())).get_section_by_name(".symtab").iter_symbols()
    return sorted(
        Function(symbol["st_value"] & ~1, symbol.name, bool(_GLUE.match(symbol.name)))
        for symbol in symbols
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF"
    )


def calls_in(steps: Iterable[Step], functions: list[Function]) -> set[Call]:
    """The calls of one thread, or of one run of a handler."""
    starts = sorted({function.address for function in functions})
    entries = {function.address for function in functions if not function.is_glue}

    def around(address: int) -> int:
        return starts[bisect_right(starts, address) - 1]

    calls = set()
    waiting = []  # for each call that has not returned: where it returns to, and its caller
    steps = iter(steps)
    last = next(steps)
    running = last.address
    for step in steps:
        site, after, address = last.address, last.address + last.size, step.address
        jumps, links, last = last.jumps, last.links, step
        if address == after and not jumps:
            continue
        # ARMv6-M also uses `bl` for a long jump within a function.
        if links and (address in entries or around(address) != around(site)):
            waiting.append((after, running))
        if address in entries:
            # A jump to a function's own start is a loop.
            if links or address != running:
                calls.add(Call(running, site, address))
            running = address
        elif not links and (around(address) != around(site) or address in dict(waiting[-1:])):
            # Neither longjmp nor a helper for `switch` returns to just after the call.
            for depth in reversed(range(len(waiting))):
                if around(waiting[depth][0] - 1) == around(address):
                    running = waiting[depth][1]
                    del waiting[depth:]
                    break
    return calls
