"""Group what only one build has into rows: one for each decision that somebody made.

The doors on one line are one decision. Bodies that the same decisions lead to are one row, and a
row that several decisions share takes in the little that each of them keeps alone.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from msgspec import Struct, field

from sizer.analysis.account.bodies import Body, Form, Program
from sizer.analysis.account.keepers import Door, Keepers
from sizer.analysis.account.naming import Passage, name_of, passage_of
from sizer.analysis.graph import postorder
from sizer.analysis.labels import labelled_reference
from sizer.model.account import EXCEPTIONS, AccountRow, Reason, Share, Through
from sizer.model.labels import label_of
from sizer.model.snapshot import NO_OWNER, Kind, Space

# A shared row takes in a group that is at most this part of it.
_MINOR = 1 / 4


class _Group(Struct):
    """Bodies with their bytes, and the bytes behind each set of doors. A set is a bit mask."""

    decisions: frozenset[Hashable]
    sizes: dict[Body, int] = field(default_factory=dict)
    by_doors: Counter[int] = field(default_factory=Counter)


def decision_rows(program: Program, keepers: Keepers, space: Space) -> Iterator[AccountRow]:
    doors = keepers.doors
    passages = [passage_of(program, door) for door in doors]
    decisions = [_decision(program, passage) for passage in passages]
    groups: dict[frozenset[Hashable], _Group] = {}
    of_mask: dict[int, _Group] = {}
    for body, mask in _doors_to(keepers).items():
        if size := program.bytes_in(body, space):
            if mask not in of_mask:
                made = frozenset(decisions[number] for number in _numbers(mask))
                of_mask[mask] = groups.setdefault(made, _Group(made))
            of_mask[mask].sizes[body] = size
            of_mask[mask].by_doors[mask] += size

    for group in _merged(list(groups.values())):
        behind: Counter[int] = Counter()
        for mask, size in group.by_doors.items():
            behind.update(dict.fromkeys(_numbers(mask), size))
        order = _in_order(program, doors, behind)
        yield _row(program, group, [passages[number] for number in order])


def unexplained_rows(
    base: Program, gone: Keepers, head: Program, new: Keepers, space: Space
) -> Iterator[AccountRow]:
    """Rows for named things that no door leads to. Nameless ones are left to the remainder."""
    sizes: Counter[str] = Counter()
    lines: dict[str, str | None] = {}
    for program, keepers, sign in ((base, gone, -1), (head, new, 1)):
        for body in program.bodies:
            host = program.of_item[body.item]
            if not (body.is_old or body in keepers.keeps or host.is_nameless):
                sizes[host.name] += sign * program.bytes_in(body, space)
                places = program.side.places
                lines[host.name] = places.spelled(places.of_definition(body.item))
    for name, size in sizes.items():
        yield AccountRow(Reason.UNEXPLAINED, name, size, at=lines[name])


def _decision(program: Program, passage: Passage) -> Hashable:
    door = passage.door
    if door.root or not door.use:
        return door.root, None if door.root == EXCEPTIONS else door.target
    source = door.use.source
    is_call = door.use.line and program.item(source).kind is Kind.CODE
    if passage.line and (is_call or source.is_by_product):
        return passage.line
    # With no line to tell them apart, a function's or table's new constants go together.
    return source.function.key, None if door.target.is_nameless else door.target.key


def _in_order(program: Program, doors: list[Door], behind: Counter[int]) -> list[int]:
    """Of the doors that lead to much, the user's own function first, then any function."""
    much = max(behind.values()) * _MINOR

    def rank(number: int) -> tuple[bool, bool, int, str]:
        target, is_major = doors[number].target, behind[number] >= much
        is_function = is_major and program.item(target).kind is Kind.CODE
        return not (is_function and target.is_users), not is_function, -behind[number], target.name

    return sorted(sorted(behind), key=rank)


