"""Take out of a snapshot all that could give a secret away, and compare what is left.

Loaded bytes show in a snapshot in three ways: as they are, as the names of strings, and as hashes.
Any hash lets a guess be tested, even one of the whole build, so none is kept. Two builds that
differ only in the value of a secret give the same snapshot. `workflows/publishing.py` applies this.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sizer.model.arrays import grouped
from sizer.model.graph import NO_TARGET
from sizer.model.names import bare_name
from sizer.model.snapshot import Item, Kind, Snapshot, Withheld

_HIDDEN_PREFIX = '"…" ('


def shows_text(item: Item) -> bool:
    """Whether its name is its own text, or a part of that."""
    return item.name.startswith('"') and item.name.endswith('"')


def is_hidden(item: Item) -> bool:
    return item.name.startswith(_HIDDEN_PREFIX) and not shows_text(item)


def with_text_hidden(snapshot: Snapshot, public: Collection[str]) -> Snapshot:
    """With each string that is not in `public` named by its length and its user.

    `public` has names of items, and the paths among the clues.
    """
    items = list(snapshot.items)
    for index, user in _users_of_strings(snapshot).items():
        item = items[index]
        if shows_text(item) and item.name not in public:
            items[index] = replace(item, name=f"{_HIDDEN_PREFIX}{item.size:,} B) in {user}")
    paths = [(index, path) for index, path in snapshot.clues.paths if path in public]
    return replace(snapshot, items=items, clues=replace(snapshot.clues, paths=paths))


def without_bytes(snapshot: Snapshot) -> Snapshot:
    """Without the loaded bytes, and without every hash of them."""
    return replace(
        snapshot,
        sha256="",
        loaded=None,
        items=[replace(item, shape=0, digest=0) for item in snapshot.items],
        sections=tuple(replace(placed, digest=0) for placed in snapshot.sections),
        withheld=Withheld(),
    )


def _users_of_strings(snapshot: Snapshot) -> dict[int, str]:
    """For each nameless string, the first by name of those that use it, or else its section."""
    items, graph = snapshot.items, snapshot.graph
    users: dict[int, list[str]] = {n: [] for n, it in enumerate(items) if it.name.startswith('"')}
    for source, target in zip(graph.sources, graph.targets, strict=True):
        if target in users:
            user = items[source]
            if name := user.holder if user.origin == "anonymous" else user.name:
                users[target].append(bare_name(name))
    return {
        index: min(names, default=snapshot.sections[items[index].section].header.name)
        for index, names in users.items()
    }


# Tell which items of two builds look the same, where one has no shapes.


def with_withheld_items_paired(
    base: Snapshot, head: Snapshot, crates: Sequence[Sequence[str]]
) -> tuple[Snapshot, Snapshot]:
    """Both builds, where a withheld item has the shape and text of its counterpart in the other.

    One without a counterpart has a shape that no other item has. `crates` own each side's items.
    """
    if not (base.withheld or head.withheld):
        return base, head
    before, after = _with_own_shapes(base, 0), _with_own_shapes(head, len(base.items))
    olds, news = _traits(base, crates[0]), _traits(head, crates[1])
    for key in _PASSES:
        for left, right in _pairs(olds, news, key):
            old, new = before[left], after[right]
            # Two strings that show different texts are not one, however alike they look.
            if old.name == new.name or not (shows_text(old) and shows_text(new)):
                shape = max(old.shape, new.shape)  # the measured one, if there is one
                before[left], after[right] = _like(old, new, shape), _like(new, old, shape)
                del olds[left], news[right]
    return replace(base, items=before), replace(head, items=after)


def _with_own_shapes(snapshot: Snapshot, first: int) -> list[Item]:
    """A withheld item gets a negative number, which no measured shape is."""
    if not snapshot.withheld:
        return list(snapshot.items)
    return [replace(item, shape=~n) for n, item in enumerate(snapshot.items, first)]


def _like(item: Item, counterpart: Item, shape: int) -> Item:
    takes_name = is_hidden(item) and shows_text(counterpart)
    return replace(item, shape=shape, name=counterpart.name if takes_name else item.name)


class _Traits(NamedTuple):
    """What an item can be told by without its bytes."""

    look: tuple[str, int]  # its section and its size
    is_code: bool
    text: str  # of a string that shows it
    user: str  # of a nameless string; for any other item, its name
    owner: str  # the crate of nameless data, which may have got another user
    references: Hashable
    before: int  # the sizes of its neighbours
    after: int


_Key = Callable[[_Traits], Hashable]

# From strict to loose. A key that is false leaves the item out of a pass.
_PASSES: tuple[_Key, ...] = (
    lambda it: it.text,
    lambda it: (it.user, it.references, it.before, it.after),
    lambda it: (it.user, it.references, it.before),
    lambda it: (it.user, it.references, it.after),
    lambda it: (it.user, it.references),
    lambda it: it.user,
    lambda it: it.owner and (it.owner, it.references, it.before, it.after),
    lambda it: it.owner and (it.owner, it.references, it.before),
    lambda it: it.owner and (it.owner, it.references, it.after),
    # Of identical functions the compiler keeps one, under whichever name it met first.
    lambda it: it.is_code and it.references,
)


def _pairs(
    olds: dict[int, _Traits], news: dict[int, _Traits], key: _Key
) -> Iterator[tuple[int, int]]:
    before = grouped(olds, lambda index: (olds[index].look, key(olds[index])))
    after = grouped(news, lambda index: (news[index].look, key(news[index])))
    for (look, found), indexes in before.items():
        if found:
            yield from zip(indexes, after[look, found], strict=False)


def _traits(snapshot: Snapshot, crates: Sequence[str]) -> dict[int, _Traits]:
    users, references = _users_of_strings(snapshot), _references(snapshot)
    items = {n: item for n, item in enumerate(snapshot.items) if item.kind is not Kind.PADDING}
    sizes = [0, *(item.size for item in items.values()), 0]
    return {
        index: _Traits(
            look=(snapshot.sections[item.section].header.name, item.size),
            is_code=item.kind is Kind.CODE,
            text=item.name if shows_text(item) else "",
            user=users.get(index, item.name),
            owner=crates[index] if item.origin == "anonymous" else "",
            references=tuple(references[index]),
            before=sizes[place - 1],
            after=sizes[place + 1],
        )
        for place, (index, item) in enumerate(items.items(), 1)
    }


def _references(snapshot: Snapshot) -> list[list[tuple[int, str | int]]]:
    """For each item, the site of each certain reference, and its target's name or else size."""
    graph = snapshot.graph
    targets = [item.size if item.origin == "anonymous" else item.name for item in snapshot.items]
    found: list[list[tuple[int, str | int]]] = [[] for _ in targets]
    rows = zip(graph.sources, graph.sites, graph.targets, graph.possible, strict=True)
    for source, site, target, is_possible in rows:
        if target != NO_TARGET and not is_possible:
            found[source].append((site, targets[target]))
    return found
