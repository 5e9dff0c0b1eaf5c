"""The chain that keeps something linked, and what cutting it frees."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable
from itertools import starmap, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from sizer.analysis.dimensions import group_of
from sizer.analysis.graph import Edges, inlined_maker, search, successors
from sizer.analysis.inlined import calls_inside, inlined_functions, inlined_spans
from sizer.analysis.matching import main_crates
from sizer.analysis.report import describe
from sizer.analysis.tally import View, report_rows, spans_in
from sizer.model.errors import SizerError
from sizer.model.graph import NO_TARGET
from sizer.model.groups import GROUPS
from sizer.model.names import bare_name, crate_spelling, name_pattern
from sizer.model.results import Link, Matched, Why
from sizer.model.snapshot import Snapshot, Space, Span
from sizer.model.suggestions import did_you_mean


class _Removal(NamedTuple):
    """What taking something out of the build would involve."""

    matches: tuple[str, ...]
    freed: set[int]
    root: str | None
    chain: tuple[Link, ...]
    referrers: set[str]
    notes: tuple[str, ...] = ()


def why(snapshot: Snapshot, name: str, space: Space = "flash") -> Why:
    spans = snapshot.spans[snapshot.basis]
    matched, own = _find(snapshot, spans, name)
    if matched == "inlined":
        removal = _of_inlined(snapshot, own, name)
    else:
        removal = _of_items(snapshot, own, is_crate=matched == "crate")
    retained = [span for span in spans if span.item in removal.freed]
    retained += [span for span in own if span.item not in removal.freed]
    return Why(
        build=describe(snapshot),
        name=name,
        matched=matched,
        matches=removal.matches,
        space=space,
        bytes=sum(span.size for span in spans_in(snapshot, own, space)),
        retained=sum(span.size for span in spans_in(snapshot, retained, space)),
        root=removal.root,
        chain=removal.chain,
        referrers=tuple(sorted(removal.referrers)),
        rows=report_rows(snapshot, retained, View(("crate", "symbol"), space)),
        notes=snapshot.notes + removal.notes,
    )


def _of_items(snapshot: Snapshot, own: list[Span], is_crate: bool) -> _Removal:
    items, graph = snapshot.items, snapshot.graph
    whole = holders = {span.item for span in own}
    notes = []
    if is_crate:
        # Inlined code goes when its crate goes, but the function around it stays.
        homes, crate = _homes(snapshot), own[0].crate
        whole = {index for index in holders if homes[index] == crate}
        if inlined := sum(span.size for span in own if span.item not in whole):
            notes.append(f"{inlined:,} B of {crate} are inlined into other crates' functions.")

    freed = _only_through(snapshot, successors(graph), whole, cut=whole)
    # A chain that ends at a function says more than one that ends at some constant of its.
    named = {index for index in whole if items[index].origin != "anonymous"}
    root, chain = chain_to(snapshot, named or whole or holders)
    references = zip(graph.sources, graph.targets, strict=True)
    referrers = {items[s].name for s, t in references if t in whole and s not in freed}
    largest_first = sorted(holders, key=lambda index: (-items[index].size, items[index].name))
    matches = tuple(dict.fromkeys(items[index].name for index in largest_first))
    return _Removal(matches, freed, root, chain, referrers, tuple(notes))


def _of_inlined(snapshot: Snapshot, own: list[Span], name: str) -> _Removal:
    """Removing an inlined function takes its references away, and leaves its hosts."""
    graph, functions = snapshot.graph, _inlined_named(snapshot, name)
    inside = calls_inside(snapshot, functions)
    edges: dict[int, list[int]] = defaultdict(list)
    targets: set[int] = set()
    references = zip(graph.sources, graph.targets, graph.inlined, strict=True)
    for source, target, call in references:
        if target == NO_TARGET:
            continue
        if call in inside:
            targets.add(target)
        else:
            edges[source].append(target)
    freed = _only_through(snapshot, edges, targets, cut=())
    matches = tuple(sorted({snapshot.source.functions[number].name for number in functions}))
    hosts = {span.item for span in own}
    root, (*above, host) = chain_to(snapshot, hosts)
    chain = (*above, replace(host, inlined=matches[0] if len(matches) == 1 else name))
    return _Removal(matches, freed, root, chain, {snapshot.items[index].name for index in hosts})


def _inlined_named(snapshot: Snapshot, name: str) -> set[int]:
    matches = name_pattern(name).match
    return inlined_functions(snapshot, lambda text: matches(text) or _last_parts_are(text, name))


def chain_to(snapshot: Snapshot, targets: Collection[int]) -> tuple[str | None, tuple[Link, ...]]:
    """The shortest chain from a root to one of these items, and what that root is.

    If there is none, the root is None and the chain starts where references run out.
    """
    graph, edges = snapshot.graph, successors(snapshot.graph)
    roots = {root.item: snapshot.why_kept(root) for root in graph.roots}
    unreferenced = sorted(set(range(len(snapshot.items))).difference(*edges.values()))
    for starts in (list(roots), unreferenced, sorted(targets)):
        came_from = search(edges, starts)
        node = next((node for node in came_from if node in targets), -1)
        if node >= 0:
            break
    path = []
    while node >= 0:
        path.append(node)
        node = came_from[node]
    path.reverse()
    homes = _homes(snapshot)

    def link(index: int, following: int | None) -> Link:
        item = snapshot.items[index]
        maker = None if following is None else inlined_maker(snapshot, index, following)
        return Link(item.name, homes[index], item.kind, item.size, maker)

    return roots.get(path[0]) if path else None, tuple(starmap(link, zip_longest(path, path[1:])))


def _homes(snapshot: Snapshot) -> list[str]:
    """Each item's crate. A Rust function's is in its name, whatever was inlined into it."""
    hosts = main_crates(snapshot, snapshot.spans["map" if "map" in snapshot.spans else "plain"])
    owners = main_crates(snapshot, snapshot.spans[snapshot.basis])
    return [
        host if item.origin == "rust" else owner
        for item, host, owner in zip(snapshot.items, hosts, owners, strict=True)
    ]


def _only_through(
    snapshot: Snapshot, edges: Edges, starts: set[int], cut: Container[int]
) -> set[int]:
    """What `starts` lead to, and nothing else does unless it passes through `cut`."""
    below = search(edges, starts)
    others = [index for index in range(len(snapshot.items)) if index not in below]
    return set(below).difference(
        search(edges, [*others, *(root.item for root in snapshot.graph.roots)], cut)
    )


def _find(snapshot: Snapshot, spans: list[Span], name: str) -> tuple[Matched, list[Span]]:
    """Try readings of a name from strict to loose, and take the first that finds something."""
    items = snapshot.items

    def symbols(test: Callable[[str], object], anonymous: bool = True) -> Iterable[Span]:
        found = {
            index
            for index, item in enumerate(items)
            if (anonymous or item.origin != "anonymous")
            and any(map(test, (item.name, *item.aliases)))
        }
        return (span for span in spans if span.item in found)

    crate, lower = crate_spelling(name), name.lower()
    readings: tuple[tuple[Matched, Callable[[], Iterable[Span]]], ...] = (
        ("symbol", lambda: symbols(lambda text: text == name)),
        ("crate", lambda: (span for span in spans if span.crate == crate)),
        (
            "group",
            lambda: (s for s in spans if name in GROUPS and group_of(items[s.item], s) == name),
        ),
        ("symbol", lambda: symbols(name_pattern(name).match)),
        ("symbol", lambda: symbols(lambda text: _last_parts_are(text, name), anonymous=False)),
        ("inlined", lambda: inlined_spans(snapshot, _inlined_named(snapshot, name))),
        ("symbol", lambda: symbols(lambda text: name and lower in text.lower())),
    )
    for matched, reading in readings:
        if found := list(reading()):
            return matched, found

    if snapshot.is_stripped:
        raise SizerError(f"{snapshot.name} is stripped, so it has no names", "Keep its symbols.")
    known = {*(span.crate for span in spans), *(bare_name(item.name) for item in items), *GROUPS}
    raise SizerError(
        f'{snapshot.name} has no symbol, crate or group named "{name}"',
        did_you_mean(name, known).strip()
        or "It is not linked, or it was inlined where no DWARF tells. "
        "`sizer report --by symbol` lists the names.",
    )


def _last_parts_are(text: str, name: str) -> bool:
    return f"::{bare_name(text)}".endswith(f"::{name}")
