"""Give Cargo folders of its own in a sandbox, and start them with what need not be compiled."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from sizer.projects.cargo.folders import CargoFolders
from sizer.projects.cargo.reuse import Donor, copy_pinned, path_packages
from sizer.projects.cargo.settings import env_table
from sizer.vcs.worktree import twin_folder
from sizer.workflows.building.twins import Twins

_TARGET, _BUILD = "CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"
# Cargo follows these itself, or they are the same to a dependency wherever it is built.
_KNOWN_TO_CARGO = re.compile(
    r"_|(OLD)?PWD|PATH|CARGO_(TARGET|BUILD|PROFILE|UNSTABLE)_\w+|\w*RUSTFLAGS"
)


@dataclass(frozen=True)
class Compiled:
    """A build folder, with what was true of its workspace when it was filled."""

    folder: Path
    path_packages: set[str] | None
    env_table: Mapping[str, object]

    @classmethod
    def of(cls, cargo: CargoFolders) -> "Compiled":
        return cls(cargo.build, path_packages(cargo.workspace), env_table(cargo.run_in))


def twin_named_folders(twins: Twins, folder: Path, cleanup: ExitStack) -> dict[str, str]:
    """Variables in place of those that send any Cargo in the build to a shared folder."""
    moved = {}
    for name in (_TARGET, "CARGO_BUILD_TARGET_DIR", _BUILD):
        if (value := twins.env.get(name)) and "{" not in value:
            path = Path(os.path.normpath(folder / value))
            if not twins.holds(path):
                moved[name] = str(_private(path, twins, cleanup))
    return moved


def twin_shared_folders(
    found: Sequence[CargoFolders], twins: Twins, cleanup: ExitStack
) -> tuple[CargoFolders, dict[str, str]]:
    """The first workspace's folders in the sandbox, and the variables that make Cargo use them.

    In a folder that two checkouts share, Cargo takes one's output for the other's, as up to date.
    """
    first = found[0]
    target, build = (_private(each, twins, cleanup) for each in (first.target, first.build))
    variables = {} if target == first.target else {_TARGET: str(target)}
    if not all(twins.holds(each.build) for each in found):
        variables[_BUILD] = str(build)
    return CargoFolders(first.run_in, first.workspace, target, build), variables


def _private(folder: Path, twins: Twins, cleanup: ExitStack) -> Path:
    if not twins.holds(twins.moved(folder)):
        twins.folders[folder] = cleanup.enter_context(twin_folder(folder))
    return folder if twins.holds(folder) else twins.moved(folder)


def reuse_pinned(
    earlier: Compiled,
    cargo: CargoFolders,
    twins: Twins,
    *,
    harmless: Sequence[Path],
    variables: Collection[str],
    output: Path,
) -> None:
    """Copy dependencies from `earlier`, but none that named a source or one of `variables`.

    Paths under `harmless` are build folders, and not sources.
    """
    if earlier.path_packages is None:
        return
    before, now = earlier.env_table, env_table(cargo.run_in)
    changed = {name for name in {*before, *now} if before.get(name) != now.get(name)}
    relative = {
        name for name, value in now.items() if isinstance(value, dict) and "relative" in value
    }

    def names_own_file(text: str) -> bool:
        plain = os.fsdecode(twins.restored(os.fsencode(text.replace("\\ ", " "))))
        return any(not any(map(path.is_relative_to, harmless)) for path in twins.own_paths(plain))

    donor = Donor(
        folder=earlier.folder,
        own_packages=earlier.path_packages | (path_packages(cargo.workspace) or set()),
        names_own_file=names_own_file,
        variables=[
            n for n in {*variables, *changed, *relative} if not _KNOWN_TO_CARGO.fullmatch(n)
        ],
    )
    with suppress(OSError):  # what is missing is compiled
        copy_pinned(donor, cargo.build, output.parts)
