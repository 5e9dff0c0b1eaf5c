"""Get an image as it was at a commit: from the cache, or by building it."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from sizer.budget import Budget, ImageBudget, parse_budget
from sizer.budget.accepted import in_force
from sizer.budget.judge import Base
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.vcs.git import ask
from sizer.workflows.building.builder import Builder
from sizer.workflows.building.cache import Cache
from sizer.workflows.building.sandbox import Sandbox, sandbox

_OTHER_LENGTH = (
    "The base was built at a path of another length, because no folder could be made beside the "
    "checkout. Paths in the firmware may differ in size."
)


@dataclass
class GitBase:
    budget: Budget
    commit: Commit
    cache: Cache
    builder: Builder
    cleanup: ExitStack
    _notes: list[str] = field(default_factory=list)

    def find(self, image: ImageBudget, head: Snapshot) -> Base:
        """Build it as the base's own budget file says, or failing that as head's does."""
        self._notes = []
        then = self._budget_then.images.get(image.name) if self._budget_then else None
        recipes = {self._cache_path(r, image, head): r for r in (then, image) if r}
        errors = []
        for recipe in recipes.values():
            try:
                snapshot = self._snapshot(recipe, image, head)
            except SizerError as error:
                errors.append(error)
                continue
            if errors:
                self._notes.append(f"The base is built with head's settings: {errors[0].message}.")
            # Where the base's budget cannot be read, what it accepted is not known.
            unknown = self._text_then is not None and self._budget_then is None
            accepted = None if unknown else in_force(then) if then else ()
            snapshot = replace(snapshot, commit=self.commit, accepted=accepted)
            return Base(snapshot, notes=tuple(self._notes))
        if (self._budget_then and not then) or self._show("", "-t") is None:
            return Base(new=True)
        raise errors[0]

    def _cache_path(self, recipe: ImageBudget, image: ImageBudget, head: Snapshot) -> Path:
        return self.cache.path(self.commit.id, recipe, head, image.zero_delta == "bytes")

    def _snapshot(self, recipe: ImageBudget, image: ImageBudget, head: Snapshot) -> Snapshot:
        path, what = self._cache_path(recipe, image, head), f"{image.name} at {self.commit.id[:12]}"
        if snapshot := self.cache.read(path):
            self.builder.progress(f"Taking {what} from the cache")
            return snapshot
        snapshot = self._sandbox.measure(recipe, self.builder, what)
        if self._sandbox.keeps_lengths:
            self._notes += self.cache.write(path, replace(snapshot, commit=self.commit))
        else:
            self._notes.append(_OTHER_LENGTH)
        return snapshot

    @cached_property
    def _sandbox(self) -> Sandbox:
        folder = self.budget.path.parent.resolve()
        made = sandbox(self.cache.root, self.commit.id, folder, self.cache.env)
        return self.cleanup.enter_context(made)

    @cached_property
    def _text_then(self) -> str | None:
        return self._show(self.budget.path.name, "blob")

    @cached_property
    def _budget_then(self) -> Budget | None:
        if self._text_then is None:
            return None
        try:
            return parse_budget(self._text_then.removeprefix("\ufeff"), self.budget.path)
        except SizerError:
            return None

    def _show(self, name: str, how: str) -> str | None:
        """Ask about a file in the budget's folder, as it was at the commit."""
        path = (self.budget.path.parent.resolve() / name).relative_to(self.cache.root)
        inside = path.as_posix() if path.parts else ""
        return ask(self.cache.root, "cat-file", how, f"{self.commit.id}:{inside}")
