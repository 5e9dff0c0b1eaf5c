"""Build in a worktree as if it were the user's checkout, and without writing to that.

No compiler flag is added, so the user's own flags hold. Instead, every folder that the build
writes to has a twin whose path is as long, and the twins' paths are changed back in the output.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sizer.budget import ImageBudget
from sizer.budget.measure import measure_build
from sizer.files import read_bytes, write_atomic
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.projects.cargo.folders import output_folders
from sizer.vcs.worktree import twin_folder, worktree
from sizer.workflows.building.builder import Builder

_OUTPUTS = ("elf", "bin", "map")


@dataclass(frozen=True)
class Sandbox:
    twins: Mapping[Path, Path]  # by the folders that they stand for
    folder: Path  # the user's own, which holds the budget file
    env: Mapping[str, str]

    @property
    def keeps_lengths(self) -> bool:
        return all(len(os.fsencode(a)) == len(os.fsencode(b)) for a, b in self.twins.items())

    def measure(self, budget: ImageBudget, builder: Builder, what: str) -> Snapshot:
        files = {name: self._output(budget, name) for name in _OUTPUTS}
        if budget.build:
            command = _moved_text(budget.build, self.twins)
            builder.run(command, _moved(self.folder, self.twins), self.env, what)
        with TemporaryDirectory() as scratch:
            for name, file in files.items():
                if file and not file.is_file():
                    raise _missing(budget, name, what)
                files[name] = file and self._with_own_paths(file, Path(scratch, name))
            moved = replace(budget, elf=files["elf"], bin=files["bin"], map=files["map"])
            return measure_build(moved)

    def _output(self, budget: ImageBudget, name: str) -> Path | None:
        path: Path | None = getattr(budget, name)
        if path is None:
            return None
        for spelling in (absolute(path, budget), path.resolve()):
            moved = _moved(spelling, self.twins)
            if any(moved.resolve().is_relative_to(twin) for twin in self.twins.values()):
                return moved
        raise SizerError(
            f"{path} is outside the repository and Cargo's target folder, so building the base "
            "would overwrite it",
            f"Build inside the repository and change {name} {budget.where}, or give --base DIR.",
        )

    def _with_own_paths(self, file: Path, scratch: Path) -> Path:
        """The file, or a copy of it that names the user's folders in place of their twins."""
        data = original = read_bytes(file)
        for own, twin in self.twins.items():
            for old, new in {(str(twin), str(own)), (twin.as_posix(), own.as_posix())}:
                if len(os.fsencode(old)) == len(os.fsencode(new)):
                    data = data.replace(os.fsencode(old), os.fsencode(new))
        if data == original:
            return file
        write_atomic(scratch / file.name, data)
        return scratch / file.name


@contextmanager
def sandbox(root: Path, commit: str, folder: Path, env: Mapping[str, str]) -> Iterator[Sandbox]:
    with ExitStack() as stack:
        twins = {root: stack.enter_context(worktree(root, commit))}
        # Sharing Cargo's folders would also make it take the base's output for head's, as fresh.
        outputs = output_folders(folder)
        for output in outputs.values():
            if not any(output.is_relative_to(own) for own in twins):
                twins[output] = stack.enter_context(twin_folder(output))
        moved = {
            name: _moved_text(value, twins)
            for name, value in env.items()
            if name.endswith("FLAGS") or value == str(root)
        }
        moved |= {name: str(_moved(output, twins)) for name, output in outputs.items()}
        yield Sandbox(twins, folder, {**env, **moved})


def absolute(path: Path, budget: ImageBudget) -> Path:
    """Links below the budget's folder are not followed: a worktree may not have them."""
    folder = budget.file.parent
    inside = path.is_relative_to(folder) and path.is_absolute() == folder.is_absolute()
    return Path(os.path.normpath(folder.resolve() / path.relative_to(folder) if inside else path))


def _moved(path: Path, twins: Mapping[Path, Path]) -> Path:
    own = next((own for own in twins if path.is_relative_to(own)), None)
    return twins[own] / path.relative_to(own) if own else path


def _moved_text(text: str, twins: Mapping[Path, Path]) -> str:
    names = {str(own): str(twin) for own, twin in twins.items()}
    either = "|".join(map(re.escape, names))
    # A path starts a word, or follows an option such as -L.
    whole = rf"(?:(?<![\w./-])|(?<=-[A-Za-z]))(?:{either})(?![\w.-])"
    return re.sub(whole, lambda found: names[found[0]], text)


def _missing(budget: ImageBudget, name: str, what: str) -> SizerError:
    path = getattr(budget, name)
    if budget.build:
        return SizerError(
            f"building {what} did not make {path}", f"Check {name} and build {budget.where}."
        )
    return SizerError(
        f"{path} is not in git, and there is no command to build {what}",
        f"Set build {budget.where}, or give --base DIR.",
    )
