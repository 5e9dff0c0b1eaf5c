"""What a budget file can say."""

# ruff: noqa: RUF009 (`key` makes a dataclass field)

import os
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from pathlib import Path
from typing import Literal, get_args

from sizer.budget.stack_keys import BARRIER, STACK
from sizer.budget.values import (
    AMOUNT,
    FLAG,
    PATH,
    SIZE,
    TEXT,
    Amount,
    Percent,
    key,
    list_of,
    one_of,
    record_of,
    spelled_by,
    table_of,
)
from sizer.image import CHIPS, PACKERS, normal_chip, normal_packer
from sizer.model.image import ImageOptions
from sizer.model.results import Level
from sizer.model.snapshot import Space
from sizer.model.stack import Barrier, StackSettings

RULES = (
    "capacity", "memory", "min_headroom", "min_step", "max_flash", "max_ram", "max_growth",
    "max_ram_growth", "limits", "forbid", "fpu", "zero_delta", "max_stack", "min_stack_headroom",
    "max_stack_growth", "max_frame", "never_reach", "stack", "shared_flash",
)  # fmt: skip
# These apply to every image, whatever its keys.
KEYLESS_RULES = ("capacity", "memory", "stack", "shared_flash")
SUBJECTS = ("region", "section", "crate", "group", "symbol")
FPUS = ("none", "single", "double")  # from the least to the most
_SPACE = one_of(*get_args(Space))


@dataclass(frozen=True, kw_only=True)
class Limit:
    region: str | None = key(TEXT, "A MEMORY region, or one of an ESP chip's.")
    section: str | None = key(TEXT, "A section's name, or a pattern with * and ?.")
    crate: str | None = key(TEXT, "A crate or C library, or a pattern.")
    group: str | None = key(TEXT, "A built-in group, or one from [groups].")
    symbol: str | None = key(TEXT, "A symbol, or a pattern.")
    space: Space | None = key(_SPACE, "Which bytes count. For names, flash by default.")
    max: Amount | None = key(AMOUNT, "The largest size. For a region, also a percentage of it.")
    min: int | None = key(SIZE, "The least size, for a reserve such as .stack.")
    max_growth: Amount | None = key(AMOUNT, "The most growth, or a percentage of the base's size.")
    min_headroom: Amount | None = key(AMOUNT, "For a region: the least that stays free.")
    warn: bool = key(FLAG, "Warn instead of failing.", False)

    def __post_init__(self) -> None:
        if sum(getattr(self, kind) is not None for kind in SUBJECTS) != 1:
            raise ValueError("must name one thing", f"Give one of: {', '.join(SUBJECTS)}.")
        if (self.max, self.min, self.max_growth, self.min_headroom) == (None,) * 4:
            raise ValueError("sets no limit", "Add max, min, max_growth or min_headroom.")
        if not self.region and (isinstance(self.max, Percent) or self.min_headroom is not None):
            raise ValueError(
                "only a region has a length, for min_headroom or a percentage in max",
                "Give max as a size.",
            )
        if self.region and self.space:
            raise ValueError("a region counts all that lies in it", "Remove space.")

    @property
    def subject(self) -> tuple[str, str]:
        return next((kind, name) for kind in SUBJECTS if (name := getattr(self, kind)))


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    growth: int = key(SIZE, "The bytes that are accepted.", MISSING)
    reason: str = key(TEXT, "Why they are worth it. It also tells entries apart.", MISSING)
    space: Space = key(_SPACE, "Where the growth is. Flash by default.", "flash")
    over: int | None = key(SIZE, "The base's total, for a base that records no accepted growth.")
    limit: str | None = key(TEXT, "The one limit that it raises. Without it, all in its space.")

    def raises(self, name: str) -> bool:
        """Whether `limit` names this one of `ImageBudget.growth_limits`. Its kind is optional."""
        return self.limit in (name, name.partition(" ")[2])


