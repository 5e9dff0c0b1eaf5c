"""Take out of a snapshot all that could give a secret away, and compare what is left.

Loaded bytes show in a snapshot in three ways: as they are, as the names of strings, and as hashes
of one item, against which guesses can be tried. `workflows/publishing.py` applies this.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

from msgspec.structs import replace

from sizer.model.arrays import grouped
from sizer.model.names import bare_name
from sizer.model.snapshot import OUTLINE_BITS, Item, Kind, Snapshot, Totals

# What the program's author writes, as against vtables and the other data that a compiler makes.
DATA_KINDS = (Kind.STRING, Kind.TABLE, Kind.VARIABLE, Kind.BLOB, Kind.LITERAL_POOL)
# A shorter function may do no more than return a constant.
MIN_HASHED_CODE = 16
# What is kept of such an item's shape: enough to tell it from its neighbours of the same size.
HINT_BITS, HINT_BITS_PER_BYTE = 8, 2

_HIDDEN_PREFIX = '"…" ('
_HASH_MULTIPLIER = 0x9E3779B1  # it mixes every bit into the highest ones


def shows_text(item: Item) -> bool:
    """Whether its name is its own text, or a part of that."""
    return item.name.startswith('"') and item.name.endswith('"')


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
    """Without the loaded bytes, and without the hashes from which some could be worked out.

    A shape that is withheld is negative. It holds the hint, and a number that sets apart the
    items of this build that have the same hint and other contents. A digest that is withheld is
    that of the whole build, so it differs whenever the item may.
    """
    totals = totals_of(snapshot)
    alike: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    items, hashed = [], set()
    for item in snapshot.items:
        if _is_guessable(snapshot, item):
            hint = _hint(item)
            shapes = alike[item.size, hint]
            number = shapes.setdefault(item.shape, len(shapes))
            items.append(replace(item, shape=~(number << HINT_BITS | hint), digest=totals.digest))
        else:
            items.append(item)
            if item.kind is not Kind.PADDING:
                hashed.add(item.section)
    sections = tuple(
        replace(placed, digest=totals.digest) if placed.holds_bytes and n not in hashed else placed
        for n, placed in enumerate(snapshot.sections)
    )
    return replace(snapshot, loaded=None, items=items, sections=sections, withheld=totals)


def totals_of(snapshot: Snapshot) -> Totals:
    if snapshot.withheld:
        return snapshot.withheld
    shapes = sorted(item.shape for item in snapshot.items if _has_contents(snapshot, item))
    digests = (placed.digest for placed in snapshot.sections if placed.holds_bytes)
    return Totals(shape=_hash(shapes), digest=_hash(digests))


def with_withheld_items_paired(base: Snapshot, head: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Both builds, where a withheld item has the shape and text of its counterpart in the other."""
    if not (base.withheld or head.withheld):
        return base, head
    before, after = list(base.items), list(head.items)
    for left, right in _counterparts(base, head):
        old, new = before[left], after[right]
        shape = max(old.shape, new.shape)  # the one that is not withheld, if there is one
        before[left], after[right] = _like(old, new, shape), _like(new, old, shape)
    return (
        _with_digests_like(replace(base, items=before), head, totals_of(base)),
        _with_digests_like(replace(head, items=after), base, totals_of(head)),
    )


def may_be_same(base: Snapshot, head: Snapshot) -> bool:
    """Items with the same hint may still differ, which only the hash of all shapes shows."""
    return not (base.withheld or head.withheld) or totals_of(base).shape == totals_of(head).shape


class _Traits(NamedTuple):
    """What an item can be told by without its bytes."""

    look: tuple[str, int, int]  # its section, size and hint
    shape: int
    name: str
    user: str  # of a nameless string; for any other item, its name
    sort: tuple[str, bool]  # its origin, and whether it is code
    before: tuple[int, int]  # the size and hint of its neighbours
    after: tuple[int, int]


# From strict to loose. Hints are short, so items that also have the same neighbours go first.
_PASSES: tuple[Callable[[_Traits], Hashable], ...] = (
    lambda it: (it.user, it.before, it.after),
    lambda it: (it.sort, it.before, it.after),
    lambda it: (it.user, it.before),
    lambda it: (it.user, it.after),
    lambda it: (it.sort, it.before),
    lambda it: (it.sort, it.after),
    lambda it: it.user,
    lambda it: it.sort,
)


