"""Tell pointers from integers, floats and text that happen to equal an address.

These are guesses. They decide where items are cut and which references explain; what they turn
down stays in the graph as a possible reference.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sizer.arch import architecture_of
from sizer.arch.program import Uses
from sizer.measure.layout.extents import Extents
from sizer.measure.layout.text import is_text, text_length
from sizer.model.arrays import Flags, Ints, Ranges, among, distinct, expand, firsts, flag_at
from sizer.model.contents import LOW_MEMORY, Contents
from sizer.model.errors import SizerError

MAX_POINTERS = 2_000_000
_WORDS_AT_ONCE = 1 << 20
_MAX_PATH = 1024
_MAX_SLICE = 1 << 16
# In a table with fewer pointers than one in this many words, each needs evidence of its own.
_SPARSE = 12
_MAX_BEFORE = 256
_MAX_INSIDE = 32


class Resolved(Struct, frozen=True):
    """What some numbers would point at."""

    value: Ints
    position: Ints  # -1 if at nothing
    function_start: Flags
    inside_function: Flags  # at a place that could be an instruction
    in_data: Flags
    data_start: Flags  # where a symbol or a mapping symbol says that data starts


class Targets:
    def __init__(self, contents: Contents, extents: Extents) -> None:
        self._contents, self._extents = contents, extents
        self._architecture = architecture_of(contents.elf.machine)
        self._starts = distinct(
            extents.ranges.start, extents.data_marks, extents.jump_tables, extents.constants
        )

    def resolve(self, value: Ints) -> Resolved:
        extents = self._extents
        position = self._contents.position(value)
        in_function = flag_at(extents.code, extents.ranges.find(position))
        code_bit = self._architecture.code_bit
        has_code_bit = position & code_bit == code_bit
        position = np.where(in_function, position & ~code_bit, position)
        at_start = among(position, self._starts)
        callable_ = in_function & among(position, extents.functions.start) & has_code_bit
        aligned = position % self._architecture.instruction_alignment == 0
        in_data = (position >= 0) & ~in_function & (value != 0)
        inside = in_function & ~callable_ & aligned
        return Resolved(value, position, callable_, inside, in_data, in_data & at_start)

    def position(self, address: Ints) -> Ints:
        """Without the code bit, for a pointer to a function."""
        resolved = self.resolve(address)
        return np.where(
            resolved.function_start, resolved.position, self._contents.position(address)
        )

    def in_image(self, values: Uses) -> Uses:
        """The values that a pointer to a function or to data could have, as positions."""
        resolved = self.resolve(values.target)
        found = Uses(values.site, resolved.position)
        return found.only((resolved.function_start | resolved.in_data) & (values.target != 0))

    def is_credible(self, resolved: Resolved) -> Flags:
        """Whether a number that code loads is an address."""
        value, position, contents = resolved.value, resolved.position, self._contents
        # Masks, counts and floats are round; an address is so only by chance.
        zeros = np.where(self._extents.ranges.holds(position), 0xFFFF, 0xFFFFF)
        doubtful = value & zeros == 0
        low = contents.is_low(position)
        stored = np.clip(position, 1, len(contents.data) - contents.word_size)
        raw = np.frombuffer(contents.data, np.uint8)
        looks_like_a_start = (raw[stored - 1] == 0) & (raw[stored] != 0)
        is_round = (value % 1000 == 0) | ((value + 1) & 0x3FF <= 1)
        doubtful |= low & is_round & ~looks_like_a_start
        doubtful |= low & (contents.executable[contents.section_at(position)] | (value < 0x400))
        is_start = resolved.data_start | (resolved.function_start & (value != 1))
        credible: Flags = is_start | (resolved.in_data & ~doubtful)
        return credible


class Candidates(Struct, frozen=True):
    """The words of data whose value lies in some section, by position."""

    site: Ints
    target: Ints
    resolved: Resolved

    @property
    def inside_function(self) -> Flags:
        return self.resolved.inside_function


def find_candidates(contents: Contents, extents: Extents, targets: Targets) -> Candidates:
    size, functions = contents.word_size, extents.functions
    start = -(-np.append(0, functions.end) // size)
    end = np.append(functions.start, len(contents.data)) // size
    index = expand(start, np.maximum(end - start, 0))
    found = [index[:0]]
    for part in np.array_split(index, len(index) // _WORDS_AT_ONCE + 1):
        value = contents.words[part].astype(np.int64)
        found.append(part[(value != 0) & (contents.position(value) >= 0)])
        if sum(map(len, found)) > MAX_POINTERS:
            raise SizerError(
                f"{contents.elf.path} has more than {MAX_POINTERS:,} pointers, which is the limit"
            )
    site = np.concatenate(found) * size
    resolved = targets.resolve(contents.word_at(site))
    return Candidates(site, resolved.position, resolved)


def select_pointers(
    contents: Contents,
    extents: Extents,
    candidates: Candidates,
    code_site: Ints,
    code_target: Ints,
    literals: Ints,
    relocated: Ints | None,
) -> tuple[Flags, Flags]:
    """Return which candidates are pointers, and which of those are entries of a jump table."""
    site, target, resolved = candidates.site, candidates.target, candidates.resolved
    free = ~among(site, literals)
    is_case = free & _cases(contents, extents, candidates, code_site, code_target)
    if relocated is not None:
        is_pointer = free & among(site, relocated)
        return is_pointer, is_pointer & is_case

    low = contents.is_low(target)
    is_string = resolved.in_data & _points_at_string(contents, candidates, code_target)
    loaded = resolved.in_data & among(target, distinct(code_target))
    backed = resolved.function_start | resolved.data_start | is_string | (loaded & ~low)
    free &= ~(low & (_is_in_location(contents, candidates) | (resolved.value == 1)))
    is_string |= _string_lists(contents, candidates, low)
    backed |= is_string
    likely = free & (backed | (resolved.in_data & ~low))

    # Whatever is pointed at starts an object, and a pointer cannot straddle two of those.
    known = (contents.start, extents.ranges.start, extents.ranges.end, extents.data_marks)
    sure = distinct(*known, code_target[code_target % contents.word_size == 0])
    cuts = distinct(*known, code_target, target[likely & backed])
    following = cuts[np.minimum(np.searchsorted(cuts, site, "right"), len(cuts) - 1)]
    straddles = (following > site) & (following < site + contents.word_size)
    likely &= ~(straddles & ~backed) & ~_inside_text(contents, site, backed)

    item = np.searchsorted(cuts, site, "right") - 1
    words = np.diff(cuts, append=len(contents.data))[item] // contents.word_size
    count = np.bincount(item, likely | is_case, len(cuts))[item]
    sparse = count * _SPARSE < words
    # In low memory even a function's address turns up by chance, in a long enough table.
    is_round = resolved.value & 0xFFFF == 0
    likely &= (
        ~sparse | (backed & ~low & ~is_round) | is_string | _is_writable(contents, site, backed)
    )
    likely |= free & _low_slices(contents, candidates, low, likely, sure)
    return likely | is_case, is_case


def other_words(contents: Contents, candidates: Candidates, are_open: Flags) -> Uses:
    """The sites and values of these candidates, but for those whose type is known."""
    words = Uses(candidates.site, candidates.resolved.value)
    return words.only(are_open & ~_is_in_location(contents, candidates))


def odd_function_pointers(contents: Contents, extents: Extents) -> Uses:
    """The words with a function's address that are no candidates, since they lie in a packed
    structure or in a table inside a function. In low memory, most bytes would be part of one."""
    functions, size = extents.functions, contents.word_size
    starts = distinct(contents.address_at(functions.start))
    starts |= architecture_of(contents.elf.machine).code_bit
    words = np.ndarray(
        len(contents.data) - size + 1, contents.words.dtype, contents.data, strides=1
    )
    site = np.flatnonzero((words >= starts.min(initial=1 << 62)) & (words <= starts.max(initial=0)))
    found = Uses(site, words[site].astype(np.int64))
    site, value = found = found.only(among(found.target, starts))
    in_function = functions.holds(site)
    is_packed = (site % size != 0) & ~in_function & (value >= LOW_MEMORY)
    return found.only(
        is_packed | (in_function & (site % size == 0) & extents.data_in_code.holds(site))
    )


def _is_in_location(contents: Contents, candidates: Candidates) -> Flags:
    """Which are a panic location's length, line or column."""
    site, word = candidates.site, contents.word_size
    location = site[names_rust_file(contents, site, candidates.target)]
    return among(site, distinct(location + word, location + 2 * word, location + 2 * word + 4))


