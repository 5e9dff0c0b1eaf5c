"""Work out the Cargo command for each feature that is priced, and read what Cargo made of it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from sizer.model.errors import SizerError
from sizer.processes import command_line
from sizer.projects.cargo.workspace import (
    CargoProgram,
    CargoTarget,
    Package,
    brief,
    first_error_in,
    unknown,
)

DEFAULT = "default"

FeatureTable = Mapping[str, Sequence[str]]

_OWN_FLAGS = {
    "--features": "-F", "--no-default-features": "", "--package": "-p", "--bin": "",
    "--example": "", "--profile": "", "--release": "-r", "--manifest-path": "",
}  # fmt: skip
_REFUSED_FLAGS = {
    "--target-dir": "Set CARGO_TARGET_DIR instead; sizer builds in a folder inside it.",
    "--artifact-dir": "Leave it out: it would be left holding some feature's build.",
    "--all-features": "Name the features that are always on with --features.",
    "--message-format": "Leave it out: sizer reads Cargo's JSON messages.",
    "--workspace": "Choose one program with --package.",
}
_LINKER_REASON = re.compile(r"error|overflowed|will not fit|undefined|cannot (find|open)")


@dataclass(frozen=True)
class FeatureFlags:
    """Features as Cargo's command line takes them."""

    default: bool = True
    named: tuple[str, ...] = ()

    @property
    def roots(self) -> tuple[str, ...]:
        return (DEFAULT, *self.named) if self.default else self.named

    def arguments(self) -> list[str]:
        words = [] if self.default else ["--no-default-features"]
        return [*words, "--features", ",".join(self.named)] if self.named else words


@dataclass(frozen=True)
class Toggle:
    """A build that differs from the baseline by one feature or set."""

    name: str
    selection: FeatureFlags
    switched: tuple[str, ...]
    off: bool


@dataclass(frozen=True)
class PriceRequest:
    """What the user wants priced. With no names and no sets, that is every feature."""

    names: tuple[str, ...] = ()
    sets: tuple[tuple[str, tuple[str, ...]], ...] = ()
    skip: tuple[str, ...] = ()


def feature_list(texts: Iterable[str]) -> tuple[str, ...]:
    """Cargo takes commas or spaces between features."""
    return tuple(dict.fromkeys(" ".join(texts).replace(",", " ").split()))


def parse_set(text: str) -> tuple[str, tuple[str, ...]]:
    name, _, members = text.partition("=")
    features = feature_list([members])
    if not name.strip() or not features:
        raise SizerError(f'--set "{text}" is not a name and features', "Write --set net=wifi,tls.")
    return name.strip(), features


def enabled(table: FeatureTable, roots: Iterable[str]) -> set[str]:
    """The package's features that these turn on, with the entries that name dependencies."""
    found: set[str] = set()
    waiting = list(roots)
    while waiting:
        if (entry := waiting.pop()) not in found:
            found.add(entry)
            waiting += _implied(table, entry)
    return found


def baseline_of(program: CargoProgram, asked: FeatureFlags) -> FeatureFlags:
    """What was asked for, and what the program cannot be built without."""
    named = [_known(program, name) for name in asked.named]
    on = enabled(program.package.features, FeatureFlags(asked.default, tuple(named)).roots)
    needed = (name for name in program.target.required_features if name not in on)
    return FeatureFlags(asked.default, (*named, *needed))


def plan(program: CargoProgram, baseline: FeatureFlags, request: PriceRequest) -> list[Toggle]:
    table = program.package.features
    fixed = enabled(table, (*baseline.named, *program.target.required_features))
    skipped = {_known(program, name) for name in request.skip}
    wanted = [(name, (name,)) for name in request.names] + list(request.sets)
    if not wanted:
        wanted = [(name, (name,)) for name in _offered(program) if name not in fixed]
    toggles: dict[str, Toggle] = {}
    for name, members in wanted:
        features = [_known(program, member) for member in members]
        if name in toggles:
            raise SizerError(f'"{name}" is asked for twice', "Give each set a name of its own.")
        if not (kept := [feature for feature in features if feature not in skipped]):
            continue
        if not (free := [feature for feature in kept if feature not in fixed]):
            raise SizerError(
                f'"{name}" is always on, through --features or required-features',
                "Leave it out of --features, so that a build without it can be made.",
            )
        toggles[name] = _toggle(table, baseline, name, free)
    if not toggles:
        raise SizerError(
            f"{program.package.manifest_path} has no feature left to price",
            "A dependency's feature can be named too, as in `sizer features serde/derive`.",
        )
    return list(toggles.values())


def _implied(table: FeatureTable, entry: str) -> Sequence[str]:
    # "log/std" also turns on the feature that stands for the optional dependency "log".
    dependency, slash, _ = entry.partition("/")
    return (dependency,) if slash and dependency in table else table.get(entry, ())


def _toggle(table: FeatureTable, baseline: FeatureFlags, name: str, features: list[str]) -> Toggle:
    before = enabled(table, baseline.roots)
    added = [feature for feature in features if feature not in before]
    if added:
        selection = FeatureFlags(baseline.default, (*baseline.named, *added))
    else:
        kept = (*baseline.named, *_defaults_without(table, set(features)))
        selection = FeatureFlags(False, tuple(dict.fromkeys(kept)))
    differing = (before ^ enabled(table, selection.roots)) - {DEFAULT}
    # What a feature passes on to dependencies is part of that feature, so it is not listed.
    passed_on = enabled(table, differing & table.keys()) - table.keys()
    along = sorted(differing - passed_on - set(features))
    return Toggle(name, selection, (*(added or features), *along), off=not added)


