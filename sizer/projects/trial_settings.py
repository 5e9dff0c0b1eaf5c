"""The settings that may make a project's image smaller, and how each is written into its files."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec import Struct
from tomlkit.exceptions import TOMLKitError

from sizer.analysis.savings.kconfig import CONFIG_FILES
from sizer.analysis.savings.pricing import BuildOption, PricedEdit
from sizer.budget import ImageBudget
from sizer.files import read_bytes
from sizer.model.errors import SizerError
from sizer.model.names import crate_spelling
from sizer.model.savings import Effect
from sizer.projects.cargo.config import CargoBuild, config_files, read_config
from sizer.projects.cargo.workspace import MANIFEST, CargoFolders, cargo, toolchain_in
from sizer.projects.clues import value_at

_BYTE_ORDER_MARK = "\ufeff"


class ProjectEdit:
    """New texts for some of a project's files. The files themselves stay as they are."""

    def __init__(self, root: Path, image: ImageBudget) -> None:
        self.root, self.image = root, image
        self.command = image.build or ""
        self.texts: dict[Path, str] = {}

    def read(self, file: Path) -> str:
        """With plain line ends. A file that is not there is empty."""
        text = self.texts.get(file.resolve()) or _text_of(file)
        return text.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n")

    def write(self, file: Path, text: str) -> None:
        """With the line ends and the byte-order mark that the file has."""
        if not file.resolve().is_relative_to(self.root):
            raise SizerError(f"{file} is outside the project, so no patch can change it")
        before = _text_of(file)
        mark = _BYTE_ORDER_MARK if before.startswith(_BYTE_ORDER_MARK) else ""
        self.texts[file.resolve()] = mark + (
            text.replace("\n", "\r\n") if "\r\n" in before else text
        )

    def append(self, file: Path, lines: Sequence[str]) -> None:
        text = self.read(file)
        ended = text if not text or text.endswith("\n") else f"{text}\n"
        self.write(file, ended + "".join(f"{line}\n" for line in lines))

    @contextmanager
    def table(self, file: Path, *keys: str) -> Iterator[Any]:
        """A table of a TOML file to change, which is added if it is missing. Comments stay."""
        try:
            table = document = tomlkit.parse(self.read(file))
        except TOMLKitError as error:
            raise SizerError(f"{file} cannot be edited: {error}") from None
        for key in keys:
            if key not in table:
                table[key] = tomlkit.table()
            table = table[key]
        yield table
        self.write(file, tomlkit.dumps(document))

    def patch(self) -> bytes:
        """For `git apply`."""
        lines = []
        for file, text in sorted(self.texts.items()):
            name = file.relative_to(self.root).as_posix()
            old, new = (re.findall(r"[^\n]*\n|[^\n]+", each) for each in (_text_of(file), text))
            source = f"a/{name}" if file.exists() else "/dev/null"
            if changes := list(difflib.unified_diff(old, new, source, f"b/{name}")):
                lines.append(f"diff --git a/{name} b/{name}\n")
                lines += [] if file.exists() else ["new file mode 100644\n"]
                lines += changes
        ended = (n if n.endswith("\n") else f"{n}\n\\ No newline at end of file\n" for n in lines)
        return "".join(ended).encode(errors="surrogateescape")


def _text_of(file: Path) -> str:
    return read_bytes(file).decode(errors="surrogateescape") if file.exists() else ""


@dataclass(frozen=True, kw_only=True)
class TrialSetting:
    name: str  # such as 'opt-level = "z"'
    key: str  # of settings with the same key, only one can be in use
    effect: Effect
    how: str
    cost: str
    write: Callable[[ProjectEdit], None]
    # Older Cargo does not notice a change under [env], so the build gets the variable too.
    variables: Mapping[str, str] = field(default_factory=dict)


# Cargo's profile, flags and features.

