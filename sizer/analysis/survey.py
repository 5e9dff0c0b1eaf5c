"""All that a page shows about one build, or about a pair.

A row of the account, a saving and a part of a region each stand for some bytes of some items.
Those are cut out of the inventory as an excerpt, so they have the names and facts of the tree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from msgspec.structs import replace

from sizer.analysis.account import Accounts
from sizer.analysis.account.bodies import Bodies, Body, BodyForm, bodies_of
from sizer.analysis.account.rows import UNWIND_TABLES, name_of
from sizer.analysis.inventory import (
    CRATE,
    FIELD_NAME,
    SYMBOL,
    Holding,
    Inventory,
    Leaf,
    TreeSymbol,
    inventory_of_build,
    inventory_of_pair,
)
from sizer.analysis.labels import function_label
from sizer.analysis.matching import Matching, match
from sizer.analysis.report import report
from sizer.analysis.savings import savings_with_items
from sizer.analysis.stack import analyse_stack
from sizer.model.account import AccountRow, Reason, Share
from sizer.model.arrays import grouped
from sizer.model.errors import SizerError
from sizer.model.ledger import Purpose, RegionUse
from sizer.model.names import bare_name, held_name
from sizer.model.results import Diff, Report
from sizer.model.savings import Saving
from sizer.model.snapshot import UNATTRIBUTED, Kind, Snapshot, Space
from sizer.model.stack import Stack, StackSettings
from sizer.model.view import View


class Slice(NamedTuple):
    """Bytes that are not a whole number of the inventory's leaves."""

    leaf: Leaf  # with the names of the one that they lie in
    symbol: TreeSymbol
    host: TreeSymbol | None  # the symbol that has more than these bytes, if one is known


@dataclass
class Excerpt:
    leaves: list[Leaf] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.leaves or self.slices)


@dataclass(frozen=True)
class Stated:
    """What a budget file says about a build's stack, and the groups of names that it may use."""

    stack: StackSettings = field(default_factory=StackSettings)
    groups: Mapping[str, Sequence[str]] | None = None


@dataclass(frozen=True, kw_only=True)
class Survey:
    summary: Report | Diff
    view: View  # the one that the page starts with
    head: Snapshot
    base: Snapshot | None
    inventory: Inventory
    accounts: dict[Space, list[tuple[AccountRow, Excerpt]]]  # empty for one build
    savings: dict[Space, list[tuple[Saving, Excerpt]]]  # in head
    regions: dict[str, dict[str, Excerpt]]  # by the names of a region and of its part
    stack: Stack | SizerError  # or why it is not known
    base_stack: Stack | SizerError | None


def survey_of_build(snapshot: Snapshot, summary: Report, view: View, stated: Stated) -> Survey:
    inventory, stack = inventory_of_build(snapshot, view.by), _stack(snapshot, stated)
    _add_lines_of_paths(inventory, stack)
    return Survey(
        summary=summary,
        view=view,
        head=snapshot,
        base=None,
        inventory=inventory,
        accounts={},
        savings=_savings(inventory, stack, None),
        regions=_regions(inventory),
        stack=stack,
        base_stack=None,
    )


def survey_of_pair(matching: Matching, summary: Diff, view: View, stated: Stated) -> Survey:
    inventory, stack = inventory_of_pair(matching, view.by), _stack(matching.head, stated)
    _add_lines_of_paths(inventory, stack)
    return Survey(
        summary=summary,
        view=view,
        head=matching.head,
        base=matching.base,
        inventory=inventory,
        accounts=_accounts(inventory, matching),
        savings=_savings(inventory, stack, matching),
        regions=_regions(inventory),
        stack=stack,
        base_stack=_stack(matching.base, stated, with_likely=False),
    )


def survey_of_image(
    head: Snapshot, base: Snapshot | None, change: Diff | None, stated: Stated
) -> Survey:
    """For an image of a check, whose verdict has `change` if the two could be compared."""
    view = View(("crate", "symbol"))
    if base and change:
        return survey_of_pair(match(base, head), change, view, stated)
    return survey_of_build(head, report(head, view), view, stated)


def _stack(snapshot: Snapshot, stated: Stated, with_likely: bool = True) -> Stack | SizerError:
    try:
        return analyse_stack(
            snapshot, stated.stack, groups=stated.groups, strict=False, with_likely=with_likely
        )
    except SizerError as error:
        return error


