"""How Cargo builds an image: its configuration files, its profile, its target and its toolchain."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sizer.budget import ImageBudget
from sizer.model.errors import SizerError
from sizer.processes import output_of
from sizer.projects.cargo.workspace import (
    CONFIG_FILES,
    MANIFEST,
    NO_DOWNLOADS,
    CargoFolders,
    cargo_folders,
    toolchain_in,
)
from sizer.projects.clues import read_toml, value_at

_OVERRIDDEN = re.compile(r"(\S+) \((directory override for|overridden by) '(.+)'\)")

_RELEASE = {"opt-level": "3", "codegen-units": "16", "debug-assertions": "false"}
_DEV = {"opt-level": "0", "codegen-units": "256", "debug-assertions": "true"}
_ALWAYS = {"lto": "false", "panic": "unwind"}
_BUILT_IN_PARENTS = {"bench": "release", "test": "dev"}
_KEYS = (*_RELEASE, *_ALWAYS, "overflow-checks", "debug", "strip", "incremental")


@dataclass(frozen=True)
class Override:
    """A toolchain that is chosen for one folder."""

    toolchain: str
    file: Path | None  # the toolchain file that chooses it; None for `rustup override`


@dataclass(frozen=True)
class CargoConfig:
    """The configuration files of a build, the strongest first."""

    tables: Sequence[Mapping[str, object]]

    @classmethod
    def of(cls, folder: Path) -> "CargoConfig":
        return cls([read_config(file) for file in config_files(folder)])

    def get(self, *keys: str) -> object:
        """The value at this path in the strongest file that has one, or None."""
        values = (value_at(table, *keys) for table in self.tables)
        return next((value for value in values if value is not None), None)

    @property
    def variables(self) -> dict[str, object]:
        """What [env] sets."""
        merged: dict[str, object] = {}
        for table in reversed(self.tables):
            if isinstance(variables := table.get("env"), dict):
                merged |= variables
        return merged

    def triple(self, env: Mapping[str, str]) -> str | None:
        """The target that Cargo builds for when the command names none."""
        triple = env.get("CARGO_BUILD_TARGET") or self.get("build", "target")
        if isinstance(triple, list) and triple:
            triple = triple[0]
        return triple if isinstance(triple, str) else None

    def for_target(self, triple: str | None, key: str) -> list[object]:
        """The key's values under [target.TRIPLE], and under every [target.'cfg(...)'].

        Those expressions are not evaluated.
        """
        found = []
        for table in self.tables:
            targets = table.get("target")
            for name in targets if isinstance(targets, dict) else ():
                if name == triple or name.startswith("cfg("):
                    found.append(value_at(targets, name, key))
        return list(filter(None, found))

    def rustflags(self, triple: str | None) -> list[str]:
        """Each list of flags that may apply to the target, as text."""
        general = (value_at(table, "build", "rustflags") for table in self.tables)
        lists = (*self.for_target(triple, "rustflags"), *filter(None, general))
        return [" ".join(map(str, each)) if isinstance(each, list) else str(each) for each in lists]


def config_files(folder: Path) -> list[Path]:
    """Cargo's configuration for a build in `folder`, with its includes, the strongest first."""
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))  # noqa: PTH111
    places = [[each / name for name in CONFIG_FILES] for each in (folder, *folder.parents)]
    places.append([home / Path(name).name for name in CONFIG_FILES])
    found: list[Path] = []
    for names in places:
        if file := next(filter(os.path.isfile, names), None):
            _add_with_includes(file, found)
    return found


def _add_with_includes(file: Path, found: list[Path]) -> None:
    if file in found or not os.path.isfile(file):  # noqa: PTH113
        return
    found.append(file)
    # A file's own values win over those that it includes, and a later include over an earlier.
    for name in reversed(list(_includes(file))):
        _add_with_includes(Path(os.path.normpath(file.parent / name)), found)


def _includes(file: Path) -> Iterator[str]:
    listed = read_config(file).get("include", [])
    for entry in listed if isinstance(listed, list) else [listed]:
        name = entry.get("path") if isinstance(entry, dict) else entry
        if isinstance(name, str):
            yield name


def read_config(file: Path) -> Mapping[str, object]:
    """The file's tables. A broken file has none, since Cargo itself reports it."""
    try:
        return read_toml(file)
    except SizerError:
        return {}


