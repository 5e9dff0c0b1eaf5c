"""The data behind an explorer, as scripts/types.d.ts describes it."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from sizer.analysis.chains import Chains
from sizer.analysis.graph import START
from sizer.analysis.inventory import SYMBOL, Inventory, Leaf
from sizer.analysis.labels import item_label
from sizer.analysis.survey import Excerpt, Slice, Survey
from sizer.model.account import Reason
from sizer.model.snapshot import Snapshot, Space
from sizer.model.text import printable
from sizer.render.document import shortened, symbol
from sizer.render.views.account import REASON_WORDS, link_to

_MAX_LABEL_LENGTH = 120
_NONE = -1


def saving_key(space: Space, number: int) -> str:
    """What a page's address calls the bytes of a saving."""
    return f"saving-{link_to(space, number)}"


def region_key(region: str, part: str = "") -> str:
    return printable(f"region-{region}-{part}" if part else f"region-{region}")


class _Texts:
    """Each string once. The other records hold its number."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {"": 0}

    def number(self, text: str | None) -> int:
        return self._numbers.setdefault(text or "", len(self._numbers))

    def label(self, text: str) -> int:
        return self.number(shortened(text, _MAX_LABEL_LENGTH))

    def listed(self) -> list[str]:
        return [printable(text) for text in self._numbers]


class _PackedLeaf(Struct, array_like=True, kw_only=True):
    names: list[int]
    symbol: int
    space: Space
    base: int
    head: int
    base_items: list[int]
    head_items: list[int]
    copies: tuple[int, int]
    is_inlined: bool
    remark: int
    link: int
    host: int


class _PackedLink(Struct, array_like=True, kw_only=True):
    symbol: int
    label: int
    is_in_base: bool
    before: int = _NONE
    root: int = 0
    at: int = 0  # the line in the step before
    is_possible: bool = False  # the reference there may be a number that only looks like one
    inlined: list[tuple[int, int]] = []  # the functions between the two, each with its line


class _ChainLinks:
    """The steps of one build's chains to some of its items, best first."""

    def __init__(self, snapshot: Snapshot, ends: Iterable[Collection[int]], first: int) -> None:
        """A chain leads to the nearest item of each of `ends`. Numbers start at `first`."""
        self._snapshot, self._chains = snapshot, Chains(snapshot)
        came_from = self._chains.index.came_from
        self._rank = {item: rank for rank, item in enumerate(came_from)}
        needed: set[int] = set()
        for items in filter(None, ends):
            item = self._nearest(items)
            while item not in needed:
                needed.add(item)
                if came_from[item] != START:
                    item = snapshot.graph.sources[came_from[item]]
        ordered = sorted(needed, key=self._rank.__getitem__)
        self.numbers = {item: number for number, item in enumerate(ordered, first)}

    def _nearest(self, items: Collection[int]) -> int:
        return min(items, key=self._rank.__getitem__)

    def number_of(self, items: Collection[int]) -> int:
        return self.numbers[self._nearest(items)] if items else _NONE

    def packed(
        self, texts: _Texts, inventory: Inventory, is_in_base: bool
    ) -> Iterator[_PackedLink]:
        snapshot = self._snapshot
        roots = {root.item: snapshot.why_kept(root) for root in snapshot.graph.roots}
        for item in self.numbers:
            leaves = (inventory.in_base if is_in_base else inventory.in_head).get(item)
            link = _PackedLink(
                symbol=inventory.symbol_of(leaves[0]).number if leaves else _NONE,
                label=texts.label(item_label(snapshot, item)),
                is_in_base=is_in_base,
                root=texts.number(roots.get(item)),
            )
            if (row := self._chains.index.came_from[item]) != START:
                step = self._chains.step(row)
                link.before = self.numbers[snapshot.graph.sources[row]]
                link.at, link.is_possible = texts.number(step.at), step.possible
                link.inlined = [
                    (texts.label(each.label or each.name), texts.number(each.at))
                    for each in step.steps
                ]
            yield link


class _Linked(NamedTuple):
    """An excerpt, with what the page calls it."""

    key: str
    kind: Literal["account", "saving", "region"]
    name: str  # as its link reads
    title: str
    space: Space
    excerpt: Excerpt


def payload(survey: Survey, top: int | None) -> str:
    """JSON, deflated and in Base64: small, and with nothing in it that HTML or a log acts on."""
    texts, view, inventory = _Texts(), survey.view, survey.inventory
    excerpts = list(_excerpts(survey))
    whole = [Slice(leaf, inventory.symbol_of(leaf), None) for leaf in inventory.leaves]
    slices = [each for linked in excerpts for each in linked.excerpt.slices]
    leaves, links = _leaves_and_links(inventory, [*whole, *slices], texts)
    numbers = {each.leaf: number for number, each in enumerate((*whole, *slices))}
    packed = {
        "isDiff": survey.base is not None,
        "hasRust": any(side.has_rust for side in (survey.head, survey.base) if side),
        "start": {"space": view.space, "by": view.by, "filter": view.only or "", "top": top or 0},
        "dimensions": inventory.dimensions,
        "symbols": [
            (
                texts.number(each.identity),
                texts.label(each.label),
                [texts.number(label) for label in sorted(each.inlined)],
                [texts.number(line) for line in sorted(each.lines)],
            )
            for each in inventory.symbols.values()
        ],
        "leaves": leaves,
        "firstSlice": len(whole),
        "links": links,
        "excerpts": [_packed_excerpt(linked, numbers) for linked in excerpts],
        "texts": texts.listed(),
    }
    return base64.b64encode(zlib.compress(msgspec.json.encode(packed))).decode()


