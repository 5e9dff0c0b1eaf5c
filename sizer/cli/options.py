"""Options that several commands share, alone and in groups.

A group is a dataclass. A command takes it as one parameter, and `with_groups_expanded` shows typer
its fields.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from sizer import api
from sizer.api.answer import Answer, OutputFormat, require_chart_path
from sizer.api.arguments import FULL, ImageOptions, Space, View, plan_output, size_of, view_of
from sizer.cli.output import emit, say

# In an Input, the path of a build that the project will give.
WORKING_TREE = Path()


def with_groups_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the fields of each group in place of the group."""
    groups: dict[str, type] = {}
    flat: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group
            flat += signature(group).parameters.values()
        else:
            flat.append(parameter)

    def run(**values: object) -> None:
        filled = {
            name: group(**{field.name: values.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**values, **filled)

    flat = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in flat]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    run.__doc__ = command.__doc__
    return run


def option(flags: str, metavar: str, description: str) -> object:
    return typer.Option(*flags.split(), metavar=metavar, help=description)


def flag(name: str, description: str) -> object:
    return typer.Option(name, help=description)


def argument(metavar: str, description: str) -> object:
    return typer.Argument(metavar=metavar, help=description, show_default=False)


ElfArgument = Annotated[
    Path | None,
    argument("[ELF]", "An ELF file or a snapshot. Default: build the image of sizer.toml."),
]
BaseArgument = Annotated[
    Path, argument("BASE", "The build before: an ELF file, a snapshot or a git ref.")
]
HeadArgument = Annotated[
    Path | None, argument("[HEAD]", "The build after. Default: the working tree.")
]

SpaceOption = Annotated[
    Space, typer.Option("--space", case_sensitive=False, help="What the rows add up to.")
]
TopOption = Annotated[
    int | None,
    typer.Option("--top", metavar="N", min=0, help="Rows to keep at each level; 0 for all."),
]
FilterOption = Annotated[
    str | None,
    option(
        "--filter",
        "TEXT",
        "Only symbols, crates and files that contain this, or match it if it has * or ?.",
    ),
]
ChipOption = Annotated[
    str | None, option("--chip", "CHIP", "Such as esp32c6, if the ELF does not tell.")
]
NoDwarfOption = Annotated[
    bool, flag("--no-dwarf", "Skip DWARF: inlined code stays with its caller.")
]
CodeOption = Annotated[
    bool, flag("--code/--no-code", "Save the firmware's own bytes too, with any secrets.")
]
MapOption = Annotated[
    Path | None, option("--map", "FILE", "The build's map: GNU, lld, Keil or IAR.")
]
BaseMapOption = Annotated[
    Path | None, option("--base-map", "FILE", "The map of BASE; --map is HEAD's.")
]
MemoryOption = Annotated[
    list[Path] | None,
    option(
        "--memory",
        "FILE",
        "A linker script or map, for regions. Repeat it for several scripts.",
    ),
]
BudgetOption = Annotated[
    Path | None, option("--budget", "FILE", "The budget file. Default: the nearest sizer.toml.")
]
ImagesOption = Annotated[
    list[str] | None, option("--image", "NAME", "Only this image. Repeatable.")
]


def _output_path(path: Path | None) -> Path | None:
    if path:
        plan_output(path)
    return path


def _chart_path(path: Path | None) -> Path | None:
    """Refuse a wrong name before the work that the chart would show."""
    if path:
        require_chart_path(path)
    return _output_path(path)


_FORMAT = typer.Option("--format", "-f", case_sensitive=False)


@dataclass(frozen=True)
class Output:
    output_format: Annotated[OutputFormat, _FORMAT] = OutputFormat.text
    file: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            callback=_output_path,
            help="Write the result here, not to stdout.",
        ),
    ] = None

    @property
    def is_page(self) -> bool:
        return self.output_format is OutputFormat.html

    def emit(self, answer: Answer[object]) -> NoReturn:
        emit(answer, self.output_format, self.file)


@dataclass(frozen=True)
class ChartOutput(Output):
    chart: Annotated[
        Path | None,
        typer.Option(
            "--chart",
            metavar="FILE",
            callback=_chart_path,
            help="Also draw a chart, as .png or .svg.",
        ),
    ] = None

    def emit(self, answer: Answer[object], also_text: bool = False) -> NoReturn:
        emit(answer, OutputFormat(self.output_format), self.file, self.chart, also_text=also_text)