def names_rust_file(contents: Contents, site: Ints, target: Ints) -> Flags:
    """Whether each pointer, with the length after it, is a &str that ends in ".rs"."""
    length = contents.word_at(site + contents.word_size)
    fits = (length >= 3) & (length < _MAX_PATH) & (target + length < len(contents.data))
    last = np.where(fits, target + length, 3)[:, None] + np.arange(-3, 0)
    ends_so: Flags = (np.frombuffer(contents.data, np.uint8)[last] == list(b".rs")).all(axis=1)
    return fits & ends_so


def _string_lists(contents: Contents, candidates: Candidates, low: Flags) -> Flags:
    """In low memory: pointers to text that stand close together, with their lengths elsewhere."""
    value = candidates.resolved.value
    first = np.frombuffer(contents.data, np.uint8)[
        np.minimum(candidates.target, len(contents.data) - 1)
    ]
    to_text = low & candidates.resolved.in_data & _is_printable(first)
    to_text &= ~contents.executable[contents.section_at(candidates.target)]
    witnesses = candidates.site[to_text & (value % 50 != 0) & (value % 64 != 0)]
    reach = 3 * contents.word_size
    before = np.searchsorted(witnesses, candidates.site - reach)
    nearby: Ints = np.searchsorted(witnesses, candidates.site + reach, "right") - before
    return to_text & (nearby >= 3)


