from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import typer

from sizer.api.arguments import SizerError, packing_of
from sizer.api.builds import Input
from sizer.api.cargo import NO_CHOICE, choice_of
from sizer.api.features import answer_features, answer_variants
from sizer.cli import cargo_options as cargo
from sizer.cli import options as o
from sizer.cli import project
from sizer.cli.output import emit, say, working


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
        list[str] | None,
        typer.Option("--set", metavar="NAME=A,B", help="Price these together. Repeatable."),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option("--skip", metavar="A,B", help="Features not to price.")
    ] = None,
    variants: Annotated[
        list[str] | None,
        typer.Option(
            "--variant",
            metavar="NAME=TEXT",
            help="Price any build option: the image's build runs with TEXT in "
            "$SIZER_VARIANT. Repeatable.",
        ),
    ] = None,
    budget: project.BudgetOption = None,
    image_name: project.ImageOption = None,
    always: cargo.FeaturesOption = None,
    no_default: cargo.NoDefaultOption = False,
    manifest_path: cargo.ManifestOption = None,
    package: cargo.PackageOption = None,
    binary: cargo.BinaryOption = None,
    example: cargo.ExampleOption = None,
    target: cargo.TargetOption = None,
    profile: cargo.ProfileOption = "release",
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
    """Build with and without each Cargo feature or build option, and price it.

    Builds go to target/sizer, so your own stay as they are. If a feature does not build, the
    others are still shown, and the exit code is 2.

    \b
    Examples:
      sizer features
      sizer features --image app --variant tls=-DWITH_TLS=ON
      sizer features wifi ble --features esp32c6 --chart features.png
      sizer features -p board --set net=wifi,tls -- --locked -Zbuild-std=core
    """
    if release and profile != "release":
        raise SizerError("--release and --profile disagree", "Give one of them.")
    choice = choice_of(package, binary, example, target, profile, always, no_default)
    packing = packing_of(chip, packer, page_size)
    if variants:
        if words or sets or skip or manifest_path or choice != NO_CHOICE:
            raise SizerError(
                "--variant runs the budget's build, so Cargo's options do not apply",
                "Put them into build, or into the variant's TEXT.",
            )
        options = Input(project.WORKING_TREE, packing, dwarf=not no_dwarf)
        answer = answer_variants(project.project_of(budget, image_name), variants, options, top)
        emit(answer, o.Format(output_format), output, chart)
    if budget or image_name:
        raise SizerError(
            "--image and --budget need a --variant to price", "Add --variant NAME=TEXT."
        )
    answer = answer_features(
        words or (),
        sets=sets or (),
        skip=skip or (),
        manifest_path=manifest_path,
        choice=choice,
        packing=packing,
        dwarf=not no_dwarf,
        top=top,
        progress=_progress,
    )
    emit(answer, o.Format(output_format), output, chart)


@contextmanager
def _progress(message: str) -> Iterator[None]:
    say(message)
    with working("Cargo is working"):
        yield
