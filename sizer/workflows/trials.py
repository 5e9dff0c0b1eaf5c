"""Build a project again with each setting that it lacks, and then with the best together."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sizer.analysis.matching import match
from sizer.analysis.savings import Tried, advise_after, edits_to_try, stack_of
from sizer.budget import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.results import Advice
from sizer.model.savings import Effect, Trial
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot, Space
from sizer.model.text import listed
from sizer.projects.cargo.config import read_cargo_build
from sizer.projects.cargo.workspace import cargo_folders, first_error_in
from sizer.projects.trial_settings import (
    DEFAULT_FEATURE,
    CargoSettings,
    ProjectEdit,
    TrialSetting,
    setting_for,
)
from sizer.vcs.worktree import tree_copy
from sizer.workflows.building import Builds
from sizer.workflows.building.isolation import named_paths
from sizer.workflows.building.sandbox import EditedImage
from sizer.workflows.building.shell import BuildFailed


@dataclass(frozen=True)
class _Result:
    settings: Sequence[TrialSetting]
    tried: Tried
    patch: bytes = b""

    @property
    def helps(self) -> bool:
        return self.tried.saved > 0 and self.tried.trial.effect is not Effect.REMOVES


def try_settings(
    builds: Builds, image: ImageBudget, space: Space, need: int | None
) -> tuple[Advice, bytes]:
    """The advice, and the patch of the best build. A setting that does not build is reported."""
    if not (image.build and image.elf):
        key = "elf" if image.build else "build"
        raise SizerError(f"--try must build and measure {image.name}", f"Set {key} {image.where}.")
    trials = _Trials(builds, image, space)
    best = trials.search(need)
    snapshot = (best and best.tried.snapshot) or trials.baseline
    stack = stack_of(snapshot, space, image.stack, image.groups)
    tried = [result.tried for result in trials.results]
    advice = advise_after(trials.baseline, tried, best.tried if best else None, space, need, stack)
    notes = [*trials.notes, *advice.notes]
    if tried and all(each.trial.bytes == 0 for each in tried) and space == "flash":
        notes.append("No setting changed the size. The build may not read their files.")
    return replace(advice, notes=tuple(notes)), best.patch if best else b""


class _Trials:
    """Each trial builds a copy of the working tree with exactly the edits of its patch."""

    def __init__(self, builds: Builds, image: ImageBudget, space: Space) -> None:
        self._builds, self._image, self._space = builds, image, space
        found = cargo_folders(image.build or "", image.folder, image.main_output, os.environ)
        self._cargo = found[0] if found else None
        self._root = image.folder.resolve()
        if builds.checkout:
            self._root = builds.checkout.root
        elif self._cargo and self._root.is_relative_to(self._cargo.workspace):
            self._root = self._cargo.workspace
        started = time.monotonic()
        built = builds.variant(EditedImage.of(image, image.build or "", {}), {}, "as it is")
        self._seconds = [time.monotonic() - started]
        self.baseline, self.notes = built.snapshot, list(built.notes)
        self.results: list[_Result] = []

    def search(self, need: int | None) -> _Result | None:
        """The first build that saves what is needed, or else the smallest."""
        settings = sorted(self._settings(), key=_turn)
        best: dict[str, _Result] = {}  # for each key
        for number, setting in enumerate(settings, 1):
            result = self._attempt([setting], self._progress(number, len(settings)))
            rival = best.get(setting.key)
            if not result.helps or (rival and rival.tried.saved >= result.tried.saved):
                continue
            best[setting.key] = result
            if need and result.tried.saved < need <= sum(n.tried.saved for n in best.values()):
                result = self._together(list(best.values()))
            if need and result.tried.saved >= need:
                if rest := settings[number:]:
                    names = listed(each.name for each in rest)
                    self.notes.append(f"{exact(need)} is reached, which leaves {names} untried.")
                return result
        if len(best) > 1:
            self._together(list(best.values()))
        helping = (result for result in self.results if result.helps)
        return max(helping, key=lambda result: result.tried.saved, default=None)

    def _settings(self) -> Iterator[TrialSetting]:
        image, cargo = self._image, None
        if self._cargo:
            cargo = CargoSettings(read_cargo_build(image), self._cargo, self._root)
            with tree_copy(self._root, self._builds.checkout, [image.main_output]) as copy:
                cargo.ask_for_dependencies(copy)
            self.notes += cargo.not_tried()
            yield from cargo.lacking()
            spans = self.baseline.spans[self.baseline.basis]
            yield from cargo.default_features({span.crate for span in spans})
        named = named_paths(image.build or "", image.folder, os.environ)
        folders = [*filter(Path.is_dir, named), image.folder]
        for edit in edits_to_try(self.baseline, self._space):
            if edit.options[0].kind == "log-feature":
                setting = cargo.log_feature(edit) if cargo else None
            else:
                setting = setting_for(edit, image, folders)
            if setting:
                yield setting
            else:
                self.notes.append(
                    f"{edit.options[0].words[0]} is not tried: no file of the build is known to "
                    "take it. `sizer features --variant NAME=TEXT` prices any option."
                )

    def _progress(self, number: int, count: int) -> str:
        """The first build compiles what the others reuse, so it counts only while it is alone."""
        seconds = self._seconds[1:] or self._seconds
        left = round(sum(seconds) / len(seconds) * (count - number + 1))
        return f"{number}/{count}, about {f'{left // 60} min' if left >= 120 else f'{left} s'} left"

    def _together(self, parts: Sequence[_Result]) -> _Result:
        settings = [part.settings[0] for part in parts]
        earlier = (result for result in self.results if result.settings == settings)
        return next(earlier, None) or self._attempt(settings, "together")

    def _attempt(self, settings: Sequence[TrialSetting], progress: str) -> _Result:
        trial = Trial(
            setting=" + ".join(each.name for each in settings),
            bytes=None,
            effect=max((each.effect for each in settings), key=lambda effect: effect.rank),
            how=". ".join(each.how for each in settings),
            cost=". ".join(dict.fromkeys(each.cost for each in settings if each.cost)),
        )
        edit, started = ProjectEdit(self._root, self._image), time.monotonic()
        variables = {name: value for each in settings for name, value in each.variables.items()}
        try:
            for setting in settings:
                setting.write(edit)
            image = EditedImage.of(self._image, edit.command, edit.texts)
            built = self._builds.variant(image, variables, f"{trial.setting}; {progress}").snapshot
        except SizerError as error:
            output = error.output if self._cargo and isinstance(error, BuildFailed) else ""
            printed = first_error_in(output)
            result = _Result(settings, Tried(replace(trial, error=printed or error.message)))
        else:
            trial = replace(
                trial, bytes=self.baseline.total(self._space) - built.total(self._space)
            )
            if len(settings) == 1 and settings[0].key.startswith(DEFAULT_FEATURE):
                trial = _judged_by_its_code(trial, self.baseline, built)
            result = _Result(settings, Tried(trial, built), edit.patch())
        self._seconds.append(time.monotonic() - started)
        self.results.append(result)
        return result


def _turn(setting: TrialSetting) -> tuple[bool, int]:
    """The mildest first. Default features come last, since few turn out to be unused."""
    return setting.key.startswith(DEFAULT_FEATURE), setting.effect.rank


def _judged_by_its_code(trial: Trial, baseline: Snapshot, built: Snapshot) -> Trial:
    """A program can compile without a feature that it needs, such as one that saves the FPU's
    registers. So the feature is unused only if all that stays is the same, and no root goes.
    """
    matching = match(baseline, built)
    roots = {root.item for root in baseline.graph.roots}
    changed = [
        *(old for (old, _), status in matching.statuses.items() if status.resized or status.edited),
        *roots.intersection(matching.gone),
    ]
    names = [baseline.items[item].name for item in changed]
    names += (built.items[item].name for item in matching.new)
    if not names:
        return trial
    cost = f"It compiles, but {listed(names)} would change. See what the feature does there"
    return replace(trial, effect=Effect.REMOVES, cost=cost)
