"""`sizer features`: the price of each Cargo feature."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sizer.api.answer import Answer
from sizer.api.builds import Input
from sizer.api.project import Project
from sizer.image import normal_chip, normal_packer
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.results import Prices
from sizer.projects.cargo import features as cargo_features
from sizer.projects.cargo import workspace
from sizer.projects.cargo.features import (
    CargoCommand,
    PriceRequest,
    check_extra,
    feature_list,
    parse_set,
)
from sizer.projects.cargo.images import CargoOptions
from sizer.render.charts import save_chart
from sizer.render.views.features import prices_document, prices_records, with_top_crates
from sizer.workflows.features import Progress, parse_variants, price_features, price_variants
from sizer.workflows.project import require_build


def answer_features(
    words: Sequence[str],
    *,
    sets: Sequence[str],
    skip: Sequence[str],
    manifest_path: Path | None,
    choice: CargoOptions,
    packing: ImageOptions,
    dwarf: bool,
    top: int | None,
    progress: Progress,
) -> Answer[Prices]:
    """`words` are features, then perhaps a +toolchain, then arguments for Cargo."""
    # Whatever can be refused is refused now, since the builds may take many minutes.
    names, toolchain, extra = _divide(words)
    check_extra(extra)
    chip, packer = packing.chip, packing.packer
    packing = replace(
        packing, chip=chip and normal_chip(chip), packer=packer and normal_packer(packer)
    )
    request = PriceRequest(feature_list(names), tuple(map(parse_set, sets)), feature_list(skip))
    manifest = workspace.find_manifest(manifest_path)
    programs = workspace.find_programs(
        manifest, choice.package, choice.binary, choice.example, toolchain
    )
    program = workspace.only_program(programs, manifest)
    baseline = cargo_features.baseline_of(program, choice.features)
    toggles = cargo_features.plan(program, baseline, request)
    target = choice.triple
    if target and target.endswith(".json"):
        target = str(Path(target).absolute())  # Cargo may run in another folder

    cargo = CargoCommand(program, choice.profile, target, toolchain, extra)
    prices = price_features(cargo, baseline, toggles, packing, dwarf, progress)
    return _answer(
        prices,
        top,
        "Leave out with --skip what cannot be built alone, or join it to others with --set.",
    )


def answer_variants(
    project: Project, variants: Sequence[str], options: Input, top: int | None
) -> Answer[Prices]:
    settings = parse_variants(variants)
    with project.opened(options) as (builds, image):
        prices = price_variants(builds, require_build(image), settings, options.dwarf)
    return _answer(prices, top, "Make each variant build, or leave it out.")


def _answer(prices: Prices, top: int | None, fix: str) -> Answer[Prices]:
    failed = ", ".join(price.name for price in prices.features if price.error)
    failure = SizerError(
        f"{failed} of {prices.baseline.package} could not be priced, "
        "for the reason that the result gives",
        fix,
    )
    return Answer(
        data=with_top_crates(prices, top or 0),
        document=lambda: prices_document(prices, top),
        records=lambda: prices_records(prices, top),
        chart=lambda path: save_chart(prices, path),
        notes=prices.notes,
        errors=[str(failure)] if failed else [],
    )


def _divide(words: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Features, a +toolchain and Cargo's arguments. The parser has dropped the "--" before them."""
    first = next((n for n, word in enumerate(words) if word.startswith(("-", "+"))), len(words))
    rest = first + (first < len(words) and words[first].startswith("+"))
    return tuple(words[:first]), tuple(words[first:rest]), tuple(words[rest:])
