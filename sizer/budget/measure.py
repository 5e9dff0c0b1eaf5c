"""Open the files that a budget names, as snapshots."""

from pathlib import Path

from sizer.budget.keys import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.graph import Graph
from sizer.model.image import Image, Target
from sizer.model.snapshot import FloatUse, Snapshot
from sizer.store.loading import Input, bin_length, load
from sizer.store.whole import foreign_image


def measure_build(budget: ImageBudget, built_at: Path | None = None) -> Snapshot:
    """If `budget.elf` is a copy, `built_at` is the original, near which its archives lie."""
    if budget.elf:
        snapshot = load(
            Input(budget.elf, budget.packing, budget.bin, budget.map, built_at=built_at)
        )
        if budget.bin and (reason := foreign_image(snapshot, budget.elf, budget.bin)):
            raise SizerError(reason, f"Let build make it anew, or remove bin, {budget.where}.")
        return snapshot
    assert budget.bin  # read_budget requires one of the two
    return _bare_image(budget.bin, budget.chip)


def measure_base(budget: ImageBudget, path: Path) -> Snapshot:
    if not budget.elf and path.suffix.lower() == ".bin":
        return _bare_image(path, budget.chip)
    return load(Input(path, budget.packing))


def _bare_image(path: Path, chip: str | None) -> Snapshot:
    """A ready-made image without its ELF file: a length, and no sections."""
    return Snapshot(
        name=path.name,
        sha256="",
        target=Target(machine=""),
        image=Image(length=bin_length(path), format="bin", chip=chip),
        entry=0,
        toolchain=(),
        floats=FloatUse(),
        sections=(),
        items=[],
        graph=Graph(),
        spans={"plain": []},
    )
