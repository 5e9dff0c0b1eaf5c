"""Group what only one build has into rows: one for each decision that somebody made.

The doors on one line are one decision. Bodies that the same decisions lead to are one row, and a
row that several decisions share takes in the little that each of them keeps alone.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from sizer.analysis.account.bodies import NO_ROW, Body, Form, Program, Use
from sizer.analysis.account.keepers import Door, Keepers
from sizer.analysis.graph import postorder
from sizer.analysis.places import spelled
from sizer.model.account import EXCEPTIONS, AccountRow, Reason, Share, Through
from sizer.model.labels import label_of
from sizer.model.names import held_name
from sizer.model.snapshot import NO_OWNER, Kind, Space
from sizer.model.source import SourceLine

# A shared row takes in a group that is at most this part of it.
_MINOR = 1 / 4


@dataclass
class _Group:
    """Bodies with their bytes, and the bytes behind each set of doors. A set is a bit mask."""

    decisions: frozenset[Hashable]
    sizes: dict[Body, int] = field(default_factory=dict)
    by_doors: Counter[int] = field(default_factory=Counter)


def decision_rows(program: Program, keepers: Keepers, space: Space) -> Iterator[AccountRow]:
    doors = keepers.doors
    lines = [_line(program, door) for door in doors]
    decisions = [_decision(door, line) for door, line in zip(doors, lines, strict=True)]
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
        yield _row(program, group, [(doors[number], lines[number]) for number in order])


def unexplained_rows(
    base: Program, gone: Keepers, head: Program, new: Keepers, space: Space
) -> Iterator[AccountRow]:
    """Rows for named things that no door leads to. Nameless ones are left to the remainder."""
    sizes: Counter[str] = Counter()
    lines: dict[str, SourceLine | None] = {}
    for program, keepers, sign in ((base, gone, -1), (head, new, 1)):
        for body in program.bodies:
            host = program.of_item[body.item]
            if not (body.is_old or body in keepers.keeps or host.is_nameless):
                sizes[host.name] += sign * program.bytes_in(body, space)
                lines[host.name] = program.side.places.of_definition(body.item)
    for name, size in sizes.items():
        yield AccountRow(Reason.UNEXPLAINED, name, size, at=spelled(lines[name]))


def _line(program: Program, door: Door) -> SourceLine | None:
    defined = program.side.places.of_definition(door.target.item)
    if door.root or not door.use:
        return defined
    # An address that was hoisted may have no line, and the callers above say less than its target.
    if not (door.use.line or door.use.source.is_nameless) and defined:
        return defined
    return program.line_of(door.use) or defined


def _decision(door: Door, line: SourceLine | None) -> Hashable:
    if door.root or not door.use:
        return door.root, None if door.root == EXCEPTIONS else door.target
    if line and (door.use.line or door.use.source.is_by_product):
        return line
    # With no line to tell them apart, a function's or table's new constants go together.
    return door.use.source.function.key, None if door.target.is_nameless else door.target.key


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


def _row(
    program: Program, group: _Group, doors: list[tuple[Door, SourceLine | None]]
) -> AccountRow:
    parts: Counter[str] = Counter()
    crates: Counter[str] = Counter()
    bodies: dict[str, Body] = {}
    for body, size in group.sizes.items():
        part = _outermost(body)
        name = _name(program, part)
        parts[name] += size
        bodies.setdefault(name, part)
        if body.crate not in NO_OWNER:
            crates[body.crate] += size
    first, line = doors[0]
    name = _row_name(program, first, parts, bodies)
    named = bodies.get(name, first.target)
    label = program.label(named) if name == named.name else label_of(name)
    return AccountRow(
        reason=Reason.FORCED if first.root else Reason.PULLED_IN,
        name=name,
        bytes=parts.total(),
        through=_through(program, doors),
        label=None if label == name else label,
        at=spelled(line),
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


def _name(program: Program, body: Body) -> str:
    """Nameless data is called after the source function that uses it, not after its host."""
    item = program.item(body)
    # In newlib-nano snprintf is another name of sniprintf, and it is the one that people write.
    if (
        body.form is Form.ALONE
        and (usual := item.name.replace("iprintf", "printf")) in item.aliases
    ):
        return usual
    if body.form is Form.ALONE and body.is_nameless and item.kind not in (Kind.STRING, Kind.CODE):
        for row in program.side.places.referrers.rows_to(body.item):
            if maker := program.snapshot.reference(row).inlined:
                return held_name(item.kind, maker.name)
    return body.name


def _row_name(program: Program, first: Door, parts: Counter[str], bodies: dict[str, Body]) -> str:
    """What the first door leads to, unless the row lacks it or it is a library's thin wrapper."""
    name, (largest, size) = _name(program, first.target), _ranked(parts)[0]
    if name not in parts and first.root != EXCEPTIONS:
        return largest
    is_wrapper = not (first.target.is_users or first.root) and 2 * size > parts.total()
    is_function = program.item(bodies[largest]).kind is Kind.CODE
    return largest if is_wrapper and is_function and not bodies[largest].is_nameless else name


def _through(program: Program, doors: list[tuple[Door, SourceLine | None]]) -> tuple[Through, ...]:
    places: dict[tuple[str, str], dict[str | None, None]] = defaultdict(dict)
    for door, line in doors:
        if door.use:
            ends = _maker(program, door.use), _name(program, door.target)
            places[ends][None if door.root else spelled(line)] = None
    return tuple(
        Through(*ends, at) for ends, ats in places.items() for at in ats if at or len(ats) == 1
    )


def _maker(program: Program, use: Use) -> str:
    """The source function that a use is written in."""
    is_coarse = use.row != NO_ROW and not program.has_inlined
    if is_coarse and (inlined := program.snapshot.reference(use.row).inlined):
        return inlined.name
    return (use.source.function if use.source.is_by_product else use.source).name


def _ranked(sizes: Counter[str]) -> list[tuple[str, int]]:
    return sorted(sizes.items(), key=lambda entry: (-entry[1], entry[0]))
