import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sizer.cli import options as o
from sizer.model.errors import SizerError

if TYPE_CHECKING:
    from sizer.analysis.trend import Entry
    from sizer.model.snapshot import Snapshot

MAX_SEARCHED = 200_000  # files and folders inside one folder


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="SNAPSHOT...", help="Snapshots, ELF files, or folders of either."),
    ],
    capacity: Annotated[
        str | None,
        typer.Option(
            "--capacity", metavar="SIZE", help="The budget, in place of the recorded one."
        ),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option("--image", metavar="NAME", help="Only this image. May be repeated."),
    ] = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
) -> None:
    """Show each image's size and headroom over commits.

    \b
    Examples:
      sizer check --save history/$(git rev-parse HEAD)
      sizer trend history --chart trend.png
      sizer trend fw-1.0.elf fw-1.1.elf fw-1.2.elf --capacity 256K
    """
    from sizer.analysis.trend import trend
    from sizer.attribution.loading import Input, load
    from sizer.cli.output import Result, emit, working
    from sizer.render.charts import require_chart_path, save_trend_chart
    from sizer.render.trend import trend_document, trend_records

    if output_format is o.Format.html:
        raise SizerError("trend cannot make HTML", "Try --chart trend.svg or --format markdown.")
    if chart:
        require_chart_path(chart)
    packing, budget = o.packing_of(chip, packer, page_size), _capacity(capacity)

    def open_entry(entry: "Entry") -> "Snapshot":
        return load(Input(Path(entry.file), packing, digests=False))

    with working("Comparing the builds"):
        found = trend(_entries(paths), open_entry, budget, images or ())
        if chart:
            save_trend_chart(found, chart)
    result = Result(
        lambda: found,
        lambda: trend_document(found),
        lambda: trend_records(found),
        notes=found.notes,
    )
    emit(result, output_format, output)


def _capacity(text: str | None) -> int | None:
    from sizer.model.sizes import parse_size

    try:
        size = None if text is None else parse_size(text)
    except ValueError as error:
        raise SizerError(f"--capacity: {error}") from None
    if size == 0:
        raise SizerError("--capacity is 0", "Give the size of the partition or flash, such as 1M.")
    return size


def _entries(paths: Sequence[Path]) -> list["Entry"]:
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _builds_in(path) if path.is_dir() else (path,):
            files.setdefault(file.absolute(), file)
    return [_entry(file) for file in files.values()]


def _builds_in(folder: Path) -> list[Path]:
    """Its snapshots or, if it has none, its ELF files. In natural order: v1.9 before v1.10."""
    from sizer.attribution.store import FORMAT
    from sizer.files import read_bytes

    inside = list(islice(folder.rglob("*"), MAX_SEARCHED + 1))
    if len(inside) > MAX_SEARCHED:
        raise SizerError(
            f"{folder} holds more than {MAX_SEARCHED:,} files, which is the limit",
            "Name the folder that holds the snapshots.",
        )

    def ending(suffix: str) -> list[Path]:
        return [path for path in inside if path.suffix.lower() == suffix and path.is_file()]

    # CI artifacts hold reports and other JSON beside the snapshots.
    mark = f'"{FORMAT}"'.encode()
    found = [path for path in ending(".json") if mark in read_bytes(path)] or ending(".elf")
    if not found:
        raise SizerError(
            f"{folder} holds no snapshot and no .elf file",
            "Save some with `sizer check --save DIR` or `sizer snapshot`.",
        )
    return sorted(found, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(20), p.as_posix()), p))


def _entry(path: Path) -> "Entry":
    from sizer.analysis.trend import Entry
    from sizer.attribution.store import decode_snapshot, is_json
    from sizer.files import read_bytes

    data, file = read_bytes(path), str(path)
    if not path.is_file():
        raise SizerError(f"{path} is a pipe, and trend reads each build twice", "Save it first.")
    if is_json(data):
        saved = decode_snapshot(data, file)
        machine = saved.target.machine
        return Entry(file, saved.name, machine, saved.image_name, saved.commit, saved.sha256)
    from sizer.readers.elf import parse_elf

    return Entry(file, path.name, parse_elf(data, file).machine)
