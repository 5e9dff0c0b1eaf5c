"""Run the line programs, which say from which source line each instruction comes.

Only the search for where each opcode starts is a Python loop. The state machine's registers are
then running sums over all opcodes at once.
"""

from array import array
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sizer.model.arrays import Flags, Ints, firsts, ints
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.files import Files, LineHeader
from sizer.readers.dwarf.sections import DwarfLimitError

MAX_OPCODES = 20_000_000
_LONGEST_NUMBER = 10
_MOST_DIALECTS = 8  # different lists of standard opcodes
_MARGIN = 16

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class LineRanges:
    """Ranges of addresses, each from one line. `file` indexes `Files.rows`; line 0 is none."""

    start: Ints
    end: Ints
    file: Ints
    line: Ints


def read_lines(entries: Entries, files: Files) -> LineRanges:
    raw = np.frombuffer(entries.sections.line + bytes(_MARGIN), np.uint8)
    at, headers, counts = _find_opcodes(raw, files, len(entries.units))
    program = np.repeat(np.arange(len(headers)), counts)

    def parameter(values: list[int]) -> Ints:
        return ints(values)[program]

    opcode = raw[at].astype(np.int64)
    opcode_base = parameter([len(header.operand_counts) + 1 for header in headers.values()])
    is_special = opcode >= opcode_base
    standard = np.where(is_special, -1, opcode)
    extended = np.where(standard == dw.DW_LNS_extended_op, raw[at + 2], 0)
    ends_sequence = extended == dw.DW_LNE_end_sequence
    starts_sequence = firsts(program) | np.roll(ends_sequence, 1)

    def operands(wanted: int, signed: bool = False) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(standard == wanted)
        return rows, _leb128(raw, at[rows] + 1, signed)

    # DW_LNS_const_add_pc advances the address as the special opcode 255 does.
    advances = is_special | (standard == dw.DW_LNS_const_add_pc)
    address_step, line_step = np.divmod(
        (np.where(is_special, opcode, 255) - opcode_base) * advances,
        parameter([header.line_range for header in headers.values()]),
    )
    line_step += parameter([header.line_base for header in headers.values()])
    line_step *= is_special
    rows, line_step_there = operands(dw.DW_LNS_advance_line, signed=True)
    line_step[rows] = line_step_there
    rows, address_step_there = operands(dw.DW_LNS_advance_pc)
    address_step[rows] = address_step_there
    address_step *= parameter([header.minimum_instruction_length for header in headers.values()])
    order = entries.sections.order
    rows = np.flatnonzero(standard == dw.DW_LNS_fixed_advance_pc)
    address_step[rows] = _fixed(raw, at[rows] + 1, np.full(len(rows), 2), order)

    emitted = np.flatnonzero(is_special | (standard == dw.DW_LNS_copy) | ends_sequence)
    sets_address = extended == dw.DW_LNE_set_address
    rows = np.flatnonzero(sets_address)
    address_step[rows] = _fixed(raw, at[rows] + 3, raw[at[rows] + 1].astype(np.int64) - 1, order)
    address = _running_sum(address_step, starts_sequence | sets_address, emitted)
    line = 1 + _running_sum(line_step, starts_sequence, emitted)
    file = np.ones(len(at), np.int64)
    rows, file_there = operands(dw.DW_LNS_set_file)
    file[rows] = file_there
    file = file[_last(starts_sequence | (standard == dw.DW_LNS_set_file), emitted)]

    # A linker points the sequences of what it discarded at address 0 or 1.
    sequence = _last(starts_sequence, emitted)
    opens = firsts(sequence)
    is_live = (address[opens] > 1)[np.cumsum(opens) - 1]
    keep = np.flatnonzero(~opens[1:] & is_live[:-1] & (address[1:] > address[:-1]))
    unit = ints(headers)[program[emitted[keep]]]
    return LineRanges(address[keep], address[keep + 1], files.numbers(unit, file[keep]), line[keep])


def _find_opcodes(
    raw: Bytes, files: Files, units: int
) -> tuple[Ints, dict[int, LineHeader], list[int]]:
    """Return where all opcodes start, the header of each unit, and how many opcodes each has."""
    lengths_for = cache(lambda operand_counts: _opcode_lengths(raw, operand_counts))
    starts = array("q")
    note = starts.append
    headers: dict[int, LineHeader] = {}
    counts: list[int] = []
    seen: set[int] = set()
    for unit in range(units):
        header = files.header(unit)
        if header is None or header.start in seen:
            continue
        seen.add(header.start)
        if len(starts) + (header.end - header.start) // 3 > MAX_OPCODES:
            raise DwarfLimitError("its line programs are longer than the limit")
        if lengths_for.cache_info().currsize > _MOST_DIALECTS:
            raise DwarfLimitError("its line programs have more dialects than the limit")
        at, end, before = header.start, header.end, len(starts)
        lengths = lengths_for(header.operand_counts)
        while at < end:
            note(at)
            at += lengths[at]
        if at == end and header.line_range:
            headers[unit] = header
            counts.append(len(starts) - before)
        else:
            files.damaged.add(unit)
            del starts[before:]
    return np.array(starts, np.int64), headers, counts


def _opcode_lengths(raw: Bytes, operand_counts: bytes) -> bytes:
    """For every byte, the length of the opcode that would start there."""
    following = np.roll(raw, -1)
    operand = np.ones(len(raw), np.uint8)
    goes_on = following >= 0x80
    for further in range(2, _LONGEST_NUMBER + 1):
        operand += goes_on
        goes_on[:-further] &= raw[further:] >= 0x80
    has_operand = np.zeros(256, np.uint8)
    has_operand[1 : 1 + len(operand_counts)] = [count > 0 for count in operand_counts]
    lengths = 1 + has_operand[raw] * operand
    lengths[raw == dw.DW_LNS_fixed_advance_pc] = 3
    is_extended = raw == dw.DW_LNS_extended_op
    lengths[is_extended] = 2 + (following[is_extended] & 0x7F)
    return lengths.tobytes()


def _leb128(raw: Bytes, at: Ints, signed: bool) -> Ints:
    """The low 35 bits of the numbers at these positions, which is all that a line needs."""
    value, rows = np.zeros(len(at), np.int64), np.arange(len(at))
    for count in range(5):
        byte = raw[at[rows] + count].astype(np.int64)
        is_negative = signed & (byte & 0xC0 == 0x40)
        value[rows] += (byte & 0x7F) - 0x80 * is_negative << 7 * count
        rows = rows[byte >= 0x80]
    return value


def _fixed(raw: Bytes, at: Ints, width: Ints, order: str) -> Ints:
    value, width = np.zeros(len(at), np.int64), np.minimum(width, 8)
    for count in range(int(width.max(initial=0))):
        shift = count if order == "little" else np.maximum(width - 1 - count, 0)
        value |= raw[at + count].astype(np.int64) * (count < width) << 8 * shift
    return value


def _last(flags: Flags, rows: Ints) -> Ints:
    """For each of these rows, the last one at or before it that is flagged."""
    last: Ints = np.flatnonzero(flags)[np.cumsum(flags)[rows] - 1]
    return last


def _running_sum(step: Ints, restarts: Flags, rows: Ints) -> Ints:
    """At each of these rows, the sum of the steps from the last restart on."""
    total, first = np.cumsum(step), _last(restarts, rows)
    since: Ints = total[rows] - total[first] + step[first]
    return since
