from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from sizer.cli import options as o
from sizer.model.errors import SizerError


def _named(metavar: str, description: str, *flags: str) -> object:
    return typer.Option(*flags, metavar=metavar, help=description)


ManifestOption = Annotated[
    Path | None, _named("FILE", "The Cargo.toml, or its folder.", "--manifest-path")
]
PackageOption = Annotated[str | None, _named("NAME", "The workspace member.", "--package", "-p")]
BinaryOption = Annotated[str | None, _named("NAME", "The binary to build.", "--bin")]
ExampleOption = Annotated[str | None, _named("NAME", "The example to build.", "--example")]
TargetOption = Annotated[
    str | None, _named("TRIPLE", "The target, if Cargo's settings name none.", "--target")
]
ProfileOption = Annotated[str, _named("NAME", "The Cargo profile.", "--profile")]
FeaturesOption = Annotated[
    list[str] | None,
    _named("A,B", "Features that are on in every build, such as the chip.", "--features", "-F"),
]
NoDefaultOption = Annotated[
    bool, typer.Option("--no-default-features", help="Start without the default features.")
]


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FEATURE",
            help="Features to price, such as wifi or engine/float. Default: all. "
            "What follows -- goes to cargo build.",
        ),
    ] = None,
    sets: Annotated[
        list[str] | None, _named("NAME=A,B", "Price these together. Repeatable.", "--set")
    ] = None,
    skip: Annotated[list[str] | None, _named("A,B", "Features not to price.", "--skip")] = None,
    always: FeaturesOption = None,
    no_default: NoDefaultOption = False,
    manifest_path: ManifestOption = None,
    package: PackageOption = None,
    binary: BinaryOption = None,
    example: ExampleOption = None,
    target: TargetOption = None,
    profile: ProfileOption = "release",
    release: Annotated[bool, typer.Option("--release", hidden=True)] = False,
    top: Annotated[
        int | None,
        typer.Option("--top", metavar="N", min=0, help="Crates to show per feature; 0 for all."),
    ] = None,
    output_format: Annotated[
        Literal["text", "json", "markdown", "csv"],
        typer.Option("--format", "-f", case_sensitive=False),
    ] = "text",
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
    chip: o.ChipOption = None,
    packer: o.PackerOption = None,
    page_size: o.PageSizeOption = None,
    no_dwarf: o.NoDwarfOption = False,
) -> None:
    """Build with and without each Cargo feature, and price it.

    Builds go to target/sizer, so your own stay as they are. If a feature does not build, the
    others are still shown, and the exit code is 2.

    \b
    Examples:
      sizer features
      sizer features wifi ble --features esp32c6 --chart features.png
      sizer features -p board --set net=wifi,tls -- --locked -Zbuild-std=core
    """
    from sizer.cli.output import Result, emit
    from sizer.image import normal_chip, normal_packer
    from sizer.integrations import cargo, cargo_features
    from sizer.integrations.cargo_build import Recipe, check_extra
    from sizer.integrations.cargo_features import Selection, Wish, feature_list, parse_set
    from sizer.integrations.cargo_prices import Pricer
    from sizer.render.features import prices_document, prices_records, with_top_crates

    # Whatever can be refused is refused now, since the builds may take many minutes.
    names, toolchain, extra = _divide(words or ())
    check_extra(extra)
    if release and profile != "release":
        raise SizerError("--release and --profile disagree", "Give one of them.")
    if chart:
        from sizer.render.charts import require_chart_path

        require_chart_path(chart)
    packing = o.packing_of(chip and normal_chip(chip), packer and normal_packer(packer), page_size)
    wish = Wish(feature_list(names), tuple(map(parse_set, sets or ())), feature_list(skip or ()))
    manifest = cargo.find_manifest(manifest_path)
    programs = cargo.find_programs(manifest, package, binary, example, toolchain)
    program = cargo.only_program(programs, manifest)
    asked = Selection(not no_default, feature_list(always or ()))
    baseline = cargo_features.baseline_of(program, asked)
    toggles = cargo_features.plan(program, baseline, wish)
    if target and target.endswith(".json"):
        target = str(Path(target).absolute())  # Cargo may run in another folder

    pricer = Pricer(Recipe(program, profile, target, toolchain, extra), packing, not no_dwarf)
    prices = pricer.prices(baseline, toggles, _progress)
    result = Result(
        lambda: with_top_crates(prices, top or 0),
        lambda: prices_document(prices, top),
        lambda: prices_records(prices, top),
        notes=prices.notes,
    )
    emit(result, o.Format(output_format), output)
    if chart:
        from sizer.render.charts import save_features_chart

        save_features_chart(prices, chart)
    if failed := [price for price in prices.features if price.error]:
        raise SizerError(
            f"{', '.join(price.name for price in failed)} of {program.package.name} could not be "
            "priced, for the reason that the result gives",
            "Leave out with --skip what cannot be built alone, or join it to others with --set.",
        )


def _divide(words: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Features, a +toolchain and Cargo's arguments. The parser has dropped the "--" before them."""
    first = next((n for n, word in enumerate(words) if word.startswith(("-", "+"))), len(words))
    rest = first + (first < len(words) and words[first].startswith("+"))
    return tuple(words[:first]), tuple(words[first:rest]), tuple(words[rest:])


@contextmanager
def _progress(message: str) -> Iterator[None]:
    from sizer.cli.output import say, working

    say(message)
    with working("Cargo is working"):
        yield
