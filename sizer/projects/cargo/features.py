"""Work out which features each build needs, so that one thing differs from the baseline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sizer.model.errors import SizerError
from sizer.projects.cargo.metadata import Package, Program, unknown

DEFAULT = "default"

FeatureTable = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Selection:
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
    selection: Selection
    switched: tuple[str, ...]
    off: bool


@dataclass(frozen=True)
class Wish:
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


def baseline_of(program: Program, asked: Selection) -> Selection:
    """What was asked for, and what the program cannot be built without."""
    named = [_known(program, name) for name in asked.named]
    on = enabled(program.package.features, Selection(asked.default, tuple(named)).roots)
    needed = (name for name in program.target.required_features if name not in on)
    return Selection(asked.default, (*named, *needed))


def plan(program: Program, baseline: Selection, wish: Wish) -> list[Toggle]:
    table = program.package.features
    fixed = enabled(table, (*baseline.named, *program.target.required_features))
    skipped = {_known(program, name) for name in wish.skip}
    wanted = [(name, (name,)) for name in wish.names] + list(wish.sets)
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


def _toggle(table: FeatureTable, baseline: Selection, name: str, features: list[str]) -> Toggle:
    before = enabled(table, baseline.roots)
    added = [feature for feature in features if feature not in before]
    if added:
        selection = Selection(baseline.default, (*baseline.named, *added))
    else:
        kept = (*baseline.named, *_defaults_without(table, set(features)))
        selection = Selection(False, tuple(dict.fromkeys(kept)))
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


def _offered(program: Program) -> list[str]:
    """A board's package often has no features of its own, and those of its libraries matter."""
    own = [name for name in program.package.features if name != DEFAULT]
    return own or [
        f"{key}/{name}"
        for key, member in _dependencies(program).items()
        if member
        for name in member.features
        if name != DEFAULT
    ]


def _dependencies(program: Program) -> dict[str, Package | None]:
    """By the manifest's name for each. Only members of the workspace are known in full."""
    members = {member.name: member for member in program.workspace.packages}
    return {
        dependency.key: members.get(dependency.name) if dependency.path else None
        for dependency in program.package.dependencies
        if dependency.kind is None or (dependency.kind == "dev" and program.is_example)
    }


def _known(program: Program, name: str) -> str:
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