_FIRST_WITH_IMMEDIATE_ABORT = (1, 92)  # before, it was a feature of the standard library
_SILENT_PANIC = "A panic stops the program without a word"
# A profile's key, the value to try, the values that make that pointless, the effect and the cost.
_PROFILE: tuple[tuple[str, str | int, tuple[str, ...], Effect, str], ...] = (
    ("lto", "fat", ("fat", "true"), Effect.NONE, "Longer builds"),
    ("codegen-units", 1, ("1",), Effect.NONE, "Longer builds"),
    ("opt-level", "s", ("s",), Effect.NONE, "Code may be slower than at opt-level 3"),
    ("opt-level", "z", ("z",), Effect.NONE, "Slower code, as little is inlined. Check your timing"),
    (
        "panic",
        "abort",
        ("abort", "immediate-abort"),
        Effect.DIAGNOSTICS,
        "A panic cannot be caught, and drops nothing",
    ),
    ("debug-assertions", False, ("false",), Effect.DIAGNOSTICS, "debug_assert! checks nothing"),
    ("overflow-checks", False, ("false",), Effect.DIAGNOSTICS, "An overflow wraps without a panic"),
)
_DEFMT_LEVELS = ("off", "error", "warn", "info", "debug", "trace")
_UNSTABLE = (
    ("location-detail", "A panic no longer tells its file and line"),
    ("fmt-debug", "{:?} prints nothing, also in the message of a panic"),
)
DEFAULT_FEATURE = "default feature"  # the start of such a setting's key


class _Dependency(Struct):
    name: str
    kind: str | None = None
    rename: str | None = None
    target: str | None = None
    uses_default_features: bool = True


class _Package(Struct):
    id: str
    name: str
    manifest_path: str
    features: dict[str, list[str]]
    dependencies: list[_Dependency]


class _Metadata(Struct):
    packages: list[_Package] = []
    workspace_members: list[str] = []


