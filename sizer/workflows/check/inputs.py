"""The files that a check reads, which none of its outputs may replace."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sizer.budget import Budget, ImageBudget
from sizer.files import declare_inputs, is_same_file
from sizer.model.errors import SizerError
from sizer.workflows.check.bases import BASE_SUFFIXES


def saved_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.json"


def protect_inputs(
    budget: Budget,
    base_folder: Path | None,
    save: str | os.PathLike[str] | None,
    chosen: Sequence[ImageBudget],
) -> None:
    """Refuse before any build is spent. Images that this run leaves out are protected too."""
    inputs = list(_inputs(budget, base_folder))
    declare_inputs(inputs)
    for file in (saved_file(Path(save), image.name) for image in chosen) if save else ():
        if any(is_same_file(file, each) for each in inputs):
            raise SizerError(
                f"--save would write {file}, which this check reads, so the next run would "
                "compare head with itself",
                "Save to another folder, and copy from there once the check has passed.",
            )


def _inputs(budget: Budget, base_folder: Path | None) -> Iterator[Path]:
    for image in budget.images.values():
        yield from filter(None, (image.elf, image.bin, image.map, image.partitions, *image.memory))
        if base_folder:
            yield from (base_folder / f"{image.name}{suffix}" for suffix in BASE_SUFFIXES)
        elif image.base:
            yield image.base
