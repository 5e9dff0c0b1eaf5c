"""Read a build's Kconfig options, from its symbols and its files, and whether they sign it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sizer.files import read_bytes
from sizer.model.elf import SHN_ABS, Elf
from sizer.model.errors import SizerError
from sizer.model.image import Signing
from sizer.model.settings import Request, Setting, SettingGroup, hint_of

# A line of a configuration, or of the header that the build writes from it.
_SETTING = re.compile(
    r'(?:#define +|[ \t]*)(CONFIG_\w+)[ \t]*[ =][ \t]*(?:"((?:\\.|[^"\\])*)"|([^"\s]*))'
    r"|# (CONFIG_\w+) is not set"
)
# The files in which a project chooses options. Zephyr's come first, and ESP-IDF's last.
_FRAGMENTS = ("prj.conf", "*.conf", "boards/*.conf", "socs/*.conf", "sdkconfig.defaults*")
_SOURCE_FOLDER = re.compile(r"^(?:APPLICATION_SOURCE_DIR|CMAKE_HOME_DIRECTORY):\w+=(.*\S)", re.M)
_MAX_LEVELS_UP = 4  # from build/app/zephyr/zephyr.elf to the project
_NO = "n"
_SIGNS = re.compile(r"SECURE_BOOT(?:_V[12]_ENABLED)?|SECURE_SIGNED_APPS\w*")


def read_options(*files: Path) -> dict[str, str]:
    """The options that these files set, without the CONFIG_ in their names. The last file wins."""
    values = {name: value for file in files for name, value, _ in _assignments(file)}
    return {name.removeprefix("CONFIG_"): value for name, value in values.items() if value != _NO}


def _assignments(file: Path) -> Iterator[tuple[str, str, int]]:
    """Each option with its value and its line."""
    for number, line in enumerate(_text(file).split("\n"), 1):
        if found := _SETTING.match(line):
            name, string, word, unset = found.groups()
            yield (unset, _NO, number) if unset else (name, word or string or "", number)


def _text(file: Path) -> str:
    with suppress(SizerError, OSError):
        return read_bytes(file).decode("utf-8-sig", "replace") if file.is_file() else ""
    return ""


def read_kconfig(elf: Elf, built_at: Path) -> dict[SettingGroup, dict[str, Setting]]:
    """The options of an ELF file that was built at this path. Empty if it has no Kconfig."""
    symbols = {
        symbol.name: symbol.address
        for symbol in elf.symbols
        if symbol.section == SHN_ABS and symbol.name.startswith("CONFIG_")
    }
    built_at = built_at.absolute()
    values = {
        SettingGroup.KCONFIG_FILE: _zephyr_config(built_at, symbols) or _sdkconfig(built_at),
        SettingGroup.KCONFIG_SYMBOLS: {name: _number_text(n) for name, n in symbols.items()},
    }
    chosen = _chosen_in_project(built_at) if any(values.values()) else {}
    return {
        group: _with_requests(options, chosen, group)
        for group, options in values.items()
        if options
    }


def _number_text(number: int) -> str:
    """Large numbers are addresses or masks."""
    return str(number) if number < 1 << 24 else hex(number)


def _as_symbol(value: str) -> int:
    """Zephyr gives the symbol of a string the value 1, as for y."""
    try:
        return int(value, 0) % (1 << 32)
    except ValueError:
        return 1


def _zephyr_config(elf: Path, symbols: Mapping[str, int]) -> dict[str, str]:
    """The .config beside the file, unless the file's symbols show that it is another build's."""
    options = {f"CONFIG_{n}": value for n, value in read_options(elf.with_name(".config")).items()}
    if not symbols:
        return options if elf.stem == "zephyr" else {}
    is_same = options.keys() == symbols.keys() and all(
        symbols[name] % (1 << 32) in (1, _as_symbol(value)) for name, value in options.items()
    )
    return options if is_same else {}


def _sdkconfig(elf: Path) -> dict[str, str]:
    """The copy in ESP-IDF's build folder is as old as the file, and the project's may be newer."""
    if _json_object(elf.with_name("project_description.json")).get("app_elf", elf.name) != elf.name:
        return {}
    options = {
        name: "y" if value is True else str(value)
        for name, value in _json_object(elf.parent / "config/sdkconfig.json").items()
        if value is not False
    }
    options = options or read_options(elf.parent.parent / "sdkconfig", elf.with_name("sdkconfig"))
    return {f"CONFIG_{name}": value for name, value in options.items()}


def _json_object(file: Path) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(_text(file)), dict):
            return found
    return {}


def _chosen_in_project(elf: Path) -> dict[str, list[tuple[str, str]]]:
    """For each option, the values that the project's own files give it, with "file:line"."""
    above = elf.parents[:_MAX_LEVELS_UP]
    caches = (_text(folder / "CMakeCache.txt") for folder in above[:2])
    named = [Path(folder) for cache in caches for folder in _SOURCE_FOLDER.findall(cache)]
    chosen = defaultdict(list)
    for project in (*named, *above):
        if any(project.glob("prj*.conf")) or any(project.glob("sdkconfig.defaults*")):
            repositories = (f for f in (project, *project.parents) if (f / ".git").exists())
            root = next(repositories, project)
            files = (file for pattern in _FRAGMENTS for file in sorted(project.glob(pattern)))
            for file in dict.fromkeys(files):
                for name, value, line in _assignments(file):
                    chosen[name].append((value, f"{file.relative_to(root).as_posix()}:{line}"))
            break
    return chosen


