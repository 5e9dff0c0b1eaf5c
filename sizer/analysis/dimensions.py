"""The ways to label bytes: what `--by` can name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import astuple, replace

from sizer.analysis.labels import item_name
from sizer.model.fields import NO_TYPE, WHOLE, Field
from sizer.model.groups import NO_GROUP, group_of_kind, group_of_name
from sizer.model.names import generic_of
from sizer.model.snapshot import (
    PADDING,
    UNATTRIBUTED,
    Item,
    Kind,
    Medium,
    Placed,
    Snapshot,
    Space,
    Span,
)
from sizer.model.view import FIELD

# Cut spans by the members of their variables, for `--by field`.


class FieldSpan(Span, frozen=True, kw_only=True):
    """The part of a span that one field takes."""

    field: Field
    label: str


def split_by_field(snapshot: Snapshot, spans: Iterable[Span], by: Sequence[str]) -> list[Span]:
    """A field is named with its variable, unless the rows above it name that."""
    is_under_symbol = "symbol" in by[: by.index(FIELD)]
    split: list[Span] = []
    for index, of_item in groupby(spans, lambda span: span.item):
        item = snapshot.items[index]
        fields = _fields_of(snapshot, index) or (_undivided(item),)
        for span, field, size in _overlaps(of_item, fields):
            label = field.name if is_under_symbol else _with_variable(item, field)
            split.append(FieldSpan(*astuple(replace(span, size=size)), field=field, label=label))
    return split


def _fields_of(snapshot: Snapshot, item: int) -> tuple[Field, ...]:
    return snapshot.fields[item] if snapshot.fields else ()


def _undivided(item: Item) -> Field:
    is_variable = item.kind not in (Kind.CODE, Kind.PADDING) and item.origin != "anonymous"
    return Field(NO_TYPE if is_variable else WHOLE, item.size)


def _with_variable(item: Item, field: Field) -> str:
    if field.name in (WHOLE, NO_TYPE):
        return item.name
    return item.name + ("" if field.name.startswith("[]") else ".") + field.name


def _overlaps(spans: Iterable[Span], fields: Sequence[Field]) -> Iterator[tuple[Span, Field, int]]:
    """Lay both end to end. Nearly every variable has one owner, and so one span."""
    waiting, left = iter(fields), 0
    for span in spans:
        needed = span.size
        while needed:
            if not left:
                field = next(waiting)
                left = field.size
            size = min(needed, left)
            yield span, field, size
            needed, left = needed - size, left - size


def field_labels(spans: Sequence[Span]) -> list[str]:
    return [span.label for span in spans if isinstance(span, FieldSpan)]


def copies_in(spans: Iterable[Span]) -> int:
    """How many times these variables hold one field."""
    return sum({s.item: s.field.count for s in spans if isinstance(s, FieldSpan)}.values())


def sharer_of(spans: Iterable[Span]) -> str | None:
    return max((s.field.shares for s in spans if isinstance(s, FieldSpan)), default="") or None


def with_same_types(base: Snapshot, head: Snapshot) -> tuple[Snapshot, Snapshot]:
    """A variable that both builds have is split on both sides, or on neither."""
    return _split_as(base, head), _split_as(head, base)


def _split_as(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    if other.fields or not snapshot.fields:
        return snapshot
    in_other = {item.name for item in other.items}
    pairs = zip(snapshot.items, snapshot.fields, strict=True)
    return replace(snapshot, fields=[() if i.name in in_other else fields for i, fields in pairs])


def members_differ(base: Snapshot, old: int, head: Snapshot, new: int) -> bool:
    """Members can trade bytes among themselves while their variable keeps its size."""
    before, after = _fields_of(base, old), _fields_of(head, new)
    return bool(before and after and before != after)


def field_notes(by: Sequence[str], *snapshots: Snapshot) -> tuple[str, ...]:
    """Why no variable is split."""
    lacking = [snapshot for snapshot in snapshots if FIELD in by and not snapshot.fields]
    return tuple(
        dict.fromkeys(
            f"{each.name}: Its variables are not split: it {_lack(each)}" for each in lacking
        )
    )


def _lack(snapshot: Snapshot) -> str:
    if snapshot.fields is None and "dwarf" in snapshot.basis:
        return "was saved without types. Take the snapshot again, or use the ELF file."
    option = "debug = 2" if snapshot.has_rust else "-g"
    return f"has no DWARF types. Build it with {option}, and leave out --no-dwarf."


# The other dimensions label whole spans, except lines and directories (see lines.py).

NO_REGION = "[no region]"

Labeller = Callable[[Snapshot, Sequence[Span], Space], list[str]]


def _sections(snapshot: Snapshot, spans: Sequence[Span], space: Space) -> list[str]:
    names, items = [placed.header.name for placed in snapshot.sections], snapshot.items
    return [names[items[span.item].section] for span in spans]


def _regions(snapshot: Snapshot, spans: Sequence[Span], space: Space) -> list[str]:
    ledger, items = snapshot.ledger, snapshot.items
    if ledger.windows:
        homes = ledger.loads_from if space == "flash" else ledger.runs_in
        names = [home or NO_REGION for home in homes]
    else:
        names = [_without_regions(placed, space) for placed in snapshot.sections]
    return [names[items[span.item].section] for span in spans]


def _without_regions(placed: Placed, space: Space) -> str:
    is_copy = space == "flash" and placed.header.load_address != placed.header.address
    return "RAM" if placed.medium is Medium.RAM and not is_copy else "FLASH"


def _symbols(snapshot: Snapshot, spans: Sequence[Span], space: Space) -> list[str]:
    return [item_name(snapshot, span.item) for span in spans]


def _generics(snapshot: Snapshot, spans: Sequence[Span], space: Space) -> list[str]:
    names = [
        f"[{item.kind}]" if item.origin == "anonymous" else generic_of(item.name)
        for item in snapshot.items
    ]
    return [names[span.item] for span in spans]


def _files(snapshot: Snapshot, spans: Sequence[Span], space: Space) -> list[str]:
    return [span.file or _no_file(span.crate) for span in spans]


def _no_file(crate: str) -> str:
    return crate if crate.startswith("[") else f"{crate}/{UNATTRIBUTED}"


def _groups(snapshot: Snapshot, spans: Sequence[Span], space: Space) -> list[str]:
    return [group_of(snapshot.items[span.item], span) for span in spans]


def group_of(item: Item, span: Span) -> str:
    if span.kind == Kind.PADDING:
        return PADDING
    name = item.name
    if item.origin == "anonymous":
        name = item.holder or f"{span.module}::"
    groups = map(group_of_name, (name, *item.aliases))
    return group_of_kind(item.kind) or next(filter(None, groups), NO_GROUP)


LABELLERS: dict[str, Labeller] = {
    "section": _sections,
    "region": _regions,
    "crate": lambda snapshot, spans, space: [span.crate for span in spans],
    "module": lambda snapshot, spans, space: [span.module for span in spans],
    "file": _files,
    "group": _groups,
    "kind": lambda snapshot, spans, space: [span.kind for span in spans],
    "generic": _generics,
    "symbol": _symbols,
    FIELD: lambda snapshot, spans, space: field_labels(spans),
}