def _is_writable(contents: Contents, site: Ints, backed: Flags) -> Flags:
    writable = np.array([section.writable for section in contents.sections], bool)
    in_writable: Flags = writable[contents.section_at(site)]
    return backed & in_writable


def _cases(
    contents: Contents, extents: Extents, candidates: Candidates, code_site: Ints, code_target: Ints
) -> Flags:
    """Runs of words that point into one function, which itself refers to the run."""
    site, functions = candidates.site, extents.functions
    inside = candidates.inside_function
    function = np.where(inside, functions.find(candidates.target), -1)
    run = np.cumsum(firsts(function) | firsts(site - contents.word_size * np.arange(len(site)))) - 1
    hit = np.minimum(np.searchsorted(site, code_target), len(site) - 1)
    proven = np.zeros(len(site), bool)
    if len(site):
        user = functions.find(code_site)
        from_outlined = flag_at(extents.outlined, user)
        own = (site[hit] == code_target) & ((function[hit] == user) | from_outlined)
        proven[run[hit[own]]] = True
        proven[run[among(site, extents.jump_tables)]] = True
    is_case: Flags = inside & proven[run]
    return is_case


def _points_at_string(contents: Contents, candidates: Candidates, code_target: Ints) -> Flags:
    """A Rust &str, whose length follows the pointer, or the start of a C string."""
    data = contents.data
    length = contents.word_at(candidates.site + contents.word_size)
    # In low memory any two numbers could be a &str, so it must also end where something starts.
    end = np.minimum(candidates.target + np.clip(length, 0, _MAX_SLICE), len(data) - 1)
    ends_well = among(end, distinct(candidates.target, code_target))
    last, following = _is_printable(np.frombuffer(data, np.uint8)[np.stack([end - 1, end])])
    ends_well |= last & ~following
    length = np.where(ends_well | ~contents.is_low(candidates.target), length, 0)
    result = np.zeros(len(length), bool)
    unsure = candidates.resolved.in_data & ~candidates.resolved.data_start
    rows = np.flatnonzero(unsure & (candidates.target < len(data)))
    for row, at, count in zip(
        *(c.tolist() for c in (rows, candidates.target[rows], length[rows])), strict=True
    ):
        if 0 < count < _MAX_SLICE and is_text(data[at : at + min(count, 256)]):
            result[row] = True
        elif not is_text(data[at - 1 : at]):
            text, ended, _ = data[at : at + 256].partition(b"\0")
            result[row] = len(text) > (1 if ended else 255) and is_text(text)
    return result


def _is_printable(byte: NDArray[np.uint8]) -> Flags:
    printable: Flags = ((byte >= 0x20) & (byte < 0x7F)) | (byte == ord("\n"))
    return printable


