"""Options that choose what Cargo builds."""

from pathlib import Path
from typing import Annotated

import typer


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