def _add_lines_of_paths(inventory: Inventory, stack: Stack | SizerError) -> None:
    """The inventory has only the user's lines, and the stack's paths also show a library's."""
    if isinstance(stack, Stack):
        entries = (*stack.entries, *stack.tasks, *(thread.root for thread in stack.threads))
        for step in {step for entry in entries for step in (*entry.path, *entry.likely_path)}:
            if step.at and (symbol := inventory.function(step.name, step.label)):
                symbol.lines.add(step.at)


def _holding(by_item: Mapping[int, list[Leaf]], items: Iterable[int], space: Space) -> list[Leaf]:
    leaves = (leaf for item in items for leaf in by_item.get(item, ()))
    return list(dict.fromkeys(leaf for leaf in leaves if leaf.space == space))


def _growth(leaves: Iterable[Leaf]) -> int:
    return sum(leaf.head.size - leaf.base.size for leaf in leaves)


def _main_leaf(leaves: Iterable[Leaf], crate: str | None = None) -> Leaf:
    def rank(leaf: Leaf) -> tuple[bool, bool, int]:
        return leaf.names[CRATE] == crate, not leaf.is_inlined, max(leaf.base.size, leaf.head.size)

    return max(leaves, key=rank)


def _without_field(leaf: Leaf) -> list[str]:
    """The names for a slice, of which it is not known which fields it has."""
    return [*leaf.names[:FIELD_NAME], "", *leaf.names[FIELD_NAME + 1 :]]


# Savings and regions, whose items are known.


def _savings(
    inventory: Inventory, stack: Stack | SizerError, change: Matching | None
) -> dict[Space, list[tuple[Saving, Excerpt]]]:
    depths = stack if isinstance(stack, Stack) else None
    return {
        space: [
            (saving, _excerpt_of_freed(inventory, space, freed))
            for saving, freed in savings_with_items(inventory.head, space, depths, change)
        ]
        for space in get_args(Space)
    }


def _excerpt_of_freed(inventory: Inventory, space: Space, freed: Mapping[int, int]) -> Excerpt:
    by_leaf: dict[Leaf, set[int]] = defaultdict(set)
    for item, size in freed.items():
        if size and (leaves := _holding(inventory.in_head, [item], space)):
            by_leaf[_main_leaf(leaves)].add(item)
    excerpt = Excerpt()
    for main, items in by_leaf.items():
        leaves = _holding(inventory.in_head, items, space)
        size = sum(freed[item] for item in items)
        if size == sum(leaf.head.size for leaf in leaves):
            excerpt.leaves += leaves
        else:
            sides = Holding(size if inventory.base else 0), Holding(size, items)
            leaf = Leaf(tuple(_without_field(main)), space, *sides, is_inlined=False)
            symbol = inventory.symbol_of(main)
            excerpt.slices.append(Slice(leaf, symbol, symbol))
    return excerpt


def _regions(inventory: Inventory) -> dict[str, dict[str, Excerpt]]:
    leaves: dict[str, dict[str, list[Leaf]]] = defaultdict(lambda: defaultdict(list))
    sides = (inventory.head, inventory.in_head), (inventory.base, inventory.in_base)
    for snapshot, by_item in sides:
        for region in snapshot.ledger.regions if snapshot else ():
            assert snapshot
            for part, items in _items_by_part(snapshot, region).items():
                leaves[region.name][part] += _holding(by_item, items, region.space)
    return {
        region.name: {
            part: Excerpt(list(dict.fromkeys(its)))
            for part, its in leaves[region.name].items()
            if its
        }
        for region in inventory.head.ledger.regions
    }


def _items_by_part(snapshot: Snapshot, region: RegionUse) -> dict[str, list[int]]:
    """A part is a section, or a heap that is a variable in one."""
    names = {part.name for part in region.parts}
    heaps = {(p.start, p.bytes): p.name for p in region.parts if p.kind is Purpose.HEAP}
    sections = [placed.header.name for placed in snapshot.sections]
    found = defaultdict(list)
    for index, item in enumerate(snapshot.items):
        if (name := heaps.get((item.address, item.size), sections[item.section])) in names:
            found[name].append(index)
    return found


# The account, whose parts are the source's functions and tables. Each is one or more bodies.


