"""Compare two functions step by step."""

from collections.abc import Iterator

from sizer.analysis.proof.code.data import compare_bytes
from sizer.analysis.proof.code.pairing import Fault, Match, Operand, Two
from sizer.analysis.proof.code.side import Side, Sides
from sizer.analysis.proof.code.steps import Steps
from sizer.arch.instructions import Flow
from sizer.arch.listing import Role

_OTHER_INSTRUCTION = "another instruction"


def compare_functions(sides: Sides, items: Two) -> Match:
    base, head = sides
    start = base.items[items[0]].address, head.items[items[1]].address
    match = Match(start, (base.end_of(items[0]), head.end_of(items[1])), items, is_code=True)
    left, right = map(_steps_of, sides, items)
    pairs = _aligned(sides, match, left, right)
    if match.fault:
        return match
    old, new = base.steps.address, head.steps.address
    shift = start[1] - start[0]
    if len(pairs) < max(len(left), len(right)) or any(new[j] - old[i] != shift for i, j in pairs):
        match.places = _places(sides, match, pairs, left, right)
    role = base.steps.role
    for i, j in pairs:
        if (role[i] or head.steps.role[j]) and (fault := _compare_step(sides, match, i, j)):
            match.fault = match.fault or fault
    following = base.past_padding(match.end[0]), head.past_padding(match.end[1])
    is_before_code = any(map(Side.is_code_at, sides, following))
    if is_before_code and _runs_on(head, right):
        match.operands.append(Operand(match, Role.RUNS_ON, following, match.end))
    return match


def _steps_of(side: Side, item: int) -> range:
    """Code without a symbol takes in the zeros that align it."""
    steps = side.steps.of_item[item]
    while len(steps) > 1 and not side.has_symbol(item) and not side.steps.word[steps[0]]:
        if side.steps.role[steps[0]] != Role.PLAIN:
            break
        steps = steps[1:]
    return steps


