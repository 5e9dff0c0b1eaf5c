"""The kinds of value that a budget key can take: how each is read, and its JSON Schema."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import MISSING, Field, dataclass, field, fields
from fractions import Fraction
from pathlib import Path
from typing import Any

from sizer.model.errors import SizerError
from sizer.model.sizes import parse_size
from sizer.model.text import did_you_mean

MAX_STRING = 16 << 10
MAX_ENTRIES = 1000

_PERCENT = re.compile(r"\+?(\d{1,6}(?:\.\d{1,6})?)\s*%", re.ASCII)
_SIZE_PATTERN = r"\+?(0[xX][0-9a-fA-F_]+|[0-9][0-9_,.]*)\s*([kKmMgG][iI]?[bB]?|[bB]|bytes?)?"


@dataclass(frozen=True)
class KeyPath:
    """Where a value stands in a budget file."""

    file: Path
    key: str = ""

    def at(self, name: str) -> "KeyPath":
        name = name if re.fullmatch(r"[\w-]+", name) else json.dumps(name[:80], ensure_ascii=False)
        return KeyPath(self.file, f"{self.key}.{name}" if self.key else name)

    def entry(self, index: int) -> "KeyPath":
        return KeyPath(self.file, f"{self.key} (entry {index + 1})")

    def error(self, problem: str, fix: str = "") -> SizerError:
        return SizerError(f"{self.file}: {self.key}: {problem}", fix)


@dataclass(frozen=True)
class ValueType:
    read: Callable[[Any, KeyPath], Any]
    schema: dict[str, Any]


@dataclass(frozen=True)
class Percent:
    text: str
    share: Fraction


Amount = int | Percent


def at_most(amount: Amount, whole: int) -> int:
    return amount if isinstance(amount, int) else whole * amount.share // 1


def at_least(amount: Amount, whole: int) -> int:
    return amount if isinstance(amount, int) else -(-whole * amount.share // 1)


def wrong_type(value: object, place: KeyPath, wanted: str) -> SizerError:
    found = "a table" if isinstance(value, dict) else "a list" if isinstance(value, list) else ""
    return place.error(f"must be {wanted}, not {found or json.dumps(value, default=str)[:80]}")


def _text(value: object, place: KeyPath) -> str:
    if not isinstance(value, str):
        raise wrong_type(value, place, "text in quotes")
    if not value.strip():
        raise place.error("is empty", "Give it a value, or remove it.")
    if len(value) > MAX_STRING or "\0" in value:
        raise place.error(f"must be text of at most {MAX_STRING:,} characters, without NUL")
    return value.strip()


def _path(value: object, place: KeyPath) -> Path:
    if re.search(r"[\x00-\x1f]", text := _text(value, place)):
        raise place.error(
            f"{json.dumps(text[:80])} holds a control character: in double quotes, a backslash "
            "starts an escape",
            "Write the path with forward slashes, which work on Windows too.",
        )
    return place.file.parent / text.replace("\\", "/")


def _size(value: object, place: KeyPath) -> int:
    if isinstance(value, str):
        try:
            return parse_size(value[:80])
        except ValueError as error:
            raise place.error(str(error)) from None
    if type(value) is not int or not 0 <= value < 1 << 64:
        raise wrong_type(value, place, 'a size such as 4096 or "64 KiB"')
    return value


def _amount(value: object, place: KeyPath) -> Amount:
    if not (isinstance(value, str) and "%" in value):
        return _size(value, place)
    if found := _PERCENT.fullmatch(value.strip()):
        return Percent(f"{found[1]}%", Fraction(found[1]) / 100)
    raise wrong_type(value, place, 'a percentage such as "5%" or "0.5%"')


def _flag(value: object, place: KeyPath) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(value, place, "true or false, without quotes")
    return value


def _number_or(pattern: str) -> dict[str, Any]:
    return {"type": ["integer", "string"], "minimum": 0, "pattern": rf"^\s*({pattern})\s*$"}


TEXT = ValueType(_text, {"type": "string", "minLength": 1})
PATH = ValueType(_path, TEXT.schema)
FLAG = ValueType(_flag, {"type": "boolean"})
SIZE = ValueType(_size, _number_or(_SIZE_PATTERN))
AMOUNT = ValueType(_amount, _number_or(rf"{_SIZE_PATTERN}|\+?[0-9.]+\s*%"))


def one_of(*words: str) -> ValueType:
    def read(value: object, place: KeyPath) -> str:
        choose = f"Choose from: {', '.join(words)}."
        if not isinstance(value, str):
            raise SizerError(wrong_type(value, place, "a word in quotes").message, choose)
        if (word := value.strip().lower()) not in words:
            raise place.error(f'"{value[:80]}" is not known', did_you_mean(word, words) + choose)
        return word

    return ValueType(read, {"enum": list(words)})


def spelled_by(normal: Callable[[str], str], names: Iterable[str]) -> ValueType:
    """A name that another layer knows, in any of its spellings."""

    def read(value: object, place: KeyPath) -> str:
        text = _text(value, place)
        try:
            return normal(text)
        except SizerError as error:
            raise place.error(error.message, error.fix) from None

    return ValueType(read, {"type": "string", "examples": list(names)})


def list_of(kind: ValueType) -> ValueType:
    """A single value stands for a list of one."""

    def read(value: object, place: KeyPath) -> tuple[Any, ...]:
        if not isinstance(value, list):
            return (kind.read(value, place),)
        if len(value) > MAX_ENTRIES:
            raise place.error(f"has more than {MAX_ENTRIES:,} entries, which is the limit")
        return tuple(kind.read(entry, place.entry(n)) for n, entry in enumerate(value))

    return ValueType(read, {"anyOf": [kind.schema, {"type": "array", "items": kind.schema}]})


def table_of(kind: ValueType) -> ValueType:
    """A table whose keys the user chooses."""

    def read(value: object, place: KeyPath) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise wrong_type(value, place, "a table")
        if len(value) > MAX_ENTRIES:
            raise place.error(f"has more than {MAX_ENTRIES:,} entries, which is the limit")
        return {name: kind.read(entry, place.at(name)) for name, entry in value.items()}

    return ValueType(read, {"type": "object", "additionalProperties": kind.schema})


# Tables with fixed keys. One dataclass gives a table's reader and its JSON Schema.


def key(kind: ValueType, description: str, default: object = None, *, adds: bool = False) -> Any:
    """A field that a key fills. With `adds`, an image's list adds to that of [defaults]."""
    return field(default=default, metadata={"kind": kind, "description": description, "adds": adds})