def _defaults_without(table: FeatureTable, unwanted: set[str]) -> Iterator[str]:
    """Cargo cannot turn a feature off. So what would turn it on gives way to its other parts."""
    waiting, seen = [DEFAULT], set(unwanted)
    while waiting:
        entry = waiting.pop(0)
        if entry in seen or entry.startswith("dep:"):
            continue
        seen.add(entry)
        if enabled(table, [entry]).isdisjoint(unwanted):
            yield entry
        else:
            waiting += table.get(entry, ())


def _offered(program: CargoProgram) -> list[str]:
    """A board's package often has no features of its own, and those of its libraries matter."""
    own = [name for name in program.package.features if name != DEFAULT]
    return own or [
        f"{key}/{name}"
        for key, member in _dependencies(program).items()
        if member
        for name in member.features
        if name != DEFAULT
    ]


def _dependencies(program: CargoProgram) -> dict[str, Package | None]:
    """By the manifest's name for each. Only members of the workspace are known in full."""
    members = {member.name: member for member in program.workspace.packages}
    return {
        dependency.key: members.get(dependency.name) if dependency.path else None
        for dependency in program.package.dependencies
        if dependency.kind is None or (dependency.kind == "dev" and program.is_example)
    }


def _known(program: CargoProgram, name: str) -> str:
    """Refuse a wrong name before any build is spent on it."""
    package, dependencies = program.package, _dependencies(program)
    name = name.removeprefix(f"{package.name}/")
    key, slash, feature = name.partition("/")
    if not slash:
        if name not in package.features:
            raise unknown(package.name, "feature", name, _offered(program))
    elif (key := key.removesuffix("?")) not in dependencies:
        raise unknown(package.name, "dependency", key, dependencies)
    elif (member := dependencies[key]) and feature not in member.features:
        raise unknown(member.name, "feature", feature, member.features)
    return name


class _SourceSpan(Struct):
    file_name: str
    line_start: int
    is_primary: bool


class _Diagnostic(Struct):
    level: str
    message: str
    spans: tuple[_SourceSpan, ...] = ()
    children: tuple["_Diagnostic", ...] = ()


class _Message(Struct):
    reason: str
    package_id: str = ""
    target: CargoTarget | None = None
    executable: str | None = None
    message: _Diagnostic | None = None


@dataclass(frozen=True)
class CargoCommand:
    """All that the builds of one run share."""

    program: CargoProgram
    profile: str = "release"
    triple: str | None = None
    toolchain: tuple[str, ...] = ()  # such as ("+esp",)
    extra: tuple[str, ...] = ()

    def arguments(self, selection: FeatureFlags) -> list[str]:
        profile = ["--release"] if self.profile == "release" else ["--profile", self.profile]
        triple = ["--target", self.triple] if self.triple else []
        chosen = (*profile, *triple, *self.program.arguments(), *selection.arguments())
        return [*self.toolchain, "build", *chosen, *self.extra]

    def command(self, selection: FeatureFlags) -> str:
        return command_line(["cargo", *self.arguments(selection)])


class CargoOutput:
    """What Cargo's JSON messages tell of one build of a program."""

    def __init__(self, program: CargoProgram, output: str) -> None:
        self._program = program
        self._messages: list[_Message] = []
        self._text: list[str] = []
        for line in output.split("\n"):
            try:
                self._messages.append(msgspec.json.decode(line, type=_Message))
            except msgspec.DecodeError:
                self._text.append(line)

    def elf(self) -> Path:
        linked = {each.executable for each in self._own_artifacts() if each.executable}
        if len(linked) != 1:
            name = self._program.target.name
            raise SizerError(
                f"Cargo linked {len(linked)} programs named {name}, and one is needed",
                "Build for a single --target, and choose a program that has an entry point.",
            )
        return Path(linked.pop())

    def first_error(self) -> str:
        diagnostics = (each.message for each in self._messages if each.message)
        error = next((found for found in diagnostics if found.level.startswith("error")), None)
        if error is None:
            return first_error_in("\n".join(self._text))
        if place := next((span for span in error.spans if span.is_primary), None):
            return brief(f"{place.file_name}:{place.line_start}: {error.message}")
        # A failed link has no place. Its notes hold the whole command line, and then the reason.
        said = (line for note in error.children for line in note.message.splitlines())
        reasons = (line for line in said if _LINKER_REASON.search(line) and '" "' not in line)
        return brief(next(reasons, error.message))

    def _own_artifacts(self) -> list[_Message]:
        package, target = self._program.package, self._program.target
        return [
            each
            for each in self._messages
            if each.reason == "compiler-artifact"
            and each.package_id == package.id
            and each.target
            and (each.target.name, each.target.kind) == (target.name, target.kind)
        ]


def check_extra(arguments: Sequence[str]) -> None:
    """Refuse arguments for Cargo that would undo what sizer chooses."""
    for word in arguments:
        flag = word.partition("=")[0] if word.startswith("--") else word[:2]
        if flag and flag in (*_OWN_FLAGS, *_OWN_FLAGS.values()):
            raise SizerError(f"{flag} cannot come after --", "Give it to sizer, before the --.")
        if flag in _REFUSED_FLAGS:
            raise SizerError(f"{flag} cannot be passed to Cargo", _REFUSED_FLAGS[flag])


def with_passed_on(package: Package, features: Sequence[str]) -> dict[str, str]:
    """These features and those that they pass to dependencies, each with its CRATE/FEATURE."""
    crates = {dependency.key: dependency.name for dependency in package.dependencies}
    passed_on = sorted(entry for entry in enabled(package.features, features) if "/" in entry)
    found = {}
    for entry in (*features, *passed_on):
        key, _, feature = entry.rpartition("/")
        found[entry] = f"{crates.get(key.removesuffix('?'), package.name)}/{feature}"
    return found