def _aligned(sides: Sides, match: Match, left: range, right: range) -> list[Two]:
    """The pairs of steps with the same form. What one build lacks must be relaxation's doing."""
    old, new = sides[0].steps, sides[1].steps
    if old.form[left.start : left.stop] == new.form[right.start : right.stop]:
        return list(zip(left, right, strict=True))
    pairs: list[Two] = []
    spare: tuple[list[int], list[int]] = ([], [])
    i, j = left.start, right.start
    while i < left.stop and j < right.stop:
        if old.form[i] == new.form[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif _may_lack(sides[0], i, new.address[j] - match.start[1], match.start[0]):
            spare[0].append(i)
            i += 1
        elif _may_lack(sides[1], j, old.address[i] - match.start[0], match.start[1]):
            spare[1].append(j)
            j += 1
        else:
            match.fault = Fault("content", new.address[j], _OTHER_INSTRUCTION)
            return pairs
    # A label without a size takes in the padding after its code.
    for side, rest, end in zip(
        sides, (range(i, left.stop), range(j, right.stop)), match.end, strict=True
    ):
        if rest and not side.is_padding(side.steps.address[rest.start], end):
            at = new.address[j] if j < right.stop else match.end[1]
            match.fault = Fault("content", at, "more instructions in one build")
    for which, (own, other) in enumerate(((old, new), (new, old))):
        partner = {pair[which]: pair[1 - which] for pair in pairs}
        users = (user for half in spare[which] for user in own.users.get(half, ()))
        is_needed = any(user not in partner or other.scratch[partner[user]] for user in users)
        if not match.fault and (is_needed or _is_bypassed(own, spare[which], (left, right)[which])):
            match.fault = Fault("content", match.start[1], "half of an address is missing")
    return pairs


def _is_bypassed(steps: Steps, spare: list[int], function: range) -> bool:
    """Whether a jump lands just after one of these halves, and brings no such half along.

    In the build that lacks the half, that jump looks the same as one that lands on it.
    """
    skipping = {
        steps.address[half + 1]: half
        for half in spare
        if half in steps.users and half + 1 in function
    }
    for jump in function if skipping else ():
        if steps.role[jump] == Role.JUMP and (half := skipping.get(steps.target[jump])) is not None:
            users = set(steps.users[half])
            sharing = (each for each in function if not users.isdisjoint(steps.users.get(each, ())))
            if not any(steps.reaches(each, jump) for each in sharing):
                return True
    return False


def _may_lack(side: Side, step: int, other_offset: int, start: int) -> bool:
    """Whether relaxation may have taken this step out of the other build."""
    steps = side.steps
    if steps.role[step] != Role.FILL:
        return step in steps.users
    # No-ops make up for bytes that were saved before them, and so end on a boundary.
    after = step
    while after + 1 < len(steps.role) and steps.role[after] == Role.FILL:
        after += 1
    here, boundary = steps.address[step], steps.address[after]
    is_aligned = boundary % 4 == 0 and boundary - here < boundary & -boundary
    return is_aligned and here - start != other_offset


def _places(
    sides: Sides, match: Match, pairs: list[Two], left: range, right: range
) -> dict[int, tuple[int, ...]]:
    """A step that only one build has counts as the place of the next that both have."""
    old, new = sides[0].steps.address, sides[1].steps.address
    places: dict[int, tuple[int, ...]] = {match.end[0]: (match.end[1],)}
    before = left.start - 1, right.start - 1
    for i, j in pairs:
        heads = tuple(new[before[1] + 1 : j + 1])
        places.update(dict.fromkeys(old[before[0] + 1 : i + 1], heads))
        if sides[0].steps.role[i] == Role.DATA:
            size = sides[0].steps.target[i] - old[i]
            places.update({old[i] + offset: (new[j] + offset,) for offset in range(1, size)})
        before = i, j
    return places


def _compare_step(sides: Sides, match: Match, i: int, j: int) -> Fault | None:
    old, new = sides[0].steps, sides[1].steps
    roles, site = (old.role[i], new.role[j]), (old.address[i], new.address[j])
    value = old.target[i], new.target[j]
    if Role.OPAQUE in roles:
        return Fault("undecided", site[1], "it uses an address that cannot be worked out")
    if roles == (Role.FILL, Role.FILL):
        return None
    if roles == (Role.DATA, Role.DATA):
        return _compare_inner_data(sides, match, site, value)
    if roles == (Role.HALF, Role.HALF):
        is_completed = i in old.users, j in new.users
        is_same = all(is_completed) or (not any(is_completed) and value[0] == value[1])
        return None if is_same else Fault("content", site[1], "another constant")
    scratch = old.scratch[i], new.scratch[j]
    if not all(Role.JUMP <= role <= Role.NUMBER for role in roles) or (
        all(scratch) and scratch[0] != scratch[1]
    ):
        return Fault("content", site[1], _OTHER_INSTRUCTION)

    if roles == (Role.JUMP, Role.JUMP) and match.maps(value) and j not in new.targets:
        return None
    role = Role(min(roles))  # the surer of the two
    is_access = new.is_access(j)
    holder = old.literal.get(i, site[0]), new.literal.get(j, site[1])
    for each in _values(old.targets.get(i) or [value[0]], new.targets.get(j) or [value[1]]):
        match.operands.append(Operand(match, role, each, holder, j, is_access))
    return None


def _values(old: list[int], new: list[int]) -> Iterator[Two]:
    """A step has a value for each half that reaches it, and one if it needs no half."""
    if len(old) == len(new):
        return zip(old, new, strict=True)
    return ((left, right) for left in set(old) for right in set(new))


def _compare_inner_data(sides: Sides, match: Match, start: Two, end: Two) -> Fault | None:
    size = min(end[0] - start[0], end[1] - start[1])
    for side, first, last in zip(sides, start, end, strict=True):
        if first + size < last and not side.is_padding(first + size, last):
            return Fault("content", start[1] + size, "more data in one build")
    return compare_bytes(sides, match, start, size)


def _runs_on(side: Side, steps: range) -> bool:
    """Whether control leaves the function by its end."""
    listed = side.steps
    for step in reversed(steps):
        if listed.role[step] == Role.DATA:
            return False
        if listed.role[step] != Role.FILL and not side.is_fill(listed.address[step], 2):
            return listed.flow[step] in (Flow.NEXT, Flow.BRANCH)
    return False
