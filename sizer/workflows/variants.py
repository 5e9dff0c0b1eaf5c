"""Price any build option, by running an image's build with it in $SIZER_VARIANT."""

import shlex
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sizer.analysis.prices import baseline_of, dearest_first, priced
from sizer.analysis.report import notes_of
from sizer.budget import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.features import Price, Prices
from sizer.workflows.building import BuildFailed, Builds

VARIABLE = "SIZER_VARIANT"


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
    prices = []
    for step, (name, text) in enumerate(variants.items(), 2):
        price = Price(name=name, command=f"{VARIABLE}={shlex.quote(text)}; {image.build}")
        try:
            built = builds.variant(image, {VARIABLE: text}, label=f"{name} [{step}/{steps}]")
        except BuildFailed as error:
            prices.append(replace(price, error=error.message))
        else:
            prices.append(priced(price, without, built.snapshot))
    notes = [*notes_of(baseline.snapshot), *baseline.notes]
    if all(price.unchanged for price in prices) and VARIABLE not in (image.build or ""):
        notes.append(f"No variant changed anything. Pass ${VARIABLE} on in build {image.where}.")
    return Prices(
        baseline=baseline_of(image.name, baseline.snapshot, image.build or ""),
        features=dearest_first(prices),
        notes=tuple(notes),
    )
