"""The settings of a Cargo build, each with the line of the project that asks for it.

Cargo's own record says what is on. The manifests are read only to say who asks.
"""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sizer.model.names import crate_spelling
from sizer.model.settings import BUILD_COMMAND, OFF, ON, Request, Setting, SettingGroup, hint_of
from sizer.projects.cargo.config import (
    CargoConfig,
    config_files,
    profile_lineage,
    profile_values,
    read_config,
)
from sizer.projects.cargo.units import ProgramUnits, Unit, read_units
from sizer.projects.cargo.workspace import MANIFEST, TOOLCHAIN_FILES, CargoFolders
from sizer.projects.clues import existing, text_of, value_at

_TOML_TOKEN = re.compile(
    r'''#.*|"""(?:\\[\s\S]|[^\\])*?"{3,5}|\'\'\'[\s\S]*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
    r"""|[\[\]{}=,\n]|[^\s\[\]{}=,#"']+"""
)
_LOCKED = re.compile(r'^name = "(.+)"\r?\nversion = "(.+)"', re.MULTILINE)
_GIT_REVISION = re.compile(r"/git/checkouts/[^/]+/([0-9a-f]{7,})(?:/|$)")
_ASSIGNMENT = re.compile(r"""(?<![^\s;&(])([A-Z][A-Z0-9_]*)=("[^"]*"|'[^']*'|[^\s;&|)]*)""")
_CONFIG_ARGUMENT = re.compile(r"""--config[ =](?:'([^']*)'|"((?:\\"|[^"])*)"|(\S+))""")
# The flags of rustc that can change the code. The others name lints and search paths.
_RUSTFLAG = re.compile(r"(?:^|\0)(-C|-Z|--codegen|--cfg)[\0=]?([^\0]+)")
# They are told by rustflags or the profile, or say only where and how Cargo works.
_CARGOS_OWN = re.compile(r"CARGO_\w+|RUSTFLAGS|RUSTUP_\w+|PATH")
_LOG_FILTERS = ("DEFMT_LOG", "ESP_LOG")
_VERSION_KEYS = ("version", "rev", "tag", "branch")

Keys = tuple[str, ...]
SettingsByName = dict[str, Setting]


@dataclass(frozen=True)
class CargoProject:
    """A finished build's surroundings."""

    cargo: CargoFolders
    root: Path  # lines are given only for files inside it
    command: str
    command_at: str | None
    env: Mapping[str, str]

    @property
    def by_command(self) -> Request:
        return Request(BUILD_COMMAND, self.command_at)


class TomlFile:
    def __init__(self, path: Path, root: Path) -> None:
        self.path, self.tables = path, read_config(path)
        # A CI job may keep Cargo's downloads inside the checkout.
        is_downloaded = "/registry/src/" in path.as_posix() or _GIT_REVISION.search(path.as_posix())
        is_own = path.is_relative_to(root) and not is_downloaded
        self.name = path.relative_to(root).as_posix() if is_own else None

    def get(self, *keys: str) -> object:
        return value_at(self.tables, *keys)

    def table(self, *keys: str) -> Mapping[str, object]:
        found = self.get(*keys)
        return found if isinstance(found, dict) else {}

    def at(self, *keys: str) -> str | None:
        """The line of a key, or of a string in the list under a key."""
        line = self.name and self.lines.get(keys)
        return f"{self.name}:{line}" if line else None

    @cached_property
    def lines(self) -> dict[Keys, int]:
        return toml_lines(text_of(self.path)) if self.tables else {}


def toml_lines(text: str) -> dict[Keys, int]:
    """The first line of each key of a valid TOML text. A string in a list counts as a key."""
    lines: dict[Keys, int] = {}
    table: Keys = ()
    key: Keys = ()
    brackets: list[tuple[str, Keys]] = []  # those that are open, each with its key
    in_value, line = False, 1
    for token in _TOML_TOKEN.findall(text):
        words = (token[1:-1],) if token[0] in "\"'" else tuple(filter(None, token.split(".")))
        if token == "\n":
            if not brackets:
                table = table if in_value or not key else key
                key, in_value = (), False
        elif token in "[{" and in_value:
            brackets.append((token, (*(brackets[-1][1] if brackets else table), *key)))
            key, in_value = (), token == "["
        elif token in "]}" and brackets:
            brackets.pop()
            key, in_value = (), True
        elif token == "[":
            table = ()
        elif token == "=":
            in_value = True
        elif token == ",":
            key, in_value = (), brackets[-1][0] == "["
        elif token[0] not in "#]":
            outer = brackets[-1][1] if brackets else table
            if not in_value:
                key += words
            for length in range(1, len(key) + 1):
                lines.setdefault((*outer, *key[:length]), line)
            if in_value and not key:
                lines.setdefault((*outer, *words), line)
        line += token.count("\n")
    return lines


@dataclass(frozen=True)
class _Entry:
    """A dependency, as one table of a manifest lists it."""

    file: TomlFile
    keys: Keys

    def get(self, key: str) -> object:
        whole = self.file.get(*self.keys)
        return whole if key == "version" and isinstance(whole, str) else value_at(whole, key)

    def at(self, *keys: str) -> str | None:
        return self.file.at(*self.keys, *keys) or self.file.at(*self.keys)

    @property
    def default_features(self) -> object:
        given = self.get("default-features")
        return self.get("default_features") if given is None else given


class _Manifest:
    def __init__(self, unit: Unit, root: Path) -> None:
        source = Path(os.path.normpath(unit.source))
        self._root = root
        self.file = next(
            (file for file in self._above(source) if file.get("package", "name") == unit.package),
            TomlFile(source.with_name(MANIFEST), root),
        )

    def _above(self, path: Path) -> Iterator[TomlFile]:
        manifests = (folder / MANIFEST for folder in path.parents)
        return (TomlFile(file, self._root) for file in manifests if file.is_file())

    @cached_property
    def _workspace(self) -> TomlFile:
        above = self._above(self.file.path)
        return next((file for file in above if file.get("workspace") is not None), self.file)

    def version(self) -> tuple[str, str | None]:
        """The package's version, with its revision if it comes from git, and the line of that."""
        file, keys = self.file, ["package", "version"]
        if file.get(*keys, "workspace"):
            file, keys = self._workspace, ["workspace", *keys]
        version = str(file.get(*keys) or "0.0.0")
        if revision := _GIT_REVISION.search(self.file.path.as_posix()):
            version += f" ({revision[1]})"
        return version, file.at(*keys)

    def features(self) -> dict[str, list[str]]:
        """Each feature with what it turns on. An optional dependency may stand for one."""
        table = {name: _strings(entries) for name, entries in self.file.table("features").items()}
        named = {entry for entries in table.values() for entry in entries}
        for keys in self._dependency_tables():
            for key in self.file.table(*keys):
                if self.file.get(*keys, key, "optional") and f"dep:{key}" not in named:
                    table.setdefault(key, [f"dep:{key}"])
        return table

    def entries_for(self, name: str, package: str) -> list[_Entry]:
        """The first entry for a dependency, followed by the workspace's if it takes that."""
        return next(self.all_entries_for(name, package), [])

    def all_entries_for(self, name: str, package: str) -> Iterator[list[_Entry]]:
        for keys in self._dependency_tables():
            listed = self.file.table(*keys)
            # Code calls a dependency by its key if it is renamed, and else by its library's name.
            for key in [each for each in listed if crate_spelling(each) == name] or [package]:
                if key in listed:
                    entry = _Entry(self.file, (*keys, key))
                    shared = ("workspace", "dependencies", key)
                    inherits = entry.get("workspace")
                    yield [entry, _Entry(self._workspace, shared)] if inherits else [entry]

    def _dependency_tables(self) -> list[Keys]:
        """Those that hold for certain come first, since `cfg` expressions are not evaluated."""
        for_targets = [("target", name, "dependencies") for name in self.file.table("target")]
        return [("dependencies",), *for_targets, ("dev-dependencies",)]


def crates_in_target(elf: Path, target: Path) -> SettingsByName | None:
    """As `crate_settings`, for a file that lies in the target folder at the top of a workspace."""
    cargo = CargoFolders(target.parent, target.parent, target, target)
    program = read_units(elf, cargo) if (cargo.workspace / MANIFEST).is_file() else None
    project = CargoProject(cargo, cargo.workspace, "", None, {})
    return crate_settings(program, project) if program else None


def crate_settings(program: ProgramUnits, project: CargoProject) -> SettingsByName:
    """Each crate with its versions, and each feature that it has, as CRATE/FEATURE."""
    manifests = {unit: _Manifest(unit, project.root) for unit in program.units}
    own = program.units[0].package
    requests: dict[str, list[Request]] = defaultdict(list)
    versions: dict[str, set[str]] = defaultdict(set)
    features: dict[str, bool] = defaultdict(bool)
    for unit, manifest in manifests.items():
        declared = manifest.features()
        for name in declared.keys() | unit.features:
            features[f"{unit.package}/{name}"] |= name in unit.features
        for name, request in _requests_of(unit, manifest, declared):
            requests[name].append(request)
    locked = _locked_lines(project)
    for unit, manifest in manifests.items():
        version, at = manifest.version()
        versions[unit.package].add(version)
        at = at or locked.get((unit.package, version.partition(" ")[0]))
        requests[unit.package].append(Request("", at, hint_of(version)))

    found = {own: Setting("dependency", None)}
    for name in sorted(versions.keys() - {own}):
        found[name] = Setting(
            "dependency", ", ".join(sorted(versions[name])), _once(requests[name])
        )
    for name, is_on in sorted(features.items()):
        asking = _once(requests[name]) or (project.by_command,)
        found[name] = Setting("feature", ON, asking) if is_on else Setting("feature", OFF)
    return found


def _requests_of(
    unit: Unit, manifest: _Manifest, declared: Mapping[str, list[str]]
) -> Iterator[tuple[str, Request]]:
    """The crates and features that a unit's manifest asks for, with the features that it has on."""
    packages = {}
    for name, dependency in unit.dependencies.items():
        if entries := manifest.entries_for(name, dependency.package):
            packages[entries[0].keys[-1]] = dependency.package
            if not entries[0].get("optional"):
                yield dependency.package, _version_request(unit.package, entries)
        asked: dict[str, str | None] = {}
        for each in manifest.all_entries_for(name, dependency.package):
            asked = _features_asked(each) | asked
        for feature in sorted(asked.keys() & dependency.features):
            yield f"{dependency.package}/{feature}", Request(unit.package, asked[feature])

    for feature in sorted(unit.features & declared.keys()):
        by = f"{unit.package}/{feature}"
        for entry in declared[feature]:
            at = manifest.file.at("features", feature, entry)
            key, slash, passed_on = entry.removeprefix("dep:").partition("/")
            if package := packages.get(key.removesuffix("?")):
                entries = manifest.entries_for(crate_spelling(key), package)
                if entry != key and not key.endswith("?") and entries[0].get("optional"):
                    yield package, _version_request(by, entries)
                if slash:
                    yield f"{package}/{passed_on}", Request(by, at)
            if key in unit.features and key != feature and not entry.startswith("dep:"):
                yield f"{unit.package}/{key}", Request(by, at)


def _version_request(by: str, entries: Sequence[_Entry]) -> Request:
    entry = entries[-1]
    wanted = " ".join(str(entry.get(key) or "") for key in _VERSION_KEYS)
    return Request(by, entry.at("version") if wanted.strip() else entries[0].at(), hint_of(wanted))


def _features_asked(entries: Sequence[_Entry]) -> dict[str, str | None]:
    asked = {
        feature: entry.at("features", feature)
        for entry in entries
        for feature in _strings(entry.get("features"))
    }
    # A member can turn the default features on, but not off if the workspace has them.
    if entries[0].default_features:
        asked["default"] = entries[0].at("default-features")
    elif entries[-1].default_features is not False:
        asked["default"] = entries[-1].at("default-features")
    return asked


def _locked_lines(project: CargoProject) -> dict[tuple[str, str], str]:
    lock = project.cargo.workspace / "Cargo.lock"
    if not lock.is_relative_to(project.root):
        return {}
    name, text = lock.relative_to(project.root).as_posix(), text_of(lock)
    lines, line, counted_to = {}, 1, 0
    for found in _LOCKED.finditer(text):
        line += text.count("\n", counted_to, found.end())
        counted_to = found.end()
        lines[found[1], found[2]] = f"{name}:{line}"
    return lines


def _strings(value: object) -> list[str]:
    return [str(each) for each in value] if isinstance(value, list) else []


def _once(requests: Sequence[Request]) -> tuple[Request, ...]:
    return tuple(dict.fromkeys(requests))


def option_settings(
    program: ProgramUnits, project: CargoProject
) -> dict[SettingGroup, SettingsByName]:
    """The profile, the flags that rustc was given, and the variables that the project sets."""
    configs = [TomlFile(file, project.root) for file in config_files(project.cargo.run_in)]
    typed = {name: value.strip("\"'") for name, value in _ASSIGNMENT.findall(project.command)}
    groups = {
        SettingGroup.PROFILE: _profile(program.folder, project, configs, typed),
        SettingGroup.VARIABLES: _variables(project, configs, typed),
    }
    if program.rustflags is not None:
        groups[SettingGroup.RUSTFLAGS] = _rustflags(program.rustflags, project, configs)
    return groups


def _profile(
    folder: Path, project: CargoProject, configs: Sequence[TomlFile], typed: Mapping[str, str]
) -> SettingsByName:
    name = "dev" if folder.name == "debug" else folder.name
    files = [*configs, TomlFile(project.cargo.workspace / MANIFEST, project.root)]
    in_command = list(_config_arguments(project.command))
    config = CargoConfig([*in_command, *(file.tables for file in files)])
    lineage = profile_lineage(name, config)

    def setting(value: object, *keys: str) -> Setting:
        paths = [("profile", each, *keys) for each in lineage]
        lines = [Request("", at) for path in paths for file in files if (at := file.at(*path))]
        is_typed = any(value_at(table, *path) is not None for table in in_command for path in paths)
        variable = crate_spelling("_".join(("cargo_profile", name, *keys))).upper()
        requests = [project.by_command] if is_typed or variable in typed else lines[:1]
        return Setting("option", str(value).lower(), tuple(requests))

    values = profile_values(name, config, {**project.env, **typed})
    found = {key: setting(value, key) for key, value in values.items()}
    for profile in reversed(lineage):
        for file in reversed(files):
            for package in file.table("profile", profile, "package"):
                for key, value in file.table("profile", profile, "package", package).items():
                    found[f"package.{package}.{key}"] = setting(value, "package", package, key)
    found["profile"] = Setting("option", name, (project.by_command,))
    if folder.parent != project.cargo.build:
        lines = [Request("", at) for file in configs if (at := file.at("build", "target"))]
        requests = [project.by_command] if folder.parent.name in project.command else lines[:1]
        found["target"] = Setting("option", folder.parent.name, tuple(requests))
    return found


def _config_arguments(command: str) -> Iterator[Mapping[str, object]]:
    for forms in reversed(_CONFIG_ARGUMENT.findall(command)):
        with suppress(ValueError):  # it names a file
            yield tomllib.loads("".join(forms).replace('\\"', '"'))


def _rustflags(
    flags: Sequence[str], project: CargoProject, configs: Sequence[TomlFile]
) -> SettingsByName:
    """Named as in "-C opt-level". A flag that may be repeated has its argument in its name."""
    found = {}
    for flag, text in _RUSTFLAG.findall("\0".join(flags)):
        name, has_value, value = text.partition("=")
        if name in ("link-arg", "link-args", "llvm-args"):
            argument, has_value, value = value.partition("=")
            name += f"={argument}"
        name = f"{'-C' if flag == '--codegen' else flag} {name}"
        lines = [Request("", at) for file in configs for at in _lines_with_flag(file, text)]
        requests = [project.by_command] if text in project.command else lines[:1]
        name, value = (each.replace(str(project.root), ".") for each in (name, value.strip('"')))
        found[name] = Setting("option", value if has_value else ON, tuple(requests))
    return found


def _lines_with_flag(file: TomlFile, text: str) -> Iterator[str]:
    for keys in file.lines if file.name else ():
        given = file.get(*keys) if keys[-1] == "rustflags" else keys[-1].replace('\\"', '"')
        is_flag = "rustflags" in keys[-2:] and isinstance(given, str) and text in given
        if is_flag and (at := file.at(*keys)):
            yield at


def _variables(
    project: CargoProject, configs: Sequence[TomlFile], typed: Mapping[str, str]
) -> SettingsByName:
    """Those of [env] and of the command, and the log filters."""
    env = project.env
    found = {name: Setting("option", env[name]) for name in _LOG_FILTERS if name in env}
    for file in reversed(configs):
        for name, entry in file.table("env").items():
            if name in env and not value_at(entry, "force"):
                found[name] = Setting("option", env[name].replace(str(project.root), "."))
            else:
                value = entry.get("value") if isinstance(entry, dict) else entry
                found[name] = Setting("option", str(value), (Request("", file.at("env", name)),))
    for name, value in typed.items():
        found[name] = Setting("option", value, (project.by_command,))
    return {name: setting for name, setting in found.items() if not _CARGOS_OWN.fullmatch(name)}


def toolchain_line(project: CargoProject) -> str | None:
    folders = (project.cargo.run_in, *project.cargo.run_in.parents)
    files = existing(folder / name for folder in folders for name in TOOLCHAIN_FILES)
    return TomlFile(files[0], project.root).at("toolchain", "channel") if files else None
