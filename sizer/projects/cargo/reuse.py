"""Start a new Cargo build folder with the pinned dependencies that another one has compiled.

Cargo still checks each against its flags, features and compiler, and compiles again what differs.
What it cannot see is that a file which they read belongs to another checkout, so a dependency
that may have read one is left behind, and so is every package that comes from a path.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sizer.projects.cargo.settings import read_config

# Cargo names each compiled unit's files by sixteen hex digits.
_HASHED = re.compile(r"(.+)-([0-9a-f]{16})(\..+)?")
_SCRIPT = "build_script_"
_PLUGINS = (".so", ".dylib", ".dll")
_LIBRARIES = (".rlib", ".rmeta", *_PLUGINS)


@dataclass(frozen=True)
class Donor:
    """A build folder, and what must not be taken from it."""

    folder: Path
    own_packages: Collection[str]
    names_own_file: Callable[[str], bool]  # whether this text holds a path into its sources
    variables: Collection[str]  # those that will mean something else in the new build


@dataclass(frozen=True)
class _Unit:
    package: str
    paths: list[Path]  # files and folders


def path_packages(workspace: Path) -> set[str] | None:
    """The packages that are not pinned by the lock file. None if there is no lock file."""
    packages = read_config(workspace / "Cargo.lock").get("package")
    if not isinstance(packages, list):
        return None
    return {str(p.get("name")) for p in packages if isinstance(p, dict) and "source" not in p}


def copy_pinned(donor: Donor, folder: Path, profiles: Collection[str]) -> None:
    """Fill `folder`. Of the donor's profiles, take those named in `profiles`, or else all."""
    present = [b.parent for b in (*donor.folder.glob("*/build"), *donor.folder.glob("*/*/build"))]
    chosen = [profile for profile in present if profile.name in profiles] or present
    units = [unit for profile in chosen for unit in _units(profile)]
    pinned = [unit for unit in units if unit.package not in donor.own_packages]
    tainted = {unit.package for unit in pinned if _may_read_sources(unit, donor)}
    for unit in pinned:
        for path in unit.paths if unit.package not in tainted else ():
            copy = folder / path.relative_to(donor.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, copy, symlinks=True, copy_function=_copy)
            else:
                _copy(path, copy)


def _units(profile: Path) -> Iterator[_Unit]:
    """Cargo spreads a unit over three folders, or in its newer layout keeps it in one."""
    by_hash = defaultdict(list)
    for path in (*profile.glob("deps/*"), *profile.glob("build/*")):
        if named := _HASHED.fullmatch(path.name):
            by_hash[named[2]].append(path)
    # The fingerprint is copied last, so a unit that is copied in part is compiled again.
    for fingerprint in profile.glob(".fingerprint/*"):
        if named := _HASHED.fullmatch(fingerprint.name):
            yield _Unit(named[1], [*by_hash[named[2]], fingerprint])
    for fingerprint in profile.glob("build/*/*/fingerprint"):
        if not _HASHED.fullmatch(fingerprint.parent.parent.name):
            yield _Unit(fingerprint.parent.parent.name, [fingerprint.parent])


def _may_read_sources(unit: _Unit, donor: Donor) -> bool:
    for file in _files(unit.paths):
        if file.suffix == ".d" or file.name in ("output", "stdout"):
            if donor.names_own_file(file.read_text("utf-8", "replace")):
                return True
        # Code that runs during the build can read a variable without telling Cargo.
        elif donor.variables and _runs_in_build(file) and _holds_any(file, donor.variables):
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


def _copy(source: str | Path, copy: str | Path) -> None:
    """Times are kept, since Cargo compares them. What a compiler writes is linked, not copied:
    it is most of the bytes, and is replaced whole, never changed in place."""
    file = Path(source)
    compiled = _HASHED.fullmatch(file.name) and (file.suffix in _LIBRARIES or _runs_in_build(file))
    if compiled or file.name.startswith("build-script-"):
        try:
            return os.link(source, copy)
        except OSError:
            pass  # the folders are on different file systems
    shutil.copy2(source, copy)
    return None