class CargoSettings:
    """Those that a build by Cargo lacks."""

    def __init__(self, build: CargoBuild, folders: CargoFolders, root: Path) -> None:
        self._build, self._folders, self._root = build, folders, root
        self._configs = [each for each in config_files(folders.run_in) if each.is_relative_to(root)]
        self._metadata = _Metadata()
        self._copy = root

    def ask_for_dependencies(self, copy: Path) -> None:
        """Cargo may write a lock file, so it is asked in a `copy` of the project."""
        build = self._build
        arguments = [*toolchain_in(build.command), "metadata", "--format-version", "1"]
        arguments += ["--filter-platform", build.triple] if build.triple else []
        manifest = copy / self._folders.workspace.relative_to(self._root) / MANIFEST
        run_in = copy / self._folders.run_in.relative_to(self._root)
        answer = cargo(run_in, [*arguments, "--manifest-path", str(manifest)])
        if answer.returncode == 0:
            self._metadata, self._copy = msgspec.json.decode(answer.stdout, type=_Metadata), copy

    def lacking(self) -> list[TrialSetting]:
        return [*self._of_profile(), *self._of_defmt(), *self._unstable()]

    def not_tried(self) -> Iterator[str]:
        if not self._build.unstable_options:
            yield (
                "Location detail, fmt-debug, immediate abort and the standard library's size "
                "features are not tried: they need a nightly toolchain."
            )
            return
        if not self._can_add_flags:
            yield "No flag for rustc is tried: RUSTFLAGS is set, and hides those of Cargo's files."
        if not self._can_build_library:
            yield (
                "Immediate abort and the standard library's size features are not tried: they "
                "need -Zbuild-std, with the rust-src component and a --target."
            )

    def _config_with(self, *keys: str, otherwise: Path | None = None) -> Path:
        """The project's configuration file that has this key, or else where to add it."""
        having = (each for each in self._configs if value_at(read_config(each), *keys) is not None)
        new = self._folders.run_in / ".cargo" / "config.toml"
        return next(having, otherwise or next(iter(self._configs), new))

    def _where(self, file: Path) -> str:
        return Path(os.path.relpath(file, self._root)).as_posix()

    def _of_profile(self) -> Iterator[TrialSetting]:
        build = self._build
        for key, value, present, effect, cost in _PROFILE:
            # A target without an operating system never unwinds.
            if build.values[key] in present or (key == "panic" and build.is_bare_metal):
                continue
            keys = ("profile", build.profile, key)
            file = self._config_with(*keys, otherwise=self._folders.workspace / MANIFEST)
            name = f"{key} = {tomlkit.item(value).as_string()}"
            yield TrialSetting(
                name=name,
                key=key,
                effect=effect,
                how=f"Put {name} under [profile.{build.profile}] in {self._where(file)}",
                cost=cost,
                write=partial(_set, file, keys, value),
            )

    def _of_defmt(self) -> Iterator[TrialSetting]:
        # A variable of the shell wins over the file, so a patch would change nothing.
        if not self._build.defmt_filter or "DEFMT_LOG" in self._build.env:
            return
        present = _at_most(self._build.defmt_filter, "trace")  # spelled as the others are
        file = self._config_with("env", "DEFMT_LOG")
        for level in ("info", "warn"):
            if (stricter := _at_most(present, level)) != present:
                name = f'DEFMT_LOG = "{stricter}"'
                yield TrialSetting(
                    name=name,
                    key="DEFMT_LOG",
                    effect=Effect.DIAGNOSTICS,
                    how=f"Put {name} under [env] in {self._where(file)}",
                    cost=f"Log lines below {level} are gone",
                    write=partial(_set, file, ("env", "DEFMT_LOG"), stricter),
                    variables={"DEFMT_LOG": stricter},
                )

    @property
    def _can_add_flags(self) -> bool:
        is_set = not {"RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"}.isdisjoint(self._build.env)
        return not is_set and "RUSTFLAGS=" not in self._build.command

    @property
    def _can_build_library(self) -> bool:
        build = self._build
        is_built = build.unstable_list("build-std") is not None
        return is_built or (build.is_bare_metal and build.has_library_source)

    def _unstable(self) -> Iterator[TrialSetting]:
        build = self._build
        if not build.unstable_options:
            return
        if self._can_build_library:
            cost = "Slower sorting and formatting"
            yield from self._library_feature("optimize_for_size", Effect.NONE, cost)
        for option, cost in _UNSTABLE if self._can_add_flags else ():
            if option in build.unstable_options and not build.has_flag(f"{option}=none"):
                yield self._flags(option, [f"-Z{option}=none"], cost, builds_library=False)
        if not self._can_build_library or build.values["panic"] == "immediate-abort":
            return
        if build.version < _FIRST_WITH_IMMEDIATE_ABORT:
            feature = "panic_immediate_abort"
            yield from self._library_feature(feature, Effect.DIAGNOSTICS, _SILENT_PANIC)
        elif self._can_add_flags and not build.has_flag("immediate-abort"):
            flags = ["-Zunstable-options", "-Cpanic=immediate-abort"]
            yield self._flags("immediate-abort", flags, _SILENT_PANIC, builds_library=True)

    def _flags(self, key: str, flags: list[str], cost: str, builds_library: bool) -> TrialSetting:
        # Cargo reads [build]'s flags only if no table of the target has any.
        triple = self._build.triple
        has_own = triple and self._build.config.for_target(triple, "rustflags")
        keys = ("target", triple, "rustflags") if triple and has_own else ("build", "rustflags")
        name = " ".join(flags)
        return self._in_config(name, key, Effect.DIAGNOSTICS, cost, keys, flags, builds_library)

    def _library_feature(self, feature: str, effect: Effect, cost: str) -> Iterator[TrialSetting]:
        # The command's own list would replace the file's.
        is_fixed = "build-std-features" in self._build.command
        if not is_fixed and feature not in (self._build.unstable_list("build-std-features") or ()):
            keys = ("unstable", "build-std-features")
            yield self._in_config(feature, feature, effect, cost, keys, [feature], True)

    def _in_config(
        self,
        name: str,
        key: str,
        effect: Effect,
        cost: str,
        keys: tuple[str, ...],
        words: list[str],
        builds_library: bool,
    ) -> TrialSetting:
        """Words for a list in Cargo's configuration."""
        file = self._config_with(*keys)
        how = f"Add {name} to {keys[-1]} under [{'.'.join(keys[:-1])}] in {self._where(file)}"
        adds_library = builds_library and self._build.unstable_list("build-std") is None

        def write(edit: ProjectEdit) -> None:
            with edit.table(file, *keys[:-1]) as table:
                _extend(table, keys[-1], words)
            if adds_library:
                _set(file, ("unstable", "build-std"), ["core", "alloc"], edit)

        how += ', and build-std = ["core", "alloc"] under [unstable]' if adds_library else ""
        return TrialSetting(name=name, key=key, effect=effect, how=how, cost=cost, write=write)

    def log_feature(self, edit: PricedEdit) -> TrialSetting | None:
        (feature,) = edit.options[0].words
        for name, file, keys in self._direct_dependencies():
            if name == "log":
                return TrialSetting(
                    name=f"log/{feature}",
                    key=edit.choice,
                    effect=edit.effect,
                    how=edit.how,
                    cost=edit.cost,
                    write=partial(_set_log_level, file, keys, feature),
                )
        return None

    def default_features(self, linked: Collection[str]) -> Iterator[TrialSetting]:
        """Each default feature of each dependency that has bytes in the image."""
        defaults = {each.name: each.features.get("default", []) for each in self._metadata.packages}
        places: dict[str, dict[tuple[Path, tuple[str, ...]], None]] = {}
        for name, file, keys in self._direct_dependencies(only_with_defaults=True):
            if crate_spelling(name) in linked:
                places.setdefault(name, {})[file, keys] = None
        for name, entries in places.items():
            # A manifest can name features of a dependency, but none that those pass on.
            features = defaults.get(name, [])
            for feature in () if any(re.search("[/:]", each) for each in features) else features:
                others = [each for each in features if each != feature]
                files = " and ".join(dict.fromkeys(self._where(file) for file, _ in entries))
                kept = f", and add {tomlkit.item(others).as_string()} to its features"
                yield TrialSetting(
                    name=f"{name} without {feature}",
                    key=f"{DEFAULT_FEATURE} {name}/{feature}",
                    effect=Effect.NONE,
                    how=f"In {files}, give {name} default-features = false{kept if others else ''}",
                    cost="",
                    write=partial(_drop_default, list(entries), feature, others),
                )

    def _direct_dependencies(
        self, only_with_defaults: bool = False
    ) -> Iterator[tuple[str, Path, tuple[str, ...]]]:
        """Each one's name, with the manifest and the keys that say how it is used."""
        members = (n for n in self._metadata.packages if n.id in self._metadata.workspace_members)
        for member in members:
            manifest = Path(member.manifest_path)
            if not manifest.is_relative_to(self._copy):
                continue
            file = self._root / manifest.relative_to(self._copy)
            for each in member.dependencies:
                if each.kind or (only_with_defaults and not each.uses_default_features):
                    continue
                entry = ("dependencies", each.rename or each.name)
                keys = ("target", each.target, *entry) if each.target else entry
                if value_at(read_config(file), *keys, "workspace"):
                    yield each.name, self._folders.workspace / MANIFEST, ("workspace", *entry)
                elif value_at(read_config(file), *keys):
                    yield each.name, file, keys


