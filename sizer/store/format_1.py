"""Open a snapshot of format 1 as one of today's.

Its references have no kind and no site, it has no source lines, and it lists each inlined function
once for each host. `Snapshot.lacks` says so, for an analysis to tell what it cannot know.

It records what each section was charged to, and not why. With those facts recovered, it is placed
as its ELF file would be today, and so shows no change that only the placing has made.
"""

import re

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from sizer.image import CHIPS
from sizer.image.ledger.facts import ROUND, is_named_placeholder, is_template
from sizer.image.ledger.names import STACK
from sizer.image.repack import repacked
from sizer.model.columns import column
from sizer.model.graph import Graph, ReferenceKind, Root, RootKind
from sizer.model.memory import Sizing
from sizer.model.snapshot import Detail, Item, Medium, Placed, Snapshot
from sizer.model.source import NO_CALL, Function, InlinedCalls, SourceMap

LACKS = frozenset(Detail)

_HELD = re.compile(r"[a-z ]+ (?:in|of|to) ")


class _OldGraph(Struct):
    sources: list[int]
    targets: list[int]
    roots: list[tuple[int, str]]


class _Inlined(Struct):
    functions: list[Function] = []
    of_reference: list[int] = []  # an index into `functions`, whose first stands for none
    function: list[int] = []
    host: list[int] = []
    size: list[int] = []


def migrate(fields: dict[str, Raw]) -> dict[str, object]:
    """Return the fields of a `Snapshot`. Raises KeyError or ValueError if these are damaged."""
    graph = msgspec.json.decode(fields["graph"], type=_OldGraph)
    inlined = msgspec.json.decode(fields["frames"], type=_Inlined)
    count, calls = len(graph.sources), len(inlined.host)
    call_of = {key: n for n, key in enumerate(zip(inlined.function, inlined.host, strict=True))}
    makers = zip(inlined.of_reference or [0] * count, graph.sources, strict=True)
    return fields | {
        "format": 1,
        "items": list(map(_with_holder, msgspec.json.decode(fields["items"], type=list[Item]))),
        "graph": Graph(
            sources=column(graph.sources),
            targets=column(graph.targets),
            kinds=column([ReferenceKind.UNKNOWN] * count),
            sites=column([0] * count),
            inlined=column([call_of.get(maker, NO_CALL) for maker in makers]),
            roots=[Root(item, _root_kind(reason)) for item, reason in graph.roots],
        ),
        "source": SourceMap(
            functions=inlined.functions,
            calls=InlinedCalls(
                function=column(inlined.function),
                host=column(inlined.host),
                size=column(inlined.size),
                parent=column([NO_CALL] * calls),
                file=column([0] * calls),
                line=column([0] * calls),
            ),
        ),
    }


def _with_holder(item: Item) -> Item:
    """Format 1 has the holder only inside the name, as in "jump table in app::run"."""
    held = _HELD.match(item.name) if item.origin == "anonymous" else None
    return replace(item, holder=item.name[held.end() :]) if held else item


def _root_kind(reason: str) -> RootKind:
    return RootKind.KEPT_SECTION if reason.startswith(RootKind.KEPT_SECTION) else RootKind(reason)


def with_memory_facts(snapshot: Snapshot) -> Snapshot:
    holding = {item.section for item in snapshot.items if item.origin != "anonymous"}
    stored_at = {placed.header.address for placed in snapshot.sections if placed.flash}
    sections = tuple(
        replace(
            placed,
            medium=Medium.NONE if _is_placeholder(placed, stored_at) else Medium.RAM,
            bare=not placed.header.has_contents and n not in holding,
            sizing=Sizing.FIXED if _was_fixed_stack(placed) else Sizing.UNKNOWN,
        )
        for n, placed in enumerate(snapshot.sections)
    )
    regions = () if _has_chips(snapshot) else snapshot.regions
    snapshot = replace(snapshot, sections=sections, regions=regions)
    # The lengths that were wrong: those with an AVR's EEPROM, and those of Zephyr's simple boot.
    if snapshot.image.format == "raw" or snapshot.target.boot == "simple-boot":
        return repacked(snapshot, snapshot.name)
    return snapshot


def _is_placeholder(placed: Placed, stored_at: set[int]) -> bool:
    header = placed.header
    if placed.flash or placed.ram or placed.reserve:
        return False
    return is_template(header) or is_named_placeholder(header) or header.address in stored_at


def _was_fixed_stack(placed: Placed) -> bool:
    header = placed.header
    return placed.ram and header.size % ROUND == 0 and bool(STACK.search(header.name))


def _has_chips(snapshot: Snapshot) -> bool:
    """Whether its regions are the chip's address ranges, which stood in for those of a script."""
    chip = CHIPS.get(snapshot.image.chip or "")
    starts = {(region.name, region.origin) for region in chip.regions} if chip else set()
    return all((region.name, region.origin) in starts for region in snapshot.regions)
