"""How Cargo builds an image today: its profile, its target and what its toolchain can do."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sizer.budget import ImageBudget
from sizer.model.errors import SizerError
from sizer.processes import run
from sizer.projects.cargo.folders import CargoFolders, cargo_folders
from sizer.projects.cargo.metadata import MANIFEST
from sizer.projects.cargo.settings import config_files, read_config
from sizer.workflows.building.outputs import folder_of, main_output

_RELEASE = {"opt-level": "3", "codegen-units": "16", "debug-assertions": "false"}
_DEV = {"opt-level": "0", "codegen-units": "256", "debug-assertions": "true"}
_ALWAYS = {"lto": "false", "panic": "unwind"}
_BUILT_IN_PARENTS = {"bench": "release", "test": "dev"}
_KEYS = (*_RELEASE, *_ALWAYS, "overflow-checks")
_FLAG_VARIABLES = {"CARGO_ENCODED_RUSTFLAGS": "\x1f", "RUSTFLAGS": " "}  # with their separators

Table = Mapping[str, object]


@dataclass(frozen=True)
class CargoBuild:
    command: str
    profile: str  # its name
    values: Mapping[str, str]  # of that profile, with what it inherits
    triple: str | None  # None if Cargo is not told one
    configs: Sequence[Table]  # the strongest first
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
        configured = _first(self.configs, "env", "DEFMT_LOG")
        if "DEFMT_LOG=" in self.command or _first([configured], "force"):
            return None
        found = self.env.get("DEFMT_LOG") or _first([configured], "value") or configured
        return found if isinstance(found, str) else None

    def unstable_list(self, key: str) -> list[str] | None:
        """Such as the crates of "build-std". None if it is not set anywhere."""
        typed = re.search(rf"-Z ?{key}(?:=[\"']?([\w,-]*))?(?![\w-])", self.command)
        given = (typed[1] or "std") if typed else self.env.get(_variable("unstable", key))
        found = given or _first(self.configs, "unstable", key)
        return None if found is None else _words(found)

    def has_flag(self, flag: str) -> bool:
        """Whether the build may already pass this text to rustc."""
        variables = (value for name, value in self.env.items() if name.endswith("RUSTFLAGS"))
        tables = (
            *(_first([config], "build") for config in self.configs),
            *(table for _, table in self._target_tables()),
        )
        configured = (" ".join(_words(_first([table], "rustflags"))) for table in tables)
        return any(flag in text for text in (self.command, *variables, *configured))

    def profile_variable(self, key: str) -> str:
        return _variable("profile", self.profile, key)

    def with_flags(self, flags: Sequence[str]) -> dict[str, str]:
        """Variables that add to rustc's flags. Cargo reads only the first place that has any."""
        for name, separator in _FLAG_VARIABLES.items():
            if name in self.env:
                return {name: separator.join(filter(None, (self.env[name], *flags)))}
        names = ["CARGO_BUILD_RUSTFLAGS"]
        for_target = _variable("target", self.triple or "", "rustflags")
        has_own = any(_first([table], "rustflags") for _, table in self._target_tables())
        if self.triple and (has_own or for_target in self.env):
            names.append(for_target)
        # Cargo joins these variables to the lists of its files.
        return {name: " ".join((*self.env.get(name, "").split(), *flags)) for name in names}

    def _target_tables(self) -> Iterator[tuple[str, object]]:
        for config in self.configs:
            targets = config.get("target")
            for key, table in targets.items() if isinstance(targets, dict) else ():
                if key == self.triple or key.startswith("cfg("):
                    yield key, table


def read_cargo_build(image: ImageBudget) -> CargoBuild:
    """Raises SizerError if the image is not one that Cargo builds."""
    if not (image.build and image.elf):
        key = "elf" if image.build else "build"
        raise SizerError(f"--try must build and measure {image.name}", f"Set {key} {image.where}.")
    env, output = dict(os.environ), main_output(image)
    found = cargo_folders(image.build, folder_of(image), output, env)
    if not found:
        raise SizerError(
            f"--try changes Cargo's profile, and Cargo finds no project for {image.name}",
            "If it is one, see what `cargo metadata` says. For another build system, price a "
            "setting with `sizer features --variant NAME=TEXT`.",
        )
    cargo = found[0]
    configs = [read_config(file) for file in config_files(cargo.run_in)]
    profile, triple = _profile_and_triple(image.build, output, cargo, configs, env)
    if "RUSTC_BOOTSTRAP=1" in image.build:
        env["RUSTC_BOOTSTRAP"] = "1"
    rustc = ["rustc", *re.findall(r"\bcargo\s+(\+[\w.-]+)", image.build)[:1]]
    about, sysroot, options = (
        _ask([*rustc, *question], cargo.run_in, env)
        for question in (["--version"], ["--print", "sysroot"], ["-Z", "help"])
    )
    version = re.search(r"(\d+)\.(\d+)", about)
    is_nightly = bool(re.search("nightly|-dev", about)) or env.get("RUSTC_BOOTSTRAP") == "1"
    return CargoBuild(
        command=image.build,
        profile=profile,
        values=_values(profile, [*configs, read_config(cargo.workspace / MANIFEST)], env),
        triple=triple,
        configs=configs,
        env=env,
        unstable_options=options if is_nightly else "",
        version=(int(version[1]), int(version[2])) if version else (0, 0),
        has_library_source=Path(sysroot.strip(), "lib/rustlib/src/rust/library").is_dir(),
    )


def _profile_and_triple(
    command: str,
    output: Path,
    cargo: CargoFolders,
    configs: Sequence[Table],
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
    triple = (
        typed[1] if typed else env.get("CARGO_BUILD_TARGET") or _first(configs, "build", "target")
    )
    profile = named[1] if named else "dev" if is_dev else "release"
    return profile, triple if isinstance(triple, str) else None


def _values(profile: str, files: Sequence[Table], env: Mapping[str, str]) -> dict[str, str]:
    """`files` are the configuration and then the manifest, so the strongest is first."""
    lineage = [profile]
    while True:
        parent = _first(files, "profile", lineage[-1], "inherits") or _BUILT_IN_PARENTS.get(
            lineage[-1]
        )
        if not isinstance(parent, str) or parent in lineage:
            break
        lineage.append(parent)
    values = _ALWAYS | (_DEV if lineage[-1] == "dev" else _RELEASE)
    values["overflow-checks"] = values["debug-assertions"]
    for name in reversed(lineage):
        for key in _KEYS:
            given = env.get(_variable("profile", name, key), _first(files, "profile", name, key))
            if given is not None:
                values[key] = str(given).lower()
    return values


def _first(tables: Sequence[object], *path: str) -> object:
    """The value at this path in the first table that has one, or None."""
    for value in tables:
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return [str(word) for word in value]
    return re.findall(r"[^\s,]+", value) if isinstance(value, str) else []


def _variable(*path: str) -> str:
    return re.sub(r"[-.]", "_", "_".join(("cargo", *path))).upper()


def _ask(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> str:
    try:
        return run(command, folder, {**env, "RUSTUP_AUTO_INSTALL": "0"}).stdout
    except OSError:
        return ""