def keys_of(record: type) -> dict[str, Field[Any]]:
    return {each.name: each for each in fields(record) if each.metadata}


def require_known(table: object, known: Collection[str], place: KeyPath) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise wrong_type(table, place, "a table")
    for name in table:
        if name not in known:
            fix = did_you_mean(name, known) or f"The keys here are: {', '.join(known)}."
            raise place.at(name).error("unknown key", fix.strip())
    return table


def table_schema(record: type) -> dict[str, Any]:
    keys = keys_of(record)
    schema = {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {"description": each.metadata["description"], **each.metadata["kind"].schema}
            for name, each in keys.items()
        },
    }
    required = [name for name, each in keys.items() if each.default is MISSING]
    return schema | {"required": required} if required else schema


def record_of(record: type) -> ValueType:
    """The record may refuse a mix of keys with ValueError(problem, fix)."""
    keys = keys_of(record)

    def read(value: object, place: KeyPath) -> object:
        table = require_known(value, keys, place)
        for name, each in keys.items():
            if each.default is MISSING and name not in table:
                raise place.error(f"has no {name}", f"Add {name}: {each.metadata['description']}")
        values = {n: keys[n].metadata["kind"].read(v, place.at(n)) for n, v in table.items()}
        try:
            return record(**values)
        except ValueError as error:
            raise place.error(*error.args) from None

    return ValueType(read, table_schema(record))
