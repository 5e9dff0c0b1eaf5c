"""Put two builds in the same terms, so that how they were measured does not show as a change."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from posixpath import basename

from msgspec.structs import replace

from sizer.model.arrays import grouped
from sizer.model.names import PART, bare_name
from sizer.model.snapshot import (
    NO_OWNER,
    OUTLINE_BITS,
    UNATTRIBUTED,
    Basis,
    Detail,
    Evidence,
    Item,
    Kind,
    Snapshot,
    Span,
)

# What the demanglers disagree on: lambdas, the types of numbers, and all that is no word.
_LAMBDA = re.compile(r"\{lambda|'lambda\d*'|#\d+\}")
_TYPED_NUMBER = re.compile(r"\((?:unsigned |signed )?\w+\)(?=-?\d)|(?<=\d)[ul]+\b")
_WORD = re.compile(r"\w+|[*&~]")


def with_same_details(base: Snapshot, head: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Both builds, with names and shapes that compare although one may be an earlier release's."""
    if Detail.WHOLE_SHAPES in base.lacks ^ head.lacks:
        base, head = _in_outline(base), _in_outline(head)
    if Detail.SPELLING in base.lacks - head.lacks:
        return base.respelled(_by_likeness(base, head), {}), head
    if Detail.SPELLING in head.lacks - base.lacks:
        return base, head.respelled(_by_likeness(head, base), {})
    return base, head


def _in_outline(snapshot: Snapshot) -> Snapshot:
    """With no more of each shape than its outline."""
    items = [replace(item, shape=item.shape % (1 << OUTLINE_BITS)) for item in snapshot.items]
    return replace(snapshot, items=items)


def _by_likeness(old: Snapshot, new: Snapshot) -> dict[str, str]:
    """Today's spelling of C++ names that another demangler wrote, where the likeness is plain."""
    gone, come = (
        {item.name: item for item in side.items if item.origin == "symbol" and _is_cxx(item.name)}
        for side in (old, new)
    )
    for name in gone.keys() & come.keys():
        del gone[name], come[name]
    changes = {}
    keys: tuple[Callable[[Item], Hashable], ...] = (
        lambda item: _words(item.name),
        lambda item: (_words(bare_name(item.name)), item.size),
    )
    for key in keys:
        after = grouped(come.values(), key)
        for alike, before in grouped(gone.values(), key).items():
            if len(before) == len(after[alike]) == 1:
                old_name, name = before[0].name, after[alike][0].name
                changes[old_name] = name
                del gone[old_name], come[name]
    return changes


def _is_cxx(name: str) -> bool:
    return "(" in name or "<" in name


def _words(name: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(_TYPED_NUMBER.sub("", _LAMBDA.sub("", name))))


# Give an item that both builds have the owner of the side that knows better.
#
# An item that did not change is labelled by one side anyway. One that did change would otherwise
# count as gone from one owner and new in the other, for one of three reasons:
#
# - one side is an earlier release's snapshot, which named owners by older rules;
# - one side's archive has been rebuilt since, and fits only the other side;
# - only one side has two files of one name, and so spells out their folders.

_ByItem = dict[int, list[Span]]


def with_same_owners(
    base: Snapshot, head: Snapshot, basis: Basis, pairs: Sequence[tuple[int, int]]
) -> tuple[Snapshot, Snapshot]:
    if base.naming == head.naming and not (
        ("archives" in basis and (base.archives or head.archives))
        or _has_respelled_files(base.spans[basis], head.spans[basis])
    ):
        return base, head
    before, after = (grouped(side.spans[basis], lambda span: span.item) for side in (base, head))
    return (
        _following(base, head, basis, before, {old: after[new] for old, new in pairs}),
        _following(head, base, basis, after, {new: before[old] for old, new in pairs}),
    )


def _has_respelled_files(before: Sequence[Span], after: Sequence[Span]) -> bool:
    old, new = ({span.file for span in spans} for spans in (before, after))
    return not {*map(basename, old - new)}.isdisjoint(map(basename, new - old))


def _following(
    snapshot: Snapshot, other: Snapshot, basis: Basis, own: _ByItem, partners: _ByItem
) -> Snapshot:
    is_older = snapshot.naming < other.naming
    adopted = {
        item: _adopted(own[item], better)
        for item, better in partners.items()
        if _owners(own[item]) != _owners(better)
        and (
            (is_older and not _is_rust_code(snapshot, own[item]))
            or _knows_less(own[item], better, basis)
        )
    }
    renamed = _renamed_libraries(own, adopted, other.spans[basis]) if is_older else {}
    spans = [
        _in_library(span, renamed[span.crate]) if span.crate in renamed else span
        for item, of_item in own.items()
        for span in adopted.get(item, of_item)
    ]
    return replace(snapshot, spans=snapshot.spans | {basis: spans}) if adopted else snapshot


def _in_library(span: Span, library: str) -> Span:
    file = span.file and f"{library}/{basename(span.file)}"
    return replace(span, crate=library, module=f"{library}{PART}{span.module}", file=file)


def _owners(spans: Sequence[Span]) -> set[tuple[str, str, str]]:
    return {(span.crate, span.module, span.file) for span in spans}


def _is_rust_code(snapshot: Snapshot, spans: Sequence[Span]) -> bool:
    """Its rules are the same in every format, so other owners mean other inlined code."""
    item = snapshot.items[spans[0].item]
    is_rust = item.origin == "rust" or any(span.file.endswith(".rs") for span in spans)
    is_owned = any(span.crate != UNATTRIBUTED for span in spans)
    return item.kind == Kind.CODE and is_rust and is_owned


def _knows_less(spans: Sequence[Span], better: Sequence[Span], basis: Basis) -> bool:
    if all(span.crate == UNATTRIBUTED for span in spans):
        return "archives" in basis and not any(span.crate in NO_OWNER for span in better)
    own, other = ({(s.crate, basename(s.file)) for s in side} for side in (spans, better))
    return own == other and max(len(s.file) for s in spans) < max(len(s.file) for s in better)


def _adopted(spans: Sequence[Span], better: Sequence[Span]) -> list[Span]:
    """The other side's spans at this side's size. The host's own code takes the difference."""
    item = spans[0].item
    if len(_owners(better)) == 1:
        return [replace(better[0], item=item, size=span.size, kind=span.kind) for span in spans]
    missing = sum(span.size for span in spans) - sum(span.size for span in better)
    adopted = []
    for span in sorted(better, key=lambda span: (span.evidence == Evidence.INLINE, -span.size)):
        size = max(span.size + missing, 0)
        missing -= size - span.size
        adopted += [replace(span, item=item, size=size)] if size else []
    return adopted


def _renamed_libraries(own: _ByItem, adopted: _ByItem, today: Sequence[Span]) -> Mapping[str, str]:
    """For the items that are gone: the libraries that now have one other name."""
    names: dict[str, set[str]] = defaultdict(set)
    for item, spans in adopted.items():
        names[own[item][0].crate].add(spans[0].crate)
    kept = NO_OWNER | {span.crate for span in today}
    return {old: new for old, (new, *others) in names.items() if not others and old not in kept}
