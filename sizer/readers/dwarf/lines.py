"""Run the line programs, which say from which source line each instruction comes.

First the start of each opcode is found. The state machine's registers are then running sums over
all opcodes at once.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sizer.model.arrays import Ints, distinct, firsts, ints, last_up_to
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.files import Files, LineHeader
from sizer.readers.dwarf.sections import DwarfLimitError

MAX_PROGRAM_BYTES = 60_000_000
_BATCH_BYTES = 128 << 10
_LONGEST_NUMBER = 10
_MOST_DIALECTS = 256
_MOST_OPCODE_LISTS = 8
_MARGIN = 16
_SPECIAL = -1  # in place of a standard opcode
_LEAP_DOUBLINGS = 3

Bytes = NDArray[np.uint8]
_Headers = dict[int, LineHeader]  # by unit


class LineRanges(Struct, frozen=True):
    """Ranges of addresses, each from one line. `file` indexes `Files.rows`; line 0 is none."""

    start: Ints
    end: Ints
    file: Ints
    line: Ints


def read_lines(entries: Entries, files: Files) -> LineRanges:
    sections, parts = entries.sections, [np.empty((5, 0), np.int64)]
    for batch in _batches(_programs(files, len(entries.units))):
        start, end = min(h.start for h in batch.values()), max(h.end for h in batch.values())
        raw = np.frombuffer(sections.line[start:end] + bytes(_MARGIN), np.uint8)
        at, headers, counts = _find_opcodes(raw, start, batch)
        files.damaged |= batch.keys() - headers.keys()
        parts.append(_run(raw, at, headers, counts, sections.order))
    start_at, end_at, unit, file, line = np.concatenate(parts, axis=1)
    return LineRanges(start_at, end_at, files.numbers(unit, file), line)


def _programs(files: Files, units: int) -> _Headers:
    """Each line program, under the first unit that has it."""
    by_start: dict[int, tuple[int, LineHeader]] = {}
    for unit in range(units):
        if header := files.header(unit):
            by_start.setdefault(header.start, (unit, header))
    headers = dict(by_start.values())
    if sum(max(header.end - header.start, 0) for header in headers.values()) > MAX_PROGRAM_BYTES:
        raise DwarfLimitError("its line programs are longer than the limit")
    dialects = {_Dialect.of(header) for header in headers.values()}
    operand_counts = {header.operand_counts for header in headers.values()}
    if len(dialects) > _MOST_DIALECTS or len(operand_counts) > _MOST_OPCODE_LISTS:
        raise DwarfLimitError("its line programs have more dialects than the limit")
    return headers


def _batches(headers: _Headers) -> Iterator[_Headers]:
    """Programs that lie close together. Their arrays take many times their bytes."""
    batch: _Headers = {}
    start = 0
    for unit, header in headers.items():
        if batch and not start <= header.start <= header.end <= start + _BATCH_BYTES:
            yield batch
            batch = {}
        start = start if batch else header.start
        batch[unit] = header
    if batch:
        yield batch


def _run(raw: Bytes, at: Ints, headers: _Headers, counts: Ints, order: str) -> Ints:
    """Five rows: the start, the end, the unit, its number for the file, and the line."""
    dialects = [_Dialect.of(header) for header in headers.values()]
    numbers = {dialect: number for number, dialect in enumerate(dict.fromkeys(dialects))}
    effects = _Effects(list(numbers))
    program_starts = np.cumsum(counts) - counts
    opcode = raw[at] + np.repeat(ints(numbers[dialect] << 8 for dialect in dialects), counts)
    standard = effects.standard.take(opcode)

    def operands(wanted: int, signed: bool = False) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(standard == wanted)
        return rows, _leb128(raw, at[rows] + 1, signed)

    extended = np.flatnonzero(standard == dw.DW_LNS_extended_op)
    ends = extended[raw[at[extended] + 2] == dw.DW_LNE_end_sequence]
    starts = distinct(program_starts, ends + 1)  # of sequences
    starts = starts[starts < len(at)]
    emits = (standard == _SPECIAL) | (standard == dw.DW_LNS_copy)
    emits[ends] = True
    emitted = np.flatnonzero(emits)

    step = effects.line_step.take(opcode)
    rows, operand = operands(dw.DW_LNS_advance_line, signed=True)
    step[rows] = operand
    line = 1 + _running_sum(step, starts, emitted)

    effects.address_step.take(opcode, out=step, mode="clip")  # any other mode makes a copy
    rows, operand = operands(dw.DW_LNS_advance_pc)
    step[rows] = operand * effects.instruction_length[opcode[rows] >> 8]
    rows = np.flatnonzero(standard == dw.DW_LNS_fixed_advance_pc)
    step[rows] = _fixed(raw, at[rows] + 1, np.array(2), order)
    rows = extended[raw[at[extended] + 2] == dw.DW_LNE_set_address]
    step[rows] = _fixed(raw, at[rows] + 3, raw[at[rows] + 1].astype(np.int64) - 1, order)
    address = _running_sum(step, distinct(starts, rows), emitted)

    # A linker points the sequences of what it discarded at address 0 or 1.
    opens = firsts(last_up_to(starts, emitted))
    is_live = (address[opens] > 1)[np.cumsum(opens) - 1]
    keep = np.flatnonzero(~opens[1:] & is_live[:-1] & (address[1:] > address[:-1]))

    rows, file_there = operands(dw.DW_LNS_set_file)
    changes = distinct(starts, rows)
    file = np.ones(len(changes), np.int64)
    file[np.searchsorted(changes, rows)] = file_there
    file = file[last_up_to(changes, emitted[keep])]
    unit = ints(headers)[last_up_to(program_starts, emitted[keep])]
    return np.stack([address[keep], address[keep + 1], unit, file, line[keep]])


class _Dialect(NamedTuple):
    opcode_base: int
    line_base: int
    line_range: int
    instruction_length: int

    @staticmethod
    def of(header: LineHeader) -> "_Dialect":
        opcode_base = len(header.operand_counts) + 1
        length = header.minimum_instruction_length
        return _Dialect(opcode_base, header.line_base, header.line_range, length)


class _Effects:
    """What each opcode does without its operands: 256 entries for each dialect."""

    def __init__(self, dialects: list[_Dialect]) -> None:
        columns = np.array(dialects, np.int64).reshape(-1, len(_Dialect._fields), 1)
        opcode_base, line_base, line_range, instruction_length = columns.swapaxes(0, 1)
        opcode = np.arange(256)
        is_special = opcode >= opcode_base
        # DW_LNS_const_add_pc advances the address as the special opcode 255 does.
        advances = is_special | (opcode == dw.DW_LNS_const_add_pc)
        adjusted = (np.where(is_special, opcode, 255) - opcode_base) * advances
        self.standard = np.where(is_special, _SPECIAL, opcode).astype(np.int16)
        self.instruction_length: Ints = instruction_length.ravel()
        self.address_step: Ints = adjusted // line_range * instruction_length
        self.line_step: Ints = (adjusted % line_range + line_base) * is_special


def _find_opcodes(raw: Bytes, origin: int, batch: _Headers) -> tuple[Ints, _Headers, Ints]:
    """Return where all opcodes start, the programs that are sound, and how many each has.

    `raw` starts at `origin` in the section.
    """
    chain_for = cache(lambda operand_counts: _Chain(_opcode_lengths(raw, operand_counts)))
    starts: list[Ints] = []
    sound: _Headers = {}
    for unit, header in batch.items():
        found = chain_for(header.operand_counts).between(header.start - origin, header.end - origin)
        if found is not None and header.line_range:
            sound[unit] = header
            starts.append(found)
    return np.concatenate([ints(()), *starts]), sound, ints(map(len, starts))


class _Chain:
    """Each opcode's length leads to the next. Python leaps over several, and NumPy fills in."""

    def __init__(self, lengths: Bytes) -> None:
        last = len(lengths) - 1
        self._next = leap = np.minimum(np.arange(last + 1) + lengths, last)
        for _ in range(_LEAP_DOUBLINGS):
            leap = leap.take(leap)
        self._leap = leap.data

    def between(self, at: int, end: int) -> Ints | None:
        """The starts of the opcodes, or None if the last does not stop at `end`."""
        landings, leap = [at], self._leap
        while at < end:
            landings.append(at := leap[at])
        if at == landings[0]:
            return ints(()) if at == end else None
        steps = [np.array(landings)]
        while len(steps) < 1 << _LEAP_DOUBLINGS:
            steps.append(self._next.take(steps[-1]))
        starts = np.stack(steps, axis=1).ravel()
        count = np.searchsorted(starts, end)
        return starts[:count] if starts[count] == end else None


