"""Build a Cargo project again with each setting that it lacks, and then with the best together."""

from collections.abc import Callable, Sequence

from sizer.analysis.savings import Tried, advise_after
from sizer.budget import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.savings import Advice, Trial
from sizer.model.snapshot import Space
from sizer.workflows.building import Builds
from sizer.workflows.trials.cargo_build import read_cargo_build
from sizer.workflows.trials.settings import Setting, edit_for, lacking, not_tried, variables_for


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

    def attempt(name: str, chosen: Sequence[Setting]) -> Tried:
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
