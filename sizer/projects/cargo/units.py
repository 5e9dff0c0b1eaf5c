"""Read what Cargo resolved for a program from the record that it keeps of each compiled unit.

`cargo tree` answers for the arguments that it is given, and a build may hide its arguments in a
script. The fingerprints in the build folder are those of the very file that was linked.
"""

import filecmp
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct

from sizer.projects.cargo.workspace import CargoFolders
from sizer.projects.relink import RustcCall

_FIRST_SOURCE = re.compile(r"(?<!\\): ((?:\\ |\S)+)")
_PLUGINS = (".so", ".dylib", ".dll")


class _Fingerprint(Struct):
    features: str  # a JSON list
    deps: list[tuple[int, str, bool, int]]  # a package, its name here, "public", its fingerprint
    rustflags: list[str]


@dataclass(eq=False)
class Unit:
    """A program or library, as it was compiled."""

    package: str
    source: Path  # the crate's root file
    features: frozenset[str]
    dependencies: dict[str, "Unit"] = field(default_factory=dict)  # by the name that its code uses


@dataclass(frozen=True)
class ProgramUnits:
    units: list[Unit]  # the program first, and then its dependencies from near to far
    folder: Path  # such as target/thumbv7em-none-eabi/release
    rustflags: list[str] | None  # None if they are not known


@dataclass(frozen=True)
class _UnitFiles:
    fingerprint: Path  # holds its hash. With .json added, it holds what was hashed
    package: str
    stem: Path  # of its outputs
    profile_folder: Path

    def read(self) -> _Fingerprint:
        return msgspec.json.decode(Path(f"{self.fingerprint}.json").read_bytes(), type=_Fingerprint)

    def uses(self, libraries: Mapping[int, "_UnitFiles"]) -> dict[str, "_UnitFiles"]:
        """Its dependencies. Build scripts, and what a macro depends on, only run on the host."""
        return {
            name: libraries[fingerprint]
            for _, name, _, fingerprint in ([] if self.is_macro else self.read().deps)
            if not name.startswith("build_script_")
        }

    @property
    def is_macro(self) -> bool:
        names = (f"{lib}{self.stem.name}{suffix}" for lib in ("lib", "") for suffix in _PLUGINS)
        is_plugin = any(self.stem.with_name(name).exists() for name in names)
        return is_plugin and not self.stem.with_name(f"lib{self.stem.name}.rlib").exists()


def read_units(
    elf: Path, cargo: CargoFolders, failed_call: RustcCall | None = None
) -> ProgramUnits | None:
    """None unless `elf` is a file that Cargo linked, or a copy of one, and its record is whole.

    Cargo records nothing of a program that does not link. Its call of rustc then tells the same.
    """
    try:
        if failed_call:
            return _units_of_call(failed_call, cargo)
        program = _program_that_made(elf, cargo.build)
        if program is None:
            return None
        libraries = _libraries(program.profile_folder, cargo)
        units = _with_dependencies(_unit(program, cargo), program.uses(libraries), libraries, cargo)
        return ProgramUnits(units, program.profile_folder, program.read().rustflags)
    except (OSError, LookupError, ValueError, msgspec.DecodeError):
        return None


def _program_that_made(elf: Path, build: Path) -> _UnitFiles | None:
    outputs = [
        (files, output)
        for folder in _profile_folders(build)
        for kind in ("bin", "example")
        for files in _unit_files(folder, kind)
        for output in (files.stem, files.stem.with_suffix(".elf"))
        if output.is_file()
    ]
    found = [files for files, output in outputs if output.samefile(elf)] or [
        files for files, output in outputs if filecmp.cmp(output, elf, shallow=False)
    ]
    return found[0] if len(found) == 1 else None


def _profile_folders(build: Path) -> list[Path]:
    return [folder.parent for folder in (*build.glob("*/build"), *build.glob("*/*/build"))]


def _units_of_call(call: RustcCall, cargo: CargoFolders) -> ProgramUnits:
    def values(option: str) -> list[str]:
        return [value for word, value in pairwise(call.words) if word == option]

    output = Path(values("--out-dir")[0])
    folders = [each for each in _profile_folders(cargo.build) if output.is_relative_to(each)]
    libraries = _libraries(folders[0], cargo)
    by_file = {f"lib{files.stem.name}": files for files in libraries.values()}
    named = (each.partition("=") for each in values("--extern"))
    uses = {name.rpartition(":")[2]: by_file[Path(file).stem] for name, _, file in named}
    features = (each.split('"')[1] for each in values("--cfg") if each.startswith('feature="'))
    sources = [word for word in call.words if word.endswith(".rs")]
    program = Unit(call.package, cargo.workspace / sources[0], frozenset(features))
    # The call mixes rustflags with Cargo's own, and every library gets the same ones.
    flags = next((files.read().rustflags for files in uses.values() if not files.is_macro), None)
    return ProgramUnits(_with_dependencies(program, uses, libraries, cargo), folders[0], flags)


def _unit_files(profile: Path, kind: str) -> Iterator[_UnitFiles]:
    """Cargo keeps the units' outputs together, or in its newer layout each in its own folder."""
    for file in profile.glob(f".fingerprint/*/{kind}-*.json"):
        package, _, unit_hash = file.parent.name.rpartition("-")
        folder = profile / ("examples" if kind == "example" else "deps")
        stem = folder / f"{_crate_name(file)}-{unit_hash}"
        yield _UnitFiles(file.with_suffix(""), package, stem, profile)
    for file in profile.glob(f"build/*/*/fingerprint/{kind}-*.json"):
        unit = file.parent.parent
        suffix = f"-{unit.name}" if kind == "lib" else ""
        stem = unit / "out" / f"{_crate_name(file)}{suffix}"
        yield _UnitFiles(file.with_suffix(""), unit.parent.name, stem, profile)


def _crate_name(fingerprint: Path) -> str:
    return fingerprint.stem.partition("-")[2].replace("-", "_")


def _libraries(profile: Path, cargo: CargoFolders) -> dict[int, _UnitFiles]:
    """By their fingerprints. Macros lie in the host's folder."""
    return {
        int.from_bytes(bytes.fromhex(files.fingerprint.read_text()), "little"): files
        for folder in dict.fromkeys((cargo.build / profile.name, profile))
        for files in _unit_files(folder, "lib")
        if files.fingerprint.exists()
    }


def _with_dependencies(
    program: Unit,
    uses: Mapping[str, _UnitFiles],
    libraries: Mapping[int, _UnitFiles],
    cargo: CargoFolders,
) -> list[Unit]:
    units: dict[_UnitFiles, Unit] = {}
    waiting = [(program, uses)]
    for unit, its_uses in waiting:
        for name, library in its_uses.items():
            if library not in units:
                units[library] = _unit(library, cargo)
                waiting.append((units[library], library.uses(libraries)))
            unit.dependencies[name] = units[library]
    return [unit for unit, _ in waiting]


def _unit(files: _UnitFiles, cargo: CargoFolders) -> Unit:
    rule = os.fsdecode(Path(f"{files.stem}.d").read_bytes())
    source = _FIRST_SOURCE.findall(rule.partition("\n")[0])[0].replace("\\ ", " ")
    features = frozenset(msgspec.json.decode(files.read().features, type=list[str]))
    return Unit(files.package, cargo.workspace / source, features)