def _opcode_lengths(raw: Bytes, operand_counts: bytes) -> Bytes:
    """For every byte, the length of the opcode that would start there."""
    following = np.roll(raw, -1)
    operand = np.ones(len(raw), np.uint8)
    goes_on, is_continued = following >= 0x80, raw >= 0x80
    for further in range(2, _LONGEST_NUMBER + 1):
        operand += goes_on
        goes_on[:-further] &= is_continued[further:]
    has_operand = np.zeros(256, np.uint8)
    has_operand[1 : 1 + len(operand_counts)] = [count > 0 for count in operand_counts]
    is_extended = raw == dw.DW_LNS_extended_op
    operand *= np.frombuffer(raw.tobytes().translate(has_operand.tobytes()), np.uint8)
    np.copyto(operand, 2, where=raw == dw.DW_LNS_fixed_advance_pc)
    np.copyto(operand, 1 + (following & 0x7F), where=is_extended)
    return operand + np.uint8(1)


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


def _running_sum(step: Ints, restarts: Ints, rows: Ints) -> Ints:
    """At each of these rows, the sum of the steps from the last restart on. It uses `step` up."""
    first = step[restarts]
    total = np.cumsum(step, out=step)
    since: Ints = total[rows] - (total[restarts] - first)[last_up_to(restarts, rows)]
    return since