def _with_requests(
    options: Mapping[str, str], chosen: Mapping[str, list[tuple[str, str]]], group: SettingGroup
) -> dict[str, Setting]:
    """A line is given only if the option has the value that it asks for. A file may be unused."""

    def holds(wanted: str, value: str | None) -> bool:
        if value is None or wanted == _NO:
            return value is None and wanted == _NO
        is_number = group is SettingGroup.KCONFIG_SYMBOLS or wanted[:1].isdigit()
        return _as_symbol(wanted) == _as_symbol(value) if is_number else wanted == value

    found = {}
    for name in sorted(options.keys() | chosen.keys()):
        value = options.get(name)
        requests = (
            Request("", at if holds(wanted, value) else None, hint_of(f"{name}={wanted}"))
            for wanted, at in chosen.get(name, ())
        )
        found[name] = Setting("kconfig", value, tuple(requests))
    return found


def find_signing(folders: Sequence[Path], chip: str, is_bootloader: bool) -> Signing | None:
    """What the first configuration for `chip` in these folders says, or None if there is none."""
    for files in _configurations(folders, chip):
        settings = read_options(*files)
        if settings and settings.get("IDF_TARGET", chip) == chip:
            enabled = {name for name, value in settings.items() if value in ("y", "1")}
            return _signing(enabled, is_bootloader)
    return None


def _configurations(folders: Sequence[Path], chip: str) -> Iterator[list[Path]]:
    """The files that are read together, with those that a build wrote before the defaults."""
    for names in (
        ["config/sdkconfig.h"],
        ["sdkconfig"],
        ["sdkconfig.defaults", f"sdkconfig.defaults.{chip}"],
    ):
        for folder in folders:
            yield [folder / name for name in names if (folder / name).is_file()]


def _signing(enabled: set[str], is_bootloader: bool) -> Signing:
    """Without a scheme, as in defaults that list only what the user chose, the larger one holds."""
    if not any(_SIGNS.fullmatch(name) for name in enabled):
        return Signing()
    is_v1 = not enabled.isdisjoint({"SECURE_SIGNED_APPS_ECDSA_SCHEME", "SECURE_BOOT_V1_ENABLED"})
    if is_bootloader:
        is_verified = not enabled.isdisjoint({"SECURE_BOOT", "SECURE_BOOT_V2_ENABLED"})
        return Signing(2) if is_verified and not is_v1 else Signing()
    is_padded = "SECURE_BOOT_ALLOW_SHORT_APP_PARTITION" not in enabled
    return Signing(1 if is_v1 else 2, is_padded)
