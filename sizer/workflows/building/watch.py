"""Watch the checkout while it is built, to know whether the result is its commit's own."""

import os
from dataclasses import dataclass
from pathlib import Path

from sizer.budget import ImageBudget
from sizer.vcs.git import commit_of
from sizer.vcs.state import TreeState, read_state
from sizer.workflows.building.outputs import outputs_of
from sizer.workflows.building.project import Project


@dataclass
class Watch:
    project: Project
    cache: Path
    _first: TreeState | None = None
    _latest: TreeState | None = None
    _was_bare: bool = False  # at first, a build could find nothing but the commit's files

    def start(self) -> None:
        """Call this before the first build."""
        if self._first is None and self.project.checkout:
            self._first = self._latest = state = read_state(self.project.root)
            self._was_bare = not (
                state.edited or state.extras(self._of_sizer()) or self._has_old_builds_outside()
            )

    @property
    def edited(self) -> bool:
        return any(state.edited for state in (self._first, self._latest) if state)

    def written_sources(self) -> list[Path]:
        """The tracked files that were written since the last look."""
        if self._latest is None:
            return []
        before, self._latest = self._latest, read_state(self.project.root)
        outputs = set(self._outputs())
        changes = before.stamps.items() ^ self._latest.stamps.items()
        return sorted({file for file, _ in changes} - outputs)

    def saw_only_the_commit(self, image: ImageBudget) -> bool:
        first, latest, checkout = self._first, self._latest, self.project.checkout
        if not (first and latest and checkout and self._was_bare):
            return False
        if latest.stamps != first.stamps or commit_of(checkout.root, "HEAD") != checkout.head.id:
            return False
        # Nobody saves a file during a CI job. Elsewhere, only a known product is the build's.
        if self.project.env.get("CI", "").lower() not in ("", "0", "false"):
            return True
        products = self._outputs()
        if cargo := self.project.cargo(image):
            products += [cargo.target, cargo.build, cargo.workspace / "Cargo.lock"]
        new = latest.extras([*self._of_sizer(), *products])
        return all(any(product.is_relative_to(path) for product in products) for path in new)

    def _outputs(self) -> list[Path]:
        images = self.project.budget.images.values()
        return [path for image in images for path in outputs_of(image).values()]

    def _of_sizer(self) -> list[Path]:
        folders = (self.project.root, self.project.budget.path.parent.resolve(), Path.cwd())
        return [self.cache, *(folder / ".sizer" for folder in folders)]

    def _has_old_builds_outside(self) -> bool:
        found = map(self.project.cargo, self.project.budget.images.values())
        folders = [cargo.build for cargo in found if cargo]
        return any(map(os.path.lexists, (*folders, *self._outputs())))
