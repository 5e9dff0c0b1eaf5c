"""Open the files that a budget names as snapshots, and place them in its regions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sizer.budget.keys import ImageBudget
from sizer.image.ledger.settle import on_equal_terms, settle
from sizer.image.repack import only_sections, signed_as_configured
from sizer.model.errors import SizerError
from sizer.model.graph import Graph
from sizer.model.image import Image, Target
from sizer.model.ledger import RegionUse
from sizer.model.names import name_pattern
from sizer.model.snapshot import FloatUse, Snapshot
from sizer.model.text import did_you_mean
from sizer.readers.flash_file import SUFFIXES, read_flash_file
from sizer.store.consistency import foreign_image
from sizer.store.loading import Input, load, read_plan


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
    return bare_snapshot(path.name, read_flash_file(path).image(chip))


def bare_snapshot(name: str, image: Image, machine: str = "") -> Snapshot:
    """An image without its ELF file: a length, and no sections."""
    return Snapshot(
        name=name,
        sha256="",
        target=Target(machine=machine),
        image=image,
        entry=0,
        toolchain=(),
        floats=FloatUse(),
        sections=(),
        items=[],
        graph=Graph(),
        spans={"plain": []},
    )


def with_memory(budget: ImageBudget, snapshot: Snapshot) -> Snapshot:
    """The build as the budget sees it: its `sections` only, in the regions of its `memory`."""
    names = dict.fromkeys(placed.header.name for placed in snapshot.sections)
    matches = (name_pattern(pattern).match(name) for pattern in budget.sections for name in names)
    if budget.sections and not any(matches):
        raise SizerError(
            f"{snapshot.name} has no section that matches {', '.join(budget.sections)}",
            f"{did_you_mean(budget.sections[0], names)}Its sections are: {', '.join(names)}. "
            f"Correct sections {budget.where}.",
        )
    snapshot = signed_as_configured(snapshot, [budget.file.parent])
    plan = snapshot.plan
    # A failed link may not have written the files that `memory` names, so it has its own regions.
    if budget.memory and not (snapshot.overruns and plan.regions):
        plan = read_plan(budget.memory, snapshot, budget.symbols or {}, budget.include_dirs)
    return settle(only_sections(snapshot, budget.sections), plan)


def base_on_equal_terms(
    budget: ImageBudget, base: Snapshot, head: Snapshot
) -> tuple[Snapshot, Snapshot]:
    """A base that records no regions of its own is placed in those of head."""
    return on_equal_terms(settle(only_sections(base, budget.sections)), head)


def memory_name(budget: ImageBudget) -> str:
    return ", ".join(path.name for path in budget.memory)


def window_named(windows: Sequence[RegionUse], name: str) -> RegionUse | None:
    for spell in (str, str.lower):
        for window in windows:
            if spell(name) in map(spell, (window.name, *window.aliases)):
                return window
    return None


def require_window(snapshot: Snapshot, name: str, source: str) -> RegionUse:
    """`source` is the file that was expected to have such a region."""
    windows = snapshot.ledger.windows
    if window := window_named(windows, name):
        return window
    names = dict.fromkeys(window.name for window in windows)
    raise SizerError(
        f'{source} has no region "{name}"',
        f"{did_you_mean(name, names)}Its regions are: {', '.join(names)}.",
    )
