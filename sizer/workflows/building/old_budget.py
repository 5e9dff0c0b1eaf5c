"""Find an image in another commit's budget files, also under another name or in another folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from sizer.budget import Budget, ImageBudget, parse_budget, read_budget
from sizer.model.errors import SizerError
from sizer.vcs.git import ask, git


@dataclass(frozen=True)
class BudgetAtCommit:
    """What a commit says about the images of today's `budget`."""

    root: Path
    commit: str
    budget: Budget

    def recipe_of(self, image: ImageBudget) -> ImageBudget | None:
        """The image as the commit's own budget has it. Raises SizerError if that is in doubt."""
        then = self._own.images if self._own else {}
        if image.name in then or self.is_unreadable:
            return then.get(image.name)
        if image.renamed_from and image.renamed_from in then:
            return then[image.renamed_from]
        for matches in (_by_name, _by_file):
            if len(found := [old for old in self._gone if matches(old, image)]) == 1:
                return found[0]
        # What is left once the other new images have found theirs.
        others = [n for n in self.budget.images.values() if n.name not in (*then, image.name)]
        gone = [old for old in self._gone if not any(_is_same(old, new) for new in others)]
        rivals = [new for new in others if not any(_is_same(old, new) for old in self._gone)]
        if len(gone) == 1 and not rivals:
            return gone[0]
        if gone:
            raise SizerError(
                f"{image.name} is not in the budget of {self.commit[:12]}, and may be one of the "
                f"images that have gone since: {', '.join(map(self._label, gone))}",
                f"Set renamed_from {image.where}. If it is new, remove the others in a change of "
                "their own.",
            )
        return None

    @property
    def removed(self) -> tuple[str, ...]:
        """The images of the commit's budget file from which none of today's descends."""
        then = self._own.images if self._own else {}
        if then.keys() <= self.budget.images.keys():
            return ()
        kept = set()
        for image in self.budget.images.values():
            with suppress(SizerError):
                kept.add((self.recipe_of(image) or image).name)
        return tuple(name for name in then if name not in kept)

    def siblings_of(self, recipe: ImageBudget) -> list[ImageBudget]:
        budget = self._own if recipe.file == self.budget.path else self._read(recipe.file)
        return list(budget.images.values()) if budget else []

    def has(self, path: Path) -> bool:
        if not path.is_relative_to(self.root):
            return False
        return ask(self.root, "cat-file", "-e", f"{self.commit}:{self._inside(path)}") is not None

    @property
    def is_unreadable(self) -> bool:
        """Whether the commit has the budget file, in a form that this sizer cannot read."""
        return self._own is None and self.has(self._file)

    def require_newer(self, image: ImageBudget, failure: SizerError) -> None:
        """For an image that no budget had, and that does not build: raise unless it is new."""
        if self._own:
            return
        if self.has(image.folder):
            raise failure
        if moved := next(self._moved_in(image.folder), None):
            raise SizerError(
                f"{moved} has moved to {image.file.parent} since {self.commit[:12]}, and had no "
                f"budget file that says how to build {image.name} there",
                "Move the folder and add the budget file in separate changes, or give --base DIR.",
            )

    @cached_property
    def _file(self) -> Path:
        return self.budget.path.parent.resolve() / self.budget.path.name

    @cached_property
    def _own(self) -> Budget | None:
        return self._read(self._file, self.budget.path)

    @cached_property
    def _gone(self) -> list[ImageBudget]:
        """The images of all the commit's budget files that are no longer where they were."""
        gone = []
        for name in git(self.root, "ls-tree", "-r", "-z", "--name-only", self.commit).split("\0"):
            file = self.root / name
            is_candidate = file.name == self._file.name or (
                file.suffix == ".toml" and not file.exists()
            )
            then = self._own if file == self._file else self._read(file) if is_candidate else None
            if then:
                now = self.budget.images if file == self._file else _image_names(file)
                gone += [image for image in then.images.values() if image.name not in now]
        return gone

    def _read(self, file: Path, shown_as: Path | None = None) -> Budget | None:
        text = ask(self.root, "cat-file", "blob", f"{self.commit}:{self._inside(file)}")
        try:
            return parse_budget(text.removeprefix("\ufeff"), shown_as or file) if text else None
        except SizerError:
            return None

    def _moved_in(self, folder: Path) -> Iterator[str]:
        """Folders that are gone, and whose files git finds again in `folder`."""
        changes = git(
            self.root, "diff", "-z", "--name-status", "-M", "--diff-filter=R", self.commit, "--"
        )
        words = changes.split("\0")
        for old, new in zip(words[1::3], words[2::3], strict=True):
            before = PurePosixPath(old).parent
            if (self.root / new).is_relative_to(folder) and not (self.root / before).exists():
                yield str(before)

    def _inside(self, path: Path) -> str:
        inside = path.relative_to(self.root)
        return inside.as_posix() if inside.parts else ""

    def _label(self, image: ImageBudget) -> str:
        is_here = image.file == self.budget.path
        return image.name if is_here else f"{image.name} in {self._inside(image.file)}"


def _image_names(file: Path) -> list[str]:
    try:
        return list(read_budget(file).images)
    except SizerError:
        return []


def _is_same(old: ImageBudget, new: ImageBudget) -> bool:
    return _by_name(old, new) or _by_file(old, new)


def _by_name(old: ImageBudget, new: ImageBudget) -> bool:
    return old.name in (new.name, new.renamed_from)


def _by_file(old: ImageBudget, new: ImageBudget) -> bool:
    return old.main_output == new.main_output and old.build == new.build
