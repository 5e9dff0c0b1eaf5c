"""The ways to label bytes: what `--by` can name."""

import re
from collections.abc import Callable, Sequence

from sizer.analysis.fields import FIELD, field_labels
from sizer.analysis.lines import DIRECTORY, LINE
from sizer.model.errors import SizerError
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
from sizer.model.suggestions import did_you_mean

FULL = ("section", "crate", "symbol")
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
    items = snapshot.items
    return [items[span.item].name for span in spans]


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
DIMENSIONS = (*LABELLERS, DIRECTORY, LINE)  # the last two cut spans, and label the pieces


def parse_by(by: str | Sequence[str]) -> tuple[str, ...]:
    words = re.split(r"[,\s]+", by) if isinstance(by, str) else by
    names = tuple(dict.fromkeys(word.lower().removesuffix("s") for word in words if word))
    names = tuple(dict.fromkeys("crate" if name == "library" else name for name in names))
    for name in names or ("",):
        if name not in DIMENSIONS:
            fix = f"{did_you_mean(name, DIMENSIONS)}Choose from: {', '.join(DIMENSIONS)}."
            raise SizerError(f'rows cannot be made by "{name}"', fix)
    return names
