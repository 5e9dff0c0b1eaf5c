"""Open the files that a budget names, as snapshots."""

from pathlib import Path

from sizer.budget.keys import ImageBudget
from sizer.model.graph import Graph
from sizer.model.image import Image, Target
from sizer.model.snapshot import FloatUse, Snapshot
from sizer.store.loading import Input, bin_length, load


def measure_build(budget: ImageBudget) -> Snapshot:
    if budget.elf:
        return load(Input(budget.elf, budget.packing, budget.bin, budget.map))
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