def _counterparts(base: Snapshot, head: Snapshot) -> list[tuple[int, int]]:
    """Pairs of items that look the same, of which at least one is withheld."""
    olds, news = _traits(base), _traits(head)

    def pairs(key: Callable[[_Traits], Hashable]) -> Iterator[tuple[int, int]]:
        before = grouped(olds, lambda index: (olds[index].look, key(olds[index])))
        after = grouped(news, lambda index: (news[index].look, key(news[index])))
        return (pair for alike in before for pair in zip(before[alike], after[alike], strict=False))

    # What both sides show in full is matched already.
    for old, new in pairs(lambda it: (it.name, it.shape)):
        if olds[old].shape >= 0:
            del olds[old], news[new]
    counterparts = []
    for key in _PASSES:
        for old, new in pairs(key):
            is_withheld = min(olds[old].shape, news[new].shape) < 0
            if is_withheld and _may_be(base.items[old], head.items[new]):
                counterparts.append((old, new))
                del olds[old], news[new]
    return counterparts


def _traits(snapshot: Snapshot) -> dict[int, _Traits]:
    users = _users_of_strings(snapshot)
    items = {n: item for n, item in enumerate(snapshot.items) if _has_contents(snapshot, item)}
    looks = [(0, 0), *((item.size, _hint(item)) for item in items.values()), (0, 0)]
    return {
        index: _Traits(
            look=(snapshot.sections[item.section].header.name, *looks[place]),
            shape=item.shape,
            name=item.name,
            user=users.get(index, item.name),
            sort=(item.origin, item.kind is Kind.CODE),
            before=looks[place - 1],
            after=looks[place + 1],
        )
        for place, (index, item) in enumerate(items.items(), 1)
        if _may_be_withheld(snapshot, item)
    }


def _may_be(item: Item, other: Item) -> bool:
    """Two strings that show different texts are not one, whatever their hints."""
    return item.name == other.name or not (shows_text(item) and shows_text(other))


def _like(item: Item, counterpart: Item, shape: int) -> Item:
    takes_name = is_hidden(item) and shows_text(counterpart)
    return replace(item, shape=shape, name=counterpart.name if takes_name else item.name)


def _with_digests_like(snapshot: Snapshot, other: Snapshot, totals: Totals) -> Snapshot:
    """A section whose digest one side withholds is equal only if the whole builds are."""
    whole = other.withheld.digest if other.withheld else None
    names = {placed.header.name for placed in other.sections if placed.digest == whole}
    sections = tuple(
        replace(placed, digest=totals.digest) if placed.header.name in names else placed
        for placed in snapshot.sections
    )
    return replace(snapshot, sections=sections)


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


def is_hidden(item: Item) -> bool:
    return item.name.startswith(_HIDDEN_PREFIX) and not shows_text(item)


def _has_contents(snapshot: Snapshot, item: Item) -> bool:
    return item.kind is not Kind.PADDING and snapshot.sections[item.section].header.has_contents


def _may_be_withheld(snapshot: Snapshot, item: Item) -> bool:
    is_short_code = item.kind is Kind.CODE and item.size < MIN_HASHED_CODE
    return _has_contents(snapshot, item) and (item.kind in DATA_KINDS or is_short_code)


def _is_guessable(snapshot: Snapshot, item: Item) -> bool:
    """There is nothing to guess about a string whose name shows all of it."""
    is_shown = shows_text(item) and not (item.name.startswith('"…') or item.name.endswith('…"'))
    return _may_be_withheld(snapshot, item) and not is_shown


def _hint(item: Item) -> int:
    if item.shape < 0:
        return ~item.shape % (1 << HINT_BITS)
    bits = min(HINT_BITS, HINT_BITS_PER_BYTE * item.size)
    return item.shape * _HASH_MULTIPLIER % (1 << OUTLINE_BITS) >> OUTLINE_BITS - bits


def _hash(numbers: Iterable[int]) -> int:
    return int.from_bytes(blake2b(repr(list(numbers)).encode(), digest_size=8).digest())
