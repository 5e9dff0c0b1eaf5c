"""How a change moves its own limits: by accepting growth, or by editing the budget.

Either may be right, and the reviewer must be told. Accepted growth is spent once it is in the base.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import get_args

from sizer.budget.capacity import ImageRoom
from sizer.budget.keys import FPUS, KEYLESS_RULES, RULES, Acceptance, ImageBudget
from sizer.budget.values import Percent
from sizer.model.arrays import summed
from sizer.model.results import Level
from sizer.model.sizes import signed
from sizer.model.snapshot import Snapshot, Space
from sizer.model.verdict import MovedLimit, Verdict

Value = int | str

_ON = "on"
_FAILS, _WARNS = "fails", "only warns"
_LIMIT_KEYS = ("max", "min", "max_growth", "min_headroom")
# From the strictest value to the loosest.
_ORDERS = {
    "fpu": FPUS,
    "zero_delta": get_args(Level)[::-1],
    "breaking": (_FAILS, _WARNS),
}
# What these keys state is taken on trust or left out of a verdict, so a new value may hide a fault.
_EXEMPTIONS = ("stack", "stamps", "sections", "board")
# These also set a bound, which goes with them.
_BOUNDING = ("stack.size", "stack.threads", "sections", "board")


@dataclass(frozen=True)
class Allowance:
    """What an entry of `accept` is worth against one base."""

    entry: Acceptance
    bytes: int
    doubt: str = ""  # why it is worth nothing, although it may not be spent

    def raises(self, limit: str, space: Space) -> bool:
        return self.entry.raises(limit) if self.entry.limit else self.entry.space == space


def in_force(budget: ImageBudget) -> tuple[tuple[Space, str, int], ...]:
    """What a snapshot records."""
    return tuple((entry.space, entry.reason, entry.growth) for entry in budget.accept)


def allowances(budget: ImageBudget, base: Snapshot) -> Iterator[Allowance]:
    recorded = base.accepted or ()
    spent = summed(((space, _normalised(reason)), growth) for space, reason, growth in recorded)
    for entry in budget.accept:
        if base.accepted is not None:
            identity = entry.space, _normalised(entry.reason)
            used = min(spent[identity], entry.growth)
            spent[identity] -= used
            yield Allowance(entry, entry.growth - used)
            continue
        total = total_of(base, entry.space)
        doubt = (
            f'The accepted growth "{entry.reason}" excuses nothing, because {base.name} does not '
            f"record whether it is spent. If it is new, add over = {total} to it."
        )
        growth = entry.growth if entry.over == total else 0
        yield Allowance(entry, growth, doubt if entry.over is None else "")


def total_of(snapshot: Snapshot, space: Space) -> int:
    """A ready-made image without its ELF file has only a length."""
    return snapshot.total(space) if snapshot.sections else snapshot.image.length or 0


def _normalised(reason: str) -> str:
    return " ".join(reason.casefold().split()).rstrip(".")


def notes_on_side_effects(
    all_allowances: Sequence[Allowance], verdicts: Iterable[Verdict]
) -> list[str]:
    """A note on the limits of parts that hold only through an entry that names no limit."""
    reasons = [f'"{e.entry.reason}"' for e in all_allowances if e.bytes and not e.entry.limit]
    aimed_at = {e.entry.limit.rpartition(" ")[2] for e in all_allowances if e.entry.limit}
    parts = [
        f"{verdict.subject} ({signed(verdict.value)})"
        for verdict in verdicts
        if verdict.rule == "limits.max_growth"
        and verdict.subject not in aimed_at
        and verdict.value is not None
        and verdict.limit is not None
        and verdict.limit - verdict.accepted < verdict.value <= verdict.limit
    ]
    if not (reasons and parts):
        return []
    return [
        f"The accepted growth {' and '.join(reasons)} also excused the growth of "
        f"{', '.join(parts)}. To raise one limit only, name it in the entry, as in "
        'limit = "max_growth".'
    ]


def capacities_of(snapshot: Snapshot, room: ImageRoom | None) -> dict[str, int]:
    """The image's capacity and the length of each region, none of which moves as it grows."""
    found = {"capacity": max(each.declared for each in (room, *room.roomier))} if room else {}
    return found | {f"region {region.name}": region.length for region in snapshot.regions}


