"""Give each C++ symbol one spelling. GCC's demangler and LLVM's spell many differently."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from msgspec.structs import replace

from sizer.model.names import bare_name
from sizer.model.snapshot import Item, Snapshot

# What the demanglers disagree on: lambdas, the types of numbers, and all that is no word.
_LAMBDA = re.compile(r"\{lambda|'lambda\d*'|#\d+\}")
_TYPED_NUMBER = re.compile(r"\((?:unsigned |signed )?\w+\)(?=-?\d)|(?<=\d)[ul]+\b")
_WORD = re.compile(r"\w+|[*&~]")


def with_same_spelling(base: Snapshot, head: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Of two spellings of one mangled name, both sides get the first in the alphabet."""
    if base.format == 1 and head.format == 1:
        return base, head
    if 1 in (base.format, head.format):
        old, new = (base, head) if base.format == 1 else (head, base)
        old = _respelled(old, _by_likeness(old, new), {})
        return (old, new) if base.format == 1 else (new, old)
    return _as_first(base, head), _as_first(head, base)


def _as_first(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    def changes(own: Mapping[str, str], others: Mapping[str, str]) -> dict[str, str]:
        spellings = ((name, others.get(mangled, name)) for mangled, name in own.items())
        return {name: first for name, first in spellings if first < name}

    inlined = changes(snapshot.source.mangled, other.source.mangled)
    return _respelled(snapshot, changes(snapshot.mangled, other.mangled), inlined)


def _by_likeness(old: Snapshot, new: Snapshot) -> dict[str, str]:
    """Format 1 has no mangled names. Pair the names that only one side has, where that is plain."""
    spelled = set(new.mangled.values())
    if not spelled:
        return {}
    gone = {item.name: item for item in old.items if item.origin == "symbol"}
    come = {item.name: item for item in new.items if item.name in spelled}
    for name in gone.keys() & come.keys():
        del gone[name], come[name]
    changes = {}
    keys: tuple[Callable[[Item], Hashable], ...] = (
        lambda item: _words(item.name),
        lambda item: (_words(bare_name(item.name)), item.size),
    )
    for key in keys:
        alike: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, items in enumerate((gone, come)):
            for name, item in items.items():
                alike[key(item)][side].append(name)
        for before, after in alike.values():
            if len(before) == len(after) == 1:
                changes[before[0]] = after[0]
                del gone[before[0]], come[after[0]]
    return changes


def _words(name: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(_TYPED_NUMBER.sub("", _LAMBDA.sub("", name))))


def _respelled(
    snapshot: Snapshot, symbols: Mapping[str, str], inlined: Mapping[str, str]
) -> Snapshot:
    if not (symbols or inlined):
        return snapshot

    def respelled(item: Item) -> Item:
        holder = symbols.get(item.holder, item.holder)
        name = item.name.removesuffix(item.holder) + holder
        aliases = tuple(symbols.get(alias, alias) for alias in item.aliases)
        return replace(item, name=symbols.get(name, name), aliases=aliases, holder=holder)

    functions = [replace(f, name=inlined.get(f.name, f.name)) for f in snapshot.source.functions]
    return replace(
        snapshot,
        items=list(map(respelled, snapshot.items)),
        source=replace(snapshot.source, functions=functions),
    )
