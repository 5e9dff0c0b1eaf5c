"""Where one build's bytes are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from posixpath import commonpath, dirname

from sizer.analysis.dimensions import field_notes
from sizer.analysis.lines import line_notes
from sizer.analysis.tally import ranked, report_rows, spans_in
from sizer.model.results import BuildInfo, Coverage, Report, Row
from sizer.model.snapshot import Basis, Evidence, Snapshot, Space, Span, shared_basis
from sizer.model.view import View

MUCH_UNATTRIBUTED = 0.2
_START_UP_CODE = 4096  # vectors and assembly, which are much of a tiny program


def report(snapshot: Snapshot, view: View) -> Report:
    spans = snapshot.spans[snapshot.basis]
    sizes = section_sizes(snapshot, view.space)
    covered = coverage(snapshot, spans, view.space)
    return Report(
        image=snapshot.image.length,
        flash=snapshot.flash,
        ram=snapshot.ram,
        reserves=snapshot.reserves,
        regions=snapshot.ledger.regions,
        build=describe(snapshot),
        space=view.space,
        by=view.by,
        coverage=covered,
        sections=ranked(Row(name, size, ()) for name, size in sizes.items()),
        rows=report_rows(snapshot, spans, view),
        notes=notes_of(snapshot)
        + ways_to_more(snapshot, covered, view.space)
        + field_notes(view.by, snapshot)
        + line_notes(view.by, snapshot),
    )


def describe(snapshot: Snapshot) -> BuildInfo:
    return BuildInfo(
        name=snapshot.name,
        packing=snapshot.image,
        commit=snapshot.commit.id if snapshot.commit else None,
        edited=snapshot.edited,
        features=snapshot.features,
        toolchain=snapshot.toolchain,
        has_rust=snapshot.has_rust,
    )


def notes_of(*snapshots: Snapshot) -> tuple[str, ...]:
    """Each note once, after the names of the builds that it is about."""
    about: dict[str, dict[str, None]] = {}
    basis = shared_basis(*snapshots)
    for snapshot in snapshots:
        for note in (
            *found_evidence(snapshot, basis),
            *snapshot.notes,
            *snapshot.image.notes,
            *map(str, snapshot.ledger.strays),
        ):
            about.setdefault(note, {})[snapshot.name] = None
    return tuple(f"{' and '.join(names)}: {note}" for note, names in about.items())


def ways_to_more(snapshot: Snapshot, covered: Coverage, space: Space) -> tuple[str, ...]:
    is_much = covered.unattributed > max(snapshot.flash * MUCH_UNATTRIBUTED, _START_UP_CODE)
    if space == "ram" or not is_much or snapshot.is_stripped or "map" in snapshot.basis:
        return ()
    option = "-C link-arg=-Map=fw.map" if snapshot.has_rust else "-Wl,-Map=fw.map"
    remedy = f"Measure the file in its build folder, where the archives are, or link with {option}"
    if any("armlink" in tool or "IAR ELF Linker" in tool for tool in snapshot.toolchain):
        remedy = "Turn on the linker's map in the project's options,"
    return (
        f"{covered.unattributed / snapshot.flash:.0%} of flash has no owner: names in C and in "
        f"prebuilt libraries do not tell it. {remedy} and give that file as --map, or as map in a "
        "budget.",
    )


def section_sizes(snapshot: Snapshot, space: Space) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for placed in snapshot.sections:
        if placed.counts_in(space):
            sizes[placed.header.name] += placed.header.size
    return sizes


def coverage(snapshot: Snapshot, spans: Sequence[Span], space: Space) -> Coverage:
    evidence: dict[str, int] = {}
    for span in spans_in(snapshot, spans, space):
        evidence[span.evidence] = evidence.get(span.evidence, 0) + span.size
    unknown = evidence.get(Evidence.NONE, 0)
    known = sum(evidence.values()) - unknown - evidence.get(Evidence.PADDING, 0)
    return Coverage(known, unknown, dict(sorted(evidence.items(), key=lambda e: (-e[1], e[0]))))


# Say which evidence was used that the user did not name.

_MAX_LISTED = 3


def found_evidence(snapshot: Snapshot, basis: Basis) -> Iterator[str]:
    if snapshot.found_map and "map" in basis:
        yield f"Libraries are named from {snapshot.found_map}, which lies beside it."
    used = snapshot.archives if "archives" in basis else ()
    if len(used) > _MAX_LISTED:
        is_near = not any(path.startswith("/") or path[1:2] == ":" for path in used)
        folder = commonpath([dirname(path) for path in used]) if is_near else ""
        yield f"Libraries are named from {len(used)} archives in {folder or 'its build'}."
    elif used:
        yield f"Libraries are named from {', '.join(used)}."