@dataclass(frozen=True)
class NoPageOutput(ChartOutput):
    """For commands that build for long, where --format html must be refused at the start."""

    output_format: Annotated[Literal["text", "json", "markdown", "csv"], _FORMAT] = "text"  # type: ignore[assignment]


@dataclass(frozen=True)
class Rows:
    by: Annotated[
        str | None,
        option(
            "--by",
            "NAMES",
            "Nest rows by any of section, region, crate, module, directory, file, line, group, "
            "kind, generic, symbol and field. Default: crate,symbol; for JSON and CSV, "
            "section,crate,symbol.",
        ),
    ] = None
    space: SpaceOption = "flash"
    top: TopOption = None

    def view(self, output: Output, only: str | None = None) -> View:
        # Pages for people show the sections in their first lines.
        is_data = output.output_format in (OutputFormat.json, OutputFormat.csv)
        default = FULL if is_data else FULL[1:]
        return view_of(default if self.by is None else self.by, self.space, self.top, only)


@dataclass(frozen=True)
class Packing:
    chip: ChipOption = None
    packer: Annotated[
        str | None, option("--packer", "NAME", "espflash4, espflash3, esptool or raw.")
    ] = None
    page_size: Annotated[
        str | None, option("--page-size", "SIZE", "The MMU page, such as 32K.")
    ] = None

    @property
    def image_options(self) -> ImageOptions:
        page_size = size_of("--page-size", self.page_size)
        return ImageOptions(chip=self.chip, packer=self.packer, page_size=page_size)


@dataclass(frozen=True)
class Measuring(Packing):
    """What the user says about a build, for telling who owns its bytes."""

    link_map: MapOption = None
    no_dwarf: NoDwarfOption = False

    def input(self, path: Path | None, digests: bool = False) -> "api.builds.Input":
        return api.builds.Input(
            path or WORKING_TREE,
            self.image_options,
            map=self.link_map,
            dwarf=not self.no_dwarf,
            digests=digests,
        )


@dataclass(frozen=True)
class MeasuringWithMemory(Measuring):
    """The same, and what tells whether it fits."""

    flash_file: Annotated[
        Path | None, option("--bin", "FILE", "A ready-made .bin, .hex or .uf2, for its length.")
    ] = None
    memory: MemoryOption = None

    def input(self, path: Path | None, digests: bool = False) -> "api.builds.Input":
        source = super().input(path, digests)
        return replace(source, bin=self.flash_file, memory=tuple(self.memory or ()))


@dataclass(frozen=True)
class BudgetImage:
    budget: BudgetOption = None
    image: Annotated[
        str | None, option("--image", "NAME", "The budget's image, if it has several.")
    ] = None

    def open(self, build: bool = True) -> "api.project.Project":
        return api.project.Project(self.budget, self.image, say, build)


@dataclass(frozen=True)
class ProjectOptions(BudgetImage):
    """Where the builds come from that are not given as files."""

    no_build: Annotated[bool, flag("--no-build", "Take the budget's files as they are.")] = False

    def build(self, source: "api.builds.Input") -> "api.builds.Build":
        if source.path is not WORKING_TREE:
            return source
        return self.open(not self.no_build).working_tree(source)

    def stated_about(self, elf: Path | None) -> "api.project.ImageBudget | None":
        """The image's budget. For a file that is given, only if the user names the budget."""
        return self.open().image_budget() if self.budget or self.image or not elf else None

    def pair(
        self, base: "api.builds.Input", head: "api.builds.Input"
    ) -> tuple["api.builds.Build", "api.builds.Build"]:
        if api.builds.is_file(base.path) and api.builds.is_file(head.path):
            return base, head
        return self.open(not self.no_build).pair(base, head, head.path is not WORKING_TREE)


@dataclass(frozen=True)
class Cargo:
    package: Annotated[str | None, option("--package -p", "NAME", "The workspace member.")] = None
    binary: Annotated[str | None, option("--bin", "NAME", "The binary to build.")] = None
    example: Annotated[str | None, option("--example", "NAME", "The example to build.")] = None
    target: Annotated[
        str | None, option("--target", "TRIPLE", "The target, if Cargo's settings name none.")
    ] = None
    profile: Annotated[str, option("--profile", "NAME", "The Cargo profile.")] = "release"
    features: Annotated[
        list[str] | None,
        option("--features -F", "A,B", "Features that are on in every build, such as the chip."),
    ] = None
    no_default: Annotated[
        bool, flag("--no-default-features", "Start without the default features.")
    ] = False

    @property
    def choice(self) -> "api.project.CargoOptions":
        return api.project.cargo_options(**asdict(self))
