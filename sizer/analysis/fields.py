"""Cut spans by the members of their variables, for `--by field`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import astuple, replace

from sizer.model.fields import NO_TYPE, WHOLE, Field
from sizer.model.snapshot import Item, Kind, Snapshot, Span

FIELD = "field"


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