@dataclass(frozen=True, kw_only=True)
class ImageBudget:
    """One [image.NAME] table, with the defaults filled in. Paths start where the file's does."""

    name: str
    file: Path
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    elf: Path | None = key(PATH, "The ELF file, or a snapshot.")
    bin: Path | None = key(PATH, "A .bin, .hex or .uf2, whose length replaces the computed one.")
    map: Path | None = key(PATH, "The link map, for better attribution.")
    build: str | None = key(TEXT, "A shell command that builds it, run in this file's folder.")
    base: Path | None = key(PATH, "An ELF file or snapshot to compare with. --base overrides it.")
    renamed_from: str | None = key(TEXT, "The image's name in the base, if that was another.")
    board: str | None = key(TEXT, "Images with the same board share one flash, and no others do.")
    sections: tuple[str, ...] = key(list_of(TEXT), "The image is only these sections of elf.", ())
    chip: str | None = key(spelled_by(normal_chip, CHIPS), "The ESP chip.")
    packer: str | None = key(spelled_by(normal_packer, PACKERS), "What makes the flashed file.")
    page_size: int | None = key(SIZE, "The ESP chip's MMU page.")

    capacity: int | None = key(SIZE, "The room for the image, as a number.")
    partitions: Path | None = key(PATH, "An ESP partition table, CSV or binary.")
    partition: str | None = key(TEXT, "The app partition, where they differ in size.")
    table_offset: int | None = key(SIZE, "Where the partition table is flashed, if not 0x8000.")
    memory: tuple[Path, ...] = key(list_of(PATH), "Linker scripts with MEMORY, or a GNU map.", ())
    region: str | None = key(TEXT, "The MEMORY region that is the capacity.")
    symbols: Mapping[str, int] | None = key(table_of(SIZE), "Values that the scripts need.")
    include_dirs: tuple[Path, ...] = key(list_of(PATH), "Where INCLUDE also looks.", ())

    min_headroom: Amount | None = key(AMOUNT, "The least headroom, or a percentage of capacity.")
    min_step: int | None = key(SIZE, "The least growth that must fit before the next page.")
    max_flash: int | None = key(SIZE, "The most flash.")
    max_ram: int | None = key(SIZE, "The most RAM, without reserves.")
    max_growth: Amount | None = key(AMOUNT, "The most flash growth, or a percentage of the base.")
    max_ram_growth: Amount | None = key(AMOUNT, "The most RAM growth, or a percentage of the base.")
    limits: tuple[Limit, ...] = key(
        list_of(record_of(Limit)), "Limits on parts of the image.", (), adds=True
    )
    forbid: tuple[str, ...] = key(
        list_of(TEXT), "Crates, symbols and groups that must not be linked.", (), adds=True
    )
    max_stack: int | None = key(SIZE, "The most stack, with interrupts.")
    min_stack_headroom: Amount | None = key(AMOUNT, "The least stack that stays free.")
    max_stack_growth: Amount | None = key(AMOUNT, "The most growth of the stack's depth.")
    max_frame: int | None = key(SIZE, "The most stack that any one function takes itself.")
    stack: StackSettings = key(STACK, "What the file cannot tell of the stack.", StackSettings())
    never_reach: tuple[Barrier, ...] = key(
        list_of(BARRIER), "What some code must not call or read.", (), adds=True
    )
    fpu: Literal["none", "single", "double"] | None = key(
        one_of(*FPUS), "The chip's FPU. The ELF file must not claim more."
    )
    zero_delta: Level | None = key(
        one_of(*get_args(Level)), "Prove at this level that nothing changed."
    )
    stamps: tuple[str, ...] = key(
        list_of(TEXT), "Symbols whose contents may differ in a proof.", (), adds=True
    )
    accept: tuple[Acceptance, ...] = key(
        list_of(record_of(Acceptance)), "Growth that is excused, once.", (), adds=True
    )
    warn: tuple[str, ...] = key(
        list_of(one_of(*RULES)), "Rules that warn instead of failing.", (), adds=True
    )

    @property
    def packing(self) -> ImageOptions:
        return ImageOptions(chip=self.chip, packer=self.packer, page_size=self.page_size)

    @property
    def folder(self) -> Path:
        """Where `build` runs."""
        return self.file.parent.resolve()

    @property
    def outputs(self) -> dict[str, Path]:
        """The absolute paths of the files that `build` makes, by their keys."""
        named = {"elf": self.elf, "bin": self.bin, "map": self.map}
        return {name: self.absolute(path) for name, path in named.items() if path}

    @property
    def main_key(self) -> str:
        """The key of the file that is measured. The others are checked against that one."""
        return "elf" if self.elf else "bin"

    @property
    def main_output(self) -> Path:
        return self.outputs[self.main_key]

    @property
    def main_name(self) -> str:
        """That file as the user knows it."""
        return Path(getattr(self, self.main_key)).as_posix()

    def absolute(self, path: Path) -> Path:
        """Links below the budget's folder are not followed, since a worktree may lack them."""
        given = self.file.parent
        if path.is_relative_to(given) and path.is_absolute() == given.is_absolute():
            path = self.folder / path.relative_to(given)
        return Path(os.path.normpath(path))

    @property
    def growth_limits(self) -> tuple[str, ...]:
        """Their names, such as "max_growth" and "group fonts"."""
        totals = (
            rule for rule in ("max_growth", "max_ram_growth") if getattr(self, rule) is not None
        )
        parts = (" ".join(limit.subject) for limit in self.limits if limit.max_growth is not None)
        return (*totals, *parts)

    @property
    def where(self) -> str:
        """Ends a piece of advice."""
        name = self.name if self.name.isascii() and "." not in self.name else f'"{self.name}"'
        return f"under [image.{name}] in {self.file}"


@dataclass(frozen=True)
class Budget:
    path: Path
    images: Mapping[str, ImageBudget]
