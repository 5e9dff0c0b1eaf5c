"""How a build was made: features, versions, Kconfig and compiler options, and who asks for each."""

import zlib
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from sizer.model.clues import Compiled

SettingKind = Literal["feature", "dependency", "kconfig", "option", "toolchain"]

ON, OFF = "on", "off"
WITHHELD = "…"  # starts a value that may be a secret, in place of its text
BUILD_COMMAND = "the build command"


class SettingGroup(StrEnum):
    """Settings that are read together, so that a build tells all of them or none."""

    CRATES = "crates"  # Cargo's dependencies and features
    PROFILE = "profile"
    RUSTFLAGS = "rustflags"
    VARIABLES = "variables"  # of a Cargo build
    KCONFIG_FILE = "kconfig-file"
    KCONFIG_SYMBOLS = "kconfig-symbols"
    COMPONENTS = "components"  # submodules, and ESP-IDF's managed components


class Request(Struct, frozen=True, array_like=True):
    """One place that asks for a setting."""

    by: str  # a crate, CRATE/FEATURE or BUILD_COMMAND; "" if it is only a line of a file
    at: str | None  # "file:line", if that is in the project
    wanted: int = 0  # `hint_of` the version or value that it asks for


class Setting(Struct, frozen=True, array_like=True):
    kind: SettingKind
    value: str | None  # None if it is not set, and for the crate that is the program itself
    requests: tuple[Request, ...] = ()


class SourceState(Struct, frozen=True):
    """Tells which sources differ between two builds. It holds only git's IDs of committed files."""

    digest: str  # of all files but those that hold settings; "" if one has uncommitted edits
    files: dict[str, str]  # the project's files that DWARF names; "" for one with such edits


class Settings(Struct, frozen=True, kw_only=True):
    """What is not here is not known."""

    groups: dict[SettingGroup, dict[str, Setting]] = {}
    commands: list[Compiled] | None = None  # from the compile database, with -D and -U
    lines: dict[str, str] = {}  # for a compiler or its option, the project's line that gives it
    sources: SourceState | None = None


class SettingChange(Struct, frozen=True):
    """A setting that differs between two builds. This is also JSON."""

    kind: SettingKind
    name: str
    base: str | None
    head: str | None
    by: tuple[str, ...] = ()
    at: str | None = None  # in base, if head no longer asks for it
    follows: tuple[str, ...] = ()  # the switched settings that it came with; empty if it is one


class CrateStep(Struct, frozen=True):
    """A crate on the way from the program to one of its dependencies. This is also JSON."""

    name: str
    version: str | None
    features: tuple[str, ...]  # those that are on
    by: str | None  # the crate before it, or the feature of that crate which brings it in
    at: str | None


def hint_of(value: str) -> int:
    """Enough of a hash to tell two values apart."""
    bits = min(8, 2 * len(value))
    return zlib.crc32(value.encode(errors="replace")) % (1 << bits)


def withheld(value: str) -> str:
    """Only its length. Even a few bits of a hash would rule out most guesses of a PIN."""
    if value.startswith(WITHHELD):
        return value.partition(":")[0]  # format 2 has such bits after the colon
    return f"{WITHHELD}{len(value)}"


def split_option(option: str) -> tuple[str, str]:
    """A C compiler's option as a name and a value: ("-O", "s") or ("-fcommon", "off")."""
    if option.startswith("-O"):
        return "-O", option[2:] or "1"
    if option[2:].startswith("no-") and option[1] in "fm":
        return option[:2] + option[5:], OFF
    name, has_value, value = option.partition("=")
    return name, value if has_value else ON
