"""Move each reference to data from where its address is formed to where it is read.

A compiler forms a table's address once, before the loop that reads it. If the reader was inlined
into that loop, the two places belong to different functions, and often to different crates.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain

import numpy as np
from msgspec.structs import replace

from sizer.arch import architecture_of
from sizer.arch.listing import Effect, Flow, Listing, Role
from sizer.arch.scan import Program
from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.graph import References
from sizer.measure.references.sites import program_of
from sizer.measure.references.source_map import InlinedCode
from sizer.model.arrays import Flags, Ints, among, distinct, first_from, ints, last_up_to
from sizer.model.contents import Contents
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind

_READABLE = (Kind.TABLE, Kind.STRING, Kind.VARIABLE, Kind.BLOB)
_MAY_JUMP, _MAY_GO_ON = (Flow.BRANCH, Flow.JUMP), (Flow.NEXT, Flow.BRANCH, Flow.CALL)
_LEAST_SIZE = 32  # following every short string would double the time that a large build takes
_MOST_STEPS = 3000  # for one address
_STEPS_PER_INSTRUCTION = 4  # for all of them: bounds the time that a damaged file can take


def at_reads(
    contents: Contents,
    extents: Extents,
    items: ItemTable,
    references: References,
    inlined: InlinedCode,
) -> References:
    """The same references, with one for each inlined call that reads a hoisted address."""
    architecture = architecture_of(contents.elf.machine)
    list_steps = architecture.list_branches or architecture.list_steps
    if not (list_steps and contents.elf.little_endian):
        return references
    is_readable = np.any([items.of_kind(kind) for kind in _READABLE], axis=0)
    is_readable &= items.ranges.end - items.ranges.start >= _LEAST_SIZE
    function = extents.functions.find(references.site)
    rows = np.flatnonzero(
        (references.kind == ReferenceKind.ADDRESS)
        & is_readable[references.target]
        & among(function, distinct(extents.functions.find(inlined.claims.start)))
        & (function >= 0)
    )
    if not len(rows):
        return references
    program = _only(program_of(contents, extents), function[rows])
    walker = _Walker(program, list_steps(program), architecture.effect_of)
    rows = rows[among(references.site[rows], walker.site)]
    steps = np.searchsorted(walker.site, references.site[rows])
    in_reach = walker.may_be_hoisted(steps)
    rows, steps = rows[in_reach], steps[in_reach]
    # A function that reads through a string was given it: only a call shows whose it is.
    is_text = items.of_kind(Kind.STRING)[references.target[rows]]
    reads = list(map(walker.uses, steps.tolist(), is_text.tolist()))

    asked = distinct(steps, ints(chain(*reads)), walker.loop_ends)
    calls = inlined.claims.at(walker.site[asked]) - 1
    call_at = dict(zip(asked.tolist(), calls.tolist(), strict=True))
    enclosing = cache(inlined.enclosing)
    kept = np.ones(len(references.site), bool)
    moved: list[int] = []
    sites: list[int] = []
    for row, step, its_reads in zip(rows.tolist(), steps.tolist(), reads, strict=True):
        # What a function reads in a loop of its own may as well be an argument, which is its
        # caller's. So one of the loops must be closed outside the reader.
        first_by_call = {
            call_at[read]: read
            for read in reversed(its_reads)
            if any(
                call_at[read] not in enclosing(call_at[closing])
                for closing in walker.loops_after(step, read)
            )
        }
        # An inlined function that forms an address and returns it has chosen the data itself.
        if first_by_call.keys() - enclosing(call_at[step]):
            kept[row] = False
            moved += [row] * len(first_by_call)
            sites += first_by_call.values()
    order = np.append(np.flatnonzero(kept), ints(moved))
    return replace(
        references,
        site=np.append(references.site[kept], walker.site[ints(sites)]),
        source=references.source[order],
        target=references.target[order],
        kind=references.kind[order],
    )


def _only(program: Program, functions: Ints) -> Program:
    keep = np.bincount(functions, minlength=len(program.functions)) > 0
    return replace(
        program,
        functions=program.functions.only(keep),
        names=[program.names[number] for number in np.flatnonzero(keep).tolist()],
        outlined=program.outlined[keep],
        case_labels=lambda: ints(()),
    )


class _Walker:
    """Follows an address from register to register, along every branch of its function."""

    def __init__(self, program: Program, listing: Listing, effect_of: Callable[[int], Effect]):
        site = self.site = listing.site
        self._word, self._effect_of = listing.word, cache(effect_of)
        self._firsts = np.append(np.searchsorted(site, program.functions.start), len(site))
        jumps = self._jumps = np.flatnonzero(listing.role == Role.JUMP)
        landing = program.contents.position(listing.target[jumps])
        goal = np.minimum(np.searchsorted(site, landing), len(site) - 1)
        is_inner = (site[goal] == landing) & (self._function(goal) == self._function(jumps))
        self._goal = np.full(len(site), -1, np.int32)
        self._goal[jumps[is_inner]] = goal[is_inner]
        closes_loop = is_inner & (goal <= jumps)
        self.loop_ends, self._loop_starts = jumps[closes_loop], goal[closes_loop]
        self._literal_loads = set(listing.literals.site.tolist())
        self._allowance = _MOST_STEPS + _STEPS_PER_INSTRUCTION * len(site)

    def _function(self, steps: Ints) -> Ints:
        return last_up_to(self._firsts, steps)

    def _function_around(self, step: int) -> range:
        firsts = self._firsts.data
        following = bisect_right(firsts, step)
        return range(firsts[following - 1], firsts[following])

    def may_be_hoisted(self, steps: Ints) -> Flags:
        """Whether a loop follows each step, and no call takes its register first."""
        jumps = self._jumps
        next_loop = np.append(self.loop_ends, len(self.site))[first_from(self.loop_ends, steps)]
        found: Flags = self._function(next_loop) == self._function(steps)
        rows = np.flatnonzero(found)
        transfer = jumps[np.searchsorted(jumps, steps[rows])]
        words = zip(self._word[steps[rows]].tolist(), self._word[transfer].tolist(), strict=True)
        found[rows] = [not self._spoils(*pair) for pair in words]
        return found

    def _spoils(self, forming: int, transfer: int) -> bool:
        formed = self._effect_of(forming).writes
        return not formed or formed[0] in self._effect_of(transfer).writes

    def uses(self, start: int, only_calls: bool) -> list[int]:
        """The steps that access the address which `start` forms, in order.

        If there are none, or with `only_calls`: those that copy it into a register for a call.
        """
        word, goal, function = self._word.data, self._goal.data, self._function_around(start)
        forming = self._effect_of(word[start])
        is_read_already = forming.access and self.site[start] not in self._literal_loads
        if is_read_already or forming.flow is not Flow.NEXT or not forming.writes:
            return []
        reads: set[int] = set()
        passes: set[int] = set()
        # A step, a register that holds the address there, and the step that put it in.
        pending = [(start + 1, forming.writes[0], start)]
        seen: set[tuple[int, int]] = set()
        most = min(_MOST_STEPS, self._allowance)
        while pending and len(seen) < most:
            step, register, setter = pending.pop()
            if step not in function or (step, register) in seen:
                continue
            seen.add((step, register))
            effect = self._effect_of(word[step])
            is_indexed = register in effect.indexes or register in effect.adds
            if is_indexed or (effect.access and effect.access.register == register):
                reads.add(step)
            is_copied = effect.copy and effect.copy.register == register
            if effect.writes and (is_copied or register in effect.adds):
                pending.append((step + 1, effect.writes[0], step))
            if register in effect.writes:
                passes.update([setter] if effect.flow is Flow.CALL else [])
                continue
            if effect.flow in _MAY_JUMP:
                pending.append((goal[step], register, setter))
            if effect.flow in _MAY_GO_ON:
                pending.append((step + 1, register, setter))
        self._allowance -= len(seen)
        return sorted(passes if only_calls else reads or passes)

    def loops_after(self, start: int, step: int) -> Iterator[int]:
        """The closing branches of the loops that hold `step` and not `start`."""
        starts, ends = self._loop_starts.data, self.loop_ends.data
        following = bisect_left(ends, step), bisect_left(ends, self._function_around(start).stop)
        for loop in range(*following):
            if starts[loop] <= step and not starts[loop] <= start <= ends[loop]:
                yield ends[loop]