def _doors_to(keepers: Keepers) -> dict[Body, int]:
    """For each body, the doors that lead to it, as a bit mask."""
    masks = dict.fromkeys(keepers.keeps, 0)
    for number, door in enumerate(keepers.doors):
        masks[door.target] |= 1 << number
    order = postorder(keepers.keeps, [door.target for door in keepers.doors])[::-1]
    by_reference, changed = keepers.by_reference, True
    while changed:
        changed = False
        for body in order:
            mask, is_forced = masks[body], body not in by_reference
            for kept in keepers.keeps[body]:
                if mask & ~masks[kept] and not (is_forced and kept in by_reference):
                    masks[kept] |= mask
                    changed = True
    return masks


def _numbers(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _merged(groups: list[_Group]) -> list[_Group]:
    rows: list[tuple[int, _Group]] = []
    for group in sorted(groups, key=lambda group: -group.by_doors.total()):
        size = group.by_doors.total()
        for its_size, row in rows:
            if size <= its_size * _MINOR and group.decisions < row.decisions:
                row.sizes |= group.sizes
                row.by_doors.update(group.by_doors)
                break
        else:
            rows.append((size, group))
    return [row for _, row in rows]


def _row(program: Program, group: _Group, passages: list[Passage]) -> AccountRow:
    parts: Counter[str] = Counter()
    crates: Counter[str] = Counter()
    bodies: dict[str, Body] = {}
    for body, size in group.sizes.items():
        part = _outermost(body)
        name = name_of(program, part)
        parts[name] += size
        bodies.setdefault(name, part)
        if body.crate not in NO_OWNER:
            crates[body.crate] += size
    first, line = passages[0].door, passages[0].line
    name = _row_name(program, passages[0], parts, bodies)
    named = bodies.get(name, first.target)
    label = program.label(named) if name == named.name else label_of(name)
    return AccountRow(
        reason=Reason.FORCED if first.root else Reason.PULLED_IN,
        name=name,
        bytes=parts.total(),
        through=_through(program, passages),
        label=None if label == name else label,
        at=program.side.places.spelled(line),
        kept_by=first.root,
        count=len(parts),
        parts=tuple(Share(name, size, bodies[name].crate) for name, size in _ranked(parts)),
        crates=tuple(Share(name, size) for name, size in _ranked(crates)),
    )


def _outermost(body: Body) -> Body:
    """Inlined code counts with the outermost new function around it, as a symbol's size does."""
    while body.form is Form.INLINED and body.used_by and not body.used_by.source.is_old:
        body = body.used_by.source
    return body


def _row_name(
    program: Program, first: Passage, parts: Counter[str], bodies: dict[str, Body]
) -> str:
    """What the first door leads to, unless the row lacks it or it says less than another part."""
    door, ranked = first.door, _ranked(parts)
    name, (largest, size) = name_of(program, door.target), ranked[0]
    if door.root == EXCEPTIONS:
        return name
    is_most = 2 * size > parts.total()
    if name not in parts or door.target.is_nameless:
        named = (part for part, _ in ranked if not bodies[part].is_nameless)
        return largest if is_most else next(named, largest)
    # A library's front door may be a thin wrapper around another crate.
    inner = bodies[largest]
    is_function = program.item(inner).kind is Kind.CODE and not inner.is_nameless
    is_wrapper = not (door.target.is_users or door.root or door.target.crate == inner.crate)
    return largest if is_most and is_function and is_wrapper else name


def _through(program: Program, passages: list[Passage]) -> tuple[Through, ...]:
    places: dict[tuple[str, str], dict[str | None, None]] = defaultdict(dict)
    for door, source, target, line in passages:
        if source is not None:
            places[source, target][None if door.root else program.side.places.spelled(line)] = None
    # One that has no line is the same reference as those that have.
    return tuple(
        labelled_reference(program.snapshot, *ends, at)
        for ends, ats in places.items()
        for at in ats
        if at or len(ats) == 1
    )


def _ranked(sizes: Counter[str]) -> list[tuple[str, int]]:
    return sorted(sizes.items(), key=lambda entry: (-entry[1], entry[0]))
