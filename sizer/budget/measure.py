"""Open the files that a budget names, as snapshots."""

from dataclasses import replace
from pathlib import Path

from sizer.budget.keys import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.graph import Graph
from sizer.model.image import Target
from sizer.model.snapshot import FloatUse, Snapshot
from sizer.readers.flash_file import SUFFIXES, read_flash_file
from sizer.store.loading import Input, load
from sizer.store.whole import foreign_image


def measure_build(budget: ImageBudget, built_at: Path | None = None) -> Snapshot:
    """If `budget.elf` is a copy, `built_at` is the original, near which its archives lie."""
    if budget.elf:
        files = Input(budget.elf, budget.packing, budget.bin, budget.map, built_at=built_at)
        snapshot = load(replace(files, sections=budget.sections))
        if budget.bin and (reason := foreign_image(snapshot, budget.elf, budget.bin)):
            raise SizerError(reason, f"Let build make it anew, or remove bin, {budget.where}.")
        return snapshot
    assert budget.bin  # read_budget requires one of the two
    return _bare_image(budget.bin, budget.chip)


def measure_base(budget: ImageBudget, path: Path) -> Snapshot:
    if not budget.elf and path.suffix.lower() in SUFFIXES:
        return _bare_image(path, budget.chip)
    return load(Input(path, budget.packing))


def _bare_image(path: Path, chip: str | None) -> Snapshot:
    """A ready-made image without its ELF file: a length, and no sections."""
    return Snapshot(
        name=path.name,
        sha256="",
        target=Target(machine=""),
        image=read_flash_file(path).image(chip),
        entry=0,
        toolchain=(),
        floats=FloatUse(),
        sections=(),
        items=[],
        graph=Graph(),
        spans={"plain": []},
    )