def _accounts(
    inventory: Inventory, matching: Matching
) -> dict[Space, list[tuple[AccountRow, Excerpt]]]:
    accounts = Accounts(matching)
    base, head = map(_bodies_by_name, bodies_of(matching))

    def with_excerpt(row: AccountRow, space: Space) -> tuple[AccountRow, Excerpt]:
        if row.reason is Reason.PADDING:
            leaves = [
                x for x in inventory.leaves if x.space == space and x.names[SYMBOL] == row.name
            ]
            if _growth(leaves) == row.bytes:
                return row, Excerpt(leaves)
        excerpt = Excerpt()
        rest = Share(row.name, row.bytes - sum(part.bytes for part in row.parts))
        for part in (part for part in (*row.parts, rest) if part.bytes):
            is_new = row.reason in (Reason.PULLED_IN, Reason.FORCED)
            before = () if is_new else base.get(part.name, ())
            after = () if row.reason is Reason.DROPPED else head.get(part.name, ())
            symbol = _add_part(excerpt, inventory, space, part, before, after)
            if symbol and part.name == row.name:
                row = replace(row, label=symbol.label)
        return row, excerpt

    return {
        space: [with_excerpt(row, space) for row in accounts.of(space, every_part=True)]
        for space in get_args(Space)
    }


def _bodies_by_name(program: Bodies) -> dict[str, list[Body]]:
    found = defaultdict(list)
    for body in program.bodies:
        for name in set(_names_in_account(program, body)):
            found[name].append(body)
    return found


def _names_in_account(program: Bodies, body: Body) -> Iterator[str]:
    yield from (name_of(program, body), body.name, body.key)
    snapshot, item = program.snapshot, program.item(body)
    if item.kind is Kind.UNWIND:
        yield UNWIND_TABLES
    if not body.is_nameless:
        return
    if body.item in program.side.index.roots:
        yield snapshot.sections[item.section].header.name
    # Nameless data that changed is named after a function that uses it, inlined or not.
    graph, source = snapshot.graph, snapshot.source
    for row in program.side.index.rows_to(body.item):
        host = snapshot.items[graph.sources[row]].name
        inlined = (source.function_of(call).name for call in source.enclosing(graph.inlined[row]))
        yield from (held_name(item.kind, name) for name in (*inlined, host, bare_name(host)))


def _add_part(
    excerpt: Excerpt,
    inventory: Inventory,
    space: Space,
    part: Share,
    before: Collection[Body],
    after: Collection[Body],
) -> TreeSymbol | None:
    """Returns the symbol of the tree that the part is, if it is one."""
    is_inlined = all(body.form is BodyForm.INLINED for body in (*before, *after))
    old, new = (
        {body.item for body in bodies if is_inlined or body.form is not BodyForm.INLINED}
        for bodies in (before, after)
    )
    held = [*_holding(inventory.in_base, old, space), *_holding(inventory.in_head, new, space)]
    by_symbol = grouped(dict.fromkeys(held), inventory.symbol_of)
    changes = {symbol: _growth(leaves) for symbol, leaves in by_symbol.items()}
    symbols = [s for s in by_symbol if changes[s] == part.bytes][:1] or list(by_symbol)
    only = symbols[0] if len(symbols) == 1 and not is_inlined else None
    if not is_inlined and sum(changes[symbol] for symbol in symbols) == part.bytes:
        excerpt.leaves += (leaf for symbol in symbols for leaf in by_symbol[symbol])
        return only

    main = _main_leaf(held, part.crate) if held else None
    names = _without_field(main) if main else [""] * len(inventory.dimensions)
    nameless = part.name if part.name.startswith("[") else UNATTRIBUTED
    names[CRATE] = part.crate or names[CRATE] or nameless
    names[SYMBOL] = names[SYMBOL] if only else part.name
    base = Holding(max(-part.bytes, 0), old & main.base.items if main else set())
    head = Holding(max(part.bytes, 0), new & main.head.items if main else set())
    leaf = Leaf(tuple(names), space, base, head, is_inlined=is_inlined and bool(held))
    symbol = only or inventory.symbol(part.name, function_label(inventory.head, part.name))
    excerpt.slices.append(Slice(leaf, symbol, inventory.symbol_of(main) if main else None))
    return only
