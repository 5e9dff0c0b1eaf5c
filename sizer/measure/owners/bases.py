"""Attribute a build once for each mix of the evidence that it has."""

from typing import NamedTuple

from sizer.measure.owners.archive_match import match_archives
from sizer.measure.owners.from_dwarf import DwarfClaims
from sizer.measure.owners.objects import ObjectRanges, claims_from_objects, ranges_from_map
from sizer.measure.owners.spans import Ground, attribute
from sizer.model.archives import Archive
from sizer.model.contents import Contents
from sizer.model.memory import LinkMap
from sizer.model.snapshot import Basis, Evidence, Span

_BASES: dict[Evidence, tuple[Basis, Basis]] = {
    Evidence.MAP: ("map", "dwarf+map"),
    Evidence.ARCHIVE: ("archives", "dwarf+archives"),
}


class Attribution(NamedTuple):
    spans: dict[Basis, list[Span]]
    archives: tuple[str, ...]  # as in `Snapshot`
    notes: tuple[str, ...]


def attribute_each_basis(
    contents: Contents,
    ground: Ground,
    dwarf: DwarfClaims | None,
    link_map: LinkMap | None,
    archives: list[Archive] | None,
) -> Attribution:
    spans: dict[Basis, list[Span]] = {"plain": attribute(ground, None, None)}
    if dwarf:
        spans["dwarf"] = attribute(ground, dwarf.declared, None)

    def add(evidence: Evidence, ranges: ObjectRanges) -> None:
        for basis, debug in zip(
            _BASES[evidence], (None, dwarf) if dwarf else (None,), strict=False
        ):
            declared, compiled = (debug.declared, debug.compiled) if debug else (None, None)
            if not len(ranges.start):
                spans[basis] = spans["dwarf" if debug else "plain"]
                continue
            claims = claims_from_objects(ranges, ground.owners, compiled, evidence, ground.is_rust)
            spans[basis] = attribute(ground, declared, claims)

    if link_map:
        add(Evidence.MAP, ranges_from_map(contents, link_map))
    if archives is None:
        return Attribution(spans, (), ())
    found = match_archives(contents, ground.items, ground.references, archives)
    add(Evidence.ARCHIVE, found.ranges)
    # With a map, the archives serve only for a comparison with a build that has none.
    return Attribution(spans, found.used, () if link_map else found.notes)
