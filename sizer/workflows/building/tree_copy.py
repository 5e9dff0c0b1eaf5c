"""A copy of the working tree, edits included, without what earlier builds have left in it."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sizer.vcs.checkout import Checkout
from sizer.vcs.git import ask, git
from sizer.vcs.worktree import twin_folder, worktree

_NEVER_COPIED = (".git", ".sizer", ".pio")
_MARKS_OF_A_BUILD = ("CACHEDIR.TAG", "CMakeCache.txt", "build.ninja", "pyvenv.cfg")
_BUILD_FOLDER = re.compile(r"(?i)[._]?(build|out|output|obj|bin|target|debug|release)([-_.].*)?")
_PRODUCTS = (".o", ".obj", ".d", ".elf", ".map", ".gch", ".su", ".lst")
# Kconfig writes these from the defaults, and from then on they win over the defaults.
_SETTLED = ("sdkconfig", "sdkconfig.old", ".config", ".config.old")


@contextmanager
def tree_copy(
    root: Path, checkout: Checkout | None, outputs: Collection[Path], only_tracked: bool = False
) -> Iterator[Path]:
    """In git the copy is a worktree, so that a build can still ask git for its version."""
    with worktree(root, checkout.head.id) if checkout else twin_folder(root) as twin:
        tracked = _tracked(root) if checkout else set()

        def left_out(folder: str, names: list[str]) -> list[str]:
            paths = (Path(folder, name) for name in names)
            return [
                path.name
                for path in paths
                if path not in tracked
                and (only_tracked or _is_left_by_a_build(path, outputs, bool(checkout)))
            ]

        # The copies are new, so that nothing that was generated from them counts as up to date.
        shutil.copytree(
            root,
            twin,
            symlinks=True,
            ignore=left_out,
            copy_function=shutil.copy,
            dirs_exist_ok=True,
        )
        for output in outputs:
            if output.is_relative_to(root) and output.parent.is_dir():
                (twin / output.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        if checkout:
            ask(twin, "reset", "--quiet")
        yield twin


def _tracked(root: Path) -> set[Path]:
    """The files, and the folders that hold them."""
    names = git(root, "ls-files", "-z", "--recurse-submodules").split("\0")
    files = {root / name for name in names if name}
    return files | {
        above for folder in {file.parent for file in files} for above in (folder, *folder.parents)
    }


def _is_left_by_a_build(path: Path, outputs: Collection[Path], in_git: bool) -> bool:
    if path.name in _NEVER_COPIED or path in outputs:
        return True
    if os.path.isdir(path):  # noqa: PTH112
        if any(os.path.lexists(path / mark) for mark in _MARKS_OF_A_BUILD):
            return True
        if not any(output.is_relative_to(path) for output in outputs):
            return False
        ignored = in_git and ask(path.parent, "check-ignore", "--", path.name)
        return bool(ignored or _BUILD_FOLDER.fullmatch(path.name))
    if path.name in _SETTLED:
        return in_git or path.with_name(f"{path.name}.defaults").exists()
    return path.suffix in _PRODUCTS or not (path.is_symlink() or path.is_file())
