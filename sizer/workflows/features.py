"""Build the baseline and each toggle, and compare them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from msgspec.structs import replace

from sizer.analysis.prices import baseline_of, dearest_first, priced
from sizer.analysis.report import notes_of
from sizer.model.errors import SizerError
from sizer.model.features import Price, Prices
from sizer.model.image import ImageOptions
from sizer.model.snapshot import Snapshot
from sizer.projects.cargo.build import Built, Recipe, build, turn_to_build
from sizer.projects.cargo.features import DEFAULT, Selection, Toggle
from sizer.projects.cargo.unified import on_anyway
from sizer.store.loading import Input, load

Progress = Callable[[str], AbstractContextManager[None]]


@dataclass(frozen=True)
class Pricer:
    recipe: Recipe
    packing: ImageOptions
    dwarf: bool = True

    def prices(self, baseline: Selection, toggles: Sequence[Toggle], progress: Progress) -> Prices:
        """A toggle that fails gets a price with an error. A baseline that fails raises."""

        def say(message: str) -> None:
            with progress(message):
                pass

        with turn_to_build(self.recipe, say):
            return self._prices(baseline, toggles, progress)

    def _prices(self, baseline: Selection, toggles: Sequence[Toggle], progress: Progress) -> Prices:
        steps = len(toggles) + 1
        with progress(f"[1/{steps}] Building the baseline: {self.recipe.command(baseline)}"):
            built = self._build_baseline(baseline)
            snapshot = self._measure(built)
        prices = []
        for step, toggle in enumerate(toggles, 2):
            way = "without" if toggle.off else "with"
            with progress(f"[{step}/{steps}] Building {way} {toggle.name}"):
                prices.append(self._price(toggle, built, snapshot))
        return Prices(
            baseline=baseline_of(
                self.recipe.program.package.name, snapshot, self.recipe.command(baseline)
            ),
            features=dearest_first(prices),
            notes=(*notes_of(snapshot), *self._advice(snapshot)),
        )

    def _build_baseline(self, baseline: Selection) -> Built:
        try:
            return build(self.recipe, baseline)
        except SizerError as error:
            raise SizerError(
                f"the baseline of {self.recipe.program.package.manifest_path} does not build: "
                f"{error.message}",
                error.fix
                or f"Make `{self.recipe.command(baseline)}` work. If it needs a feature, such as "
                "the chip's, give that with --features.",
            ) from None

    def _measure(self, built: Built) -> Snapshot:
        snapshot = load(Input(built.elf, self.packing, dwarf=self.dwarf))
        return replace(snapshot, features=tuple(f for f in built.features if f != DEFAULT))

    def _price(self, toggle: Toggle, baseline: Built, snapshot: Snapshot) -> Price:
        price = Price(
            name=toggle.name,
            features=toggle.switched,
            in_baseline=toggle.off,
            command=self.recipe.command(toggle.selection),
        )
        try:
            built = build(self.recipe, toggle.selection)
            stuck = on_anyway(
                self.recipe.program, toggle.switched, built if toggle.off else baseline
            )
            other = self._measure(built)
            without, having = (other, snapshot) if toggle.off else (snapshot, other)
            found = priced(price, without, having)
        except SizerError as error:
            return replace(price, error=error.message)
        if not stuck:
            return found
        reason = (
            f"{', '.join(stuck)} stays on: a manifest turns it on for the baseline too, and Cargo "
            "has no flag to turn it off"
        )
        if set(toggle.switched) <= set(stuck) or without.flash == having.flash:
            return replace(price, error=reason)
        return replace(found, on_anyway=tuple(stuck))

    def _advice(self, snapshot: Snapshot) -> tuple[str, ...]:
        if not snapshot.is_stripped:
            return ()
        setting = f"profile.{self.recipe.profile}.strip=false"
        return (f"To see crates, keep the symbols: add `-- --config {setting}`.",)