def ask_rustc(arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> str:
    """What the folder's compiler prints, or nothing if there is none."""
    return output_of(["rustc", *arguments], folder, {**env, **NO_DOWNLOADS}).strip()


def toolchain_override(folder: Path, env: Mapping[str, str]) -> Override | None:
    command = ["rustup", "show", "active-toolchain"]
    found = _OVERRIDDEN.match(output_of(command, folder, {**env, **NO_DOWNLOADS}))
    if found is None:
        return None
    return Override(found[1], Path(found[3]) if found[2] == "overridden by" else None)


@dataclass(frozen=True)
class CargoBuild:
    command: str
    profile: str  # its name
    values: Mapping[str, str]  # of that profile, with what it inherits
    triple: str | None  # None if Cargo is not told one
    config: CargoConfig
    env: Mapping[str, str]
    unstable_options: str  # what `rustc -Z help` prints; "" on a stable toolchain
    version: tuple[int, int]
    has_library_source: bool

    @property
    def is_bare_metal(self) -> bool:
        return "none" in (self.triple or "").split("-")

    @property
    def defmt_filter(self) -> str | None:
        """DEFMT_LOG as the build sees it. None if it is not set, or a variable cannot change it."""
        configured = self.config.get("env", "DEFMT_LOG")
        if "DEFMT_LOG=" in self.command or value_at(configured, "force"):
            return None
        found = self.env.get("DEFMT_LOG") or value_at(configured, "value") or configured
        return found if isinstance(found, str) else None

    def unstable_list(self, key: str) -> list[str] | None:
        """Such as the crates of "build-std". None if it is not set anywhere."""
        typed = re.search(rf"-Z ?{key}(?:=[\"']?([\w,-]*))?(?![\w-])", self.command)
        given = (typed[1] or "std") if typed else self.env.get(_variable("unstable", key))
        found = given or self.config.get("unstable", key)
        return None if found is None else _words(found)

    def has_flag(self, flag: str) -> bool:
        """Whether the build may already pass this text to rustc."""
        variables = (value for name, value in self.env.items() if name.endswith("RUSTFLAGS"))
        configured = self.config.rustflags(self.triple)
        return any(flag in text for text in (self.command, *variables, *configured))


def read_cargo_build(image: ImageBudget) -> CargoBuild:
    """Raises SizerError if the image is not one that Cargo builds."""
    if not (image.build and image.elf):
        key = "elf" if image.build else "build"
        raise SizerError(f"--try must build and measure {image.name}", f"Set {key} {image.where}.")
    env, output = dict(os.environ), image.main_output
    found = cargo_folders(image.build, image.folder, output, env)
    if not found:
        raise SizerError(
            f"--try changes Cargo's profile, and Cargo finds no project for {image.name}",
            "If it is one, see what `cargo metadata` says. For another build system, price a "
            "setting with `sizer features --variant NAME=TEXT`.",
        )
    cargo = found[0]
    config = CargoConfig.of(cargo.run_in)
    profile, triple = _profile_and_triple(image.build, output, cargo, config, env)
    if "RUSTC_BOOTSTRAP=1" in image.build:
        env["RUSTC_BOOTSTRAP"] = "1"
    about, sysroot, options = (
        ask_rustc([*toolchain_in(image.build), *question], cargo.run_in, env)
        for question in (["--version"], ["--print", "sysroot"], ["-Z", "help"])
    )
    version = re.search(r"(\d+)\.(\d+)", about)
    is_nightly = bool(re.search("nightly|-dev", about)) or env.get("RUSTC_BOOTSTRAP") == "1"
    manifest = read_config(cargo.workspace / MANIFEST)
    return CargoBuild(
        command=image.build,
        profile=profile,
        values=profile_values(profile, CargoConfig([*config.tables, manifest]), env),
        triple=triple,
        config=config,
        env=env,
        unstable_options=options if is_nightly else "",
        version=(int(version[1]), int(version[2])) if version else (0, 0),
        has_library_source=Path(sysroot, "lib/rustlib/src/rust/library").is_dir(),
    )


def _profile_and_triple(
    command: str,
    output: Path,
    cargo: CargoFolders,
    config: CargoConfig,
    env: Mapping[str, str],
) -> tuple[str, str | None]:
    """The path of the ELF file tells both, unless the build copies it elsewhere."""
    if output.is_relative_to(cargo.target):
        folders = [
            part for part in output.relative_to(cargo.target).parts[:-1] if part != "examples"
        ]
        if folders:
            profile = "dev" if folders[-1] == "debug" else folders[-1]
            return profile, folders[-2] if len(folders) > 1 else None
    named = re.search(r"--profile[ =]([\w-]+)", command)
    is_dev = "cargo " in command and not re.search(r" (?:--release|-r)\b", command)
    typed = re.search(r"--target[ =]([\w.-]+)", command)
    usual = "dev" if is_dev else "release"
    return named[1] if named else usual, typed[1] if typed else config.triple(env)


def profile_lineage(profile: str, files: CargoConfig) -> list[str]:
    """The profile, and those that it inherits from. `files` end with the manifest."""
    lineage = [profile]
    while True:
        parent = files.get("profile", lineage[-1], "inherits") or _BUILT_IN_PARENTS.get(lineage[-1])
        if not isinstance(parent, str) or parent in lineage:
            return lineage
        lineage.append(parent)


def profile_values(profile: str, files: CargoConfig, env: Mapping[str, str]) -> dict[str, str]:
    """The profile's keys, with those that it inherits."""
    lineage = profile_lineage(profile, files)
    values = _ALWAYS | (_DEV if lineage[-1] == "dev" else _RELEASE)
    for name in reversed(lineage):
        for key in _KEYS:
            given = env.get(_variable("profile", name, key), files.get("profile", name, key))
            if given is not None:
                values[key] = str(given).lower()
    values.setdefault("overflow-checks", values["debug-assertions"])
    return values


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return [str(word) for word in value]
    return re.findall(r"[^\s,]+", value) if isinstance(value, str) else []


def _variable(*path: str) -> str:
    return re.sub(r"[-.]", "_", "_".join(("cargo", *path))).upper()
