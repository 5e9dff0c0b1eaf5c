"""Give Cargo folders of its own in a sandbox, and start them with dependencies compiled earlier.

Cargo still checks each against its flags, features and compiler, and compiles again what differs.
What it cannot see is that a file which they read belongs to another checkout, so a dependency
that may have read one is left behind, and so is every package that comes from a path.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from sizer.projects.cargo.config import CargoConfig, read_config
from sizer.projects.cargo.workspace import CargoFolders
from sizer.vcs.worktree import twin_folder
from sizer.workflows.building.isolation import Twins

_TARGET, _BUILD = "CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"
# Cargo follows these itself, or they are the same to a dependency wherever it is built.
_KNOWN_TO_CARGO = re.compile(
    r"_|(OLD)?PWD|PATH|CARGO_(TARGET|BUILD|PROFILE|UNSTABLE)_\w+|\w*RUSTFLAGS"
)

# Cargo names each compiled unit's files by sixteen hex digits.
_HASHED = re.compile(r"(.+)-([0-9a-f]{16})(\..+)?")
_SCRIPT = "build_script_"
_PLUGINS = (".so", ".dylib", ".dll")
_LIBRARIES = (".rlib", ".rmeta", *_PLUGINS)


@dataclass(frozen=True)
class CompiledCrates:
    """A build folder, with what was true of its workspace when it was filled."""

    folder: Path
    path_packages: set[str] | None
    env_table: Mapping[str, object]
    variables: Collection[str] = ()  # those that sizer gave the build, and may not give the next

    @classmethod
    def of(cls, cargo: CargoFolders) -> "CompiledCrates":
        return cls(
            cargo.build, path_packages(cargo.workspace), CargoConfig.of(cargo.run_in).variables
        )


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
    earlier: CompiledCrates,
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
    before, now = earlier.env_table, CargoConfig.of(cargo.run_in).variables
    changed = {name for name in {*before, *now} if before.get(name) != now.get(name)}
    relative = {
        name for name, value in now.items() if isinstance(value, dict) and "relative" in value
    }

    def names_own_file(text: str) -> bool:
        plain = twins.restored(text.replace("\\ ", " ").encode()).decode(errors="replace")
        paths = twins.own_paths(plain, cargo.workspace)
        return any(not any(map(path.is_relative_to, harmless)) for path in paths)

    source = ReuseSource(
        folder=earlier.folder,
        own_packages=earlier.path_packages | (path_packages(cargo.workspace) or set()),
        names_own_file=names_own_file,
        variables=[
            n
            for n in {*variables, *earlier.variables, *changed, *relative}
            if not _KNOWN_TO_CARGO.fullmatch(n)
        ],
    )
    with suppress(OSError):  # what is missing is compiled
        _copy_pinned(source, cargo.build, output.parts)


@dataclass(frozen=True)
class ReuseSource:
    """A build folder, and what must not be taken from it."""

    folder: Path
    own_packages: Collection[str]
    names_own_file: Callable[[str], bool]  # whether this text holds a path into its sources
    variables: Collection[str]  # those that will mean something else in the new build


@dataclass(frozen=True)
class _CompiledUnit:
    package: str
    paths: list[Path]  # files and folders


def path_packages(workspace: Path) -> set[str] | None:
    """The packages that are not pinned by the lock file. None if there is no lock file."""
    packages = read_config(workspace / "Cargo.lock").get("package")
    if not isinstance(packages, list):
        return None
    return {str(p.get("name")) for p in packages if isinstance(p, dict) and "source" not in p}


def _copy_pinned(source: ReuseSource, folder: Path, profiles: Collection[str]) -> None:
    """Fill `folder`. Of the source's profiles, take those named in `profiles`, or else all."""
    present = [b.parent for b in (*source.folder.glob("*/build"), *source.folder.glob("*/*/build"))]
    chosen = [profile for profile in present if profile.name in profiles] or present
    units = [unit for profile in chosen for unit in _units(profile)]
    pinned = [unit for unit in units if unit.package not in source.own_packages]
    tainted = {unit.package for unit in pinned if _may_read_sources(unit, source)}
    for unit in pinned:
        for path in unit.paths if unit.package not in tainted else ():
            copy = folder / path.relative_to(source.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, copy, symlinks=True, copy_function=_copy)
            else:
                _copy(path, copy)


def _units(profile: Path) -> Iterator[_CompiledUnit]:
    """Cargo spreads a unit over three folders, or in its newer layout keeps it in one."""
    by_hash = defaultdict(list)
    for path in (*profile.glob("deps/*"), *profile.glob("build/*")):
        if named := _HASHED.fullmatch(path.name):
            by_hash[named[2]].append(path)
    # The fingerprint is copied last, so a unit that is copied in part is compiled again.
    for fingerprint in profile.glob(".fingerprint/*"):
        if named := _HASHED.fullmatch(fingerprint.name):
            yield _CompiledUnit(named[1], [*by_hash[named[2]], fingerprint])
    for fingerprint in profile.glob("build/*/*/fingerprint"):
        if not _HASHED.fullmatch(fingerprint.parent.parent.name):
            yield _CompiledUnit(fingerprint.parent.parent.name, [fingerprint.parent])


def _may_read_sources(unit: _CompiledUnit, source: ReuseSource) -> bool:
    for file in _files(unit.paths):
        if file.suffix == ".d" or file.name in ("output", "stdout"):
            if source.names_own_file(file.read_text("utf-8", "replace")):
                return True
        # Code that runs during the build can read a variable without telling Cargo.
        elif source.variables and _runs_in_build(file) and _holds_any(file, source.variables):
            return True
    return False


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def _runs_in_build(file: Path) -> bool:
    return file.suffix in _PLUGINS or (file.name.startswith(_SCRIPT) and file.suffix != ".d")


def _holds_any(file: Path, names: Collection[str]) -> bool:
    data = file.read_bytes()
    return any(name.encode() in data for name in names)


def _copy(original: str | Path, copy: str | Path) -> None:
    """Times are kept, since Cargo compares them. What a compiler writes is linked, not copied:
    it is most of the bytes, and is replaced whole, never changed in place."""
    file = Path(original)
    compiled = _HASHED.fullmatch(file.name) and (file.suffix in _LIBRARIES or _runs_in_build(file))
    if compiled or file.name.startswith("build-script-"):
        try:
            return os.link(original, copy)
        except OSError:
            pass  # the folders are on different file systems
    shutil.copy2(original, copy)
    return None
