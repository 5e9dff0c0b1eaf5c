"""The Python API. It prints nothing, starts no workers, and raises SizerError on bad input."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from sizer.analysis import diff as diffs
from sizer.analysis import proof as proofs
from sizer.analysis import report as reports
from sizer.analysis import why as chains
from sizer.analysis.dimensions import FULL, parse_by
from sizer.analysis.tally import View, cut
from sizer.attribution import loading
from sizer.integrations.check import run_check
from sizer.integrations.git import describe_commit
from sizer.model import snapshot as model
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.results import Diff, Level, Proof, Report, Why
from sizer.model.snapshot import Space
from sizer.model.verdict import Check
from sizer.render.data import draw_json

__all__ = [
    "Check", "Diff", "Proof", "Report", "SizerError", "Snapshot", "Why",
    "check", "diff", "load", "prove", "report", "to_json", "why",
]  # fmt: skip

StrPath = str | os.PathLike[str]


class Snapshot:
    """One measured build. Get it from `load`, and use it in as many calls as you like."""

    def __init__(self, measured: model.Snapshot) -> None:
        self._measured = measured

    @property
    def flash(self) -> int:
        return self._measured.flash

    @property
    def ram(self) -> int:
        return self._measured.ram

    @property
    def image(self) -> int | None:
        """None if the file is for an ESP chip that cannot be told."""
        return self._measured.image.length

    def save(
        self, path: StrPath, *, commit: str | None = None, features: Sequence[str] | None = None
    ) -> None:
        """Write what `sizer snapshot` writes."""
        recorded = describe_commit(Path.cwd(), commit) if commit else None
        loading.save(self._measured.labelled(recorded, features), Path(path))

    def __repr__(self) -> str:
        name = self._measured.name
        return f"<Snapshot of {name}: flash={self.flash} ram={self.ram} image={self.image}>"


def load(
    path: StrPath,
    *,
    chip: str | None = None,
    packer: str | None = None,
    page_size: int | None = None,
    bin: StrPath | None = None,
    map: StrPath | None = None,
    dwarf: bool = True,
) -> Snapshot:
    """Measure an ELF file, or open a saved snapshot.

    build = sizer.load("fw.elf", chip="esp32c6")
    """
    packing = ImageOptions(chip=chip, packer=packer, page_size=page_size)
    image, link_map = (None if file is None else Path(file) for file in (bin, map))
    return Snapshot(loading.load(loading.Input(Path(path), packing, image, link_map, dwarf=dwarf)))


def report(
    build: Snapshot | StrPath,
    *,
    by: str | Sequence[str] = FULL,
    space: Space = "flash",
    top: int | None = None,
    filter: str | None = None,
) -> Report:
    """Where one build's bytes are.

    sizer.report("fw.elf", by="crate", top=5).rows
    """
    view = _view(by, space, top, filter)
    found = reports.report(_measured(build), view)
    return replace(found, rows=cut(found.rows, top)) if top else found


def diff(
    base: Snapshot | StrPath,
    head: Snapshot | StrPath,
    *,
    by: str | Sequence[str] = FULL,
    space: Space = "flash",
    top: int | None = None,
    filter: str | None = None,
) -> Diff:
    """What grew, who owns it, and what pulled it in.

    sizer.diff("old.elf", "new.elf").flash.delta
    """
    view = _view(by, space, top, filter)
    return diffs.cut_diff(diffs.diff(_measured(base), _measured(head), view), top)


def why(build: Snapshot | StrPath, name: str, *, space: Space = "flash") -> Why:
    """The chain that keeps a symbol, crate or group linked.

    [link.name for link in sizer.why("fw.elf", "soft-float").chain]
    """
    _require_choice("space", space, get_args(Space))
    return chains.why(_measured(build), name, space)


def prove(
    base: Snapshot | StrPath,
    head: Snapshot | StrPath,
    *,
    level: Level = "symbols",
    stamps: Sequence[str] = (),
) -> Proof:
    """Prove that two builds cost the same.

    assert sizer.prove("main.elf", "feature-off.elf", level="bytes").ok
    """
    _require_choice("level", level, get_args(Level))
    return proofs.prove(_measured(base), _measured(head), level, _names(stamps))


def check(
    budget_file: StrPath = "sizer.toml",
    *,
    base: StrPath | None = None,
    images: Sequence[str] = (),
    save: StrPath | None = None,
    build: bool = True,
) -> Check:
    """Run the gate. An image that could not be checked has `error` set, and is not `ok`.

    sizer.check("sizer.toml", base="main").ok
    """
    return run_check(budget_file, base=base, images=_names(images), save=save, build=build)


def to_json(result: Report | Diff | Why | Proof | Check) -> str:
    """What the command prints with `--format json`."""
    return draw_json(result)


def _measured(build: Snapshot | StrPath) -> model.Snapshot:
    return (build if isinstance(build, Snapshot) else load(build))._measured


def _names(names: Sequence[str]) -> Sequence[str]:
    return (names,) if isinstance(names, str) else names


def _view(by: str | Sequence[str], space: Space, top: int | None, only: str | None) -> View:
    _require_choice("space", space, get_args(Space))
    if top is not None and top < 0:
        raise SizerError(f"top is {top}", "Give a number of rows, or None for all.")
    return View(parse_by(by), space, only)


def _require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SizerError(f'{name} cannot be "{value}"', f"Choose from: {', '.join(choices)}.")
