"""Read a budget file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from sizer.analysis.selection import group_named
from sizer.budget.keys import Budget, ImageBudget
from sizer.budget.stack_keys import with_defaults
from sizer.budget.values import (
    TEXT,
    KeyPath,
    ValueType,
    keys_of,
    list_of,
    require_known,
    table_of,
    table_schema,
)
from sizer.files import read_text
from sizer.model.errors import SizerError
from sizer.model.groups import GROUPS
from sizer.model.text import did_you_mean

MAX_BUDGET = 256 << 10
MAX_DOTTED_PARTS = 64

GROUP_TABLE = table_of(list_of(TEXT))
# It becomes a file's name.
IMAGE_NAME = r"\w[\w.+-]{0,99}"

_KEYS = keys_of(ImageBudget)
_TABLES = ("defaults", "groups", "image")
_CAPACITIES = ("capacity", "partitions", "region")
_NEEDS = {
    "partition": "partitions",
    "table_offset": "partitions",
    "region": "memory",
    "symbols": "memory",
    "include_dirs": "memory",
    "map": "elf",
    "sections": "elf",
}
# tomllib takes time and memory by the square of a dotted key's length.
_DEEP_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?>[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DOTTED_PARTS}}}"""
)


def read_budget(path: Path) -> Budget:
    """Read and check a budget file. The files that it names are not opened."""
    if not os.path.lexists(path):
        raise SizerError(f"{path} does not exist", "Name the budget file, or run `sizer init`.")
    return parse_budget(read_text(path, MAX_BUDGET), path)


def parse_budget(text: str, path: Path) -> Budget:
    top, document = KeyPath(path), _parse_toml(text, path)
    for name in document:
        if name in _KEYS:
            raise top.at(name).error("is in no table", "Move it under [image.NAME] or [defaults].")
    require_known(document, _TABLES, top)
    groups = _read_groups(document.get("groups", {}), top.at("groups"))
    defaults = _read_keys(document.get("defaults", {}), top.at("defaults"))
    images = _image_tables(document.get("image", {}), top.at("image"))
    budgets = {}
    for name, own in images.items():
        image = ImageBudget(name=name, file=path, groups=groups, **_merged(defaults, own))
        _check_image(image, own, top.at("image").at(name))
        budgets[name] = image
    return Budget(path, budgets)


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    too_deep = SizerError(f"{path} is nested too deeply to be a budget file")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1 if found else -1].strip()[:120]
        raise SizerError(f"{path} is not valid TOML: {error}", _toml_advice(line)) from None


def _toml_advice(line: str) -> str:
    advice = ""
    if "\\" in line:
        advice = " Write paths with forward slashes, which work on Windows too."
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        advice = ' Use straight quotes (").'
    elif not line.isprintable():
        advice = " It holds an invisible character, or a line end that is not LF or CRLF."
    elif re.search(r"""=\s*[^\s"'\[{]""", line):
        advice = ' Put text and sizes with units in quotes, as in "64 KiB", and true in lower case.'
    return f"The line is `{line}`.{advice}" if line else ""


def _read_groups(table: object, place: KeyPath) -> dict[str, tuple[str, ...]]:
    groups: dict[str, tuple[str, ...]] = {}
    for name, patterns in GROUP_TABLE.read(table, place).items():
        if (taken := group_named(name, groups)) in groups:
            raise place.at(name).error(f'the group "{taken}" exists already', "Rename it.")
        groups[name] = patterns
    return groups


def _image_tables(tables: object, place: KeyPath) -> dict[str, dict[str, Any]]:
    example = 'Add a table such as [image.app], with elf = "build/app.elf".'
    if not tables:
        raise SizerError(f"{place.file} has no image", example)
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise place.error("each image needs a name", example)
    seen = set()
    for name in tables:
        if not re.fullmatch(IMAGE_NAME, name) or name.casefold() in seen:
            raise place.at(name).error(
                "this name cannot be the name of a snapshot file",
                "Use letters, digits, _, -, + and dots, and names that differ by more than case.",
            )
        seen.add(name.casefold())
    images: dict[str, dict[str, Any]] = table_of(ValueType(_read_keys, {})).read(tables, place)
    return images


def _read_keys(table: object, place: KeyPath) -> dict[str, Any]:
    """`false` unsets a key, which is how an image turns a default off."""
    values = {
        name: False if value is False else _KEYS[name].metadata["kind"].read(value, place.at(name))
        for name, value in require_known(table, _KEYS, place).items()
    }
    given = [name for name in _CAPACITIES if values.get(name, False) is not False]
    if len(given) > 1:
        raise place.error(f"{' and '.join(given)} both give the capacity", "Keep one of them.")
    return values


def _merged(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    if any(own.get(name, False) is not False for name in _CAPACITIES):
        defaults = {name: value for name, value in defaults.items() if name not in _CAPACITIES}
    merged = defaults | own
    for name, value in own.items():
        if _KEYS[name].metadata["adds"] and value is not False:
            shared = defaults.get(name) or ()
            if name == "limits":
                replaced = {(limit.subject, limit.space) for limit in value}
                shared = [old for old in shared if (old.subject, old.space) not in replaced]
            merged[name] = (*(entry for entry in shared if entry not in value), *value)
    if own.get("stack") and defaults.get("stack"):
        merged["stack"] = with_defaults(own["stack"], defaults["stack"])
    return {name: value for name, value in merged.items() if value is not False}


def _check_image(image: ImageBudget, own: dict[str, Any], place: KeyPath) -> None:
    if not (image.elf or image.bin):
        raise place.error("names no firmware", 'Add elf = "path/to/firmware.elf", or bin.')
    for name, needed in _NEEDS.items():
        if own.get(name, False) is not False and not getattr(image, needed):
            raise place.at(name).error(f"has no effect without {needed}", f"Add {needed}.")
    for entry in image.accept:
        if entry.limit and not any(entry.raises(name) for name in image.growth_limits):
            known = image.growth_limits
            raise place.at("accept").error(
                f'there is no growth limit "{entry.limit}"',
                f"{did_you_mean(entry.limit, known)}The limits are: {', '.join(known) or 'none'}.",
            )
    for limit in image.limits:
        if limit.group and not group_named(limit.group, image.groups):
            known = (*image.groups, *GROUPS)
            raise place.at("limits").error(
                f'there is no group "{limit.group}"',
                f"{did_you_mean(limit.group, known)}The groups are: {', '.join(known)}.",
            )


def budget_schema() -> dict[str, Any]:
    """The JSON Schema of a budget file, as budgets/sizer.schema.json holds it."""
    image = table_schema(ImageBudget)
    for name, value in image["properties"].items():
        description = value.pop("description")
        choices = [*value.get("anyOf", [value]), {"const": False}]
        image["properties"][name] = {"description": description, "anyOf": choices}
    keys = {"$ref": "#/definitions/image"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sizer budget file",
        "type": "object",
        "additionalProperties": False,
        "required": ["image"],
        "properties": {
            "defaults": {"description": "Keys that every image shares.", "allOf": [keys]},
            "groups": {"description": "Named lists of crates and symbols.", **GROUP_TABLE.schema},
            "image": {
                "description": "One table for each firmware image.",
                "type": "object",
                "minProperties": 1,
                "additionalProperties": keys,
            },
        },
        "definitions": {"image": image},
    }