def _at_most(defmt_filter: str, highest: str) -> str:
    """The filter with no level above `highest`. A module that is named alone has all levels."""
    entries = []
    for entry in defmt_filter.split(","):
        module, _, level = entry.strip().rpartition("=")
        if level not in _DEFMT_LEVELS:
            module, level = module or level, "trace"
        level = min(level, highest, key=_DEFMT_LEVELS.index)
        entries.append(f"{module}={level}" if module else level)
    return ",".join(entries)


def _set(file: Path, keys: Sequence[str], value: object, edit: ProjectEdit) -> None:
    with edit.table(file, *keys[:-1]) as table:
        table[keys[-1]] = value


def _extend(table: Any, key: str, words: Sequence[str]) -> None:
    if key not in table:
        table[key] = list(words)
    elif isinstance(table[key], str):
        table[key] = " ".join((table[key], *words))
    else:
        table[key].extend(words)


@contextmanager
def _dependency(edit: ProjectEdit, file: Path, keys: Sequence[str]) -> Iterator[Any]:
    """Its table. One that is only a version becomes a table."""
    with edit.table(file, *keys[:-1]) as dependencies:
        if isinstance(version := dependencies[keys[-1]], str):
            dependencies[keys[-1]] = tomlkit.value(
                f"{{ version = {tomlkit.item(version).as_string()} }}"
            )
        yield dependencies[keys[-1]]


def _set_log_level(file: Path, keys: Sequence[str], feature: str, edit: ProjectEdit) -> None:
    """The log crate refuses two levels."""
    with _dependency(edit, file, keys) as entry:
        others = (n for n in entry.get("features", ()) if not n.startswith("release_max_level_"))
        entry["features"] = [*others, feature]


def _drop_default(
    entries: Sequence[tuple[Path, Sequence[str]]],
    feature: str,
    others: list[str],
    edit: ProjectEdit,
) -> None:
    for file, keys in entries:
        with _dependency(edit, file, keys) as entry:
            features = list(entry.get("features", ()))
            if entry.get("default-features", True):
                entry["default-features"] = False
                features += (each for each in others if each not in features)
            elif feature in features:  # an earlier setting has listed the defaults
                features.remove(feature)
            if features or "features" in entry:
                entry["features"] = features


