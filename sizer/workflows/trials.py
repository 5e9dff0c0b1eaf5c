"""Build a Cargo project again with each setting that it lacks, and then with the best together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sizer.analysis.savings import Tried, advise_after
from sizer.budget import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.savings import Advice, Trial
from sizer.model.snapshot import Space
from sizer.projects.cargo.config import CargoBuild, read_cargo_build
from sizer.workflows.building import Builds

_FIRST_WITH_IMMEDIATE_ABORT = (1, 92)  # before, it was a feature of the standard library
_SILENT_PANIC = "A panic stops the program without a word"
# A profile's key, the value to try, the values that make that pointless, and the cost.
_PROFILE = (
    ("lto", '"fat"', ("fat", "true"), "Longer builds"),
    ("codegen-units", "1", ("1",), "Longer builds"),
    ("opt-level", '"s"', ("s",), "Code may be slower than at opt-level 3"),
    ("opt-level", '"z"', ("z",), "Slower code, as little is inlined. Check your timing"),
    (
        "panic",
        '"abort"',
        ("abort", "immediate-abort"),
        "A panic cannot be caught, and drops nothing",
    ),
    ("debug-assertions", "false", ("false",), "debug_assert! checks nothing"),
    ("overflow-checks", "false", ("false",), "Arithmetic wraps around without a panic"),
)
_DEFMT_LEVELS = ("off", "error", "warn", "info", "debug", "trace")
_UNSTABLE = (
    ("location-detail", "A panic no longer tells its file and line"),
    ("fmt-debug", "{:?} prints nothing, also in the message of a panic"),
)


@dataclass(frozen=True, kw_only=True)
class TrialSetting:
    name: str  # such as 'opt-level = "z"'
    key: str  # of settings with the same key, only one can be in use
    place: str  # where the user writes it
    cost: str
    variables: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()  # for rustc
    library_features: tuple[str, ...] = ()
    builds_library: bool = False


def lacking(build: CargoBuild) -> list[TrialSetting]:
    """Those that cost least come first."""
    return [*_of_profile(build), *_of_defmt(build), *_unstable(build)]


def not_tried(build: CargoBuild) -> Iterator[str]:
    if not build.unstable_options:
        yield (
            "Location detail, fmt-debug, immediate abort and the standard library's size "
            "features are not tried: they need a nightly toolchain."
        )
        return
    if "RUSTFLAGS=" in build.command:
        yield "No flag for rustc is tried: the build command sets RUSTFLAGS, which would hide it."
    if not _can_build_library(build):
        yield (
            "Immediate abort and the standard library's size features are not tried: they need "
            "-Zbuild-std, with the rust-src component and a --target."
        )


def variables_for(build: CargoBuild, settings: Sequence[TrialSetting]) -> dict[str, str]:
    """The environment in which the user's command builds with these settings."""
    variables = {name: value for each in settings for name, value in each.variables.items()}
    if flags := [flag for each in settings for flag in each.flags]:
        variables |= build.with_flags(flags)
    if features := [feature for each in settings for feature in each.library_features]:
        present = build.unstable_list("build-std-features") or []
        variables["CARGO_UNSTABLE_BUILD_STD_FEATURES"] = ",".join((*present, *features))
    if any(each.builds_library for each in settings):
        variables["CARGO_UNSTABLE_BUILD_STD"] = "core,alloc"
    return variables


def edit_for(settings: Sequence[TrialSetting]) -> str:
    """What the user writes to get these settings."""
    places: dict[str, list[str]] = {}
    for each in settings:
        places.setdefault(each.place, []).append(each.name)
    edits = [f"{', '.join(names)} {place}" for place, names in places.items()]
    if any(each.builds_library for each in settings):
        edits.append('build-std = ["core", "alloc"] under [unstable] in .cargo/config.toml')
    return f"Put {'; '.join(edits)}"


def _of_profile(build: CargoBuild) -> Iterator[TrialSetting]:
    for key, value, present, cost in _PROFILE:
        # A target without an operating system never unwinds.
        if build.values[key] not in present and not (key == "panic" and build.is_bare_metal):
            yield TrialSetting(
                name=f"{key} = {value}",
                key=key,
                place=f"under [profile.{build.profile}] in Cargo.toml",
                cost=cost,
                variables={build.profile_variable(key): value.strip('"')},
            )