def _leaves_and_links(
    inventory: Inventory, slices: Sequence[Slice], texts: _Texts
) -> tuple[list[_PackedLeaf], list[_PackedLink]]:
    in_head = _ChainLinks(inventory.head, (leaf.head.items for leaf, _, _ in slices), 0)
    links = list(in_head.packed(texts, inventory, is_in_base=False))
    in_base = in_head
    gone = [leaf.base.items for leaf, _, _ in slices if leaf.base.items and not leaf.head.items]
    if inventory.base and gone:
        in_base = _ChainLinks(inventory.base, gone, len(links))
        links += in_base.packed(texts, inventory, is_in_base=True)

    base_numbers, head_numbers = _Ordinals(), _Ordinals()
    packed = []
    for leaf, its_symbol, host in slices:
        name = leaf.names[SYMBOL]
        side, items = (in_head, leaf.head.items) if leaf.head.items else (in_base, leaf.base.items)
        packed.append(
            _PackedLeaf(
                names=[texts.number(each) for each in leaf.names],
                symbol=its_symbol.number,
                space=leaf.space,
                base=leaf.base.size,
                head=leaf.head.size,
                base_items=base_numbers.of(name, () if host else leaf.base.items),
                head_items=head_numbers.of(name, () if host else leaf.head.items),
                copies=(leaf.base.copies, leaf.head.copies),
                is_inlined=leaf.is_inlined,
                remark=texts.label(_remark(leaf)),
                # A name in brackets sums unrelated bytes, so no one chain speaks for it.
                link=_NONE if name.startswith("[") else side.number_of(items),
                host=host.number if host else _NONE,
            )
        )
    return packed, links


class _Ordinals:
    """Numbers items among those of one name. Such small numbers deflate to almost nothing."""

    def __init__(self) -> None:
        self._known: dict[str, dict[int, int]] = defaultdict(dict)

    def of(self, name: str, items: Collection[int]) -> list[int]:
        known = self._known[name]
        counted = () if name.startswith("[") else sorted(items)
        return [known.setdefault(item, len(known)) for item in counted]


def _remark(leaf: Leaf) -> str:
    if leaf.shares:
        return f"shares bytes with {leaf.shares}"
    return f"used by {', '.join(sorted(leaf.users))}" if leaf.users else ""


def _excerpts(survey: Survey) -> Iterator[_Linked]:
    for space, rows in survey.accounts.items():
        for number, (row, excerpt) in enumerate(rows):
            name = symbol(row.name, row.label, _MAX_LABEL_LENGTH).text
            more = f" and {row.count - 1:,} more" if row.count > 1 else ""
            name = "alignment" if row.reason is Reason.PADDING else name
            title = f"{REASON_WORDS[row.reason]} {name}{more}"
            yield _Linked(link_to(space, number), "account", name, title, space, excerpt)
    for space, savings in survey.savings.items():
        for number, (saving, excerpt) in enumerate(savings):
            name = shortened(saving.label or saving.subject, _MAX_LABEL_LENGTH)
            is_replaced = sum(leaf.head.size for leaf in _leaves_of(excerpt)) > saving.bytes
            title = f"{name} (its replacement is not subtracted)" if is_replaced else name
            if excerpt:
                yield _Linked(saving_key(space, number), "saving", name, title, space, excerpt)
    for region in survey.head.ledger.regions:
        name, parts = region.name, survey.regions[region.name]
        if leaves := dict.fromkeys(leaf for part in parts.values() for leaf in part.leaves):
            whole = Excerpt(list(leaves))
            yield _Linked(region_key(name), "region", name, f"region {name}", region.space, whole)
        for part, excerpt in parts.items():
            title = f"{part} of {name}"
            yield _Linked(region_key(name, part), "region", part, title, region.space, excerpt)


def _leaves_of(excerpt: Excerpt) -> list[Leaf]:
    return [*excerpt.leaves, *(each.leaf for each in excerpt.slices)]


def _packed_excerpt(linked: _Linked, numbers: dict[Leaf, int]) -> dict[str, object]:
    leaves = _leaves_of(linked.excerpt)
    return {
        "key": linked.key,
        "kind": linked.kind,
        "name": printable(linked.name),
        "title": printable(linked.title),
        "space": linked.space,
        "steps": [b - a for a, b in pairwise([0, *sorted(numbers[leaf] for leaf in leaves)])],
    }