def rules_of(image: ImageBudget) -> dict[str, Value]:
    """Each thing that the budget asks for, by a name whose first word is its key."""
    rules: dict[str, Value] = {}
    for key in RULES:
        value = None if key in KEYLESS_RULES else getattr(image, key)
        if isinstance(value, int | str | Percent):
            rules[key] = _plain(value)
        if key in KEYLESS_RULES or value not in (None, ()):
            rules[f"breaking {key}"] = _WARNS if key in image.warn else _FAILS
    for limit in image.limits:
        subject = " ".join(limit.subject) + (f" in {limit.space}" if limit.space else "")
        for key in _LIMIT_KEYS:
            if (bound := getattr(limit, key)) is not None:
                rules[f"{key} of {subject}"] = _plain(bound)
        rules[f"breaking the limit on {subject}"] = _WARNS if limit.warn else _FAILS
    rules |= {f"forbid {entry}": _ON for entry in image.forbid}
    for barrier in image.never_reach:
        name = f"never_reach {', '.join(barrier.forbidden)} from {', '.join(barrier.starts)}"
        scope = "on for new paths" if barrier.new_only else _ON
        rules[name] = scope + "".join(f", except {each}" for each in sorted(barrier.excepted))
    for group, members in image.groups.items():
        rules |= {f"groups {member} in {group}": _ON for member in members}
    rules |= {f"stamps {stamp}": _ON for stamp in image.stamps}
    if image.sections:
        rules["sections"] = ", ".join(image.sections)
    if image.board:
        rules["board"] = image.board
    return rules | dict(_stack_statements(image))


def _stack_statements(image: ImageBudget) -> Iterator[tuple[str, Value]]:
    for field in fields(image.stack):
        stated = getattr(image.stack, field.name)
        entries = stated.items() if isinstance(stated, Mapping) else [("", stated)]
        if stated == {} and field.default is None:  # it states that there are none
            entries = [("", ())]
        for subject, value in entries:
            if value is not None and value != field.default:
                text = ", ".join(value) or "none" if isinstance(value, tuple) else str(value)
                yield f"stack.{field.name} {subject}".strip(), text


def _plain(value: Value | Percent) -> Value:
    return value.text if isinstance(value, Percent) else value


def moved_limits(base: Snapshot, head: Snapshot) -> tuple[MovedLimit, ...]:
    """Each capacity that differs, and each rule that is looser or gone, as far as both tell."""
    moved = [
        MovedLimit(name, size, head.capacities.get(name))
        for name, size in base.capacities.items()
        if size != head.capacities.get(name) and (name in head.capacities or name == "capacity")
    ]
    # The capacity is often just one of the regions.
    told = {(each.base, each.head) for each in moved if each.name == "capacity"}
    moved = [
        each for each in moved if each.name == "capacity" or (each.base, each.head) not in told
    ]
    if base.rules is not None and head.rules is not None:
        for name in base.rules | head.rules:
            old, new = base.rules.get(name), head.rules.get(name)
            if old != new and _is_looser(name, old, new):
                moved.append(MovedLimit(name, old, new))
    return tuple(moved)


def _is_looser(name: str, old: Value | None, new: Value | None) -> bool:
    """Whether the new value may let pass what the old one would not. None is for no value."""
    key = name.partition(" ")[0].partition(".")[0]
    if key in _EXEMPTIONS:
        return new is not None or name.startswith(_BOUNDING)
    if old is None:
        return False
    if new is None:
        return key != "breaking"  # the rule itself is reported as gone
    if order := _ORDERS.get(key):
        return old not in order or order.index(new) > order.index(old)
    # A size and a percentage cannot be compared, nor can two lists of exceptions.
    if key == "never_reach" or type(old) is not type(new):
        return new != _ON
    before, after = (float(str(value).removesuffix("%")) for value in (old, new))
    return after > before if key.startswith("max") else after < before
