"""Find a Cortex-M's vector table: the initial stack pointer, then the address of each handler."""

import re

import numpy as np

from sizer.arch.frames import Vectors
from sizer.arch.scan import Program
from sizer.model.arrays import Flags, Ints, among, ints

_MOST_VECTORS = 16 + 496
_RESERVED = (7, 8, 9, 10, 13)  # vendors keep a checksum or a header there
_ALIGNMENT = 128
_NAMED = re.compile(r"vec|isr|interrupt|rom_start", re.IGNORECASE)


def read_vectors(program: Program) -> Vectors | None:
    contents = program.contents
    stored = [n for n, section in enumerate(contents.sections) if section.has_contents]
    # The table starts a section, or follows a boot block or a header that is padded for it.
    starts = [
        (n, start)
        for n in stored
        for start in range(int(contents.start[n]), int(contents.end[n]) - 7, _ALIGNMENT)[:33]
        if start % 4 == 0
    ]
    if not starts:
        return None
    section, start = np.array(starts, np.int64).T
    top, reset = contents.word_at(start), contents.word_at(start + 4)
    is_code = program.functions.holds(start) & ~program.data_in_code.holds(start)
    is_entry = reset == contents.elf.entry | 1
    is_first = start == contents.start[section]
    is_named = np.array([bool(_NAMED.search(s.name)) for s in contents.sections])[section]
    has_faults = _is_handler(program, contents.word_at(start + 8))
    has_faults &= _is_handler(program, contents.word_at(start + 12))
    is_lowest = start == contents.start[0]
    # Many scripts give RAM's last byte, or 0 if start-up code sets the pointer. That is believed
    # only where all else speaks for a table.
    is_usual_top = (top % 4 == 0) & (top != 0)
    is_sure = (is_entry | (has_faults & is_lowest)) & ~_is_handler(program, top)
    fits = (is_usual_top | is_sure) & _is_handler(program, reset)
    fits &= is_entry | (is_first & is_named) | (has_faults & (is_first | is_lowest) & ~is_code)
    if not fits.any():
        return None
    best = np.argmax(fits * (1 + 2 * is_entry + is_named))
    return _table(program, int(start[best]), int(contents.end[section[best]]))


def _table(program: Program, start: int, section_end: int) -> Vectors:
    places = np.arange(start, min(section_end - 3, start + 4 * _MOST_VECTORS), 4)
    words = program.contents.word_at(places)
    is_handler = _is_handler(program, words)
    belongs = is_handler | (words == 0) | np.isin(np.arange(len(words)), (0, *_RESERVED))
    belongs |= places < start + _stated_size(program, start)  # an entry may lead into ROM
    count = int(np.argmin(np.append(belongs, False)))
    handlers = words[2:count][is_handler[2:count]] & ~1
    initial_sp, reset = int(words[0]) & ~3, int(words[1]) & ~1  # as the core reads them
    return Vectors(start, start + 4 * count, initial_sp, reset, handlers.tolist())


def _stated_size(program: Program, start: int) -> int:
    """That of the variable which starts here, or 0."""
    (address,) = program.contents.address_at(ints([start])).tolist()
    symbols = program.contents.elf.symbols
    return max((s.size for s in symbols if s.address == address and s.type == "object"), default=0)


def _is_handler(program: Program, word: Ints) -> Flags:
    has_thumb_bit: Flags = word & 1 == 1
    return has_thumb_bit & among(program.contents.position(word & ~1), program.functions.start)
