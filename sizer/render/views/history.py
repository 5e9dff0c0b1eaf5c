"""Lay out what happened over commits: a trend, and the commit that `bisect` found."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from sizer.analysis.trend import commit_label
from sizer.model.sizes import exact, round_size, signed
from sizer.model.text import counted
from sizer.model.trend import Bisection, History, Point, Trend
from sizer.render.document import (
    Block,
    Cell,
    Column,
    Document,
    Heading,
    Line,
    Name,
    Paragraph,
    Records,
    Table,
    Toned,
    shortened,
)
from sizer.render.views.account import headline
from sizer.render.views.rows import tone_of
from sizer.render.views.sizes import diff_document

_JUMPS_SHOWN = 8


def trend_document(trend: Trend) -> Document:
    blocks: list[Block] = []
    for history in trend.images:
        blocks += (Paragraph((Name(history.name), f": {summary(history)}")), _table(history))
        blocks += _jumps(history)
    if trend.unbuilt:
        blocks.append(Heading("Not built"))
    for each in trend.unbuilt:
        parts = (Name(commit_label(each.commit)), f" {each.subject}: ", Toned(each.reason, "faint"))
        blocks.append(Paragraph(parts, depth=1, tight=True))
    return Document("Size over commits", tuple(blocks))


def _jumps(history: History) -> list[Block]:
    """The largest steps, each with the first row of its account."""
    steps = [
        (label, point.change.flash, point.change.reason)
        for point, label in zip(history.points, labels(history), strict=True)
        if point.change and point.change.reason
    ]
    blocks: list[Block] = [Heading("Largest jumps")] if steps else []
    for label, flash, row in sorted(steps, key=lambda step: -abs(step[1]))[:_JUMPS_SHOWN]:
        parts = (Name(label), "  ", Toned(signed(flash), tone_of(flash)), ": ", *headline(row))
        blocks.append(Paragraph(parts, depth=1, tight=True))
    return blocks


def summary(history: History) -> str:
    sizes, last = history.sizes, history.points[-1]
    text = f"{history.measure} {exact(sizes[-1])}"
    if len(sizes) > 1:
        net = sizes[-1] - sizes[0]
        text += f", {signed(net) if net else 'no net change'} in {len(sizes):,} builds"
    if last.capacity is None or last.headroom is None:
        return text
    relation = "over" if last.headroom < 0 else "free of"
    return f"{text}; {exact(abs(last.headroom))} {relation} {round_size(last.capacity)}"


def labels(history: History) -> list[str]:
    """A build without a commit goes by as much of its path as tells it from the others."""
    paths = [PurePath(point.file).parts for point in history.points if point.commit is None]
    depths = range(1, max(map(len, paths), default=0))
    depth = next((n for n in depths if len({path[-n:] for path in paths}) == len(paths)), 0)
    return [
        commit_label(point.commit, PurePath(*PurePath(point.file).parts[-depth:]).as_posix())
        for point in history.points
    ]


def _moment(point: Point) -> datetime | None:
    if point.time is None:
        return None
    try:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=point.time)
    except OverflowError:  # git takes any number for a date
        return None


def day_of(point: Point) -> str:
    moment = _moment(point)
    return moment.date().isoformat() if moment else ""


def _table(history: History) -> Table:
    columns = (
        Column("commit" if any(point.commit for point in history.points) else "file"),
        Column("date"),
        Column(history.measure, True),
        Column("change", True),
        Column("headroom", True),
        Column("flash", True),
        Column("top crate"),
        Column("", True),
        Column("subject"),
    )
    rows = list(_rows(history))
    used = [n for n in range(len(columns)) if any(row[n] for row in rows)]
    lines = (Line(tuple(row[n] for n in used)) for row in rows)
    return Table(tuple(columns[n] for n in used), tuple(lines))


def _rows(history: History) -> Iterator[tuple[Cell, ...]]:
    points, sizes = history.points, history.sizes
    # Flash gets a column only where page padding makes it move otherwise than the image.
    padded = history.measure == "image" and any(
        point.change and point.change.flash != point.change.image for point in points
    )
    for n, (point, label) in enumerate(zip(points, labels(history), strict=True)):
        step, change, headroom = point.change, sizes[n] - sizes[n - 1], point.headroom
        yield (
            Name(label),
            day_of(point),
            exact(sizes[n]),
            Toned(signed(change), tone_of(change)) if step else "",
            "" if headroom is None else Toned(exact(headroom), "bad" if headroom < 0 else "plain"),
            signed(step.flash) if step and padded else "",
            Name(shortened(step.crate, 24)) if step and step.crate else "",
            signed(step.crate_flash) if step and step.crate else "",
            Name(point.subject) if point.subject else "",
        )


def trend_records(trend: Trend) -> Records:
    records: Records = [
        (
            "name", "commit", "time", "subject", "file", "image", "flash", "ram", "capacity",
            "headroom", "image_change", "flash_change", "ram_change", "crate", "crate_change",
        )
    ]  # fmt: skip
    for history in trend.images:
        for p in history.points:
            moment, s = _moment(p), p.change
            build = (history.name, p.commit, moment.isoformat() if moment else None, p.subject)
            changes = (s.image, s.flash, s.ram, s.crate, s.crate_flash) if s else (None,) * 5
            sizes = (p.image, p.flash, p.ram, p.capacity, p.headroom)
            records.append((*build, p.file, *sizes, *changes))
    return records


def bisection_document(found: Bisection, top: int | None) -> Document:
    commit = commit_label(found.commit)
    builds = counted(found.builds, "build")
    blocks: list[Block] = [
        Paragraph((Toned("First bad commit: ", "strong"), Name(commit), f" {found.subject}")),
        Paragraph((f"There, {found.reason}. ", Toned(f"Found in {builds}.", "faint")), tight=True),
    ]
    if found.unbuilt:
        listed = Name(" ".join(commit_label(each) for each in found.unbuilt))
        doubt = "The cause may be in a commit just before it that does not build: "
        blocks.append(Paragraph((Toned(doubt, "warn"), listed), tight=True))
    return Document(
        f"First bad commit: {commit}", (*blocks, *diff_document(found.diff, top).blocks)
    )
