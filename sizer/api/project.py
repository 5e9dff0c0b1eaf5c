"""The builds of a project that has a budget file, for commands that are given no ELF file."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sizer.api.builds import Input, Snapshot, is_file
from sizer.budget import ImageBudget
from sizer.budget.measure import measure_base, with_memory
from sizer.model import snapshot as model
from sizer.model.errors import SizerError
from sizer.projects.cargo.features import FeatureFlags, feature_list
from sizer.projects.cargo.images import CargoOptions
from sizer.vcs.git import base_commit, require_commit
from sizer.workflows.building import Builds, open_builds
from sizer.workflows.project import chosen_image, nearest_budget_file, open_budget, require_build

__all__ = ["CargoOptions", "ImageBudget", "Project", "cargo_options", "has_budget_file"]

_FILE_SUFFIXES = (".elf", ".axf", ".out", ".json", ".bin")


@dataclass(frozen=True)
class Project:
    """What the user says about a project. Without a file, the nearest sizer.toml is taken."""

    budget_file: Path | None
    image: str | None
    progress: Callable[[str], None]
    build: bool = True  # false takes the working tree's files as they are

    def image_budget(self) -> ImageBudget:
        return chosen_image(open_budget(self.budget_file), self.image)

    @contextmanager
    def opened(
        self, options: Input | None = None, with_code: bool = False
    ) -> Iterator[tuple[Builds, ImageBudget]]:
        """What `options` sets, its path aside, replaces what the budget says.

        `with_code` builds each commit anew, since the cache holds no code.
        """
        budget = open_budget(self.budget_file)
        image = chosen_image(budget, self.image)
        if options:
            image = replace(
                image,
                chip=options.packing.chip or image.chip,
                packer=options.packing.packer or image.packer,
                page_size=options.packing.page_size or image.page_size,
                bin=options.bin or image.bin,
                map=options.map or image.map,
            )
        with open_builds(
            budget, progress=self.progress, show_output=True, with_code=with_code
        ) as builds:
            yield builds, image

    def working_tree(self, options: Input) -> Snapshot:
        """The image as the working tree builds it now."""
        if not self._has_budget():
            raise SizerError(
                "no ELF file is given, and there is no sizer.toml here or above",
                "Give the ELF file, or run `sizer init`.",
            )
        with self.opened(options) as (builds, image):
            return _finished(builds.working_tree(image, self.build).snapshot, image, options)

    def pair(self, base: Input, head: Input, has_head: bool) -> tuple[Snapshot, Snapshot]:
        """Each path is a file or a git ref. Without a head, it is the working tree.

        A ref then stands for the commit where HEAD left it, as in `check`.
        """
        has_budget = self._has_budget()
        for path in (base.path, head.path) if has_head else (base.path,):
            if is_file(path) or (has_budget and path.suffix.lower() not in _FILE_SUFFIXES):
                continue
            problem = "is a folder" if os.path.isdir(path) else "does not exist"  # noqa: PTH112
            raise SizerError(
                f"{path} {problem}",
                "Check the path, or build it first. A git ref needs a sizer.toml.",
            )
        with self.opened(head, with_code=head.digests) as (builds, image):
            if has_head:
                after = _named(builds, image, head.path)
            else:
                after = builds.working_tree(image, self.build).snapshot
            if has_head or is_file(base.path):
                before = _named(builds, image, base.path)
            else:
                commit = base_commit(builds.require_checkout(), base.path.as_posix())
                before = builds.at(require_build(image), commit, after).snapshot
        return _finished(before, image, base), _finished(after, image, head)

    def _has_budget(self) -> bool:
        return self.budget_file is not None or has_budget_file()


def has_budget_file() -> bool:
    return nearest_budget_file() is not None


def _named(builds: Builds, image: ImageBudget, name: Path) -> model.Snapshot:
    if is_file(name):
        return measure_base(image, name)
    commit = require_commit(builds.require_checkout().root, name.as_posix())
    return builds.at(require_build(image), commit).snapshot


def _finished(snapshot: model.Snapshot, image: ImageBudget, options: Input) -> Snapshot:
    if not snapshot.sections:
        raise SizerError(f"{snapshot.name} is only a flash image", f"Set elf {image.where}.")
    if options.memory:
        image = replace(image, memory=options.memory)
    return Snapshot(with_memory(image, snapshot if options.dwarf else snapshot.without_dwarf()))


def cargo_options(
    package: str | None,
    binary: str | None,
    example: str | None,
    target: str | None,
    profile: str,
    features: Sequence[str] | None,
    no_default: bool,
) -> CargoOptions:
    """What the user chooses for Cargo to build."""
    selection = FeatureFlags(not no_default, feature_list(features or ()))
    return CargoOptions(package, binary, example, target, profile, selection)
