from pathlib import Path
from typing import Annotated

import typer

from sizer.api.cargo import choice_of
from sizer.api.init import write_budget
from sizer.cli import cargo_options as cargo
from sizer.cli import options as o
from sizer.cli.output import working, write


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The project.", show_default=False)
    ] = Path(),
    elfs: Annotated[
        list[Path] | None,
        typer.Option(
            "--elf", metavar="FILE", help="An image's ELF file, built or not. Repeatable."
        ),
    ] = None,
    chip: o.ChipOption = None,
    package: cargo.PackageOption = None,
    binary: cargo.BinaryOption = None,
    example: cargo.ExampleOption = None,
    target: cargo.TargetOption = None,
    profile: cargo.ProfileOption = "release",
    features: cargo.FeaturesOption = None,
    no_default: cargo.NoDefaultOption = False,
) -> None:
    """Write a first sizer.toml from what the project holds.

    It knows Cargo, ESP-IDF, Zephyr and PlatformIO projects, a built CMake project, and any folder
    with an ELF file. It builds nothing and never overwrites.

    \b
    Examples:
      sizer init
      sizer init --package board --features esp32c6
      sizer init --elf build/app.elf
    """
    choice = choice_of(package, binary, example, target, profile, features, no_default)
    with working("Looking at the project"):
        summary = write_budget(folder, elfs or (), chip, choice)
    write(summary)
