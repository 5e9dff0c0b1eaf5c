"""The data behind an explorer, as scripts/types.d.ts describes it."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import msgspec
from msgspec import Struct

from sizer.analysis.chains import Chains
from sizer.analysis.graph import START
from sizer.analysis.labels import common_label, function_label, item_label
from sizer.analysis.survey import Leaf, Survey
from sizer.model.account import AccountRow, Share
from sizer.model.snapshot import UNATTRIBUTED, Snapshot, Space
from sizer.model.text import printable
from sizer.render.document import shortened
from sizer.render.views.account import REASON_WORDS, link_to

_MAX_LABEL_LENGTH = 120
_NO_LINK = -1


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


class _TreemapLeaf(Struct, array_like=True, kw_only=True):
    names: list[int]
    label: int
    space: Space
    base: int
    head: int
    base_items: list[int]
    head_items: list[int]
    copies: tuple[int, int]
    is_inlined: bool
    remark: int
    link: int


class _ChainLink(Struct, array_like=True, kw_only=True):
    name: int
    label: int
    is_in_base: bool
    before: int = _NO_LINK
    root: int = 0
    at: int = 0  # the line in the step before
    inlined: list[tuple[int, int]] = []  # the functions between the two, each with its line


class _ChainLinks:
    """The steps of one build's chains to some of its items, best first."""

    def __init__(self, snapshot: Snapshot, ends: Iterable[Collection[int]], first: int) -> None:
        """A chain leads to the nearest item of each of `ends`. Numbers start at `first`."""
        self._snapshot, self._chains = snapshot, Chains(snapshot)
        came_from = self._chains.index.came_from
        self._rank = {item: rank for rank, item in enumerate(came_from)}
        needed: set[int] = set()
        for items in ends:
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
        return self.numbers[self._nearest(items)]

    def packed(self, texts: _Texts, is_in_base: bool) -> Iterator[_ChainLink]:
        snapshot = self._snapshot
        roots = {root.item: snapshot.why_kept(root) for root in snapshot.graph.roots}
        for item in self.numbers:
            link = _ChainLink(
                name=texts.number(snapshot.items[item].name),
                label=texts.label(item_label(snapshot, item)),
                is_in_base=is_in_base,
                root=texts.number(roots.get(item)),
            )
            if (row := self._chains.index.came_from[item]) != START:
                step = self._chains.step(row)
                link.before = self.numbers[snapshot.graph.sources[row]]
                link.at = texts.number(step.at)
                link.inlined = [
                    (texts.label(each.label or each.name), texts.number(each.at))
                    for each in step.steps
                ]
            yield link


def payload(survey: Survey, top: int | None) -> str:
    """JSON, deflated and in Base64: small, and with nothing in it that HTML or a log acts on."""
    texts, view = _Texts(), survey.view
    leaves, links = _leaves_and_links(survey, texts)
    packed = {
        "isDiff": survey.base is not None,
        "hasRust": any(side.has_rust for side in (survey.head, survey.base) if side),
        "start": {"space": view.space, "by": view.by, "filter": view.only or "", "top": top or 0},
        "dimensions": survey.inventory.dimensions,
        "leaves": leaves,
        "links": links,
        "causes": [
            _cause(survey.head, space, number, row)
            for space, rows in survey.accounts.items()
            for number, row in enumerate(rows)
        ],
        "texts": texts.listed(),
    }
    return base64.b64encode(zlib.compress(msgspec.json.encode(packed))).decode()


def _leaves_and_links(survey: Survey, texts: _Texts) -> tuple[list[_TreemapLeaf], list[_ChainLink]]:
    leaves, head, base = survey.inventory.leaves, survey.head, survey.base
    symbol = survey.inventory.dimensions.index("symbol")
    in_head = _ChainLinks(head, (leaf.head.items for leaf in leaves if leaf.head.items), 0)
    links = list(in_head.packed(texts, is_in_base=False))
    in_base = in_head
    if base and (gone := [leaf.base.items for leaf in leaves if not leaf.head.items]):
        in_base = _ChainLinks(base, gone, len(links))
        links += in_base.packed(texts, is_in_base=True)

    labels = _labels(survey, symbol)
    base_numbers, head_numbers = _Ordinals(), _Ordinals()
    packed = []
    for leaf in leaves:
        name = leaf.names[symbol]
        side, items = (in_head, leaf.head.items) if leaf.head.items else (in_base, leaf.base.items)
        packed.append(
            _TreemapLeaf(
                names=[texts.number(each) for each in leaf.names],
                label=texts.label(labels[name]),
                space=leaf.space,
                base=leaf.base.size,
                head=leaf.head.size,
                base_items=base_numbers.of(name, leaf.base.items),
                head_items=head_numbers.of(name, leaf.head.items),
                copies=(leaf.base.copies, leaf.head.copies),
                is_inlined=leaf.is_inlined,
                remark=texts.label(_remark(leaf)),
                # A name in brackets sums unrelated bytes, so no one chain speaks for it.
                link=_NO_LINK if name.startswith("[") else side.number_of(items),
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


def _labels(survey: Survey, symbol: int) -> dict[str, str]:
    """One label for each name, as a row of `report` has."""
    in_head: dict[str, set[int]] = defaultdict(set)
    in_base: dict[str, set[int]] = defaultdict(set)
    for leaf in survey.inventory.leaves:
        in_head[leaf.names[symbol]] |= leaf.head.items
        in_base[leaf.names[symbol]] |= leaf.base.items

    def label(name: str) -> str:
        snapshot = survey.head if in_head[name] else survey.base or survey.head
        items = [i for i in in_head[name] or in_base[name] if snapshot.items[i].name == name]
        return common_label(snapshot, items, name) or name

    return {name: name if name.startswith("[") else label(name) for name in in_head}


def _remark(leaf: Leaf) -> str:
    if leaf.shares:
        return f"shares bytes with {leaf.shares}"
    return f"used by {', '.join(sorted(leaf.users))}" if leaf.users else ""


def _cause(head: Snapshot, space: Space, number: int, row: AccountRow) -> dict[str, object]:
    def label(name: str) -> str:
        return printable(shortened(function_label(head, name), _MAX_LABEL_LENGTH))

    rest = Share(row.name, row.bytes - sum(part.bytes for part in row.parts))
    nameless = row.name if row.name.startswith("[") else UNATTRIBUTED
    subject = printable(shortened(row.label, _MAX_LABEL_LENGTH)) if row.label else label(row.name)
    more = f" and {row.count - 1:,} more" if row.count > 1 else ""
    return {
        "key": link_to(space, number),
        "title": f"{REASON_WORDS[row.reason]} {subject}{more}",
        "space": space,
        "parts": [
            (printable(part.crate or nameless), printable(part.name), label(part.name), part.bytes)
            for part in (*row.parts, rest)
            if part.bytes
        ],
    }