# Kconfig, and the flags of C and C++.

_COMPILER = re.compile(r"\s*\S*(?:gcc|g\+\+|clang|clang\+\+|\bcc)\s[^\n;&|]*")
_VARIANT = re.compile(r"(?<=\s)\$(?:SIZER_VARIANT\b|\{SIZER_VARIANT\})")
_PROJECT = re.compile(r"^[ \t]*project\s*\([^)]*\).*\n", re.IGNORECASE | re.MULTILINE)
_LEVEL = re.compile(r"(?<![\w-])-O(?:[0-3g]|fast)\b")
_MAKE_VARIABLES = {"c": ("CFLAGS", "CXXFLAGS"), "c++": ("CXXFLAGS",), "link": ("LDFLAGS",)}


def setting_for(
    edit: PricedEdit, image: ImageBudget, folders: Sequence[Path]
) -> TrialSetting | None:
    """None if no way into the build is known. `folders` are those that its command names."""

    def find(*names: str) -> Path | None:
        return next(filter(Path.is_file, (each / name for each in folders for name in names)), None)

    command, option = image.build or "", edit.options[0]
    write: Callable[[ProjectEdit], None]
    if option.kind == "kconfig":
        name = next(name for name in CONFIG_FILES.values() if name in edit.how)
        beside = find(name) or (find("CMakeLists.txt") if name != CONFIG_FILES["zephyr"] else None)
        if beside is None:
            return None
        write = partial(_set_kconfig, beside.with_name(name), option.words)
    elif _COMPILER.fullmatch(command.strip()) or (
        _COMPILER.match(command) and _VARIANT.search(command)
    ):
        write = partial(_add_to_command, edit.options)
    elif re.search(r"\b(?:cmake|ninja)\b", command) and (file := find("CMakeLists.txt")):
        write = partial(_add_to_cmake, file, edit.options)
    elif re.search(r"\bg?make\b", command) and (
        file := find("GNUmakefile", "makefile", "Makefile")
    ):
        write = partial(_add_to_makefile, file, edit.options)
    else:
        return None
    return TrialSetting(
        name=option.words[0],
        key=edit.choice or edit.subject,
        effect=edit.effect,
        how=edit.how,
        cost=edit.cost,
        write=write,
    )


def _set_kconfig(file: Path, lines: Sequence[str], edit: ProjectEdit) -> None:
    """The last line for an option wins, also among the alternatives of a choice."""
    names = "|".join(line.partition("=")[0] for line in lines)
    earlier = re.compile(rf"^(?:(?:{names})=.*|# (?:{names}) is not set)\n?", re.MULTILINE)
    edit.write(file, earlier.sub("", edit.read(file)))
    edit.append(file, lines)


def _with_level(text: str, options: Sequence[BuildOption]) -> str:
    """A later -O2 would win over -Os, wherever that is added."""
    return _LEVEL.sub("-Os", text) if "-Os" in options[0].words else text


def _add_to_command(options: Sequence[BuildOption], edit: ProjectEdit) -> None:
    # The options for the link have all that those for the compiler have.
    flags, command = " ".join(options[-1].words), _with_level(edit.command, options)
    if _VARIANT.search(command):
        edit.command = _VARIANT.sub(lambda variant: f"{flags} {variant[0]}", command)
    else:
        edit.command = f"{command.strip()} {flags}"
    _set(edit.image.file, ("image", edit.image.name, "build"), edit.command, edit)


def _add_to_cmake(file: Path, options: Sequence[BuildOption], edit: ProjectEdit) -> None:
    lines = ""
    for kind, words in options:
        flags = " ".join(words)
        if kind == "link":
            lines += f"add_link_options({flags})\n"
        else:
            only_cpp = f"$<$<COMPILE_LANGUAGE:CXX>:{flags}>"
            lines += f"add_compile_options({only_cpp if kind == 'c++' else flags})\n"
    text = _with_level(edit.read(file), options)
    edit.write(file, _PROJECT.sub(lambda project: project[0] + lines, text, count=1))


def _add_to_makefile(file: Path, options: Sequence[BuildOption], edit: ProjectEdit) -> None:
    edit.write(file, text := _with_level(edit.read(file), options))
    for kind, words in options:
        used = [name for name in _MAKE_VARIABLES[kind] if name in text]
        edit.append(file, [f"{name} += {' '.join(words)}" for name in used])
