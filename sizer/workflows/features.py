"""Price each Cargo feature, or any build option that $SIZER_VARIANT passes on, by building it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sizer.analysis.prices import baseline_of, largest_first, priced
from sizer.analysis.report import notes_of
from sizer.analysis.settings import who_asks
from sizer.budget import Budget, ImageBudget
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.results import Price, Prices
from sizer.model.settings import ON, Setting, SettingGroup
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot
from sizer.processes import command_line, with_variable
from sizer.projects.cargo.features import (
    DEFAULT,
    CargoCommand,
    CargoOutput,
    FeatureFlags,
    Toggle,
    with_passed_on,
)
from sizer.projects.cargo.workspace import CargoProgram
from sizer.workflows.building import BuildFailed, Builds, open_builds
from sizer.workflows.project import BUDGET_FILE

# Any date would do. It is fixed so that Cargo can reuse the last run's work.
_EPOCH = "1704067200"

Progress = Callable[[str], AbstractContextManager[None]]

VARIABLE = "SIZER_VARIANT"


def price_features(
    cargo: CargoCommand,
    baseline: FeatureFlags,
    toggles: Sequence[Toggle],
    packing: ImageOptions,
    dwarf: bool,
    progress: Progress,
) -> Prices:
    """A toggle that fails gets a price with an error. A baseline that fails raises."""

    def say(message: str) -> None:
        with progress(message):
            pass

    program, steps = cargo.program, len(toggles) + 1
    budget = Budget(program.folder / BUDGET_FILE, {})
    with open_builds(budget, progress=say, variables=_variables(program)) as builds:
        pricer = _FeaturePricer(builds, cargo, packing, dwarf)
        with progress(f"[1/{steps}] Building the baseline: {cargo.command(baseline)}"):
            built = pricer.build_baseline(baseline)
        prices = []
        for step, toggle in enumerate(toggles, 2):
            way = "without" if toggle.off else "with"
            with progress(f"[{step}/{steps}] Building {way} {toggle.name}"):
                prices.append(pricer.price(toggle, built))
    notes = [*notes_of(built), *pricer.notes]
    if built.is_stripped:
        setting = f"profile.{cargo.profile}.strip=false"
        notes.append(f"To see crates, keep the symbols: add `-- --config {setting}`.")
    return Prices(
        baseline=baseline_of(program.package.name, built, cargo.command(baseline)),
        features=largest_first(prices),
        notes=tuple(notes),
    )


def _overflow_notes(which: str, snapshot: Snapshot) -> list[str]:
    return [
        f"The build {which} does not link: {region} overflows by {exact(size)}."
        for region, size in snapshot.overruns.items()
    ]


def _variables(program: CargoProgram) -> dict[str, str]:
    defaults = {"SOURCE_DATE_EPOCH": _EPOCH}
    if any(dependency.name.startswith("esp-idf-") for dependency in program.package.dependencies):
        # esp-idf-sys would look for sdkconfig.defaults in the folder above the target folder.
        defaults["CARGO_WORKSPACE_DIR"] = program.workspace.workspace_root
    unset = {name: value for name, value in defaults.items() if not os.environ.get(name)}
    return unset | {"CARGO_TERM_COLOR": "never"}


@dataclass(frozen=True)
class _FeaturePricer:
    builds: Builds
    cargo: CargoCommand
    packing: ImageOptions
    dwarf: bool
    notes: list[str] = field(default_factory=list)

    @property
    def _target_dir(self) -> Path:
        # In the usual folder, the last build would be left for the user to flash or check unawares.
        return Path(self.cargo.program.workspace.target_directory, "sizer")

    def build_baseline(self, baseline: FeatureFlags) -> Snapshot:
        try:
            return self._build(baseline)
        except SizerError as error:
            raise SizerError(
                f"the baseline of {self.cargo.program.package.manifest_path} does not build: "
                f"{error.message}",
                error.fix
                or f"Make `{self.cargo.command(baseline)}` work. If it needs a feature, such as "
                "the chip's, give that with --features.",
            ) from None

    def price(self, toggle: Toggle, baseline: Snapshot) -> Price:
        price = Price(
            name=toggle.name,
            features=toggle.switched,
            in_baseline=toggle.off,
            command=self.cargo.command(toggle.selection),
        )
        try:
            built = self._build(toggle.selection)
            way = "without" if toggle.off else "with"
            self.notes.extend(_overflow_notes(f"{way} {toggle.name}", built))
            without, having = (built, baseline) if toggle.off else (baseline, built)
            stuck = self._on_anyway(toggle, without, having)
            found = priced(price, without, having)
        except SizerError as error:
            return replace(price, error=error.message)
        if not stuck:
            return found
        asking = who_asks(_crates(without), next(iter(stuck.values())))
        reason = (
            f"{', '.join(stuck)} stays on: {asking} turns it on for the baseline too, and Cargo "
            "has no flag to turn it off"
        )
        if set(toggle.switched) <= set(stuck) or without.flash == having.flash:
            return replace(price, error=reason)
        return replace(found, on_anyway=tuple(stuck))

    def _build(self, flags: FeatureFlags) -> Snapshot:
        program, packing = self.cargo.program, self.packing
        own = ("--message-format=json", "--target-dir", str(self._target_dir))
        image = ImageBudget(
            name=program.target.name,
            file=program.folder / BUDGET_FILE,
            elf=self._target_dir / program.target.name,  # Cargo tells the folder inside
            build=command_line(["cargo", *self.cargo.arguments(flags), *own]),
            chip=packing.chip,
            packer=packing.packer,
            page_size=packing.page_size,
        )
        self._target_dir.mkdir(parents=True, exist_ok=True)
        try:
            snapshot, _ = self.builds.reported(image, lambda text: CargoOutput(program, text).elf())
        except BuildFailed as failure:
            reason = CargoOutput(program, failure.output).first_error()
            raise SizerError(reason or failure.message) from None
        prefix = f"{program.package.name}/"
        on = (name for name, each in _crates(snapshot).items() if each.value == ON)
        names = (name.removeprefix(prefix) for name in on if name.startswith(prefix))
        features = tuple(sorted(name for name in names if name != DEFAULT))
        return replace(snapshot if self.dwarf else snapshot.without_dwarf(), features=features)

    def _on_anyway(self, toggle: Toggle, without: Snapshot, having: Snapshot) -> dict[str, str]:
        """The features that `without` has after all, each with its name in the settings.

        Cargo unifies features over a build, so a manifest can keep one on whatever the command
        says. Of a crate in several versions, only the sizes tell whether it is on for this one.
        """
        crates, found = _crates(without), {}
        for entry, name in with_passed_on(self.cargo.program.package, toggle.switched).items():
            if name in crates and crates[name].value == ON:
                has_one_version = "," not in (crates[name.partition("/")[0]].value or "")
                if has_one_version or without.flash == having.flash:
                    found[entry] = name
        return found


def _crates(snapshot: Snapshot) -> dict[str, Setting]:
    if SettingGroup.CRATES not in snapshot.settings.groups:
        raise SizerError(f"Cargo's record of the features of {snapshot.name} cannot be read")
    return snapshot.settings.groups[SettingGroup.CRATES]


def parse_variants(texts: Sequence[str]) -> dict[str, str]:
    variants: dict[str, str] = {}
    for text in texts:
        name, has_text, setting = text.partition("=")
        if not (has_text and name.strip()) or name.startswith("-"):
            raise SizerError(
                f'--variant "{text}" is not NAME=TEXT', "Write it as in --variant tls=-DTLS=1."
            )
        if variants.setdefault(name.strip(), setting) != setting:
            raise SizerError(f'two variants are named "{name}"', "Rename one of them.")
    return variants


def price_variants(
    builds: Builds, image: ImageBudget, variants: Mapping[str, str], dwarf: bool
) -> Prices:
    """A variant that fails gets a price with an error. A baseline that fails raises."""
    steps = len(variants) + 1
    baseline = builds.variant(image, {VARIABLE: ""}, label=f"the baseline [1/{steps}]")
    without = baseline.snapshot if dwarf else baseline.snapshot.without_dwarf()
    prices, notes = [], [*notes_of(baseline.snapshot), *baseline.notes]
    for step, (name, text) in enumerate(variants.items(), 2):
        price = Price(name=name, command=with_variable(VARIABLE, text, image.build or ""))
        try:
            built = builds.variant(image, {VARIABLE: text}, label=f"{name} [{step}/{steps}]")
        except BuildFailed as error:
            prices.append(replace(price, error=error.message))
        else:
            prices.append(priced(price, without, built.snapshot))
            notes += _overflow_notes(f"with {name}", built.snapshot)
    if all(price.unchanged for price in prices) and VARIABLE not in (image.build or ""):
        notes.append(f"No variant changed anything. Pass ${VARIABLE} on in build {image.where}.")
    return Prices(
        baseline=baseline_of(image.name, baseline.snapshot, image.build or ""),
        features=largest_first(prices),
        notes=tuple(notes),
    )