def _of_defmt(build: CargoBuild) -> Iterator[TrialSetting]:
    if not build.defmt_filter:
        return
    present = _at_most(build.defmt_filter, "trace")  # the same filter, spelled as the others are
    for level in ("info", "warn"):
        if (stricter := _at_most(present, level)) != present:
            yield TrialSetting(
                name=f'DEFMT_LOG = "{stricter}"',
                key="DEFMT_LOG",
                place="under [env] in .cargo/config.toml",
                cost=f"Log lines below {level} are gone",
                variables={"DEFMT_LOG": stricter},
            )


def _at_most(defmt_filter: str, highest: str) -> str:
    """The filter with no level above `most`. A module that is named alone has all levels."""
    entries = []
    for entry in defmt_filter.split(","):
        module, _, level = entry.strip().rpartition("=")
        if level not in _DEFMT_LEVELS:
            module, level = module or level, "trace"
        level = min(level, highest, key=_DEFMT_LEVELS.index)
        entries.append(f"{module}={level}" if module else level)
    return ",".join(entries)


def _unstable(build: CargoBuild) -> Iterator[TrialSetting]:
    if not build.unstable_options:
        return
    can_add_flags = "RUSTFLAGS=" not in build.command
    if _can_build_library(build):
        yield from _library_feature(build, "optimize_for_size", "Slower sorting and formatting")
    for option, cost in _UNSTABLE if can_add_flags else ():
        if option in build.unstable_options and not build.has_flag(f"{option}=none"):
            flag = f"-Z{option}=none"
            yield TrialSetting(
                name=flag, key=option, place="in rustflags", cost=cost, flags=(flag,)
            )
    if not _can_build_library(build) or build.values["panic"] == "immediate-abort":
        return
    if build.version < _FIRST_WITH_IMMEDIATE_ABORT:
        yield from _library_feature(build, "panic_immediate_abort", _SILENT_PANIC)
    elif can_add_flags and not build.has_flag("immediate-abort"):
        flags = ("-Zunstable-options", "-Cpanic=immediate-abort")
        yield TrialSetting(
            name=" ".join(flags),
            key="immediate-abort",
            place="in rustflags",
            cost=_SILENT_PANIC,
            flags=flags,
            builds_library=build.unstable_list("build-std") is None,
        )


def _library_feature(build: CargoBuild, feature: str, cost: str) -> Iterator[TrialSetting]:
    # The command's own list would replace the one from the environment.
    is_fixed = "build-std-features" in build.command
    if not is_fixed and feature not in (build.unstable_list("build-std-features") or ()):
        yield TrialSetting(
            name=feature,
            key=feature,
            place="in build-std-features under [unstable] in .cargo/config.toml",
            cost=cost,
            library_features=(feature,),
            builds_library=build.unstable_list("build-std") is None,
        )


def _can_build_library(build: CargoBuild) -> bool:
    is_built = build.unstable_list("build-std") is not None
    return is_built or (build.is_bare_metal and build.has_library_source)


def try_settings(
    builds: Builds,
    image: ImageBudget,
    space: Space,
    need: int | None,
    progress: Callable[[str], None],
) -> Advice:
    """A setting that does not build is reported, and the others are still tried."""
    cargo = read_cargo_build(image)
    settings = lacking(cargo)
    progress(f"Settings to try: {', '.join(each.name for each in settings) or 'none'}.")
    baseline = builds.variant(image, {}, "as it is")
    total = baseline.snapshot.total(space)

    def attempt(name: str, chosen: Sequence[TrialSetting]) -> Tried:
        how, cost = edit_for(chosen), ". ".join(dict.fromkeys(each.cost for each in chosen))
        try:
            built = builds.variant(image, variables_for(cargo, chosen), name).snapshot
        except SizerError as error:
            return Tried(Trial(setting=name, bytes=None, how=how, cost=cost, error=error.message))
        return Tried(
            Trial(setting=name, bytes=total - built.total(space), how=how, cost=cost), built
        )

    tried = [attempt(setting.name, [setting]) for setting in settings]
    ranked = sorted(zip(tried, settings, strict=True), key=lambda pair: pair[0].saved)
    best = {setting.key: setting for each, setting in ranked if each.saved > 0}
    if len(best) > 1:
        together = [setting for setting in settings if setting in best.values()]
        tried.append(attempt(f"the best {len(best)} together", together))
    return advise_after(baseline.snapshot, tried, space, need, (*baseline.notes, *not_tried(cargo)))