def _inside_text(contents: Contents, site: Ints, backed: Flags) -> Flags:
    """Words that are the end of one string and the start of the next, such as "ok\\0B"."""
    around = np.frombuffer(contents.data, np.uint8)[site[:, None] + np.arange(-4, 8)]
    inside: Flags = _is_printable(around).sum(axis=1) >= np.where(backed, 11, 10)
    return inside


def _low_slices(
    contents: Contents, candidates: Candidates, low: Flags, likely: Flags, sure: Ints
) -> Flags:
    """In low memory: slices of nameless data, in an object that has other pointers."""
    site, target = candidates.site, candidates.target
    in_data_section = ~contents.executable[contents.section_at(target)]
    possible = low & candidates.resolved.in_data & in_data_section
    length = contents.word_at(site + contents.word_size)
    is_slice = (target + length <= site) & (length > 0) & (site - target < _MAX_SLICE)
    possible &= is_slice & (target % 2 == 0) & (length < target)
    item = np.searchsorted(sure, site, "right") - 1
    accompanied: Flags = np.bincount(item, likely | possible, len(sure))[item] >= 2
    slices: Flags = possible & accompanied
    return slices


def retarget(
    contents: Contents,
    extents: Extents,
    target: Ints,
    used: Ints,
    pointer_site: Ints,
    pointed: Ints,
) -> Ints:
    """Correct the targets of references from code to data, for objects that have no other user.

    Compilers fold a loop's first step into a table's address, so the code holds `table - 12`, which
    lies in whatever the linker put before the table, or `table + 4`.

    `used` is where the code first reads through each, as far as is known.
    """
    tables = _tables_after_text(contents, extents, distinct(target, pointed), pointer_site)
    edges = (contents.start, extents.ranges.start, extents.data_marks, extents.jump_tables)
    starts = distinct(*edges, extents.constants, tables)
    everything = distinct(target, pointed)
    next_target = np.append(everything, 1 << 62)[np.searchsorted(everything, starts)]
    end = np.minimum(np.append(starts[1:], 1 << 62), contents.end[contents.section_at(starts)])
    is_data = (starts < len(contents.data)) & ~extents.functions.holds(starts)
    is_data &= ~among(starts, contents.start) | among(starts, extents.ranges.start)
    unreferenced = Ranges(starts, end).only(is_data & (next_target >= end))
    result = target.copy()

    # With no symbol to say how far it reaches, an object would lose the bytes before the target.
    late = among(starts, tables) & (next_target < np.minimum(end, starts + _MAX_INSIDE))
    for start, inside in zip(starts[late].tolist(), next_target[late].tolist(), strict=True):
        result[target == inside] = start
    if not len(unreferenced):
        return result

    read = unreferenced.find(used)
    result[read >= 0] = unreferenced.start[read[read >= 0]]
    left = np.delete(unreferenced.start, read[read >= 0])
    loose = distinct(
        target[(read < 0) & ~among(target, starts) & ~among(target, distinct(pointed))]
    )
    if not len(left) or not len(loose):
        return result
    following = np.minimum(np.searchsorted(left, loose), len(left) - 1)
    nearest = left[following]
    near = (nearest > loose) & (nearest - loose <= _MAX_BEFORE)
    # Fields of variables are referred to all the time; only constants are read with a bias.
    read_only = np.array([not s.writable or "rodata" in s.name for s in contents.sections], bool)
    near &= read_only[contents.section_at(nearest)] & firsts(following[::-1])[::-1]
    moved = among(target, loose[near])
    result[moved] = nearest[near][np.searchsorted(loose[near], target[moved])]
    return result


def _tables_after_text(
    contents: Contents, extents: Extents, targets: Ints, pointer_site: Ints
) -> Ints:
    """Where no symbol says so, an object still starts at a pointer that follows a string."""
    site = pointer_site[~extents.ranges.holds(pointer_site) & ~among(pointer_site, targets)]
    if not len(targets):
        return site[:0]
    before = np.searchsorted(targets, site) - 1
    site = site[firsts(before) & (before >= 0)]
    text = targets[before[firsts(before) & (before >= 0)]]
    follows = [
        (length := text_length(contents.data, start, end)) >= 4
        and not contents.data[start + length : end].strip(b"\0")
        and end - start - length <= contents.word_size
        for start, end in zip(text.tolist(), site.tolist(), strict=True)
    ]
    return site[np.flatnonzero(np.array(follows, bool) & ~among(text, pointer_site))]
