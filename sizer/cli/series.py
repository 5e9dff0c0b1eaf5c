"""The commands that compare a series of builds: of features, or of commits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sizer import api
from sizer.api.arguments import SizerError
from sizer.cli import options as o
from sizer.cli.options import argument, option
from sizer.cli.output import say, working


def features(
    words: Annotated[
        list[str] | None,
        argument(
            "FEATURE",
            "Features to price, such as wifi or engine/float. Default: all. "
            "What follows -- goes to cargo build.",
        ),
    ] = None,
    *,
    sets: Annotated[
        list[str] | None, option("--set", "NAME=A,B", "Price these together. Repeatable.")
    ] = None,
    skip: Annotated[list[str] | None, option("--skip", "A,B", "Features not to price.")] = None,
    variants: Annotated[
        list[str] | None,
        option(
            "--variant",
            "NAME=TEXT",
            "Price any build option: the image's build runs with TEXT in $SIZER_VARIANT. "
            "Repeatable.",
        ),
    ] = None,
    project: o.BudgetImage,
    manifest_path: Annotated[
        Path | None, option("--manifest-path", "FILE", "The Cargo.toml, or its folder.")
    ] = None,
    cargo: o.Cargo,
    release: Annotated[bool, typer.Option("--release", hidden=True)] = False,
    top: Annotated[
        int | None,
        typer.Option("--top", metavar="N", min=0, help="Crates to show per feature; 0 for all."),
    ] = None,
    output: o.NoPageOutput,
    packing: o.Packing,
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
    if release and cargo.profile != "release":
        raise SizerError("--release and --profile disagree", "Give one of them.")
    if variants:
        if words or sets or skip or manifest_path or cargo.choice != api.project.CargoOptions():
            raise SizerError(
                "--variant runs the budget's build, so Cargo's options do not apply",
                "Put them into build, or into the variant's TEXT.",
            )
        source = api.builds.Input(o.WORKING_TREE, packing.image_options, dwarf=not no_dwarf)
        output.emit(api.features.answer_variants(project.open(), variants, source, top))
    if project.budget or project.image:
        raise SizerError(
            "--image and --budget need a --variant to price", "Add --variant NAME=TEXT."
        )
    answer = api.features.answer_features(
        words or (),
        sets=sets or (),
        skip=skip or (),
        manifest_path=manifest_path,
        choice=cargo.choice,
        packing=packing.image_options,
        dwarf=not no_dwarf,
        top=top,
        progress=_progress,
    )
    output.emit(answer)


@contextmanager
def _progress(message: str) -> Iterator[None]:
    say(message)
    with working("Cargo is working"):
        yield


def history(
    commits: Annotated[str, argument("RANGE", "Such as v1.0..main. Both ends are measured.")],
    *,
    budget: o.BudgetOption = None,
    images: o.ImagesOption = None,
    cache: Annotated[
        Path | None, option("--cache", "DIR", "Where snapshots are kept, as for check.")
    ] = None,
    output: o.NoPageOutput,
) -> None:
    """Build and measure past commits, and show where the bytes went.

    It follows first parents. Commits that are in the cache are not built again, so a run that
    was stopped goes on where it was.

    \b
    Examples:
      sizer history HEAD~20..HEAD
      sizer history v1.0..main --image c6 --chart trend.png
    """
    output.emit(api.history.answer_history(commits, budget, images or (), cache, say))


def bisect(
    good: Annotated[str, argument("GOOD", "A commit from before the growth.")],
    bad: Annotated[str, argument("[BAD]", "One from after it. Default: HEAD.")] = "HEAD",
    *,
    growth: Annotated[
        str | None,
        option("--growth", "SIZE", "Find this much growth since GOOD, not a broken budget."),
    ] = None,
    project: o.BudgetImage,
    rows: o.Rows,
    output: o.Output,
) -> None:
    """Find the first commit that breaks the budget, and show its diff.

    \b
    Examples:
      sizer bisect v1.0
      sizer bisect v1.0 main --growth 8K
      sizer bisect HEAD~50 --growth 1K --space ram
    """
    view = rows.view(output)
    output.emit(api.history.answer_bisect(project.open(), good, bad, growth, view, rows.top))


def trend(
    paths: Annotated[
        list[Path] | None,
        argument(
            "[SNAPSHOT]...",
            "Snapshots, ELF files, or folders of either. Default: the project's cache.",
        ),
    ] = None,
    *,
    capacity: Annotated[
        str | None, option("--capacity", "SIZE", "The budget, in place of the recorded one.")
    ] = None,
    images: o.ImagesOption = None,
    output: o.ChartOutput,
    packing: o.Packing,
) -> None:
    """Show each image's size and headroom over commits.

    \b
    Examples:
      sizer check --save history/$(git rev-parse HEAD)
      sizer trend history --chart trend.png
      sizer trend fw-1.0.elf fw-1.1.elf fw-1.2.elf --capacity 256K
    """
    if output.is_page:
        raise SizerError("trend cannot make HTML", "Try --chart trend.svg or --format markdown.")
    with working("Comparing the builds"):
        answer = api.history.answer_trend(
            paths or (), packing.image_options, capacity, images or ()
        )
    output.emit(answer)
